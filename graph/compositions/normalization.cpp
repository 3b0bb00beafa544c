#include <cmath>

#include <tickgraph/graph/compositions/normalization.h>
#include <tickgraph/graph/ops/layers/window.h>

namespace tickgraph::terms {

using op::ReduceKind;

Term normalize(Term x, int64_t axis, double epsilon, bool center) {
  return emit(op::Normalize{axis, epsilon, center}, {x});
}

Terms normalization_statistics(Term x, int64_t axis, double epsilon, bool center, DataType type) {
  const Term wide = cast(x, type);
  const Term axes = axes_from(x, axis);
  const Term mean = reduce(ReduceKind::Mean, wide, axes);
  const Term deviation = center ? wide - mean : wide;
  return {mean, 1 / sqrt(reduce(ReduceKind::Mean, deviation * deviation, axes) + epsilon)};
}

Term scale_channels(Term x, Term scale, Term bias) {
  const auto per_channel = [&](Term values) { return aligned(cast_like(values, x), x, 1); };
  return x * per_channel(scale) + per_channel(bias);
}

Term batch_normalize(Term x, Term mean, Term variance, Term scale, Term bias, double epsilon) {
  const Term factor = cast_like(scale, variance) / sqrt(variance + epsilon);
  return scale_channels(x, factor, cast_like(bias, variance) - mean * factor);
}

Term deviations(Term x, const Ints& axes) {
  const Term rough = x - reduce(ReduceKind::Mean, x, axes);
  return rough - reduce(ReduceKind::Mean, rough, axes);
}

Terms batch_statistics(Term x) {
  const Ints others{0, axes_from(x, 2)};
  const Term mean = reduce(ReduceKind::Mean, x, others, false);
  const Term centered = deviations(x, others);
  return {mean, reduce(ReduceKind::Mean, centered * centered, others, false)};
}

Term normalize_groups(Term x, int64_t groups, double epsilon) {
  const Term count = Ints{groups}.beside(x);
  return normalize(reshape(x, {dim(x, 0), count, dim(x, 1) / count, shape(x, 2)}), 2, epsilon);
}

Term safe_scale(Term x, const std::function<Term(Term)>& reduce_max) {
  const Term largest = reduce_max(abs(x));
  return select(less(0, largest) & less(largest, INFINITY), largest, 1);
}

Term lp_normalize(Term x, int64_t axis, int64_t p) {
  x = x / safe_scale(x, [&](Term magnitudes) { return reduce(ReduceKind::Max, magnitudes, {axis}); });
  const Term sum = reduce(ReduceKind::Sum, p == 1 ? abs(x) : x * x, {axis});
  return select(equal(sum, 0), 0, x / (p == 1 ? sum : sqrt(sum)));
}

Term local_response_normalize(Term x, int64_t size, double alpha, double beta, double bias) {
  // The mean over neighbouring channels is a pool, once the channels stand where a spatial axis does.
  const op::Pool pool{.kind = op::PoolKind::AverageWithPadding,
                      .kernel = {size, 1},
                      .window = {.pads = {(size - 1) / 2, 0, size / 2, 0}}};
  const Term mean = reshape(emit(pool, {reshape(x * x, {dim(x, 0), 1, dim(x, 1), extent(x, 2)})}), shape(x));
  return x * elementwise(ScalarOp::Pow, mean * alpha + bias, -beta);
}

}  // namespace tickgraph::terms
