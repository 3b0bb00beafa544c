#pragma once

#include <span>
#include <string>

#include <tickgraph/graph/graph.h>

namespace tickgraph {

/// A copy of the graph whose outputs are exactly the named values, wherever they are defined. Every id
/// keeps its meaning, and the nodes that it adds have no origin.
///
/// A value in a branch is an error, naming that branch, when it was not taken. A value in a loop is
/// that of the last trip that made it, and `name@N` that of trip N (`name@N,M` in nested loops, outermost
/// first). Throws InvalidArgument for a name that no value has.
Graph expose_values(const Graph& graph, std::span<const std::string> names);

}  // namespace tickgraph
