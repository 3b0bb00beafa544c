#include <tickgraph/base/error.h>
#include <tickgraph/graph/onnx/payload.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::onnx_import {
namespace {

int stored_bits(DataType type) { return type == DataType::Bool ? 8 : type_info(type).bits; }

}  // namespace

DataType element_type(int64_t number) {
  const auto type = static_cast<DataType>(number);
  if (number < 0 || number > UINT8_MAX || type_info(type).type_class == TypeClass::None) {
    fail(ErrorCode::Unsupported, "element type ", number, number == 14 || number == 15 ? " (complex)" : "",
         " is not supported");
  }
  return type;
}

size_t packed_size(DataType type, const Shape& shape) {
  return (shape.elements() * stored_bits(type) + 7) / 8;
}

Tensor unpack(DataType type, const Shape& shape, const Buffer& bytes) {
  if (bytes.size != packed_size(type, shape)) {
    fail(ErrorCode::InvalidModel, type, shape, " needs ", packed_size(type, shape), " bytes, but it has ",
         bytes.size);
  }
  const int bits = stored_bits(type);
  if (bits >= 8 && type != DataType::Bool) return {type, shape, bytes};
  Tensor result = Tensor::allocate(type, shape);
  const auto* from = reinterpret_cast<const uint8_t*>(bytes.data());
  auto* to = result.data<uint8_t>();
  for (int64_t i = 0; i < result.elements(); ++i) {
    to[i] =
        type == DataType::Bool ? from[i] != 0 : (from[i * bits / 8] >> (i * bits % 8)) & ((1 << bits) - 1);
  }
  return result;
}

Tensor densify(const Shape& shape, const Tensor& values, const Tensor& indices) {
  const Shape extents = indices.rank() == 2 ? shape : Shape{shape.elements()};
  const auto width = static_cast<int64_t>(extents.size());
  if (!is_integer(indices.type()) || indices.elements() != values.elements() * width) {
    fail(ErrorCode::InvalidModel, "it has the values ", values, " but the indices ", indices);
  }
  Tensor dense = Tensor::zeros(values.type(), shape);
  for (int64_t i = 0; i < values.elements(); ++i) {
    int64_t position = 0;
    for (int64_t axis = 0; axis < width; ++axis) {
      const int64_t index = read_integer(indices, i * width + axis);
      if (index < 0 || index >= extents[axis])
        fail(ErrorCode::InvalidModel, "index ", index, " lies outside ", shape);
      position = position * extents[axis] + index;
    }
    copy_elements(values, i, dense, position, 1);
  }
  return dense;
}

}  // namespace tickgraph::onnx_import
