#include <limits>
#include <numbers>

#include <tickgraph/graph/samediff/lowerings/lowerings.h>

namespace tickgraph::samediff {
namespace {

constexpr double kPrecision = 1e-14;
/// Both expansions need a few times the square root of `a` terms.
constexpr int64_t kMostTerms = 100'000;

/// Stirling's series, far enough up the axis for ten digits.
Term log_gamma(Term a) {
  constexpr int kShift = 10;
  Term logs = log(a);
  for (int i = 1; i < kShift; ++i) logs = logs + log(a + i);
  const Term z = a + kShift;
  const Term correction = (1.0 / 12 - (1.0 / 360 - 1 / (square(z) * 1260)) / square(z)) / z;
  return (z - 0.5) * log(z) - z + log(literal(2 * std::numbers::pi, z)) * 0.5 + correction - logs;
}

Term any(Term mask) { return emit(op::Reduce{op::ReduceKind::Max}, {mask}); }

/// The sum of x^n / (a (a + 1) ... (a + n)), for x up to a + 1.
Term lower_series(Term a, Term x) {
  const Term first = expand(1 / a, shape(x));
  const auto add_term = [&](Term trip, const Terms& last) {
    const Term term = last[1] * x / (a + cast_like(trip + 1, a));
    return Terms{any(less(last[0] * kPrecision, term)), last[0] + term, term};
  };
  return repeat(a.builder(), Ints{kMostTerms}.beside(a), {}, {first, first}, add_term)[0];
}

/// Legendre's continued fraction by Lentz's method, for x from a + 1.
Term upper_fraction(Term a, Term x) {
  const Term first = 1 / (x + 1 - a);
  const auto add_level = [&](Term trip, const Terms& last) {
    const Term n = cast_like(trip + 1, a);
    const Term numerator = n * (a - n);
    const Term denominator = x + 1 - a + n * 2;
    const Term d = 1 / (denominator + numerator * last[1]);
    const Term c = denominator + numerator * last[2];
    return Terms{any(less(kPrecision, abs(c * d - 1))), last[0] * c * d, d, 1 / c};
  };
  return repeat(a.builder(), Ints{kMostTerms}.beside(a), {}, {first, first, first * 0}, add_level)[0];
}

}  // namespace

Term incomplete_gamma(Term order, Term bound, bool upper) {
  const Term a = cast(order, DataType::Float64);
  const Term x = minimum(cast(bound, DataType::Float64), std::numeric_limits<float>::max());
  const Term scale = exp(a * log(x) - x - log_gamma(a));
  const Term below = scale * lower_series(a, minimum(x, a + 1));
  const Term above = scale * upper_fraction(a, maximum(x, a + 1));
  const Term is_low = less(x, a + 1);
  return cast_like(upper ? select(is_low, 1 - below, above) : select(is_low, below, 1 - above), order);
}

}  // namespace tickgraph::samediff
