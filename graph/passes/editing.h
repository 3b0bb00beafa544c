#pragma once

#include <tickgraph/graph/graph.h>

/// Small changes to a graph in place, for passes that must come back to a region, which a builder cannot.
namespace tickgraph {

inline ValueId add_value(Graph& graph) {
  graph.values.emplace_back();
  return static_cast<ValueId>(graph.values.size() - 1);
}

inline RegionId add_region(Graph& graph, std::vector<ValueId> results = {}) {
  graph.regions.push_back({.results = std::move(results)});
  return static_cast<RegionId>(graph.regions.size() - 1);
}

inline NodeId append_node(Graph& graph, RegionId region, Node node) {
  graph.nodes.push_back(std::move(node));
  return graph.regions[region].nodes.emplace_back(static_cast<NodeId>(graph.nodes.size() - 1));
}

/// Appends a node with one output and no origin.
inline ValueId append_op(Graph& graph, RegionId region, Op op, std::vector<ValueId> inputs,
                         std::vector<RegionId> regions = {}) {
  const ValueId output = add_value(graph);
  append_node(graph, region, {std::move(op), std::move(inputs), {output}, std::move(regions)});
  return output;
}

}  // namespace tickgraph
