#pragma once

#include <tickgraph/compiler/lower/lowering.h>

/// Rules for ops whose every result is a weighted sum of a few gathered pixels, its taps.
namespace tickgraph {

/// One axis at a time, from tables that are made while compiling.
Views lower_resize_by_taps(const LoweringContext& node);
/// One kernel, which works the taps out from the grid.
Views lower_grid_sample(const LoweringContext& node);

}  // namespace tickgraph
