#pragma once

#include <vector>

#include <tickgraph/graph/graph.h>

namespace tickgraph {

/// What can be told of the values of a graph while it grows. Each node is looked at once, when first needed.
class ValueFacts {
 public:
  explicit ValueFacts(const Graph& graph) : graph_(graph) {}

  /// The element type, of a sequence's items too. Undefined if it cannot be told.
  DataType type(ValueId value);
  bool is_sequence(ValueId value);
  /// Null for an input or a parameter. Adding a node invalidates it.
  const Node* producer(ValueId value);
  /// Undefined unless a Constant defines the value.
  Tensor constant(ValueId value);

 private:
  struct Entry {
    DataType type = DataType::Undefined;
    NodeId producer = kNone;
  };

  void catch_up();
  DataType recorded_type(ValueId value) const;
  /// What a Branch or Loop passes on as that output.
  ValueId region_result(const Node& node, size_t output) const;
  DataType output_type(const Node& node, size_t output) const;

  const Graph& graph_;
  std::vector<Entry> entries_;
  size_t nodes_seen_ = 0;
};

}  // namespace tickgraph
