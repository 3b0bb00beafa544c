#pragma once

#include <tickgraph/graph/op.h>

/// Ops on strings that take regular expressions, as graph/regex/regex.h describes them.
namespace tickgraph::op {

/// (x) Whether each string as a whole matches.
struct StringMatch {
  static constexpr OpTraits kTraits{.name = "StringMatch", .first_output_type = DataType::Bool};
  std::string pattern;

  void fields(FieldVisitor& visit);
  void validate() const;
  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

/// (x) Each string's tokens along a new last axis, which has size 0 if no string has one.
struct StringTokenize {
  static constexpr OpTraits kTraits{
      .name = "StringTokenize", .dynamic = true, .first_output_type = DataType::String};
  /// Each string starts as one token. Each pattern in turn replaces every token by its matches there or, with
  /// `separates`, by what lies between them.
  std::vector<std::string> patterns;
  bool separates = false;
  /// Tokens with fewer characters are dropped.
  int64_t shortest = 1;
  /// Puts the characters 2 and 3, the start and the end of a text, around each string's tokens.
  bool marks = false;
  std::string padding;

  void fields(FieldVisitor& visit);
  void validate() const;
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
