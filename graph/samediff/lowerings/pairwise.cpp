#include <numbers>

#include <tickgraph/graph/samediff/lowerings/lowerings.h>

// Functions of two operands. Each family has its own place for the second.
namespace tickgraph::samediff {
namespace {

using enum ScalarOp;

/// y runs along these axes of x, so it gets size 1 on all the others.
Term spread(const Call& call, Term y, Term x) {
  const std::vector<int64_t>& axes = call.source().dimensions;
  if (axes.empty() || axes.front() == INT32_MAX) return y;
  const Term named = elementwise(Mod, call.ints(axes), rank(x));
  const Term along = reduce(op::ReduceKind::Max, equal(unsqueeze(iota(rank(x)), {1}), named), {1}, false);
  return reshape(y, select(along, shape(x), 1));
}

Term second(const Call& call, Term x, std::optional<double> fallback = {}) {
  const SourceNode& node = call.source();
  if (node.op.family == Family::Scalar && node.scalar.elements() == 1)
    return cast_like(call.constant(node.scalar.reshaped({})), x);
  if (node.op.family == Family::Broadcast) return spread(call, call.like(1, x), x);
  if (call.has(1)) return call.like(1, x);
  return literal(fallback ? call.real(0, *fallback) : call.real(0), x);
}

template <Term (*function)(Term, Term)>
Term of_pair(const Call& call) {
  const Term x = call.operand();
  return function(x, second(call, x));
}

template <Term (*function)(Term, Term)>
Term of_reversed_pair(const Call& call) {
  const Term x = call.operand();
  return function(second(call, x), x);
}

/// An activation, whose parameter has a default.
template <Term (*function)(Term, Term), int hundredths>
Term with_parameter(const Call& call) {
  const Term x = call.operand();
  return function(x, second(call, x, hundredths / 100.0));
}

template <ScalarOp function>
Term core_binary(Term a, Term b) {
  return elementwise(function, a, b);
}

template <ScalarOp function>
Term on_truth(Term a, Term b) {
  return elementwise(function, truth(a), truth(b));
}

template <ScalarOp function>
Term on_integers(Term a, Term b) {
  return cast_like(elementwise(function, cast(a, DataType::Int64), cast(b, DataType::Int64)), a);
}

Term not_both(Term a, Term b) { return cast_like(~on_truth<And>(a, b), a); }
Term differs(Term a, Term b) { return ~equal(a, b); }
Term nearly_equal(Term a, Term b) { return less_equal(abs(a - b), 1e-5); }
Term squared_difference(Term a, Term b) { return (a - b) * (a - b); }
Term floor_divide(Term a, Term b) { return elementwise(Round, (a - core_binary<Mod>(a, b)) / b); }
Term truncated_divide(Term a, Term b) { return elementwise(Round, (a - core_binary<Rem>(a, b)) / b); }
/// Takes the divisor's sign on floats and the dividend's on integers, as SameDiff's does.
Term modulo(Term a, Term b) { return a - floor(a / b) * b; }
Term nearest_remainder(Term a, Term b) { return a - elementwise(Round, a / b) * b; }
Term larger_magnitude(Term a, Term b) { return select(less(abs(b), abs(a)), a, b); }
Term smaller_magnitude(Term a, Term b) { return select(less(abs(a), abs(b)), a, b); }
Term power_slope(Term a, Term b) { return b * core_binary<Pow>(a, b - 1); }
Term logarithm(Term x, Term base) { return log(x) / log(base); }
Term replace_nan(Term a, Term b) { return select(elementwise(IsNan, a), b, a); }
Term relative_error(Term a, Term b) { return safe_divide(abs(a - b), abs(a) + abs(b)); }
Term smooth_labels(Term labels, Term amount) { return labels * (1 - amount) + amount * 0.5; }
Term clip_magnitude(Term x, Term bound) { return clamp(x, -bound, bound); }
Term poisson_loss(Term target, Term logit) { return exp(logit) - target * logit; }
Term full_poisson_loss(Term target, Term logit) {
  return poisson_loss(target, logit) + target * log(target) - target +
         log(target * (2 * std::numbers::pi)) * 0.5;
}

Term lower_gamma(Term a, Term x) { return incomplete_gamma(a, x, false); }
Term upper_gamma(Term a, Term x) { return incomplete_gamma(a, x, true); }

Term relu6(Term x, Term threshold) { return clamp(x, threshold, 6); }
Term step(Term x, Term threshold) { return cast_like(less(threshold, x), x); }
Term leaky_relu(Term x, Term slope) { return leaky(x, slope); }
Term leaky_relu_slope(Term x, Term slope) { return select(less(x, 0), slope, 1); }
Term elu(Term x, Term alpha) { return select(less(x, 0), elementwise(Expm1, x) * alpha, x); }
Term elu_slope(Term x, Term alpha) { return select(less(x, 0), exp(x) * alpha, 1); }

bool is_unary(const Call& call) { return call.source().op.family == Family::Transform || call.is_custom(); }

Term copy(const Call& call) {
  const Term x = call.operand();
  return is_unary(call) ? x : expand(second(call, x), shape(x));
}

Term negation(const Call& call) { return is_unary(call) ? ~truth(call.operand()) : of_pair<differs>(call); }

Term axpy(const Call& call) { return call.operand() * call.real(0, 1) + call.like(1, call.operand()); }

/// The reals are the number to compare with, what to set, a tolerance and the condition.
template <bool tests_second>
Term compare_and_set(const Call& call) {
  const Term x = call.operand();
  const Term y = is_unary(call) ? literal(call.real(1), x) : second(call, x);
  const Term tested = tests_second && !is_unary(call) ? y : x;
  return select(matches(tested, call.real(3), call.real(0), call.real(2)), y, x);
}

Term exceeds_error(const Call& call) {
  const Term a = call.operand();
  const Term b = call.like(1, a);
  return cast_like(less(call.real(0), relative_error(a, b)) & less_equal(call.real(1, 0), abs(a - b)), a);
}

constexpr ImportRule kPairwiseLowerings[] = {
    {"Add", of_pair<core_binary<Add>>},
    {"AMax", of_pair<larger_magnitude>},
    {"AMin", of_pair<smaller_magnitude>},
    {"And", of_pair<on_truth<And>>},
    {"Atan2", of_pair<core_binary<Atan2>>},
    {"Axpy", axpy},
    {"BinaryMinimumAbsoluteRelativeError", exceeds_error},
    {"BinaryRelativeError", exceeds_error},
    {"CompareAndReplace", compare_and_set<false>},
    {"CompareAndSet", compare_and_set<true>},
    {"Copy", copy},
    {"Divide", of_pair<core_binary<Div>>},
    {"DivideNoNan", of_pair<safe_divide>},
    {"ELU", with_parameter<elu, 100>},
    {"ELUDerivative", with_parameter<elu_slope, 100>},
    {"Epsilon", of_pair<nearly_equal>},
    {"EqualTo", of_pair<core_binary<Equal>>},
    {"FloorDiv", of_pair<floor_divide>},
    {"FloorMod", of_pair<core_binary<Mod>>},
    {"FMod", of_pair<core_binary<Rem>>},
    {"GreaterThan", of_reversed_pair<core_binary<Less>>},
    {"GreaterThanOrEqual", of_reversed_pair<core_binary<LessEqual>>},
    {"IGamma", of_pair<lower_gamma>},
    {"IGammac", of_pair<upper_gamma>},
    {"LeakyRELU", with_parameter<leaky_relu, 1>},
    {"LeakyRELUDerivative", with_parameter<leaky_relu_slope, 1>},
    {"LessThan", of_pair<core_binary<Less>>},
    {"LessThanOrEqual", of_pair<core_binary<LessEqual>>},
    {"LogicalAnd", of_pair<on_integers<And>>},
    {"LogicalNot", of_pair<not_both>},
    {"LogicalOr", of_pair<on_integers<Or>>},
    {"LogicalXor", of_pair<on_integers<Xor>>},
    {"LogPoissonLoss", of_pair<poisson_loss>},
    {"LogPoissonLossFull", of_pair<full_poisson_loss>},
    {"LogX", of_pair<logarithm>},
    {"LstmClip", of_pair<clip_magnitude>},
    {"Max", of_pair<core_binary<Max>>},
    {"Min", of_pair<core_binary<Min>>},
    {"Mod", of_pair<modulo>},
    {"Multiply", of_pair<core_binary<Mul>>},
    {"Not", negation},
    {"NotEqualTo", of_pair<differs>},
    {"Or", of_pair<on_truth<Or>>},
    {"Pow", of_pair<core_binary<Pow>>},
    {"PowDerivative", of_pair<power_slope>},
    {"RelativeError", of_pair<relative_error>},
    {"RELU", with_parameter<core_binary<Max>, 0>},
    {"RELU6", with_parameter<relu6, 0>},
    {"RELUDerivative", with_parameter<step, 0>},
    {"Remainder", of_pair<nearest_remainder>},
    {"ReplaceNans", of_pair<replace_nan>},
    {"ReverseDivide", of_reversed_pair<core_binary<Div>>},
    {"ReverseMod", of_reversed_pair<modulo>},
    {"ReversePow", of_reversed_pair<core_binary<Pow>>},
    {"ReverseSubtract", of_reversed_pair<core_binary<Sub>>},
    {"SafeDivide", of_pair<safe_divide>},
    {"SquaredReverseSubtract", of_pair<squared_difference>},
    {"SquaredSubtract", of_pair<squared_difference>},
    {"Step", with_parameter<step, 0>},
    {"Subtract", of_pair<core_binary<Sub>>},
    {"SXELogitsSmoother", of_pair<smooth_labels>},
    {"TruncateDiv", of_pair<truncated_divide>},
    {"TruncateMod", of_pair<core_binary<Rem>>},
    {"Xor", of_pair<on_truth<Xor>>},
};

}  // namespace

ImportRules pairwise_lowerings() { return kPairwiseLowerings; }

}  // namespace tickgraph::samediff
