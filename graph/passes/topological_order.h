#pragma once

#include <cstdint>
#include <vector>

namespace tickgraph {

/// For each vertex, those that must come before it.
using Predecessors = std::vector<std::vector<int32_t>>;

struct TopologicalOrder {
  /// In rising order, except that a vertex pulls its predecessors ahead of it.
  std::vector<int32_t> vertices;
  /// If there is no order, a vertex on a cycle. Otherwise -1.
  int32_t on_cycle = -1;
};

TopologicalOrder topological_order(const Predecessors& predecessors);

}  // namespace tickgraph
