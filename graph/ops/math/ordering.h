#pragma once

#include <tickgraph/graph/op.h>

namespace tickgraph::op {

/// (x, k) The k largest or smallest entries along an axis, best first, and their Int64 positions. Of equal
/// entries the earlier comes first, and NaN is larger than any number.
struct TopK {
  static constexpr OpTraits kTraits{.name = "TopK",
                                    .min_inputs = 2,
                                    .max_inputs = 2,
                                    .max_outputs = 2,
                                    .shape_inputs = 0b10,
                                    .other_outputs_type = DataType::Int64};
  int64_t axis = -1;
  bool largest = true;

  void fields(FieldVisitor& visit);
  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

/// (x) The Int64 coordinates of the non-zero elements, as [rank, count]. A scalar counts as a vector of one.
struct NonZero {
  static constexpr OpTraits kTraits{.name = "NonZero", .dynamic = true, .first_output_type = DataType::Int64};

  void evaluate(Evaluation& call) const;
};

/// (x) The distinct slices along the first axis, sorted or as they first occur. Further outputs are Int64:
/// where each first occurs, which of them each slice of x is, and how often each occurs.
struct Unique {
  static constexpr OpTraits kTraits{
      .name = "Unique", .max_outputs = 4, .dynamic = true, .other_outputs_type = DataType::Int64};
  bool sorted = true;

  void fields(FieldVisitor& visit);
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
