#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include <tickgraph/memory/buffer.h>
#include <tickgraph/memory/data_type.h>
#include <tickgraph/memory/shape.h>

namespace tickgraph {

/// A dense row-major array. Copies share the elements, which nobody changes once they are handed on.
class Tensor {
 public:
  /// No tensor at all: `defined()` is false.
  Tensor() = default;
  /// Throws if the buffer is too small for the shape.
  Tensor(DataType type, const Shape& shape, Buffer buffer);

  /// Uninitialised (strings start empty) on the heap. Memory for a run comes from an Allocator instead.
  static Tensor allocate(DataType type, const Shape& shape);
  /// Empty strings, which stand in host memory that holds nothing else.
  static Tensor strings_in(const Shape& shape, const Buffer& memory);
  static Tensor zeros(DataType type, const Shape& shape);
  /// `values` has one entry per element.
  template <class T>
  static Tensor of(const Shape& shape, const std::vector<T>& values) {
    Tensor result = allocate(data_type_of<T>(), shape);
    result.expect_elements(values.size());
    std::copy(values.begin(), values.end(), result.data<T>());
    return result;
  }
  template <class T>
  static Tensor scalar(const T& value) {
    return of<T>({}, {value});
  }
  template <class T>
  static Tensor vector(const std::vector<T>& values) {
    return of<T>({static_cast<int64_t>(values.size())}, values);
  }

  bool defined() const { return type_ != DataType::Undefined; }
  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  size_t rank() const { return shape_.size(); }
  int64_t elements() const { return elements_; }
  size_t bytes() const { return static_cast<size_t>(elements_) * element_size(type_); }
  const Buffer& buffer() const { return buffer_; }
  bool on_host() const { return buffer_.on_host(); }

  /// The elements, with no check of `T`.
  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(buffer_.data());
  }
  template <class T>
  std::span<T> span() const {
    return {data<T>(), static_cast<size_t>(elements_)};
  }

  /// The same elements under another shape, which must hold as many.
  Tensor reshaped(const Shape& shape) const;
  /// A host tensor's elements in fresh heap memory.
  Tensor cloned() const;

 private:
  void expect_elements(size_t count) const;

  DataType type_ = DataType::Undefined;
  int64_t elements_ = 0;
  Shape shape_;
  Buffer buffer_;
};

/// As `float32[2, 3]`.
std::string to_string(const Tensor& tensor);

/// Copies `count` elements between host tensors of one type, strings included.
void copy_elements(const Tensor& from, int64_t from_index, const Tensor& to, int64_t to_index, int64_t count);

}  // namespace tickgraph
