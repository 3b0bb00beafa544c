#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/ops/layers/window.h>

namespace tickgraph::onnx_import {
namespace {

using op::ReduceKind;

Term normalize(Term x, int64_t axis, double epsilon, bool center = true) {
  return emit(op::Normalize{axis, epsilon, center}, {x});
}

Term per_channel(Term values, Term x) { return aligned(cast_like(values, x), x, 1); }

/// The factor and offset are worked out first, so that they fold to constants.
Term apply_statistics(const Call& call, Term mean, Term variance) {
  const Term x = call.input(0);
  const Term scale = cast_like(call.input(1), variance) / sqrt(variance + call.real("epsilon", 1e-5));
  const Term bias = cast_like(call.input(2), variance) - mean * scale;
  return x * per_channel(scale, x) + per_channel(bias, x);
}

Terms batch_norm(const Call& call) {
  const bool training = call.opset() >= 14 ? call.flag("training_mode") : call.wants(1);
  if (!training) return {apply_statistics(call, call.input(3), call.input(4))};
  const Term x = cast_like(call.input(0), call.input(3));
  const Ints others{0, axes_from(x, 2)};
  const Term mean = reduce(ReduceKind::Mean, x, others, false);
  const Term centered = x - aligned(mean, x, 1);
  const Term variance = reduce(ReduceKind::Mean, centered * centered, others, false);
  const double momentum = call.real("momentum", 0.9);
  const auto running = [&](Term old, Term fresh) { return old * momentum + fresh * (1 - momentum); };
  return {apply_statistics(call, mean, variance), running(call.input(3), mean),
          running(call.input(4), variance), mean, variance};
}

Term instance_norm(const Call& call) {
  const Term x = call.input(0);
  return normalize(x, 2, call.real("epsilon", 1e-5)) * per_channel(call.input(1), x) +
         per_channel(call.input(2), x);
}

Term group_norm(const Call& call) {
  const Term x = call.input(0);
  const Term groups = call.ints({call.count("num_groups")});
  const Term grouped = normalize(reshape(x, {dim(x, 0), groups, dim(x, 1) / groups, shape(x, 2)}), 2,
                                 call.real("epsilon", 1e-5));
  const auto scaled = [&](Term y) {
    return y * per_channel(call.input(1), y) + per_channel(call.input(2), y);
  };
  // Before opset 21, scale and bias had an entry for each group.
  return call.opset() < 21 ? reshape(scaled(grouped), shape(x)) : scaled(reshape(grouped, shape(x)));
}

/// The mean and the inverse deviation, which some ops also give.
Terms statistics(Term x, int64_t axis, double epsilon, bool center, DataType type) {
  const Term wide = cast(x, type);
  const Term axes = axes_from(x, axis);
  const Term mean = reduce(ReduceKind::Mean, wide, axes);
  const Term deviation = center ? wide - mean : wide;
  return {mean, 1 / sqrt(reduce(ReduceKind::Mean, deviation * deviation, axes) + epsilon)};
}

template <bool center>
Terms layer_norm(const Call& call) {
  const Term x = call.input(0);
  const int64_t axis = call.integer("axis", -1);
  const double epsilon = call.real("epsilon", 1e-5);
  const Term scale = call.input(1);
  const Term unit = normalize(x, axis, epsilon, center);
  const Term y =
      plus((call.type(x) == call.type(scale) ? unit : cast_like(unit, scale)) * scale, call.optional(2));
  if (call.output_count() == 1) return {y};
  const Terms extra = statistics(x, axis, epsilon, center, call.data_type("stash_type", DataType::Float32));
  return center ? Terms{y, extra[0], extra[1]} : Terms{y, extra[1]};
}

template <bool center>
Terms skip_layer_norm(const Call& call) {
  const double epsilon = call.real("epsilon", 1e-12);
  const Term sum = plus(call.input(0), call.optional(center ? 4 : 3)) + call.input(1);
  const Term y =
      plus(normalize(sum, -1, epsilon, center) * call.input(2), center ? call.optional(3) : Term());
  const Terms extra =
      call.wants(1) || call.wants(2) ? statistics(sum, -1, epsilon, center, DataType::Float32) : Terms(2);
  return {y, extra[0], extra[1], sum};
}

Terms embed_layer_norm(const Call& call) {
  const Term ids = call.input(0);
  const Term places = call.optional(8) ? call.input(8) : iota(dim(ids, 1));
  Term sum = gather(call.input(2), ids) + gather(call.input(3), places);
  if (call.optional(1)) sum = sum + gather(call.input(4), call.input(1));
  const Term y = normalize(sum, -1, call.real("epsilon", 1e-12)) * call.input(5) + call.input(6);
  if (!call.wants(1)) return {y, {}, sum};
  const Term lengths =
      call.optional(7) ? reduce(ReduceKind::Sum, cast(equal(call.input(7), 1), DataType::Int32), {1}, false)
                       : expand(call.constant(Tensor::scalar<int32_t>(0)), dim(ids, 0));
  return {y, lengths, sum};
}

Term lp_norm(const Call& call) {
  const Term x = call.input(0);
  const int64_t p = call.integer("p", 2);
  if (p != 1 && p != 2) fail(ErrorCode::InvalidModel, "attribute 'p' is ", p, ", expected 1 or 2");
  const Term sum = reduce(ReduceKind::Sum, p == 1 ? abs(x) : x * x, {call.integer("axis", -1)});
  return select(equal(sum, 0), 0, x / (p == 1 ? sum : sqrt(sum)));
}

/// The mean over neighbouring channels is a pool, once the channels stand where a spatial axis does.
Term local_response_norm(const Call& call) {
  const Term x = call.input(0);
  const int64_t size = call.count("size");
  const op::Pool pool{.kind = op::PoolKind::AverageWithPadding,
                      .kernel = {size, 1},
                      .window = {.pads = {(size - 1) / 2, 0, size / 2, 0}}};
  const Term mean = reshape(emit(pool, {reshape(x * x, {dim(x, 0), 1, dim(x, 1), extent(x, 2)})}), shape(x));
  return x * elementwise(ScalarOp::Pow, mean * call.real("alpha", 1e-4) + call.real("bias", 1),
                         -call.real("beta", 0.75));
}

constexpr Lowering kNormalizationLowerings[] = {
    {"BatchNormalization", batch_norm},
    {"GroupNormalization", group_norm},
    {"InstanceNormalization", instance_norm},
    {"LRN", local_response_norm},
    {"LayerNormalization", layer_norm<true>},
    {"LpNormalization", lp_norm},
    {"RMSNormalization", layer_norm<false>},
    // ONNX Runtime's optimiser writes this one in the standard domain.
    {"SimplifiedLayerNormalization", layer_norm<false>},
    {"com.microsoft:EmbedLayerNormalization", embed_layer_norm},
    {"com.microsoft:SkipLayerNormalization", skip_layer_norm<true>},
    {"com.microsoft:SkipSimplifiedLayerNormalization", skip_layer_norm<false>},
};

}  // namespace

Lowerings normalization_lowerings() { return kNormalizationLowerings; }

}  // namespace tickgraph::onnx_import
