#pragma once

#include <initializer_list>
#include <map>

#include <tickgraph/runtime/api/builder.h>
#include <tickgraph/runtime/api/tickgraph.hpp>

namespace tickgraph {
inline namespace v1 {

class Builder;

/// A value in a Builder's graph. `Edge()` leaves an optional input out.
struct Edge {
  Builder* builder = nullptr;
  tg_edge id = TG_NO_EDGE;
};
using Edges = std::vector<Edge>;
using NamedEdges = std::map<std::string, Edge>;

/// A named number, string, list of those, or tensor.
class Attribute {
 public:
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T> || std::is_enum_v<T>>>
  Attribute(std::string name, T value) : name_(std::move(name)) {
    if constexpr (std::is_floating_point_v<T>) {
      reals_.push_back(value);
    } else {
      integers_.push_back(static_cast<int64_t>(value));
    }
  }
  Attribute(std::string name, Sizes values) : name_(std::move(name)), integers_(std::move(values)) {}
  Attribute(std::string name, std::vector<double> values)
      : name_(std::move(name)), reals_(std::move(values)) {}
  Attribute(std::string name, std::string value) : name_(std::move(name)), strings_{std::move(value)} {}
  Attribute(std::string name, std::vector<std::string> values)
      : name_(std::move(name)), strings_(std::move(values)) {}
  Attribute(std::string name, Value tensor) : name_(std::move(name)), value_(std::move(tensor)) {}

 private:
  friend class Builder;

  /// It points into this object.
  tg_attribute raw() {
    for (const std::string& string : strings_) raw_strings_.push_back({string.data(), string.size()});
    if (value_) tensor_ = value_.tensor();
    const auto first = [](const auto& list) { return list.empty() ? nullptr : list.data(); };
    const size_t count = value_ ? 1 : integers_.size() + reals_.size() + strings_.size();
    return {name_.c_str(),       count,
            first(integers_),    first(reals_),
            first(raw_strings_), value_ ? &tensor_ : nullptr};
  }

  std::string name_;
  Sizes integers_;
  std::vector<double> reals_;
  std::vector<std::string> strings_;
  Value value_;
  std::vector<tg_string> raw_strings_;
  tg_tensor tensor_{};
};
using Attributes = std::vector<Attribute>;

/// What one trip of a loop gives.
struct Trip {
  /// The next trip's values, as many as the loop was given.
  Edges carried;
  /// A Bool that is false to end the loop.
  Edge condition = {};
  /// Each becomes an output with a first axis that has an entry for each trip.
  Edges stacked = {};
};

/// Builds a model in code. Each op, branch and loop is one node, with its own node state. A node's name,
/// which may be empty, also names its first output.
class Builder {
 public:
  using Arm = std::function<Edges()>;
  using Body = std::function<Trip(Edge trip, const Edges& carried)>;

  explicit Builder(const std::string& name = {}) { check(tg_builder_create(name.c_str(), handle_.out())); }
  /// Edges point at their builder.
  Builder(Builder&&) = delete;

  /// -1 in `shape` is a dynamic size.
  Edge input(const std::string& name, tg_type type, const Sizes& shape, const Value& default_value = {}) {
    return input(Port{name, type, shape}, default_value);
  }
  Edge input(const Port& port, const Value& default_value = {}) {
    auto raw = TG_INIT(tg_port);
    raw.name = port.name.c_str();
    raw.type = port.type;
    raw.rank = port.shape ? static_cast<int32_t>(port.shape->size()) : -1;
    for (size_t axis = 0; port.shape && axis < std::min<size_t>(port.shape->size(), TG_MAX_RANK); ++axis) {
      raw.shape[axis] = (*port.shape)[axis];
      raw.labels[axis] = axis < port.labels.size() ? port.labels[axis].c_str() : nullptr;
    }
    raw.sequence = port.sequence;
    raw.optional = port.optional;
    Edge edge{this};
    check(tg_builder_input(handle(), &raw, default_value.handle(), &edge.id));
    return edge;
  }
  void output(const std::string& name, Edge edge) {
    check(tg_builder_output(handle(), name.c_str(), id(edge)));
  }

  /// A copy of `value`, converted to the type of `like` if that is given.
  Edge constant(const Value& value, Edge like = {}) {
    Edge edge{this};
    check(tg_builder_constant(handle(), value.handle(), id(like), &edge.id));
    return edge;
  }
  /// An Int64 vector, such as a shape or a list of axes.
  Edge integers(const Sizes& values) {
    return constant(Value::of({static_cast<int64_t>(values.size())}, values));
  }

  /// A core op, such as `MatMul`, or an element-wise function, such as `Tanh`.
  Edge add(const std::string& op, const Edges& inputs, Attributes attributes = {},
           const std::string& name = {}) {
    return add_many(op, inputs, 1, std::move(attributes), name).front();
  }
  Edge add(const CustomOp& op, const Edges& inputs, Attributes attributes = {},
           const std::string& name = {}) {
    return add_many(op, inputs, 1, std::move(attributes), name).front();
  }
  Edges add_many(const std::string& op, const Edges& inputs, size_t output_count, Attributes attributes = {},
                 const std::string& name = {}) {
    return add_node(op.c_str(), nullptr, inputs, output_count, attributes, name);
  }
  Edges add_many(const CustomOp& op, const Edges& inputs, size_t output_count, Attributes attributes = {},
                 const std::string& name = {}) {
    return add_node(nullptr, op.handle(), inputs, output_count, attributes, name);
  }

  /// Runs the arm that `selector` numbers, where false is 0 and true is 1, and gives its results.
  Edges branch(Edge selector, const std::vector<Arm>& arms, const std::string& name = {}) {
    Region region{this, [&](size_t arm, const Edges&) { return arms[arm](); }};
    tg_edges outputs{};
    region.check(tg_builder_branch(handle(), name.c_str(), id(selector), arms.size(), Region::fill, &region,
                                   &outputs));
    return edges(outputs);
  }
  Edges if_else(Edge condition, const Arm& then, const Arm& otherwise, const std::string& name = {}) {
    return branch(condition, {otherwise, then}, name);
  }
  /// A branch in dataflow form. Of the two results, the first has `value` if `predicate` is false and the
  /// second if it is true; the nodes that read the other do not run.
  Edges switch_on(Edge predicate, Edge value, const std::string& name = {}) {
    return add_many("Switch", {value, predicate}, 2, {}, name);
  }
  /// Ends a `switch_on`, with whichever of the two edges has a value.
  Edge merge(Edge first, Edge second, const std::string& name = {}) {
    return add("Merge", {first, second}, {}, name);
  }
  /// Repeats `body` while the trip is below the Int64 `limit` and the latest condition is true; either may be
  /// `{}`. Gives the carried values, then the stacked ones.
  Edges loop(Edge limit, Edge condition, const Edges& carried, const Body& body,
             const std::string& name = {}) {
    Region region{this, [&](size_t, const Edges& parameters) {
                    const Trip trip = body(parameters.front(), {parameters.begin() + 1, parameters.end()});
                    if (trip.carried.size() != carried.size())
                      throw Error(TG_INVALID_ARGUMENT,
                                  "a loop's body must give as many carried values as it takes");
                    Edges results{trip.condition};
                    results.insert(results.end(), trip.carried.begin(), trip.carried.end());
                    results.insert(results.end(), trip.stacked.begin(), trip.stacked.end());
                    return results;
                  }};
    const std::vector<tg_edge> first = ids(carried);
    tg_edges outputs{};
    region.check(tg_builder_loop(handle(), name.c_str(), id(limit), id(condition),
                                 {first.data(), first.size()}, Region::fill, &region, &outputs));
    return edges(outputs);
  }

  /// Runs `model` on these inputs, and gives its outputs. Its nodes become children of the new one, with
  /// their names and with states of their own for each call. All calls share its weights.
  NamedEdges call(const Model& model, const NamedEdges& inputs, const std::string& name = {}) {
    std::vector<tg_argument> arguments;
    arguments.reserve(inputs.size());
    for (const auto& [port, edge] : inputs) arguments.push_back({port.c_str(), id(edge)});
    tg_edges outputs{};
    check(tg_builder_call(handle(), name.c_str(), model.handle(), arguments.data(), arguments.size(),
                          &outputs));
    const std::vector<Port> ports = model.outputs();
    NamedEdges results;
    for (size_t i = 0; i < ports.size(); ++i) results[ports[i].name] = {this, outputs.data[i]};
    return results;
  }

  /// Verifies the graph so far and makes a model of it.
  Model finish() const {
    tg_model* model = nullptr;
    check(tg_builder_finish(handle(), &model));
    return Model(model);
  }
  tg_builder* handle() const noexcept { return handle_.get(); }

 private:
  /// Carries a lambda, and what it throws, across the C interface.
  struct Region {
    Builder* builder;
    std::function<Edges(size_t arm, const Edges& parameters)> body;
    std::vector<tg_edge> results = {};
    std::exception_ptr failure = {};

    static bool fill(void* context, size_t arm, tg_edges parameters, tg_edges* results) noexcept {
      Region& self = *static_cast<Region*>(context);
      try {
        self.results = self.builder->ids(self.body(arm, self.builder->edges(parameters)));
        *results = {self.results.data(), self.results.size()};
      } catch (...) {
        self.failure = std::current_exception();
      }
      return !self.failure;
    }
    void check(tg_status status) const {
      if (failure) std::rethrow_exception(failure);
      v1::check(status);
    }
  };

  Edges add_node(const char* op, tg_op* custom_op, const Edges& inputs, size_t output_count,
                 Attributes& attributes, const std::string& name) {
    const std::vector<tg_edge> input_ids = ids(inputs);
    std::vector<tg_attribute> raw;
    for (Attribute& attribute : attributes) raw.push_back(attribute.raw());
    auto node = TG_INIT(tg_node);
    node.op = op;
    node.custom_op = custom_op;
    node.name = name.c_str();
    node.inputs = {input_ids.data(), input_ids.size()};
    node.attributes = raw.data();
    node.attribute_count = raw.size();
    node.output_count = output_count;
    tg_edges outputs{};
    check(tg_builder_add(handle(), &node, &outputs));
    return edges(outputs);
  }

  tg_edge id(Edge edge) const {
    if (edge.builder != nullptr && edge.builder != this)
      throw Error(TG_INVALID_ARGUMENT, "the edge belongs to another builder");
    return edge.id;
  }
  std::vector<tg_edge> ids(const Edges& list) const {
    std::vector<tg_edge> result(list.size());
    for (size_t i = 0; i < list.size(); ++i) result[i] = id(list[i]);
    return result;
  }
  Edges edges(tg_edges list) {
    Edges result(list.count);
    for (size_t i = 0; i < list.count; ++i) result[i] = {this, list.data[i]};
    return result;
  }

  detail::Owned<tg_builder, tg_builder_release> handle_;
};

namespace detail {

inline Builder& builder_of(Edge edge) {
  if (edge.builder == nullptr) throw Error(TG_INVALID_ARGUMENT, "the edge is empty");
  return *edge.builder;
}

/// Edge, if one of the operands is an Edge and the other is an Edge or a number.
template <class A, class B>
using IfOperands =
    std::enable_if_t<(std::is_same_v<A, Edge> && (std::is_same_v<B, Edge> || std::is_arithmetic_v<B>)) ||
                         (std::is_arithmetic_v<A> && std::is_same_v<B, Edge>),
                     Edge>;

template <class A, class B>
Edge binary(const char* op, A a, B b) {
  if constexpr (std::is_arithmetic_v<A>) {
    return binary(op, builder_of(b).constant(Value::scalar(a), b), b);
  } else if constexpr (std::is_arithmetic_v<B>) {
    return binary(op, a, builder_of(a).constant(Value::scalar(b), a));
  } else {
    return builder_of(a).add(op, {a, b});
  }
}

}  // namespace detail

/// Element-wise, with NumPy's broadcasting. A plain number takes the type of the other operand.
// clang-format off
template <class A, class B> detail::IfOperands<A, B> operator+(A a, B b) { return detail::binary("Add", a, b); }
template <class A, class B> detail::IfOperands<A, B> operator-(A a, B b) { return detail::binary("Sub", a, b); }
template <class A, class B> detail::IfOperands<A, B> operator*(A a, B b) { return detail::binary("Mul", a, b); }
template <class A, class B> detail::IfOperands<A, B> operator/(A a, B b) { return detail::binary("Div", a, b); }
template <class A, class B> detail::IfOperands<A, B> operator%(A a, B b) { return detail::binary("Rem", a, b); }
template <class A, class B> detail::IfOperands<A, B> operator<(A a, B b) { return detail::binary("Less", a, b); }
template <class A, class B> detail::IfOperands<A, B> operator>(A a, B b) { return b < a; }
template <class A, class B> detail::IfOperands<A, B> operator<=(A a, B b) { return detail::binary("LessEqual", a, b); }
template <class A, class B> detail::IfOperands<A, B> operator>=(A a, B b) { return b <= a; }
template <class A, class B> detail::IfOperands<A, B> equal(A a, B b) { return detail::binary("Equal", a, b); }
// clang-format on
inline Edge operator-(Edge x) { return detail::builder_of(x).add("Neg", {x}); }
inline Edge operator!(Edge x) { return detail::builder_of(x).add("Not", {x}); }
inline Edge matmul(Edge a, Edge b) { return detail::binary("MatMul", a, b); }

}  // namespace v1
}  // namespace tickgraph
