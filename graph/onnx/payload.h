#pragma once

#include <tickgraph/memory/tensor.h>

/// The ways in which ONNX stores a tensor's elements.
namespace tickgraph::onnx_import {

/// Throws Unsupported for a number that names no type of ours.
DataType element_type(int64_t number);

/// In a file, types narrower than a byte share bytes, lowest bits first.
size_t packed_size(DataType type, const Shape& shape);
/// Throws unless there are exactly `packed_size` bytes.
Tensor unpack(DataType type, const Shape& shape, const Buffer& bytes);

/// `indices` holds a flat position, or a row of coordinates, for each value.
Tensor densify(const Shape& shape, const Tensor& values, const Tensor& indices);

}  // namespace tickgraph::onnx_import
