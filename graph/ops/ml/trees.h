#pragma once

#include <tickgraph/graph/op.h>

namespace tickgraph::op {

/// How a node compares a feature with its threshold, or that it tests for one of a set, or is a leaf.
enum class TreeTest { LessEqual, Less, GreaterEqual, Greater, Equal, NotEqual, Member, Leaf };
enum class TreeAggregate { Average, Sum, Min, Max };

/// (x [N, features]) gives [N, targets], as Float64 for Float64 and else as Float32. Each row walks each
/// decision tree to a leaf, which votes for some targets with some weights.
struct TreeEnsemble {
  static constexpr OpTraits kTraits{.name = "TreeEnsemble"};
  int64_t targets = 1;
  TreeAggregate aggregate = TreeAggregate::Sum;
  std::vector<int64_t> roots;

  /// One entry for each node of all the trees. A test is a TreeTest.
  std::vector<int64_t> tests;
  std::vector<int64_t> features;
  std::vector<double> thresholds;
  std::vector<int64_t> if_true;
  std::vector<int64_t> if_false;
  std::vector<int64_t> nan_is_true;

  /// Node i owns the entries from `starts[i]` up to `starts[i + 1]`: a leaf's votes, or a set's members.
  std::vector<int64_t> starts;
  std::vector<int64_t> entry_targets;
  std::vector<double> entry_values;

  void fields(FieldVisitor& visit);
  void validate() const;
  TensorTypes infer(Operands inputs, size_t outputs) const;
  static DataType output_type(Operands inputs, size_t /*output*/) {
    const DataType type = type_of_input(inputs, 0);
    return type == DataType::Undefined || type == DataType::Float64 ? type : DataType::Float32;
  }
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
