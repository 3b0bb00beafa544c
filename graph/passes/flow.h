#pragma once

#include <functional>
#include <unordered_map>

#include <tickgraph/graph/graph.h>

/// What the two ways of raising Switch and Merge share.
namespace tickgraph {

/// Nodes that live or die together: a Switch, a Merge, or a run of other nodes with one origin.
struct FlowUnit {
  std::vector<NodeId> nodes;
  /// The values of other units that it reads, at any depth, each once.
  std::vector<ValueId> reads;
  /// The origin that follows it to its new region, if any.
  OriginId origin = kNone;
};

/// One region, as a dataflow graph.
struct Flow {
  RegionId region = kMainRegion;
  std::vector<FlowUnit> units;
  /// The unit that defines each of the region's values.
  std::unordered_map<ValueId, int32_t> producers;
};

/// Shows each place in which the node, or anything in its regions, reads a value.
void for_each_use(Graph& graph, NodeId node, const std::function<void(ValueId&)>& visit);
/// Makes a Switch's origin, if it has one, report on these regions.
void report_sides(Graph& graph, OriginId origin, RegionId if_false, RegionId if_true);

/// Makes a Branch of each conditional, which compiles like any other. False, with nothing changed, unless the
/// conditionals nest and their values leave them only through a Merge, as in all that exporters write.
bool nest_conditionals(Graph& graph, const Flow& flow);
/// Serves any flow, slowly: a dead value is an empty optional, and each unit tests its inputs.
void guard_units(Graph& graph, const Flow& flow);

}  // namespace tickgraph
