#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include <tickgraph/graph/graph.h>

namespace tickgraph {

/// How a graph input or a loop's carried value is used as a cache: `result`, which stands for it in the next
/// run or trip, is made by adding to it along one axis.
struct CacheUse {
  ValueId result = kNone;
  /// It may count from the end.
  int64_t axis = 0;
  /// Whether that axis may get longer.
  bool grows = false;
  /// Whether old positions may be written too.
  bool overwrites = false;
};

/// Which of a graph's nodes one choice of outputs needs, and where each value is made and last used. It
/// depends on neither shapes, device nor optimisation, which is why node states do not either.
class Liveness {
 public:
  /// `overridden` says for each input whether runs replace its default.
  Liveness(std::shared_ptr<const Graph> graph, std::vector<ValueId> outputs,
           const std::vector<bool>& overridden);

  const Graph& graph() const { return *graph_; }
  const std::shared_ptr<const Graph>& shared_graph() const { return graph_; }
  const std::vector<ValueId>& outputs() const { return outputs_; }

  bool needs_node(NodeId node) const { return nodes_[node].needed; }
  bool needs_value(ValueId value) const { return value != kNone && values_[value].needed; }
  /// A region's needed nodes, without its Constants.
  const std::vector<NodeId>& order(RegionId region) const { return regions_[region].order; }
  /// The tensor of a Constant or of a default that stands, or null.
  const Tensor* stored(ValueId value) const { return values_[value].stored; }
  /// Whether a size may depend on the value's elements.
  bool feeds_shape(ValueId value) const { return values_[value].feeds_shape; }
  /// Whether anything after the first `count` nodes of the value's region reads it.
  bool outlives(ValueId value, size_t count) const {
    return values_[value].needed && values_[value].last_use >= count;
  }
  /// The values of a node's region that nothing after it reads.
  const std::vector<ValueId>& dying(NodeId node) const { return nodes_[node].dying; }
  /// The value that this one is a chain of Identity nodes of.
  ValueId source_of(ValueId value) const;

  /// The stacked outputs of loops that a needed value may be, but for the order and the sizes of its axes. It
  /// looks through branches.
  std::vector<ValueId> stacks_behind(ValueId value) const;
  NodeId producer(ValueId value) const { return values_[value].producer; }

  bool has_caches() const { return !caches_.empty(); }
  /// Null unless the value is used as a cache.
  const CacheUse* cache_use(ValueId value) const;
  /// Whether the node is the one that adds to a cache, its first input. No other node that runs does the
  /// same, and none reads what this one overwrites, so it may work in the cache's own memory.
  bool extends_cache(NodeId node) const { return nodes_[node].extends_cache; }

  RegionId region_of_node(NodeId node) const { return nodes_[node].region; }
  RegionId region_of_value(ValueId value) const { return values_[value].region; }
  /// The Branch or Loop that runs a region, or kNone for the main one.
  NodeId owner(RegionId region) const { return regions_[region].owner; }
  /// A node's rank in the order of writing, in which a region's nodes follow their owner.
  int32_t position(NodeId node) const { return nodes_[node].position; }
  /// Whether `inner` lies in one of the regions of `outer`, at any depth.
  bool encloses(NodeId outer, NodeId inner) const {
    return position(outer) < position(inner) && position(inner) <= nodes_[outer].last_inside;
  }

 private:
  struct NodeUse {
    bool needed = false;
    bool extends_cache = false;
    RegionId region = kNone;
    int32_t position = 0;
    int32_t last_inside = 0;
    std::vector<ValueId> dying;
  };
  struct ValueUse {
    bool needed = false;
    bool feeds_shape = false;
    RegionId region = kMainRegion;
    /// For a parameter, the owner of its region.
    NodeId producer = kNone;
    /// Among the producer's outputs. A loop's parameter has the place of the output that it becomes.
    int32_t index = kNone;
    size_t last_use = 0;
    const Tensor* stored = nullptr;
  };
  struct RegionUse {
    NodeId owner = kNone;
    std::vector<NodeId> order;
  };

  void index_region(RegionId region, int32_t& next_position);
  /// The values that flow into this one through a Branch or Loop.
  std::vector<ValueId> passed_into(ValueId value) const;
  /// The values that decide which way a Branch or Loop goes, or else all of a node's inputs.
  std::vector<ValueId> read_by(NodeId node) const;
  void mark_needed();
  void mark_shape_sources();
  void find_caches();
  /// For each value, how many needed nodes and results read its elements, through any Identity nodes.
  std::vector<int32_t> count_readers() const;
  /// Looks for nodes that make `value`, which flows to `result`, from `parameter`, or with kNone from any
  /// input.
  void find_cache_nodes(ValueId value, ValueId result, ValueId parameter, std::span<const int32_t> readers);
  void find_last_uses(RegionId region, std::vector<size_t>& cursors);

  std::shared_ptr<const Graph> graph_;
  std::vector<ValueId> outputs_;
  std::vector<NodeUse> nodes_;
  std::vector<ValueUse> values_;
  std::vector<RegionUse> regions_;
  std::unordered_map<ValueId, CacheUse> caches_;
};

/// How many of a Loop's outputs are carried; the rest are stacked.
size_t carried_count(const Node& loop);

inline bool is_shape_input(const Op& op, size_t index) {
  return index < 32 && (op.traits().shape_inputs >> index & 1U) != 0;
}

}  // namespace tickgraph
