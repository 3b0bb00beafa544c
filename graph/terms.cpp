#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/control.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/graph/terms.h>

namespace tickgraph::terms {

Terms to_terms(GraphBuilder& builder, const std::vector<ValueId>& ids) {
  Terms terms;
  terms.reserve(ids.size());
  for (const ValueId id : ids) terms.emplace_back(builder, id);
  return terms;
}

std::vector<ValueId> to_ids(const Terms& terms) {
  std::vector<ValueId> ids;
  ids.reserve(terms.size());
  for (const Term& term : terms) ids.push_back(term.id());
  return ids;
}

Term Number::like(Term other) const { return term ? term : literal(value, other); }

Term Ints::beside(Term neighbour) const {
  GraphBuilder& builder = neighbour.builder();
  Terms pieces;
  std::vector<int64_t> run;
  const auto end_run = [&] {
    pieces.emplace_back(builder, builder.integers(run));
    run.clear();
  };
  for (const Part& part : parts_) {
    if (!part.term) {
      run.push_back(part.value);
      continue;
    }
    if (!run.empty()) end_run();
    pieces.push_back(part.term);
  }
  if (!run.empty() || pieces.empty()) end_run();
  return concat(pieces, 0);
}

Term emit(Op op, const Terms& inputs) { return emit(std::move(op), inputs, 1).front(); }

Terms emit(Op op, const Terms& inputs, size_t outputs) {
  if (inputs.empty() || !inputs.front()) fail(ErrorCode::InvalidModel, "a required input is missing");
  std::vector<ValueId> ids = to_ids(inputs);
  while (ids.back() == kNone) ids.pop_back();
  GraphBuilder& builder = inputs.front().builder();
  return to_terms(builder, builder.add(std::move(op), std::move(ids), outputs));
}

Terms either(Term condition, const std::function<Terms()>& if_true, const std::function<Terms()>& if_false) {
  GraphBuilder& builder = condition.builder();
  const RegionId no = builder.region(0, [&](const auto&) { return to_ids(if_false()); });
  const RegionId yes = builder.region(0, [&](const auto&) { return to_ids(if_true()); });
  const size_t outputs = builder.graph().regions[yes].results.size();
  return to_terms(builder, builder.add(op::Branch{}, {condition.id()}, outputs, {no, yes}));
}

Terms repeat(GraphBuilder& builder, Term limit, Term condition, const Terms& carried, const LoopBody& body) {
  const RegionId region = builder.region(1 + carried.size(), [&](const std::vector<ValueId>& parameters) {
    return to_ids(
        body({builder, parameters[0]}, to_terms(builder, {parameters.begin() + 1, parameters.end()})));
  });
  const size_t results = builder.graph().regions[region].results.size();
  if (results < 1 + carried.size())
    fail(ErrorCode::InvalidModel, "the body has too few outputs for ", carried.size(), " carried values");
  std::vector<ValueId> inputs = to_ids(carried);
  inputs.insert(inputs.begin(), {limit.id(), condition.id()});
  return to_terms(builder, builder.add(op::Loop{}, std::move(inputs), results - 1, {region}));
}

Term checked(Term x, Term condition, std::string message) {
  return emit(op::Identity{}, {x, emit(op::Assert{std::move(message)}, {condition})});
}

Term elementwise(ScalarOp function, Term x) { return emit(op::Elementwise{function}, {x}); }
Term elementwise(ScalarOp function, Number a, Number b) {
  return emit(op::Elementwise{function}, {a.like(b.term), b.like(a.term)});
}
Term operator-(Term x) { return elementwise(ScalarOp::Neg, x); }
Term operator+(Number a, Number b) { return elementwise(ScalarOp::Add, a, b); }
Term operator-(Number a, Number b) { return elementwise(ScalarOp::Sub, a, b); }
Term operator*(Number a, Number b) { return elementwise(ScalarOp::Mul, a, b); }
Term operator/(Number a, Number b) { return elementwise(ScalarOp::Div, a, b); }
Term operator&(Term a, Term b) { return elementwise(ScalarOp::And, a, b); }
Term operator|(Term a, Term b) { return elementwise(ScalarOp::Or, a, b); }
Term operator~(Term x) { return elementwise(ScalarOp::Not, x); }
Term less(Number a, Number b) { return elementwise(ScalarOp::Less, a, b); }
Term less_equal(Number a, Number b) { return elementwise(ScalarOp::LessEqual, a, b); }
Term equal(Number a, Number b) { return elementwise(ScalarOp::Equal, a, b); }
Term minimum(Number a, Number b) { return elementwise(ScalarOp::Min, a, b); }
Term maximum(Number a, Number b) { return elementwise(ScalarOp::Max, a, b); }
Term clamp(Term x, Number low, Number high) { return minimum(maximum(x, low), high); }
Term select(Term condition, Number if_true, Number if_false) {
  return emit(op::Elementwise{ScalarOp::Select},
              {condition, if_true.like(if_false.term), if_false.like(if_true.term)});
}
Term sqrt(Term x) { return elementwise(ScalarOp::Sqrt, x); }
Term exp(Term x) { return elementwise(ScalarOp::Exp, x); }
Term log(Term x) { return elementwise(ScalarOp::Log, x); }
Term tanh(Term x) { return elementwise(ScalarOp::Tanh, x); }
Term abs(Term x) { return elementwise(ScalarOp::Abs, x); }
Term floor(Term x) { return elementwise(ScalarOp::Floor, x); }
Term sigmoid(Term x) { return elementwise(ScalarOp::Sigmoid, x); }
Term plus(Term x, Term other) { return other ? x + other : x; }
Term times(Term x, double factor) { return factor == 1 ? x : x * factor; }

Term literal(double value, Term like) {
  if (!like) fail(ErrorCode::InvalidModel, "a required input is missing");
  return {like.builder(), like.builder().literal(value, like.id())};
}
Term cast(Term x, DataType type) { return emit(op::Cast{type}, {x}); }
Term cast_like(Term x, Term like) { return emit(op::Cast{}, {x, like}); }

Term shape(Term x, int64_t start, int64_t end) { return emit(op::ShapeOf{start, end}, {x}); }
Term dim(Term x, int64_t axis) {
  return shape(x, axis, axis == -1 || axis == INT64_MAX ? INT64_MAX : axis + 1);
}
Term rank(Term x) { return shape(shape(x)); }
Term extent(Term x, int64_t start, int64_t end) {
  return reduce(op::ReduceKind::Prod, shape(x, start, end), {0});
}
Term iota(Term count) { return emit(op::Range{}, {Ints{0}.beside(count), count, Ints{1}.beside(count)}); }
Term axes_from(Term x, int64_t first) { return slice(iota(rank(x)), 0, {first}, {INT64_MAX}); }

Term reshape(Term x, const Ints& sizes) {
  return emit(op::Reshape{.allow_zero = true}, {x, sizes.beside(x)});
}
Term expand(Term x, const Ints& sizes) { return emit(op::Expand{}, {x, sizes.beside(x)}); }
Term squeeze(Term x, const Ints& axes) { return emit(op::Squeeze{}, {x, axes.beside(x)}); }
Term unsqueeze(Term x, const Ints& axes) { return emit(op::Unsqueeze{}, {x, axes.beside(x)}); }
Term transpose(Term x, std::vector<int64_t> perm) { return emit(op::Transpose{std::move(perm)}, {x}); }
Term swap_axes(Term x, int64_t a, int64_t b) { return a == b ? x : emit(op::Transpose{{a, b}, true}, {x}); }

Term move_first_axis(Term x, int64_t to) {
  if (to == 0) return x;
  const int64_t gap = to < 0 ? to : to + 1;
  return squeeze(swap_axes(unsqueeze(x, {gap}), 0, gap), {0});
}

Term move_axis_first(Term x, int64_t from) {
  if (from == 0) return x;
  const int64_t gap = from < 0 ? from : from + 1;
  return squeeze(swap_axes(unsqueeze(x, {0}), 0, gap), {gap});
}

Term aligned(Term part, Term x, int64_t axis) {
  if (axis == -1) return part;
  const Term missing = maximum(shape(shape(x, axis)) - rank(part), 0);
  return reshape(part, {shape(part), expand(Ints{1}.beside(x), missing)});
}

Term positions(Term x, int64_t axis) { return aligned(iota(dim(x, axis)), x, axis); }

Term slice(Term x, int64_t axis, const Ints& start, const Ints& end, int64_t step) {
  return emit(op::Slice{}, {x, start.beside(x), end.beside(x), Ints{axis}.beside(x),
                            step == 1 ? Term() : Ints{step}.beside(x)});
}
Term pick(Term x, int64_t axis, int64_t index) {
  return squeeze(slice(x, axis, {index}, {index == -1 ? INT64_MAX : index + 1}), {axis});
}
Term reverse(Term x, int64_t axis) { return slice(x, axis, {-1}, {INT64_MIN}, -1); }
Term concat(const Terms& parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : emit(op::Concat{axis}, parts);
}
Term stack(Terms parts, int64_t axis) {
  for (Term& part : parts) part = unsqueeze(part, {axis});
  return concat(parts, axis);
}
Terms split(Term x, int64_t axis, size_t equal_parts) { return emit(op::Split{axis}, {x}, equal_parts); }
Term gather(Term x, Term indices, int64_t axis) { return emit(op::Gather{axis}, {x, indices}); }
Term matmul(Term a, Term b) { return emit(op::MatMul{}, {a, b}); }
Term reduce(op::ReduceKind kind, Term x, const Ints& axes, bool keep_dims) {
  return emit(op::Reduce{.kind = kind, .keep_dims = keep_dims, .empty_is_none = true}, {x, axes.beside(x)});
}

}  // namespace tickgraph::terms
