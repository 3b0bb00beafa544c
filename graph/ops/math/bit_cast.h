#pragma once

#include <tickgraph/graph/op.h>

namespace tickgraph::op {

/// (x) The same bits as another type of the same width.
struct BitCast {
  static constexpr OpTraits kTraits{.name = "BitCast"};
  DataType to = DataType::Undefined;

  void fields(FieldVisitor& visit);
  TensorTypes infer(Operands inputs, size_t outputs) const;
  DataType output_type(Operands /*inputs*/, size_t /*output*/) const { return to; }
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
