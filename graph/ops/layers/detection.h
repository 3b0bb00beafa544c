#pragma once

#include <tickgraph/graph/op.h>

namespace tickgraph::op {

/// (boxes, scores, limit?, overlap threshold?, score threshold?) As in ONNX.
struct NonMaxSuppression {
  static constexpr OpTraits kTraits{.name = "NonMaxSuppression",
                                    .min_inputs = 2,
                                    .max_inputs = 5,
                                    .dynamic = true,
                                    .first_output_type = DataType::Int64};
  /// Whether a box is its centre and size, not two corners.
  bool centered = false;

  void fields(FieldVisitor& visit);
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
