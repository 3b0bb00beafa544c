#include <tickgraph/base/error.h>
#include <tickgraph/memory/shape.h>

namespace tickgraph {

Shape::Shape(std::span<const int64_t> sizes) {
  for (const int64_t size : sizes) push_back(size);
}

void Shape::push_back(int64_t size) {
  if (rank_ == kMaxRank) fail(ErrorCode::Unsupported, "a tensor may have at most ", kMaxRank, " dimensions");
  sizes_[rank_++] = size;
}

int64_t Shape::elements() const {
  int64_t product = 1;
  bool has_zero = false;
  for (const int64_t size : *this) {
    if (size < 0) fail(ErrorCode::InvalidArgument, "shape ", *this, " has a negative size");
    has_zero |= size == 0;
    if (size != 0 && (__builtin_mul_overflow(product, size, &product) || product > kMaxElements)) {
      fail(ErrorCode::Unsupported, "shape ", *this, " is past the limit of ", kMaxElements, " elements");
    }
  }
  return has_zero ? 0 : product;
}

Shape Shape::strides() const {
  Shape result = *this;
  int64_t stride = 1;
  for (size_t axis = rank_; axis-- > 0;) {
    result[axis] = stride;
    stride *= sizes_[axis];
  }
  return result;
}

}  // namespace tickgraph
