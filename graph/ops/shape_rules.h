#pragma once

#include <tickgraph/graph/op.h>

/// Pieces that many shape rules share. Each throws RunFailed, saying what it expected and what came.
namespace tickgraph {

/// A negative axis counts from the end.
size_t resolve_axis(int64_t axis, size_t rank);
/// Also refuses an axis that is named twice. The order is kept.
std::vector<size_t> resolve_axes(std::span<const int64_t> axes, size_t rank);
/// NumPy's broadcasting. Of two equal sizes it keeps the constant one.
Dims broadcast_shapes(const Dims& a, const Dims& b);

}  // namespace tickgraph
