#pragma once

#include <tickgraph/graph/onnx/call.h>
#include <tickgraph/graph/onnx/quantized_values.h>
#include <tickgraph/graph/ops/layers/window.h>

/// Lets matmuls, convolutions and gathers read the integers behind a DequantizeLinear. The float value stays
/// in the graph, and costs nothing unless something else reads it.
namespace tickgraph::onnx_import {

/// Stored integers of up to 8 bits, with their stored scales and zero points, as rows of blocks along `axis`
/// of a matrix. Nothing if they are not stored or do not fit each other. A `block_size` of 0 stands for one
/// scale for each such row, or for the whole matrix.
std::optional<QuantizedValue> pack_blocks(const Call& call, Term steps, Term scale, Term zero, int64_t axis,
                                          int64_t block_size);
/// The float matrix that blocks stand for, or just these of its rows.
Term unpack_blocks(const Call& call, const QuantizedValue& matrix);
Term gather_rows(const QuantizedValue& matrix, Term indices);

/// These are the plain ops, unless their operands were noted as quantised.
Term transpose_as_stored(const Call& call, Term x, std::vector<int64_t> perm);
Term matmul_as_stored(const Call& call, Term a, Term b);
Term conv_as_stored(const Call& call, const op::Conv& conv, Term x, Term weights, Term bias);
Term gather_as_stored(const Call& call, Term x, Term indices, int64_t axis);

}  // namespace tickgraph::onnx_import
