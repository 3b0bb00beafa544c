#include <cmath>
#include <numbers>
#include <random>

#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/math/random.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::op {
namespace {

/// 53 bits from two draws. The standard distributions differ between libraries; this is also NumPy's way.
double uniform(std::mt19937& generator) {
  const uint64_t high = generator() >> 5;
  const uint64_t low = generator() >> 6;
  return static_cast<double>(high << 26 | low) * 0x1p-53;
}

double normal(std::mt19937& generator) {
  const double radius = std::sqrt(-2 * std::log1p(-uniform(generator)));
  return radius * std::cos(2 * std::numbers::pi * uniform(generator));
}

void fill_from_counter(Distribution distribution, uint64_t key, const Tensor& result) {
  const uint64_t base = CounterSeries::mix(key);
  const bool is_normal = distribution == Distribution::Normal;
  const int bits = CounterSeries::fraction_bits(
      is_normal && result.type() != DataType::Float64 ? DataType::Float32 : result.type());
  const auto draw = [&](uint64_t number) {
    return std::ldexp(
        static_cast<double>(CounterSeries::mix(base + number * CounterSeries::kStride) >> (64 - bits)),
        -bits);
  };
  for (int64_t i = 0; i < result.elements(); ++i) {
    write_real(result, i,
               is_normal ? std::sqrt(-2 * std::log(1 - draw(2 * i))) *
                               std::cos(2 * std::numbers::pi * draw(2 * i + 1))
                         : draw(i));
  }
}

}  // namespace

uint64_t CounterSeries::mix(uint64_t x) {
  for (const auto [shift, factor] : kRounds) x = (x ^ x >> shift) * factor;
  return x;
}

int CounterSeries::fraction_bits(DataType type) {
  switch (type) {
    case DataType::Float64: return 53;
    case DataType::Float32: return 24;
    case DataType::Float16: return 11;
    case DataType::BFloat16: return 8;
    default: return type_info(type).bits > 4 ? 3 : 1;
  }
}

uint64_t Random::next_key() const {
  if (seeded) return CounterSeries::mix(seed) + (*evaluations)++;
  thread_local std::random_device entropy;
  return uint64_t{entropy()} << 32 | entropy();
}

void Random::fields(FieldVisitor& visit) {
  visit("distribution", distribution, Distribution::Normal);
  visit("type", type);
  visit("seeded", seeded);
  visit("seed", seed);
  visit("counter_based", counter_based);
  // A reader fills in a copy of one prototype, and the nodes that it makes must not share a count.
  evaluations = std::make_shared<std::atomic<uint32_t>>(0);
}

void Random::validate() const {
  if (!is_float(type)) fail(ErrorCode::InvalidModel, "random numbers must be floats, not ", type);
}

TensorTypes Random::infer(Operands inputs, size_t /*outputs*/) const { return {{type, inputs[0].dims()}}; }

void Random::evaluate(Evaluation& call) const {
  if (uses_counter()) return fill_from_counter(distribution, next_key(), call.output());
  constexpr uint32_t kSeedStride = 0x9E3779B9;
  std::mt19937 generator(static_cast<uint32_t>(seed ^ (seed >> 32)) + kSeedStride * (*evaluations)++);
  const Tensor& result = call.output();
  for (int64_t i = 0; i < result.elements(); ++i) {
    poll_stop(50);
    do {
      write_real(result, i, distribution == Distribution::Normal ? normal(generator) : uniform(generator));
      // A narrow type may round up to the excluded 1.
    } while (distribution == Distribution::Uniform && read_real(result, i) >= 1);
  }
}

}  // namespace tickgraph::op
