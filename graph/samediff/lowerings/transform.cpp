#include <numbers>

#include <tickgraph/graph/ops/math/reduction.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/graph/samediff/lowerings/lowerings.h>

// Functions of one array.
namespace tickgraph::samediff {
namespace {

using enum ScalarOp;

constexpr double kSeluAlpha = 1.6732632423543772;
constexpr double kSeluScale = 1.0507009873554805;
constexpr double kGeluSlope = 1.702;
constexpr double kGeluScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715;
constexpr double kRationalScale = 1.7159;
constexpr double kRationalQuartic = 1.41645;

template <ScalarOp function>
Term core_unary(const Call& call) {
  return elementwise(function, call.operand());
}

template <Term (*function)(Term)>
Term of_operand(const Call& call) {
  return function(call.operand());
}

Term ones(Term x) { return expand(literal(1, x), shape(x)); }
Term cube(Term x) { return x * x * x; }
Term cube_slope(Term x) { return x * x * 3; }
Term one_minus(Term x) { return 1 - x; }
Term times_one_minus(Term x) { return x * (1 - x); }
Term reciprocal(Term x) { return 1 / x; }
Term inverse_root(Term x) { return 1 / sqrt(x); }
Term round_away(Term x) {
  const Term whole = floor(abs(x));
  return elementwise(Sign, x) * select(less((abs(x) - whole) * 2, 1), whole, whole + 1);
}
Term reversed(Term x) { return reshape(reverse(flattened(x), 0), shape(x)); }
Term above_zero_in_half(Term x) { return select(less_equal(x, 0), 0x1p-14, x); }

Term sigmoid_slope(Term x) { return times_one_minus(sigmoid(x)); }
Term log_sigmoid(Term x) { return -elementwise(Softplus, -x); }
Term log_sigmoid_slope(Term x) { return sigmoid(-x); }
Term hard_sigmoid(Term x) { return clamp(x * 0.2 + 0.5, 0, 1); }
Term hard_sigmoid_slope(Term x) { return cast_like(less_equal(abs(x), 2.5), x) * 0.2; }
Term tanh_slope(Term x) { return 1 - square(tanh(x)); }
Term hard_tanh(Term x) { return clamp(x, -1, 1); }
Term hard_tanh_slope(Term x) { return cast_like(less_equal(abs(x), 1), x); }
Term rectified_tanh(Term x) { return maximum(tanh(x), 0); }
Term rectified_tanh_slope(Term x) { return select(less(0, x), tanh_slope(x), 0); }
Term rational_divisor(Term y) { return 1 + y + square(y) + square(square(y)) * kRationalQuartic; }
Term rational_tanh(Term x) {
  return elementwise(Sign, x) * (1 - 1 / rational_divisor(abs(x) * (2.0 / 3))) * kRationalScale;
}
Term rational_tanh_slope(Term x) {
  const Term y = abs(x) * (2.0 / 3);
  return (1 + y * 2 + cube(y) * (4 * kRationalQuartic)) / square(rational_divisor(y)) *
         (kRationalScale * 2 / 3);
}
Term softsign(Term x) { return x / (1 + abs(x)); }
Term softsign_slope(Term x) { return 1 / square(1 + abs(x)); }
Term selu(Term x) { return select(less(0, x), x, elementwise(Expm1, x) * kSeluAlpha) * kSeluScale; }
Term selu_slope(Term x) { return select(less(0, x), 1, exp(x) * kSeluAlpha) * kSeluScale; }
Term swish(Term x) { return x * sigmoid(x); }
Term swish_slope(Term x) { return sigmoid(x) + x * sigmoid_slope(x); }
Term quick_gelu(Term x) { return x * sigmoid(x * kGeluSlope); }
Term quick_gelu_slope(Term x) { return swish_slope(x * kGeluSlope); }
Term gelu_argument(Term x) { return (x + cube(x) * kGeluCubic) * kGeluScale; }
Term gelu(Term x) { return x * (1 + tanh(gelu_argument(x))) * 0.5; }
Term gelu_slope(Term x) {
  const Term inner = gelu_argument(x);
  return (1 + tanh(inner) + x * tanh_slope(inner) * (1 + square(x) * (3 * kGeluCubic)) * kGeluScale) * 0.5;
}
Term mish(Term x) { return x * tanh(elementwise(Softplus, x)); }
Term mish_slope(Term x) {
  const Term soft = elementwise(Softplus, x);
  return tanh(soft) + x * tanh_slope(soft) * sigmoid(x);
}
Term tan_slope(Term x) { return 1 / square(elementwise(Cos, x)); }
Term asinh_slope(Term x) { return inverse_root(square(x) + 1); }
Term acosh_slope(Term x) { return inverse_root(square(x) - 1); }

Term affine(const Call& call) { return call.operand() * call.real(0) + call.real(1); }
Term scaled_tanh(const Call& call) { return tanh(call.operand() * call.real(1)) * call.real(0); }

Term clip(const Call& call) {
  const Term x = call.operand();
  return call.has(2) ? clamp(x, call.like(1, x), call.like(2, x)) : clamp(x, call.real(0), call.real(1));
}

Term set_range(const Call& call) {
  const Term x = call.operand();
  const double low = call.real(0);
  const double high = call.real(1);
  const Term scaled = (low == 0 && high == 1 ? sigmoid(x) : x) * (high - low);
  return select(less_equal(low, x) & less_equal(x, high), x, floor(scaled) + low);
}

/// Keeps `x * k` within the range in which its exponential is a normal number.
Term stabilize(const Call& call) {
  constexpr double kCutoff = 3.79297773665;
  const Term x = call.operand();
  const double k = call.real(0);
  return select(less(kCutoff, x * k), kCutoff / k, select(less(x * k, -kCutoff), -kCutoff / k, x));
}

template <bool logarithm>
Term softmax(const Call& call) {
  return emit(op::Softmax{call.integer(0, -1), logarithm}, {call.operand()});
}

Term is_max(const Call& call) {
  const Term x = call.operand();
  const op::Reduce largest{.kind = op::ReduceKind::Max, .keep_dims = true};
  std::vector<int64_t> axes = call.source().dimensions;
  std::erase(axes, INT32_MAX);
  return cast(equal(x, emit(largest, {x, call.ints(axes)})), call.output_type(DataType::Bool));
}

/// The reals are the number of bins and their range. What lies outside counts for the nearest bin.
Term histogram(const Call& call) {
  const Term x = flattened(call.operand());
  const double bins = call.real(0);
  const Term place = clamp((x - call.real(1)) * (bins / (call.real(2) - call.real(1))), 0, bins - 1);
  return emit(op::ScatterElements{.mode = op::ScatterMode::Add},
              {expand(literal(0, x), {call.whole_real(0)}), cast(place, DataType::Int64), ones(x)});
}

constexpr ImportRule kTransformLowerings[] = {
    {"Abs", core_unary<Abs>},
    {"ACos", core_unary<Acos>},
    {"ACosh", core_unary<Acosh>},
    {"ACoshDerivative", of_operand<acosh_slope>},
    {"Affine", affine},
    {"ASin", core_unary<Asin>},
    {"ASinh", core_unary<Asinh>},
    {"ASinhDerivative", of_operand<asinh_slope>},
    {"Assign", of_operand<same>},
    {"ATan", core_unary<Atan>},
    {"ATanh", core_unary<Atanh>},
    {"Ceiling", core_unary<Ceil>},
    {"ClipByValue", clip},
    {"Cosh", core_unary<Cosh>},
    {"Cosine", core_unary<Cos>},
    {"Cube", of_operand<cube>},
    {"CubeDerivative", of_operand<cube_slope>},
    {"Erf", core_unary<Erf>},
    {"Erfc", core_unary<Erfc>},
    {"Exp", core_unary<Exp>},
    {"Expm1", core_unary<Expm1>},
    {"Floor", core_unary<Floor>},
    {"GELU", of_operand<quick_gelu>},
    {"GELUDerivative", of_operand<quick_gelu_slope>},
    {"HardSigmoid", of_operand<hard_sigmoid>},
    {"HardSigmoidDerivative", of_operand<hard_sigmoid_slope>},
    {"HardTanh", of_operand<hard_tanh>},
    {"HardTanhDerivative", of_operand<hard_tanh_slope>},
    {"Histogram", histogram},
    {"Identity", of_operand<same>},
    {"IsFinite", of_operand<is_finite>},
    {"IsInf", core_unary<IsInf>},
    {"IsInfOrNan", of_operand<is_not_finite>},
    {"IsMax", is_max},
    {"IsNan", core_unary<IsNan>},
    {"IsNegative", of_operand<is_negative>},
    {"IsPositive", of_operand<is_positive>},
    {"Log", core_unary<Log>},
    {"Log1p", core_unary<Log1p>},
    {"LogSigmoid", of_operand<log_sigmoid>},
    {"LogSigmoidDerivative", of_operand<log_sigmoid_slope>},
    {"LogSoftMax", softmax<true>},
    {"MatchCondition", test_operand},
    {"Mish", of_operand<mish>},
    {"MishDerivative", of_operand<mish_slope>},
    {"Neg", core_unary<Neg>},
    {"OneMinus", of_operand<one_minus>},
    {"Ones", of_operand<ones>},
    {"PreciseGELU", of_operand<gelu>},
    {"PreciseGELUDerivative", of_operand<gelu_slope>},
    {"RationalTanh", of_operand<rational_tanh>},
    {"RationalTanhDerivative", of_operand<rational_tanh_slope>},
    {"Reciprocal", of_operand<reciprocal>},
    {"RectifiedTanh", of_operand<rectified_tanh>},
    {"RectifiedTanhDerivative", of_operand<rectified_tanh_slope>},
    {"Reverse", of_operand<reversed>},
    {"Rint", core_unary<Round>},
    {"Round", of_operand<round_away>},
    {"RSqrt", of_operand<inverse_root>},
    {"ScaledTanh", scaled_tanh},
    {"SELU", of_operand<selu>},
    {"SELUDerivative", of_operand<selu_slope>},
    {"SetRange", set_range},
    {"Sigmoid", core_unary<Sigmoid>},
    {"SigmoidDerivative", of_operand<sigmoid_slope>},
    {"Sign", core_unary<Sign>},
    {"Sin", core_unary<Sin>},
    {"Sinh", core_unary<Sinh>},
    {"SinhDerivative", core_unary<Cosh>},
    {"SoftMax", softmax<false>},
    {"SoftMaxDerivative", [](const Call& call) { return times_one_minus(softmax<false>(call)); }},
    {"SoftPlus", core_unary<Softplus>},
    {"SoftSign", of_operand<softsign>},
    {"SoftSignDerivative", of_operand<softsign_slope>},
    {"SpecialDerivative", of_operand<times_one_minus>},
    {"Sqrt", core_unary<Sqrt>},
    {"Square", of_operand<square>},
    {"Stabilize", stabilize},
    {"StabilizeFP16", of_operand<above_zero_in_half>},
    {"Swish", of_operand<swish>},
    {"SwishDerivative", of_operand<swish_slope>},
    {"Tan", core_unary<Tan>},
    {"TanDerivative", of_operand<tan_slope>},
    {"Tanh", core_unary<Tanh>},
    {"TanhDerivative", of_operand<tanh_slope>},
    {"TimesOneMinus", of_operand<times_one_minus>},
};

}  // namespace

Term matches(Term x, double mode, double compared, double epsilon) {
  switch (mode >= 0 && mode < 16 ? static_cast<int>(mode) : -1) {
    case 0: return less_equal(abs(x - compared), epsilon);
    case 1: return less(epsilon, abs(x - compared));
    case 2: return less(x, compared);
    case 3: return less(compared, x);
    case 4: return less_equal(x, compared);
    case 5: return less_equal(compared, x);
    case 6: return less(abs(x), compared);
    case 7: return less(compared, abs(x));
    case 8: return elementwise(IsInf, x);
    case 9: return elementwise(IsNan, x);
    case 10: return equal(x, compared);
    case 11: return ~equal(x, compared);
    case 12: return less_equal(compared, abs(x));
    case 13: return less_equal(abs(x), compared);
    case 14: return is_finite(x);
    case 15: return is_not_finite(x);
    default: fail(ErrorCode::Unsupported, "the condition ", mode);
  }
}

ImportRules transform_lowerings() { return kTransformLowerings; }

}  // namespace tickgraph::samediff
