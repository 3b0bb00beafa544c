#include <cmath>

#include <tickgraph/graph/ops/math/cumulative.h>
#include <tickgraph/graph/ops/math/random.h>
#include <tickgraph/graph/samediff/lowerings/lowerings.h>

// SameDiff's RANDOM family. A distribution takes its shape as an input, and its parameters as reals.
namespace tickgraph::samediff {
namespace {

using enum op::Distribution;

Term draw(const Call& call, op::Distribution distribution, Term sizes) {
  const int64_t seed = call.is_custom() && call.has_integer(0) ? call.source().integers.front() : 0;
  const DataType type = call.output_type(DataType::Float32);
  const op::Random random{.distribution = distribution,
                          .type = is_float(type) ? type : DataType::Float32,
                          .seeded = seed != 0,
                          .seed = seed,
                          .counter_based = true};
  return emit(random, {sizes});
}

Term draw(const Call& call, op::Distribution distribution) { return draw(call, distribution, call.sizes(0)); }

/// True for each element of the operand with the probability in the first real.
Term chance(const Call& call) { return less(draw(call, Uniform, shape(call.input(0))), call.real(0)); }

Term uniform(const Call& call) { return draw(call, Uniform) * (call.real(1) - call.real(0)) + call.real(0); }
Term gaussian(const Call& call) { return draw(call, Normal) * call.real(1) + call.real(0); }
Term exponential(const Call& call) { return log(1 - draw(call, Uniform)) / -call.real(0); }

Term bernoulli(const Call& call) {
  return cast(less(draw(call, Uniform), call.real(0)), call.output_type(DataType::Float32));
}

Term binomial(const Call& call) {
  const Term draws =
      draw(call, Uniform, concat({flattened(call.number(call.real(0), DataType::Int64)), call.sizes(0)}, 0));
  return reduce(op::ReduceKind::Sum, cast(less(draws, call.real(1)), call.output_type(DataType::Float32)),
                {0}, false);
}

/// Draws again beyond two deviations. The two in a hundred million that miss six times take the mean.
Term truncated_normal(const Call& call) {
  Term kept = literal(0, draw(call, Normal));
  for (int attempt = 0; attempt < 6; ++attempt) {
    const Term unit = draw(call, Normal);
    kept = select(less_equal(abs(unit), 2), unit, kept);
  }
  return kept * call.real(1) + call.real(0);
}

/// Marsaglia and Tsang's method, for a shape and a rate. Fewer than one draw in a billion misses seven times.
Term gamma(const Call& call) {
  const double d = call.real(0) + 2.0 / 3;
  Term kept = literal(1, draw(call, Normal));
  for (int attempt = 0; attempt < 7; ++attempt) {
    const Term unit = draw(call, Normal);
    const Term root = 1 + unit / std::sqrt(9 * d);
    const Term v = root * root * root;
    kept = select(less(log(draw(call, Uniform)), square(unit) * 0.5 + (1 - v + log(v)) * d), v, kept);
  }
  // That was for a shape larger by one, which the method needs.
  return kept * elementwise(ScalarOp::Pow, draw(call, Uniform), 1 / call.real(0)) * (d / call.real(1, 1));
}

/// Positions in `weights`, each as likely as its weight.
Term draw_positions(const Call& call, Term weights, Term sizes) {
  const Term totals = emit(op::Cumulative{}, {weights, call.ints({0})});
  const Term aims = cast_like(draw(call, Uniform, sizes), totals) * pick(totals, 0, -1);
  const Term passed = less_equal(slice(totals, 0, {0}, {-1}), unsqueeze(aims, {-1}));
  return reduce(op::ReduceKind::Sum, cast(passed, DataType::Int64), {-1}, false);
}

Term choice(const Call& call) {
  return gather(flattened(call.input(0)),
                draw_positions(call, flattened(call.input(1)), shape(call.input(0))));
}

/// Draws among the counts within seven deviations, of which each is mean / count as likely as the one before.
Term poisson(const Call& call) {
  const double mean = call.real(0);
  const double spread = 7 * std::sqrt(mean) + 10;
  const Term first = floor(maximum(call.number(mean - spread, DataType::Float64), 0));
  const Term counts = first + cast_like(iota(flattened(call.number(2 * spread, DataType::Int64))), first);
  const Term steps = select(equal(counts, first), 0, log(mean / counts));
  const Term weights = emit(op::Softmax{}, {emit(op::Cumulative{}, {steps, call.ints({0})})});
  return cast(gather(counts, draw_positions(call, weights, call.sizes(0))),
              call.output_type(DataType::Float32));
}

template <bool inverted>
Term dropout(const Call& call) {
  const Term x = call.input(0);
  return select(chance(call), call.flag(0, inverted) ? x / call.real(0) : x, 0);
}

Term alpha_dropout(const Call& call) {
  return select(chance(call), call.input(0), call.real(3)) * call.real(1) + call.real(2);
}

Term random_merge(const Call& call) {
  return select(chance(call), call.like(1, call.input(0)), call.input(0));
}

Term linear_space(const Call& call) {
  const bool given = call.has(2);
  const Term start =
      given ? reshape(call.input(0), {}) : call.number(call.real(0), call.output_type(DataType::Float32));
  const Term second = given ? reshape(call.like(1, start), {}) : literal(call.real(1), start);
  const Term count = given ? call.sizes(2) : call.ints({call.integer(0)});
  const Term step =
      given || call.flag(0) ? (second - start) / cast_like(maximum(count - 1, 1), start) : second;
  return cast_like(iota(count), start) * step + start;
}

constexpr ImportRule kRandomLowerings[] = {
    {"AlphaDropOut", alpha_dropout},
    {"BernoulliDistribution", bernoulli},
    {"BinomialDistribution", binomial},
    {"BinomialDistributionEx", binomial},
    {"Choice", choice},
    {"DropOut", dropout<false>},
    {"DropOutInverted", dropout<true>},
    {"ExponentialDistribution", exponential},
    {"ExponentialDistributionInv", exponential},
    {"GammaDistribution", gamma},
    {"GaussianDistribution", gaussian},
    {"Linspace", linear_space},
    {"LogNormalDistribution", [](const Call& call) { return exp(gaussian(call)); }},
    {"PoissonDistribution", poisson},
    {"ProbabilisticMerge", random_merge},
    {"TruncatedNormalDistribution", truncated_normal},
    {"UniformDistribution", uniform},
};

}  // namespace

ImportRules random_lowerings() { return kRandomLowerings; }

}  // namespace tickgraph::samediff
