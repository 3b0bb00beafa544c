#pragma once

#include <tickgraph/graph/op.h>

namespace tickgraph::op {

/// (a, b) NumPy's matmul: vectors are promoted and leading axes broadcast.
struct MatMul {
  static constexpr OpTraits kTraits{.name = "MatMul", .min_inputs = 2, .max_inputs = 2};
  /// The result is Float32, and each operand is that or a 16-bit float, which so needs no wider copy.
  bool widens = false;

  void fields(FieldVisitor& visit);
  TensorTypes infer(Operands inputs, size_t outputs) const;
  DataType output_type(Operands inputs, size_t /*output*/) const {
    return widens ? DataType::Float32 : type_of_input(inputs, 0);
  }
  void evaluate(Evaluation& call) const;
};

/// (a, b, a_zero?, b_zero?, scale?) The Int32 product of 8-bit integers less their zero points, as ONNX's
/// MatMulInteger. A zero point has one element, or one for each row of a or column of b. With a Float32
/// scale, which has one element or one for each column, the result is Float32 and the sums do not wrap.
struct QuantizedMatMul {
  static constexpr OpTraits kTraits{.name = "QuantizedMatMul", .min_inputs = 2, .max_inputs = 5};
  static constexpr size_t kScale = 4;

  TensorTypes infer(Operands inputs, size_t outputs) const;
  static DataType output_type(Operands inputs, size_t /*output*/) {
    return has(inputs, kScale) ? DataType::Float32 : DataType::Int32;
  }
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
