#include <utility>

#include <tickgraph/base/fork.h>
#include <tickgraph/base/mutex.h>
#include <tickgraph/graph/builder.h>
#include <tickgraph/graph/ops/control.h>
#include <tickgraph/runtime/api/builder.h>
#include <tickgraph/runtime/api/internal/make_op.h>
#include <tickgraph/runtime/api/internal/objects.h>

namespace tickgraph::api {
namespace {

static_assert(std::is_same_v<tg_edge, ValueId> && TG_NO_EDGE == kNone);

using Values = GraphBuilder::Values;

/// A caller's function that fills regions.
struct RegionFiller {
  tg_region_function function;
  void* context;
};

Tensor copy_of_tensor(tg_value* value) {
  const Tensor tensor = expect_tensor(pin<ValueObject>(value)->value);
  if (!tensor.on_host()) fail(ErrorCode::InvalidArgument, "a model's constants must come from the host");
  return tensor.cloned();
}

DeclaredType to_declared(const tg_port& port) {
  DeclaredType declared{.type = to_type(port.type), .sequence = port.sequence, .optional = port.optional};
  if (port.rank < 0) return declared;
  if (std::cmp_greater(port.rank, kMaxRank))
    fail(ErrorCode::Unsupported, "an input may have at most ", kMaxRank, " axes, not ", port.rank);
  declared.shape.emplace();
  for (int32_t axis = 0; axis < port.rank; ++axis)
    declared.shape->push_back({port.shape[axis], or_empty(port.labels[axis])});
  return declared;
}

/// Makes each call one node of the user's model.
class BuilderObject {
 public:
  using Handle = tg_builder;
  static constexpr HandleKind kKind{5, "builder"};

  explicit BuilderObject(const char* name) : graph_(name) {}

  /// Runs a call's body. Region functions call back in, so the lock is recursive.
  template <class Body>
  static tg_status use(tg_builder* handle, const Body& body) {
    return guarded([&] {
      const auto self = pin<BuilderObject>(handle);
      const std::scoped_lock lock(self->mutex_);
      if (self->broken_)
        fail(ErrorCode::InvalidArgument, "the builder is unusable, since a branch or loop failed");
      body(*self);
    });
  }

  ValueId input(const tg_port& port, tg_value* default_value) {
    const char* name = required(port.name, "the input's name");
    return graph_.input(name, to_declared(port), default_value ? copy_of_tensor(default_value) : Tensor());
  }

  void output(const char* name, tg_edge edge) { graph_.output(name, known(edge)); }

  ValueId constant(tg_value* value, tg_edge like) {
    if (like != kNone) known(like);
    graph_.set_origin(kNone);
    const ValueId stored = graph_.constant(copy_of_tensor(value));
    return like == kNone ? stored : graph_.cast_like(stored, like);
  }

  tg_edges add(const tg_node& node) {
    const ForeignAttributes attributes =
        to_attributes(array(node.attributes, node.attribute_count, "attributes"));
    const Op op = node.custom_op != nullptr
                      ? pin<OpObject>(node.custom_op)->instantiate(attributes)
                      : with_context([&] { return text("op '", or_empty(node.op), "'"); },
                                     [&] { return make_op(required(node.op, "op"), attributes); });
    const Values inputs = edges(node.inputs);
    const size_t count = std::max<size_t>(node.output_count, 1);
    if (count > std::min<size_t>(op.traits().max_outputs, kMaxNodes))
      fail(ErrorCode::InvalidArgument, op.name(), " cannot have ", count, " outputs");
    const OriginId origin =
        begin_node(node.name, node.custom_op != nullptr ? pin<OpObject>(node.custom_op)->name() : node.op);
    return end_node(origin, op, inputs, count, {});
  }

  tg_edges branch(const char* name, tg_edge selector, size_t arm_count, const RegionFiller& filler) {
    if (arm_count < 2) fail(ErrorCode::InvalidArgument, "a branch needs at least 2 arms, not ", arm_count);
    const Values inputs{known(selector)};
    const OriginId origin = begin_node(name, "Branch");
    graph_.origin(origin).control = ControlKind::Branch;
    std::vector<RegionId> arms;
    for (size_t arm = 0; arm < arm_count; ++arm) {
      const std::string label = arm_count != 2 ? text("branch_", arm)
                                : arm == 0     ? "else_branch"
                                               : "then_branch";
      arms.push_back(fill_region(origin, label, arm, 0, filler));
    }
    return end_node(origin, op::Branch{}, inputs, result_count(arms.front()), arms);
  }

  tg_edges loop(const char* name, tg_edge limit, tg_edge condition, tg_edges carried,
                const RegionFiller& filler) {
    Values inputs = edges(carried);
    inputs.insert(inputs.begin(), {known_or_none(limit), known_or_none(condition)});
    const OriginId origin = begin_node(name, "Loop");
    graph_.origin(origin).control = ControlKind::Loop;
    const RegionId body = fill_region(origin, "body", 0, 1 + carried.count, filler);
    return end_node(origin, op::Loop{}, inputs, std::max<size_t>(result_count(body), 1) - 1, {body});
  }

  tg_model* finish() const {
    if (depth_ != 0) fail(ErrorCode::InvalidArgument, "a model cannot be finished inside a branch or loop");
    return create<ModelObject>(std::make_shared<Model>(GraphBuilder(graph_).finish()));
  }

