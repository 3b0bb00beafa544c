#pragma once

#include <span>

#include <tickgraph/memory/tensor.h>

/// Data movement that reference kernels share. It works on host tensors of every type, strings included.
namespace tickgraph {

/// Some of a tensor's elements: the one for a point is at `offset` plus each coordinate times its stride.
struct Strided {
  const Tensor& tensor;
  int64_t offset = 0;
  Shape strides;
};

/// A tensor as three axes: those before `axis`, the axis itself, and those after it.
struct AroundAxis {
  AroundAxis(const Shape& shape, size_t axis);
  int64_t outer = 1;
  int64_t size = 1;
  int64_t inner = 1;
};

/// Copies an element for each point of the box `extents`.
void copy_strided(const Strided& from, const Strided& to, const Shape& extents);
/// Fills all of `to`.
void copy_strided(const Strided& from, const Tensor& to);

/// Steps to the next point of the box in row-major order. After the last it gives false, back at the first.
bool next_point(Shape& point, const Shape& extents);
Shape first_point(size_t rank);
int64_t offset_of(const Shape& point, const Shape& strides);

/// The strides that read a tensor of shape `from` as if it were broadcast to `rank` axes.
Shape broadcast_strides(const Shape& from, size_t rank);
/// These share the elements of `tensor` where nothing has to move.
Tensor broadcast_to(const Tensor& tensor, const Shape& shape);
Tensor transposed(const Tensor& tensor, std::span<const size_t> permutation);

/// Fills `to` with the slices of `from` at these positions of an axis, which must be in range.
void take_along_axis(const Tensor& from, size_t axis, std::span<const int64_t> positions, const Tensor& to);
/// A negative index counts from the end. Throws RunFailed if it is out of range.
int64_t resolve_index(int64_t index, int64_t size);

}  // namespace tickgraph
