#pragma once

#include <tickgraph/graph/graph.h>

namespace tickgraph::test {

/// A graph with nested branches and loops, broadcasting, views and empty tensors, and sets of inputs of
/// different shapes for it. A run may fail, as a real model's may.
struct RandomGraph {
  Graph graph;
  std::vector<std::vector<Value>> input_sets;
};

RandomGraph make_random_graph(uint32_t seed);

}  // namespace tickgraph::test
