#include <algorithm>

#include <tickgraph/compiler/kernel_builder.h>
#include <tickgraph/compiler/lower/expansion.h>
#include <tickgraph/compiler/lower/lowering.h>

namespace tickgraph {
namespace {

/// Up to this many scores are computed at once. More are taken in blocks that fit a GPU's last cache.
constexpr int64_t kMostScores = 1 << 25;
constexpr int64_t kScoresInBlock = 1 << 23;
constexpr int64_t kFewestQueriesInBlock = 64;

Dim scores_per_query(const AttentionStep& step) {
  return product(std::span(step.keys.shape).first(step.keys.rank() - 1));
}

View multiply(Emitter& emit, const View& a, const View& b) {
  const MatMulStep step = plan_matmul(emit, a, b, DataType::Float32);
  emit_or_expand(emit, step);
  Dims shape = a.shape;
  shape.back() = b.shape.back();
  return emit.reshape(step.out, shape);
}

/// `first_query` is an Int64 scalar, or none for 0.
ExprId bias_at(KernelBuilder& kernel, const PointFunction& bias, const View& first_query,
               const Dim& queries) {
  std::vector<ExprId> ids;
  for (const Expr& expr : bias.exprs) {
    const auto arg = [&](size_t index) { return expr.args[index] == kNone ? kNone : ids[expr.args[index]]; };
    if (expr.kind == ExprKind::Load) {
      const View& operand = bias.operands[expr.buffer];
      const size_t axis = operand.rank() - 2;
      const ExprId offset =
          operand.strides[axis].same(0) ? kNone : kernel.steps_along(first_query, operand.strides[axis]);
      ids.push_back(kernel.load(sliced(operand, axis, 0, queries), offset));
    } else {
      ids.push_back(expr.kind == ExprKind::Cast ? kernel.cast(arg(0), expr.type)
                                                : kernel.apply(expr.function, arg(0), arg(1), arg(2)));
    }
  }
  return ids.back();
}

/// The results of some queries, which start at `first_query`.
View attend(Emitter& emit, const AttentionStep& step, const View& queries, const View& first_query) {
  using enum ScalarOp;
  const size_t key_axis = queries.rank() - 1;
  const View scores = multiply(emit, queries, moved_axis(step.keys, key_axis, key_axis - 1));
  const View weights = emit.temporary(DataType::Float32, scores.shape);
  KernelBuilder kernel(emit, scores.shape, {key_axis});
  const auto number = [&](double value) { return kernel.constant(DataType::Float32, value); };
  ExprId logit = kernel.apply(Mul, kernel.load(scores), number(step.scale));
  if (step.soft_cap != 0) logit = kernel.apply(Mul, kernel.apply(Tanh, logit), number(step.soft_cap));
  if (step.bias)
    logit = kernel.apply(Add, logit, bias_at(kernel, step.bias, first_query, queries.shape[key_axis - 1]));
  const ExprId weight = kernel.apply(Exp, kernel.apply(Sub, logit, kernel.reduce(Max, logit)));
  const ExprId total = kernel.reduce(Add, weight);
  const ExprId share = kernel.apply(Mul, weight, kernel.apply(Div, number(1), total));
  kernel.store(weights,
               step.nan_as_zero ? kernel.apply(Select, kernel.apply(IsNan, total), number(0), share) : share);
  kernel.emit();
  return multiply(emit, weights, step.values);
}

}  // namespace

bool needs_query_blocks(const AttentionStep& step) {
  const Dim& queries = step.queries.shape.end()[-2];
  return queries > kFewestQueriesInBlock && scores_per_query(step) * queries > kMostScores;
}

void expand(Emitter& emit, const AttentionStep& step) {
  if (!needs_query_blocks(step)) return emit.copy(attend(emit, step, step.queries, {}), step.out);

  const size_t axis = step.queries.rank() - 2;
  const Dim& count = step.queries.shape[axis];
  const int64_t fitting =
      kScoresInBlock / scores_per_query(step).hint() / kFewestQueriesInBlock * kFewestQueriesInBlock;
  const Dim block = std::min(Dim(std::max(fitting, kFewestQueriesInBlock)), count);
  emit.mark_rewritten(step.out.buffer);
  emit.repeat(ceil_div(count, block), [&](const View& trip) {
    // The last block ends at the last query, and so repeats some of the block before it.
    const View first = emit.temporary(DataType::Int64, {});
    KernelBuilder start(emit, {});
    start.store(first, start.apply(ScalarOp::Min, start.steps_along(trip, block), start.size(count - block)));
    start.emit();

    const View source = sliced(step.queries, axis, 0, block);
    const View queries = emit.temporary(DataType::Float32, source.shape);
    KernelBuilder fetch(emit, source.shape);
    fetch.store(queries, fetch.load(source, fetch.steps_along(first, source.strides[axis])));
    fetch.emit();

    const View results = attend(emit, step, queries, first);
    KernelBuilder put(emit, results.shape);
    const ExprId result = put.load(results);
    put.store(sliced(step.out, axis, 0, block), result, put.steps_along(first, step.out.strides[axis]));
    put.emit();
  });
}

}  // namespace tickgraph
