#pragma once

#include <tickgraph/compiler/lower/lowering.h>

namespace tickgraph {

/// So few output channels would leave most of a CPU's vector empty.
inline constexpr int64_t kFewChannels = 8;

/// An image [N, C, spatial...] as the dense [N, spatial..., C] that window steps take.
View channels_last(Emitter& emit, const View& x);

/// Runs a Float32 convolution on the CPU with its channels first, which suits one whose groups each have few
/// output channels. It gives no view for any other.
View emit_thin_convolution(const LoweringContext& node, const View& x, std::span<const op::WindowAxis> axes,
                           int64_t groups, bool is_transposed);

}  // namespace tickgraph
