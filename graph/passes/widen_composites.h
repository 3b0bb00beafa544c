#pragma once

#include <span>

#include <tickgraph/graph/graph.h>

namespace tickgraph {

/// Makes each composite, which is the core nodes that one foreign op became, compute in Float32 where its
/// values are 16-bit floats, and round only what it hands on. So no intermediate value overflows or loses
/// digits, and no lowering has to think of it. `composites` has a number for each node, or kNone.
///
/// What is only moved keeps its type, and a MatMul or a convolution takes its weights as they are, so neither
/// a cache nor a weight gets a wider copy. A Cast to a stated type still rounds, and so does a value that
/// leaves a region. Nodes with an input whose type cannot be told before compiling stay as they are.
void widen_composites(Graph& graph, std::span<const int32_t> composites);

}  // namespace tickgraph
