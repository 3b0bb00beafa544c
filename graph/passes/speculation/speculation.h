#pragma once

#include <optional>

#include <tickgraph/graph/graph.h>

/// Rewrites that let a loop be compiled whole, by assuming what its author almost surely meant. Where that
/// is untrue the rewritten graph fails, never giving another result, and the session runs the original.
/// Values, regions and origins keep their ids, and each origin is needed exactly when it was before.
namespace tickgraph {

/// The graph with all the rewrites that apply, or nothing if none does.
std::optional<Graph> speculate(const Graph& graph);

/// Replaces nodes of a graph, which it copies at the first change.
class GraphEditor {
 public:
  explicit GraphEditor(const Graph& original);

  const Graph& graph() const { return edited_ ? *edited_ : original_; }
  /// The node that made a value in the original or in an edit, or null.
  const Node* producer(ValueId value) const;
  NodeId producer_id(ValueId value) const { return producers_[value]; }
  /// The value that this one is a chain of plain Identity nodes of.
  ValueId source_of(ValueId value) const;

  /// Adds a node just before `place`, on behalf of the same origin.
  ValueId insert(NodeId place, Op op, std::vector<ValueId> inputs);
  ValueId integers(NodeId place, const std::vector<int64_t>& values);
  /// Adds a node just after `place`.
  void insert_after(NodeId place, Node node);
  /// Gives a node another op and inputs. Its outputs stay.
  void replace(NodeId id, Op op, std::vector<ValueId> inputs);
  Graph& edit();

  std::optional<Graph> finish() &&;

 private:
  NodeId add_node(Node node);

  const Graph& original_;
  std::optional<Graph> edited_;
  std::vector<NodeId> producers_;
  /// By node, those added around it.
  std::vector<std::vector<NodeId>> before_;
  std::vector<std::vector<NodeId>> after_;
};

/// A Slice whose bounds move together with a loop's counters never reaches past an end, so its size is fixed.
void speculate_slice_sizes(GraphEditor& editor);
/// A sequence that a loop fills from empty, one item a trip, holds items of one shape: it is a stacked
/// output.
void speculate_stacked_sequences(GraphEditor& editor);
/// What reads a sequence that was split off a tensor reads the tensor itself.
void bypass_split_sequences(GraphEditor& editor);

}  // namespace tickgraph
