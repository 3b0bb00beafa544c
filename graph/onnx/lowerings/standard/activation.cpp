#include <numbers>

#include <tickgraph/graph/onnx/lowerings/lowerings.h>

namespace tickgraph::onnx_import {
namespace {

Term leaky(Term x, Number slope) { return select(less(x, 0), x * slope, x); }
Term ramp(Term x, double alpha, double beta) { return clamp(x * alpha + beta, 0, 1); }
Term exponential(Term x, double alpha) {
  return select(less(x, 0), times(elementwise(ScalarOp::Expm1, x), alpha), x);
}
Term swish(Term x, double alpha) { return x * sigmoid(times(x, alpha)); }

Term relu(const Call& call) { return maximum(call.input(0), 0); }
Term leaky_relu(const Call& call) { return leaky(call.input(0), call.real("alpha", 0.01)); }
Term elu(const Call& call) { return exponential(call.input(0), call.real("alpha", 1)); }
Term hard_sigmoid(const Call& call) {
  return ramp(call.input(0), call.real("alpha", 0.2), call.real("beta", 0.5));
}
Term hard_swish(const Call& call) { return call.input(0) * ramp(call.input(0), 1.0 / 6, 0.5); }
Term standard_gelu(const Call& call) {
  return gelu(call.input(0), call.choice("approximate", {"none", "tanh"}) == 1);
}
Term standard_swish(const Call& call) { return swish(call.input(0), call.real("alpha", 1)); }
Term quick_gelu(const Call& call) { return swish(call.input(0), call.real("alpha", 1.702)); }

template <bool approximate>
Term biased_gelu(const Call& call) {
  return gelu(plus(call.input(0), call.optional(1)), approximate);
}

Term parametric_relu(const Call& call) {
  const Term x = call.input(0);
  return leaky(x, call.opset() < 7 ? aligned(call.input(1), x, 1) : call.input(1));
}

Term selu(const Call& call) {
  return exponential(call.input(0), call.real("alpha", 1.6732632423543772)) *
         call.real("gamma", 1.0507009873554805);
}

constexpr ImportRule kActivationLowerings[] = {
    {"Elu", elu},
    {"Gelu", standard_gelu},
    {"HardSigmoid", hard_sigmoid},
    {"HardSwish", hard_swish},
    {"LeakyRelu", leaky_relu},
    {"PRelu", parametric_relu},
    {"Relu", relu},
    {"Selu", selu},
    {"Swish", standard_swish},
    {"com.microsoft:BiasGelu", biased_gelu<false>},
    {"com.microsoft:FastGelu", biased_gelu<true>},
    {"com.microsoft:Gelu", biased_gelu<false>},
    {"com.microsoft:QuickGelu", quick_gelu},
};

}  // namespace

Term gelu(Term x, bool approximate) {
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Term curve = approximate ? tanh(x * (x * x * (0.044715 * kSlope) + kSlope))
                                 : elementwise(ScalarOp::Erf, x * (std::numbers::sqrt2 / 2));
  return x * (curve * 0.5 + 0.5);
}

Term fused_activation(const Call& call, Term x) {
  const std::string name = call.string("activation");
  std::vector<double> parameters = call.reals("activation_params");
  if (parameters.empty()) parameters = {call.real("activation_alpha", 0), call.real("activation_beta", 0)};
  parameters.resize(2);
  if (name.empty()) return x;
  if (name == "Relu") return maximum(x, 0);
  if (name == "Tanh") return tanh(x);
  if (name == "Sigmoid") return sigmoid(x);
  if (name == "LeakyRelu") return leaky(x, parameters[0]);
  if (name == "Clip") return clamp(x, parameters[0], parameters[1]);
  if (name == "HardSigmoid") return ramp(x, parameters[0], parameters[1]);
  fail(ErrorCode::Unsupported, "the activation '", name, "'");
}

ImportRules activation_lowerings() { return kActivationLowerings; }

}  // namespace tickgraph::onnx_import
