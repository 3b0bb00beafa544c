#pragma once

#include <tickgraph/compiler/lower/lowering.h>

namespace tickgraph {

/// Col2Im is a ConvTranspose by a unit matrix: each input channel is one cell of a block. If the blocks are
/// small, this adds each channel to the image in turn. Otherwise it gives no view.
View overlay_small_blocks(const LoweringContext& node, std::span<const op::WindowAxis> axes);

}  // namespace tickgraph
