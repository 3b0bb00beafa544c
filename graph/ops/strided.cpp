#include <tickgraph/base/error.h>
#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/strided.h>

namespace tickgraph {
namespace {

struct Run {
  int64_t count = 1;
  int64_t from_stride = 1;
  int64_t to_stride = 1;
};

template <class T>
void copy_run_of(const Tensor& from, int64_t from_at, const Tensor& to, int64_t to_at, const Run& run) {
  const T* in = from.data<T>() + from_at;
  T* out = to.data<T>() + to_at;
  for (int64_t i = 0; i < run.count; ++i) out[i * run.to_stride] = in[i * run.from_stride];
}

void copy_run(const Tensor& from, int64_t from_at, const Tensor& to, int64_t to_at, const Run& run) {
  if (run.from_stride == 1 && run.to_stride == 1) return copy_elements(from, from_at, to, to_at, run.count);
  switch (element_size(from.type())) {
    case 1: return copy_run_of<uint8_t>(from, from_at, to, to_at, run);
    case 2: return copy_run_of<uint16_t>(from, from_at, to, to_at, run);
    case 4: return copy_run_of<uint32_t>(from, from_at, to, to_at, run);
    case 8: return copy_run_of<uint64_t>(from, from_at, to, to_at, run);
    default: return copy_run_of<std::string>(from, from_at, to, to_at, run);
  }
}

}  // namespace

AroundAxis::AroundAxis(const Shape& shape, size_t axis) : size(shape[axis]) {
  for (size_t i = 0; i < axis; ++i) outer *= shape[i];
  for (size_t i = axis + 1; i < shape.size(); ++i) inner *= shape[i];
}

void copy_strided(const Strided& from, const Strided& to, const Shape& extents) {
  if (extents.elements() == 0) return;
  // The last axes form one run for as long as both sides step evenly through them.
  Run run;
  size_t outer_rank = extents.size();
  for (; outer_rank > 0; --outer_rank) {
    const size_t axis = outer_rank - 1;
    if (extents[axis] == 1) continue;
    if (run.count == 1) {
      run = {1, from.strides[axis], to.strides[axis]};
    } else if (from.strides[axis] != run.count * run.from_stride ||
               to.strides[axis] != run.count * run.to_stride) {
      break;
    }
    run.count *= extents[axis];
  }
  const Shape outer(std::span(extents.data(), outer_rank));
  Shape point = first_point(outer_rank);
  do {
    poll_stop(20 + run.count);
    copy_run(from.tensor, from.offset + offset_of(point, from.strides), to.tensor,
             to.offset + offset_of(point, to.strides), run);
  } while (next_point(point, outer));
}

void copy_strided(const Strided& from, const Tensor& to) {
  copy_strided(from, {to, 0, to.shape().strides()}, to.shape());
}

bool next_point(Shape& point, const Shape& extents) {
  for (size_t axis = extents.size(); axis-- > 0;) {
    if (++point[axis] < extents[axis]) return true;
    point[axis] = 0;
  }
  return false;
}

Shape first_point(size_t rank) {
  Shape point;
  while (point.size() < rank) point.push_back(0);
  return point;
}

int64_t offset_of(const Shape& point, const Shape& strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < point.size(); ++axis) offset += point[axis] * strides[axis];
  return offset;
}

Shape broadcast_strides(const Shape& from, size_t rank) {
  Shape strides = first_point(rank - from.size());
  const Shape dense = from.strides();
  for (size_t axis = 0; axis < from.size(); ++axis) strides.push_back(from[axis] == 1 ? 0 : dense[axis]);
  return strides;
}

Tensor broadcast_to(const Tensor& tensor, const Shape& shape) {
  if (tensor.elements() == shape.elements()) return tensor.reshaped(shape);
  Tensor result = Tensor::allocate(tensor.type(), shape);
  copy_strided({tensor, 0, broadcast_strides(tensor.shape(), shape.size())}, result);
  return result;
}

Tensor transposed(const Tensor& tensor, std::span<const size_t> permutation) {
  if (std::ranges::is_sorted(permutation)) return tensor;
  const Shape dense = tensor.shape().strides();
  Shape shape;
  Shape strides;
  for (const size_t axis : permutation) {
    shape.push_back(tensor.shape()[axis]);
    strides.push_back(dense[axis]);
  }
  Tensor result = Tensor::allocate(tensor.type(), shape);
  copy_strided({tensor, 0, strides}, result);
  return result;
}

void take_along_axis(const Tensor& from, size_t axis, std::span<const int64_t> positions, const Tensor& to) {
  if (to.elements() == 0) return;
  const AroundAxis view(from.shape(), axis);
  int64_t written = 0;
  for (int64_t outer = 0; outer < view.outer; ++outer) {
    if (from.type() == DataType::String && view.inner == 1) {
      const std::string* row = from.data<std::string>() + outer * view.size;
      for (const int64_t position : positions) to.data<std::string>()[written++] = row[position];
      continue;
    }
    for (const int64_t position : positions) {
      copy_elements(from, (outer * view.size + position) * view.inner, to, written, view.inner);
      written += view.inner;
    }
  }
}

int64_t resolve_index(int64_t index, int64_t size) {
  if (index < -size || index >= size) {
    fail(ErrorCode::RunFailed, "index ", index, " is out of range for an axis of size ", size);
  }
  return index < 0 ? index + size : index;
}

}  // namespace tickgraph
