// Ops whose reference kernels beat any kernel of ours on the host. On other devices a short one is still
// better done in place, since that keeps a loop or a CUDA graph in one piece.

#include <tickgraph/compiler/lower/lowering.h>
#include <tickgraph/graph/ops/math/cumulative.h>
#include <tickgraph/graph/ops/math/ordering.h>
#include <tickgraph/graph/ops/shape_rules.h>

namespace tickgraph {
namespace {

using enum ScalarOp;

/// Each of the best entries takes a pass over the row, and so does each running total.
constexpr int64_t kMaxBest = 16;
constexpr int64_t kMaxTotals = 2048;

/// What no value of the type is worse than.
ExprId worst(KernelBuilder& kernel, DataType type, bool largest) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (is_float(type)) return kernel.constant(type, largest ? -kInfinity : kInfinity);
  if (type == DataType::Int32) return kernel.constant(type, largest ? INT32_MIN : INT32_MAX);
  return largest ? kernel.apply(Not, kernel.size(INT64_MAX)) : kernel.size(INT64_MAX);
}

/// The Int32 position of the first best entry among those that are `free`.
ExprId find_best(KernelBuilder& kernel, ExprId x, ExprId free, ExprId position, ExprId length, bool largest) {
  const ExprId is_nan = kernel.apply(IsNan, x);
  const ExprId is_number = kernel.apply(And, free, kernel.apply(Not, is_nan));
  const ExprId best = kernel.reduce(
      largest ? Max : Min, kernel.apply(Select, is_number, x, worst(kernel, kernel.type_of(x), largest)));
  // Numbers and NaNs are ranked a row's length apart, so that one minimum picks among both.
  const ExprId later = kernel.apply(Add, position, length);
  const ExprId rank = kernel.apply(Select, is_nan, largest ? position : later, largest ? later : position);
  const ExprId competes = kernel.apply(And, free, kernel.apply(Or, is_nan, kernel.apply(Equal, x, best)));
  const ExprId first =
      kernel.reduce(Min, kernel.apply(Select, competes, rank, kernel.constant(DataType::Int32, INT32_MAX)));
  return kernel.apply(Select, kernel.apply(Less, first, length), first, kernel.apply(Sub, first, length));
}

Views lower_top_k(const LoweringContext& node) {
  const auto& top = node.attributes<op::TopK>();
  const View& x = node.inputs[0];
  const size_t axis = resolve_axis(top.axis, x.rank());
  if (!node.is_discrete_device || !node.is_arithmetic() || node.type() == DataType::Bool ||
      node.shape()[axis] > kMaxBest || x.shape[axis] >= INT32_MAX / 2)
    return {};

  Emitter& emit = node.emit;
  Views results{emit.temporary(node.type(), node.shape()), emit.temporary(DataType::Int64, node.shape())};
  View free = emit.constant(Tensor::scalar(true));
  for (int64_t place = 0; place < node.shape()[axis].pin(); ++place) {
    KernelBuilder kernel(emit, x.shape, {axis});
    const ExprId was_free = kernel.load(free);
    const ExprId position = kernel.cast(kernel.coordinate(axis), DataType::Int32);
    const ExprId best = find_best(kernel, kernel.load(x), was_free, position,
                                  kernel.cast(kernel.size(x.shape[axis]), DataType::Int32), top.largest);
    const ExprId offset = kernel.apply(Mul, kernel.cast(best, DataType::Int64), kernel.size(x.strides[axis]));
    kernel.store(sliced(results[0], axis, place, 1), kernel.load(sliced(x, axis, 0, 1), offset));
    kernel.store(sliced(results[1], axis, place, 1), best);
    free = emit.temporary_like(DataType::Bool, x.shape, x);
    kernel.store(free, kernel.apply(And, was_free, kernel.apply(Not, kernel.apply(Equal, position, best))));
    kernel.emit();
  }
  results.resize(node.outputs.size());
  return results;
}

Views lower_cumulative(const LoweringContext& node) {
  const Operand& named_axis = node.operands[1];
  if (!node.is_discrete_device || !node.is_arithmetic() || !named_axis.constant.defined()) return {};
  const auto& running = node.attributes<op::Cumulative>();
  const View& x = node.inputs[0];
  const size_t rank = x.rank();
  const size_t axis = resolve_axis(named_axis.integers().front(), rank);
  if (running.logarithmic || x.shape[axis] > kMaxTotals) return {};

  const View result = node.emit.temporary(node.type(), node.shape());
  KernelBuilder kernel(node.emit, with_axis(x, rank, x.shape[axis]).shape, {rank});
  const ExprId term = kernel.load(with_axis(moved_axis(x, axis, rank - 1), axis));
  const ExprId counts =
      kernel.apply(running.exclusive ? Less : LessEqual, kernel.coordinate(running.reverse ? axis : rank),
                   kernel.coordinate(running.reverse ? rank : axis));
  const ExprId neutral = kernel.constant(kernel.type_of(term), running.product ? 1 : 0);
  kernel.store(with_axis(result, rank),
               kernel.reduce(running.product ? Mul : Add, kernel.apply(Select, counts, term, neutral)));
  kernel.emit();
  return {result};
}

}  // namespace

LoweringRules ordering_rules() {
  static constexpr auto kRules = std::to_array<LoweringRules::value_type>({
      {op::TopK::kTraits.name, lower_top_k},
      {op::Cumulative::kTraits.name, lower_cumulative},
  });
  return kRules;
}

}  // namespace tickgraph
