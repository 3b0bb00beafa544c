#pragma once

#include <atomic>
#include <memory>

#include <tickgraph/graph/op.h>

namespace tickgraph::op {

enum class Distribution { Uniform, Normal };

/// (shape) Floats that are uniform from 0 up to 1, or standard normal. Each evaluation gives new ones. With
/// a seed, a freshly loaded graph always gives the same series of tensors.
struct Random {
  static constexpr OpTraits kTraits{.name = "Random", .shape_inputs = 0b1, .random = true};
  Distribution distribution = Distribution::Uniform;
  DataType type = DataType::Float32;
  bool seeded = false;
  int64_t seed = 0;
  /// Shared by copies, so that recompiling does not restart the series.
  std::shared_ptr<std::atomic<uint32_t>> evaluations = std::make_shared<std::atomic<uint32_t>>(0);

  void fields(FieldVisitor& visit);
  void validate() const;
  TensorTypes infer(Operands inputs, size_t outputs) const;
  DataType output_type(Operands /*inputs*/, size_t /*output*/) const { return type; }
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
