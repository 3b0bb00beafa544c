#pragma once

#include <tickgraph/graph/op.h>
#include <tickgraph/graph/ops/math/block_format.h>

namespace tickgraph::op {

/// (codes, scales, zeros?) The weight of every code, in the type of the scales. Gathering rows of its
/// operands first makes a gather that unpacks only those rows.
struct BlockDequantize {
  static constexpr OpTraits kTraits{.name = "BlockDequantize", .min_inputs = 2, .max_inputs = 3};
  BlockFormat format;

  void fields(FieldVisitor& visit);
  void validate() const;
  TensorTypes infer(Operands inputs, size_t outputs) const;
  static DataType output_type(Operands inputs, size_t /*output*/) { return type_of_input(inputs, 1); }
  void evaluate(Evaluation& call) const;
};

/// (a [..., depth], codes [N, bytes], scales, zeros?) The product [..., N] of `a` with each row of weights.
struct BlockMatMul {
  static constexpr OpTraits kTraits{.name = "BlockMatMul", .min_inputs = 3, .max_inputs = 4};
  BlockFormat format;
  /// The weights in a row. Its codes are padded to whole blocks.
  int64_t depth = 1;
  /// A device may round `a` to 8 bits, with a scale for each block or part of one. The reference does not.
  bool may_round = false;

  void fields(FieldVisitor& visit);
  void validate() const;
  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
