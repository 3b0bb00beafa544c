#pragma once

#include <tickgraph/graph/op.h>

namespace tickgraph::op {

/// (a, b) Joins the strings of two tensors, which broadcast.
struct StringConcat {
  static constexpr OpTraits kTraits{
      .name = "StringConcat", .min_inputs = 2, .max_inputs = 2, .first_output_type = DataType::String};

  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

/// (x) Each string's pieces along a new last axis, padded with empty strings, and their Int64 counts.
struct StringSplit {
  static constexpr OpTraits kTraits{.name = "StringSplit",
                                    .max_outputs = 2,
                                    .dynamic = true,
                                    .first_output_type = DataType::String,
                                    .other_outputs_type = DataType::Int64};
  /// Empty for runs of white space.
  std::string delimiter;
  /// Negative for no limit.
  int64_t most_splits = -1;

  void fields(FieldVisitor& visit);
  void evaluate(Evaluation& call) const;
};

/// (x) Changes the case of UTF-8 text, one character at a time, by the rules of no particular language.
struct StringCase {
  static constexpr OpTraits kTraits{.name = "StringCase", .first_output_type = DataType::String};
  bool upper = false;

  void fields(FieldVisitor& visit);
  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
