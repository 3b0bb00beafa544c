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

}  // namespace

void Random::fields(FieldVisitor& visit) {
  visit("distribution", distribution, Distribution::Normal);
  visit("type", type);
  visit("seeded", seeded);
  visit("seed", seed);
  // A reader fills in a copy of one prototype, and the nodes that it makes must not share a count.
  evaluations = std::make_shared<std::atomic<uint32_t>>(0);
}

void Random::validate() const {
  if (!is_float(type)) fail(ErrorCode::InvalidModel, "random numbers must be floats, not ", type);
}

TensorTypes Random::infer(Operands inputs, size_t /*outputs*/) const { return {{type, inputs[0].dims()}}; }

void Random::evaluate(Evaluation& call) const {
  constexpr uint32_t kSeedStride = 0x9E3779B9;
  std::mt19937 generator(seeded ? static_cast<uint32_t>(seed ^ (seed >> 32)) + kSeedStride * (*evaluations)++
                                : std::random_device()());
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
