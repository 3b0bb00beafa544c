#pragma once

#include <tickgraph/graph/op.h>

namespace tickgraph::op {

/// (a, b) NumPy's matmul: vectors are promoted and leading axes broadcast.
struct MatMul {
  static constexpr OpTraits kTraits{.name = "MatMul", .min_inputs = 2, .max_inputs = 2};

  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

/// (a, b, a_zero?, b_zero?) The Int32 product of 8-bit integers less their zero points, as ONNX's
/// MatMulInteger. A zero point has one element, or one for each row of a or column of b.
struct QuantizedMatMul {
  static constexpr OpTraits kTraits{
      .name = "QuantizedMatMul", .min_inputs = 2, .max_inputs = 4, .first_output_type = DataType::Int32};

  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
