#pragma once

#include <tickgraph/graph/graph.h>

namespace tickgraph {

/// Replaces the Switch and Merge nodes of a verified graph with Branch nodes, and says whether it had any.
///
/// The core nodes of one origin live or die together. Each origin moves to the region in which it is live,
/// and a Switch's gains the arms "false" and "true"; one that reports a loop counts the true side as its
/// trips. An output or a region's result that is dead fails the run, with an error that names the Switch.
bool raise_switches(Graph& graph);

}  // namespace tickgraph
