#pragma once

#include <tickgraph/graph/ops/layers/window.h>

namespace tickgraph::op {

/// (x, weights, x_zero?, weight_zero?, bias?, scale?) A Conv of 8-bit integers less their zero points, plus
/// an Int32 bias [M]. The result is Int32 or, times a Float32 scale, Float32. `x_zero` has one element.
/// `weight_zero` and `scale` have one, or one for each output channel.
struct QuantizedConv {
  static constexpr OpTraits kTraits{.name = "QuantizedConv", .min_inputs = 2, .max_inputs = 6};
  enum Input : uint8_t { kX, kWeights, kXZero, kWeightZero, kBias, kScale };
  Conv conv;

  void fields(FieldVisitor& visit) { conv.fields(visit); }
  void validate() const { conv.validate(); }
  std::vector<WindowAxis> axes(Operands inputs) const;
  TensorTypes infer(Operands inputs, size_t outputs) const;
  static DataType output_type(Operands inputs, size_t /*output*/) {
    return has(inputs, kScale) ? DataType::Float32 : DataType::Int32;
  }
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
