#include <cmath>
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

Term softplus_of(Term x) { return elementwise(ScalarOp::Softplus, x); }

/// A function of x and up to two numbers, which is an op and may also be named by a fused op.
struct Curve {
  std::string_view name;
  Term (*apply)(Term x, double, double);
  /// The attributes that hold the numbers, and their defaults.
  std::array<std::string_view, 2> parameters;
  std::array<double, 2> defaults;
};

constexpr Curve kCurves[] = {
    {"Celu",
     [](Term x, double alpha, double) {
       return maximum(x, 0) + minimum(elementwise(ScalarOp::Expm1, x / alpha) * alpha, 0);
     },
     {"alpha"},
     {1}},
    {"Clip",
     [](Term x, double low, double high) { return clamp(x, low, high); },
     {"min", "max"},
     {-INFINITY, INFINITY}},
    {"Elu", [](Term x, double alpha, double) { return exponential(x, alpha); }, {"alpha"}, {1}},
    {"HardSigmoid", ramp, {"alpha", "beta"}, {0.2, 0.5}},
    {"HardSwish", [](Term x, double, double) { return x * ramp(x, 1.0 / 6, 0.5); }},
    {"LeakyRelu", [](Term x, double alpha, double) { return leaky(x, alpha); }, {"alpha"}, {0.01}},
    {"Mish", [](Term x, double, double) { return x * tanh(softplus_of(x)); }},
    {"ParametricSoftplus",
     [](Term x, double alpha, double beta) { return softplus_of(x * beta) * alpha; },
     {"alpha", "beta"},
     {1, 1}},
    {"Relu", [](Term x, double, double) { return maximum(x, 0); }},
    {"ScaledTanh",
     [](Term x, double alpha, double beta) { return tanh(x * beta) * alpha; },
     {"alpha", "beta"},
     {1, 1}},
    {"Selu",
     [](Term x, double alpha, double gamma) { return exponential(x, alpha) * gamma; },
     {"alpha", "gamma"},
     {1.6732632423543772, 1.0507009873554805}},
    {"Sigmoid", [](Term x, double, double) { return sigmoid(x); }},
    {"Softplus", [](Term x, double, double) { return softplus_of(x); }},
    {"Softsign", [](Term x, double, double) { return x / (abs(x) + 1); }},
    {"Swish", [](Term x, double alpha, double) { return swish(x, alpha); }, {"alpha"}, {1}},
    {"Tanh", [](Term x, double, double) { return tanh(x); }},
    {"ThresholdedRelu",
     [](Term x, double alpha, double) { return select(less(alpha, x), x, 0); },
     {"alpha"},
     {1}},
};

/// The attributes' names start with `prefix`. Numbers that are `listed` come before those.
Term apply_curve(const Call& call, std::string_view name, Term x, std::string_view prefix = {},
                 std::vector<double> listed = {}) {
  const auto* curve = std::ranges::find(kCurves, name, &Curve::name);
  if (curve == std::end(kCurves)) fail(ErrorCode::Unsupported, "the activation '", name, "'");
  for (size_t i = listed.size(); i < 2; ++i) {
    const std::string_view parameter = curve->parameters[i];
    listed.push_back(parameter.empty() ? 0 : call.real(text(prefix, parameter), curve->defaults[i]));
  }
  return curve->apply(x, listed[0], listed[1]);
}

Term own_curve(const Call& call) { return apply_curve(call, call.source().op, call.input(0)); }
Term leaky_relu(const Call& call) { return apply_curve(call, "LeakyRelu", call.input(0)); }
Term standard_gelu(const Call& call) {
  return gelu(call.input(0), call.choice("approximate", {"none", "tanh"}) == 1);
}
Term gated_gelu(const Call& call) { return standard_gelu(call) * call.input(1); }
Term gated_swish(const Call& call) { return apply_curve(call, "Swish", call.input(0)) * call.input(1); }
Term quick_gelu(const Call& call) { return swish(call.input(0), call.real("alpha", 1.702)); }

Term shrink(const Call& call) {
  const Term x = call.input(0);
  const double limit = call.real("lambd", 0.5);
  const double bias = call.real("bias", 0);
  return select(less(x, -limit), x + bias, select(less(limit, x), x - bias, 0));
}

template <bool approximate>
Term biased_gelu(const Call& call) {
  return gelu(plus(call.input(0), call.optional(1)), approximate);
}

Term parametric_relu(const Call& call) {
  const Term x = call.input(0);
  return leaky(x, call.opset() < 7 ? aligned(call.input(1), x, 1) : call.input(1));
}

constexpr ImportRule kActivationLowerings[] = {
    {"Celu", own_curve},
    {"Elu", own_curve},
    {"GeGLU", gated_gelu},
    {"Gelu", standard_gelu},
    {"HardSigmoid", own_curve},
    {"HardSwish", own_curve},
    {"LeakyRelu", leaky_relu},
    {"Mish", own_curve},
    {"PRelu", parametric_relu},
    {"ParametricSoftplus", own_curve},
    {"Relu", own_curve},
    {"ScaledTanh", own_curve},
    {"Selu", own_curve},
    {"Shrink", shrink},
    {"Softsign", own_curve},
    {"SwiGLU", gated_swish},
    {"Swish", own_curve},
    {"ThresholdedRelu", own_curve},
    {"com.microsoft:BiasGelu", biased_gelu<false>},
    {"com.microsoft:FastGelu", biased_gelu<true>},
    {"com.microsoft:Gelu", biased_gelu<false>},
    {"com.microsoft:QuickGelu", quick_gelu},
};

}  // namespace

Term gelu(Term x, bool approximate) {
  // The usual 1 + tanh and 1 + erf would lose the digits of the negative tail.
  constexpr double kSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  if (approximate) return x * sigmoid(x * (x * x * (0.044715 * kSlope) + kSlope));
  return x * 0.5 * elementwise(ScalarOp::Erfc, x * (-std::numbers::sqrt2 / 2));
}

Term fused_activation(const Call& call, Term x) {
  const std::string name = call.string("activation");
  // Of these, an activation reads those that it has.
  call.ignore({"activation_alpha", "activation_beta", "activation_gamma", "activation_params"});
  return name.empty() ? x : apply_curve(call, name, x, "activation_", call.reals("activation_params"));
}

ImportRules activation_lowerings() { return kActivationLowerings; }

}  // namespace tickgraph::onnx_import