 private:
  /// The region being filled.
  struct Scope {
    std::string path;
    OriginId owner = kNone;
    size_t nodes = 0;
  };

  ValueId known(tg_edge edge) const {
    if (edge < 0 || std::cmp_greater_equal(edge, graph_.graph().values.size()))
      fail(ErrorCode::InvalidArgument, "the builder has no edge ", edge);
    return edge;
  }
  ValueId known_or_none(tg_edge edge) const { return edge == kNone ? kNone : known(edge); }
  Values edges(tg_edges list) const {
    Values values;
    for (const tg_edge edge : array(list.data, list.count, "edges")) values.push_back(known_or_none(edge));
    return values;
  }
  size_t result_count(RegionId region) const { return graph_.graph().regions[region].results.size(); }

  OriginId begin_node(const char* name, std::string op) {
    return graph_.begin_origin(or_empty(name), std::move(op), text(scope_.path, scope_.nodes++),
                               scope_.owner);
  }

  tg_edges end_node(OriginId origin, Op op, Values inputs, size_t output_count,
                    std::vector<RegionId> regions) {
    graph_.set_origin(origin);
    outputs_ = graph_.add(std::move(op), std::move(inputs), output_count, std::move(regions));
    const std::string& name = graph_.origin(origin).name;
    for (size_t i = 0; i < outputs_.size() && !name.empty(); ++i)
      graph_.info(outputs_[i]).name = i == 0 ? name : text(name, ':', i);
    return {outputs_.data(), outputs_.size()};
  }

  RegionId fill_region(OriginId owner, const std::string& label, size_t arm, size_t parameter_count,
                       const RegionFiller& filler) {
    const Scope outer = std::exchange(scope_, {text(graph_.origin(owner).path, '/', label, '/'), owner});
    RegionId region = kNone;
    try {
      if (++depth_ > kMaxNesting)
        fail(ErrorCode::Unsupported, "branches and loops may nest at most ", kMaxNesting, " deep");
      region = graph_.region(parameter_count, [&](const Values& parameters) {
        tg_edges results{};
        if (const HostCall call;
            !filler.function(filler.context, arm, {parameters.data(), parameters.size()}, &results))
          fail(ErrorCode::InvalidArgument, "the function that builds ", scope_.path, " failed");
        return edges(results);
      });
    } catch (...) {
      broken_ = true;
      throw;
    }
    --depth_;
    scope_ = outer;
    graph_.origin(owner).arms.push_back({label, region});
    return region;
  }

  Mutex mutex_;
  GraphBuilder graph_;
  Scope scope_;
  size_t depth_ = 0;
  bool broken_ = false;
  Values outputs_;
};

}  // namespace
}  // namespace tickgraph::api

using namespace tickgraph::api;

tg_status tg_builder_create(const char* name, tg_builder** builder) {
  return guarded([&] {
    tg_builder*& result = cleared(builder, "builder");
    result = create<BuilderObject>(or_empty(name));
  });
}

tg_status tg_builder_release(tg_builder* builder) {
  return guarded([&] { release<BuilderObject>(builder); });
}

tg_status tg_builder_input(tg_builder* builder, const tg_port* port, tg_value* default_value, tg_edge* edge) {
  return BuilderObject::use(builder, [&](BuilderObject& self) {
    tg_edge& result = *required(edge, "edge");
    result = self.input(read_struct(required(port, "port")), default_value);
  });
}

tg_status tg_builder_output(tg_builder* builder, const char* name, tg_edge edge) {
  return BuilderObject::use(builder, [&](BuilderObject& self) { self.output(required(name, "name"), edge); });
}

tg_status tg_builder_constant(tg_builder* builder, tg_value* value, tg_edge like, tg_edge* edge) {
  return BuilderObject::use(builder, [&](BuilderObject& self) {
    tg_edge& result = *required(edge, "edge");
    result = self.constant(value, like);
  });
}

tg_status tg_builder_add(tg_builder* builder, const tg_node* node, tg_edges* outputs) {
  return BuilderObject::use(builder, [&](BuilderObject& self) {
    tg_edges& result = *required(outputs, "outputs");
    result = self.add(read_struct(required(node, "node")));
  });
}

tg_status tg_builder_branch(tg_builder* builder, const char* name, tg_edge selector, size_t arm_count,
                            tg_region_function arm, void* context, tg_edges* outputs) {
  return BuilderObject::use(builder, [&](BuilderObject& self) {
    tg_edges& result = *required(outputs, "outputs");
    result = self.branch(name, selector, arm_count, {required(arm, "arm"), context});
  });
}

tg_status tg_builder_loop(tg_builder* builder, const char* name, tg_edge limit, tg_edge condition,
                          tg_edges carried, tg_region_function body, void* context, tg_edges* outputs) {
  return BuilderObject::use(builder, [&](BuilderObject& self) {
    tg_edges& result = *required(outputs, "outputs");
    result = self.loop(name, limit, condition, carried, {required(body, "body"), context});
  });
}

tg_status tg_builder_finish(tg_builder* builder, tg_model** model) {
  return BuilderObject::use(builder, [&](const BuilderObject& self) {
    tg_model*& result = cleared(model, "model");
    result = self.finish();
  });
}
