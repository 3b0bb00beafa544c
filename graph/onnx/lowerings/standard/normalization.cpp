#include <tickgraph/graph/compositions/normalization.h>
#include <tickgraph/graph/onnx/lowerings/lowerings.h>

namespace tickgraph::onnx_import {
namespace {

using op::ReduceKind;

Terms batch_norm(const Call& call) {
  const Term x = call.input(0);
  const double epsilon = call.real("epsilon", 1e-5);
  const double momentum = call.real("momentum", 0.9);
  // Exporters left out `is_test`, so the outputs tell whether an older node trains.
  call.ignore({"is_test"});
  if (!call.flag("training_mode") && (call.opset() >= 14 || !call.wants(1))) {
    // The shapes of the statistics say the same.
    call.ignore({"spatial"});
    return {batch_normalize(x, call.input(3), call.input(4), call.input(1), call.input(2), epsilon)};
  }

  call.accept("spatial", 1);
  const Term precise = cast_like(x, call.input(3));
  const Terms fresh = batch_statistics(precise);
  const Term unit = deviations(precise, {0, axes_from(x, 2)}) / aligned(sqrt(fresh[1] + epsilon), x, 1);
  const auto running = [&](size_t i) { return call.input(3 + i) * momentum + fresh[i] * (1 - momentum); };
  return {cast_like(scale_channels(unit, call.input(1), call.input(2)), x), running(0), running(1), fresh[0],
          fresh[1]};
}

/// Applies `function` in doubles if `stash_type` asks for them. Every other choice gets Float32 or better.
Term in_stash_type(const Call& call, Term x, const std::function<Term(Term)>& function) {
  if (call.data_type("stash_type") != DataType::Float64) return function(x);
  return cast_like(function(cast(x, DataType::Float64)), x);
}

Term mean_variance_norm(const Call& call) {
  const Term x = call.input(0);
  const std::vector<int64_t> listed =
      call.has("axes") ? call.integers("axes") : std::vector<int64_t>{0, 2, 3};
  const Term axes = listed.empty() ? axes_from(x, 0) : call.ints(listed);
  const Term centered = deviations(x, axes);
  return centered / (sqrt(reduce(ReduceKind::Mean, centered * centered, axes)) + call.real("epsilon", 1e-9));
}

Term instance_norm(const Call& call) {
  return scale_channels(normalize(call.input(0), 2, call.real("epsilon", 1e-5)), call.input(1),
                        call.input(2));
}

Term group_norm(const Call& call) {
  const Term x = call.input(0);
  const Term grouped = in_stash_type(call, x, [&](Term values) {
    return normalize_groups(values, call.count("num_groups"), call.real("epsilon", 1e-5));
  });
  const auto scaled = [&](Term y) { return scale_channels(y, call.input(1), call.input(2)); };
  // Before opset 21, scale and bias had an entry for each group.
  return call.opset() < 21 ? reshape(scaled(grouped), shape(x)) : scaled(reshape(grouped, shape(x)));
}

template <bool center>
Terms layer_norm(const Call& call) {
  const Term x = call.input(0);
  const int64_t axis = call.integer("axis", -1);
  const double epsilon = call.real("epsilon", 1e-5);
  const Term scale = call.input(1);
  const Term unit =
      in_stash_type(call, x, [&](Term values) { return normalize(values, axis, epsilon, center); });
  const Term y =
      plus((call.type(x) == call.type(scale) ? unit : cast_like(unit, scale)) * scale, call.optional(2));
  if (call.output_count() == 1) return {y};
  const Terms extra =
      normalization_statistics(x, axis, epsilon, center, call.data_type("stash_type", DataType::Float32));
  return center ? Terms{y, extra[0], extra[1]} : Terms{y, extra[1]};
}

template <bool center>
Terms skip_layer_norm(const Call& call) {
  const double epsilon = call.real("epsilon", 1e-12);
  const Term sum = plus(call.input(0), call.optional(center ? 4 : 3)) + call.input(1);
  const Term y =
      plus(normalize(sum, -1, epsilon, center) * call.input(2), center ? call.optional(3) : Term());
  const Terms extra = call.wants(1) || call.wants(2)
                          ? normalization_statistics(sum, -1, epsilon, center, DataType::Float32)
                          : Terms(2);
  return {y, extra[0], extra[1], sum};
}

Terms embed_layer_norm(const Call& call) {
  const Term ids = call.input(0);
  const Term places = call.optional(8) ? call.input(8) : iota(dim(ids, 1));
  Term sum = gather(call.input(2), ids) + gather(call.input(3), places);
  if (call.optional(1)) sum = sum + gather(call.input(4), call.input(1));
  // Segments count only with their ids, and the mask only for the second output.
  call.ignore_inputs({4, 7});
  const Term y = normalize(sum, -1, call.real("epsilon", 1e-12)) * call.input(5) + call.input(6);
  if (!call.wants(1)) return {y, {}, sum};
  const Term lengths =
      call.optional(7) ? reduce(ReduceKind::Sum, cast(equal(call.input(7), 1), DataType::Int32), {1}, false)
                       : expand(call.constant(Tensor::scalar<int32_t>(0)), dim(ids, 0));
  return {y, lengths, sum};
}

Term lp_norm(const Call& call) {
  const int64_t p = call.integer("p", 2);
  if (p != 1 && p != 2) fail(ErrorCode::InvalidModel, "attribute 'p' is ", p, ", expected 1 or 2");
  return lp_normalize(call.input(0), call.integer("axis", -1), p);
}

Term local_response_norm(const Call& call) {
  return local_response_normalize(call.input(0), call.count("size"), call.real("alpha", 1e-4),
                                  call.real("beta", 0.75), call.real("bias", 1));
}

constexpr ImportRule kNormalizationLowerings[] = {
    {"BatchNormalization", batch_norm},
    {"GroupNormalization", group_norm},
    {"InstanceNormalization", instance_norm},
    {"LRN", local_response_norm},
    {"LayerNormalization", layer_norm<true>},
    {"LpNormalization", lp_norm},
    {"MeanVarianceNormalization", mean_variance_norm},
    {"RMSNormalization", layer_norm<false>},
    // ONNX Runtime's optimiser writes this one in the standard domain.
    {"SimplifiedLayerNormalization", layer_norm<false>},
    {"com.microsoft:EmbedLayerNormalization", embed_layer_norm},
    {"com.microsoft:SkipLayerNormalization", skip_layer_norm<true>},
    {"com.microsoft:SkipSimplifiedLayerNormalization", skip_layer_norm<false>},
};

}  // namespace

ImportRules normalization_lowerings() { return kNormalizationLowerings; }

}  // namespace tickgraph::onnx_import
