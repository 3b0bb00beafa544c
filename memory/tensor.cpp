#include <cstring>

#include <tickgraph/base/error.h>
#include <tickgraph/memory/tensor.h>

namespace tickgraph {

Tensor::Tensor(DataType type, const Shape& shape, Buffer buffer)
    : type_(type), elements_(shape.elements()), shape_(shape), buffer_(std::move(buffer)) {
  if (type_info(type).type_class == TypeClass::None) {
    fail(ErrorCode::InvalidArgument, "element type ", static_cast<int>(type), " is not known");
  }
  if (bytes() > buffer_.size) {
    fail(ErrorCode::InvalidArgument, *this, " needs ", bytes(), " bytes, but its buffer has ", buffer_.size);
  }
}

Tensor Tensor::allocate(DataType type, const Shape& shape) {
  Buffer memory = Buffer::on_heap(shape.elements() * element_size(type));
  return type == DataType::String ? strings_in(shape, memory) : Tensor(type, shape, std::move(memory));
}

Tensor Tensor::strings_in(const Shape& shape, const Buffer& memory) {
  Tensor result(DataType::String, shape, memory);
  const std::span<std::string> strings = result.span<std::string>();
  std::ranges::uninitialized_default_construct(strings);
  result.buffer_.owner = {strings.data(), [strings, memory](void*) { std::ranges::destroy(strings); }};
  result.buffer_.size = strings.size_bytes();
  return result;
}

Tensor Tensor::zeros(DataType type, const Shape& shape) {
  Tensor result = allocate(type, shape);
  if (type != DataType::String) std::memset(result.data(), 0, result.bytes());
  return result;
}

Tensor Tensor::reshaped(const Shape& shape) const {
  expect_elements(shape.elements());
  return {type_, shape, buffer_};
}

Tensor Tensor::cloned() const {
  Tensor result = allocate(type_, shape_);
  copy_elements(*this, 0, result, 0, elements_);
  return result;
}

void Tensor::expect_elements(size_t count) const {
  if (count != static_cast<size_t>(elements_)) {
    fail(ErrorCode::InvalidArgument, *this, " holds ", elements_, " elements, not ", count);
  }
}

std::string to_string(const Tensor& tensor) { return text(tensor.type(), tensor.shape()); }

void copy_elements(const Tensor& from, int64_t from_index, const Tensor& to, int64_t to_index,
                   int64_t count) {
  if (count <= 0) return;
  if (from.type() == DataType::String) {
    std::copy_n(from.data<std::string>() + from_index, count, to.data<std::string>() + to_index);
    return;
  }
  const auto size = static_cast<int64_t>(element_size(from.type()));
  std::memcpy(to.data() + to_index * size, from.data() + from_index * size, count * size);
}

}  // namespace tickgraph
