#pragma once

#include <tickgraph/compiler/emitter.h>

/// Emits a matmul or a convolution in the form that the back end runs best, given the types in which its
/// operands are stored. Each function gives the result, which may lie elsewhere than in `step.out` and be of
/// a wider type.
namespace tickgraph {

/// A zero point or a scale as one value for each of `count` rows or columns, or none if it also varies by
/// batch.
View per_line(Emitter& emit, const View& values, const Dim& count);

/// The step's views have one type, or its result is Float32 and some operands are 16-bit floats. Stored
/// 16-bit floats stay that wide, and are summed in Float32.
View emit_plain(Emitter& emit, const MatMulStep& step);
View emit_plain(Emitter& emit, const ConvStep& step);

/// The operands are 8-bit integers. A back end whose fast kernels are only for floats gets floats.
View emit_quantized(Emitter& emit, const MatMulStep& step);
View emit_quantized(Emitter& emit, const ConvStep& step);

}  // namespace tickgraph
