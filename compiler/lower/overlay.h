#pragma once

#include <tickgraph/compiler/lower/lowering.h>

/// A ConvTranspose of channels-first planes on the CPU. Each input pixel gives a block of the output, and the
/// blocks are added up where they overlap.
namespace tickgraph {

/// Whether `overlay_blocks` is a quick way to add up blocks of this size.
bool has_small_blocks(std::span<const op::WindowAxis> axes);

/// The node's result, with its bias, from `blocks` [N, M, cells of a block, spatial...].
View overlay_blocks(const LoweringContext& node, const View& blocks, std::span<const op::WindowAxis> axes);

}  // namespace tickgraph
