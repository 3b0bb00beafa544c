#pragma once

#include <tickgraph/runtime/profile/recording/record.h>

namespace tickgraph {

enum class Drawing {
  /// A box for each fused group, branch and loop that ran.
  AsRun,
  AllNodes
};

/// Lays out each region as a graph of its own, so that the page can fold them, and gives what
/// `dot -Tplain` prints: one graph for each region, in order. Its nodes are `n`, `i` or `o` and the index of
/// a node, input or output, so no text from the model reaches Graphviz. Throws Unsupported without `dot`.
std::string lay_out(const RunRecord& record, Drawing drawing);

}  // namespace tickgraph
