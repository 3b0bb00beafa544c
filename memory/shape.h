#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>

#include <tickgraph/base/limits.h>

namespace tickgraph {

/// A tensor's sizes, held inline so that passing tensors around allocates nothing.
class Shape {
 public:
  Shape() = default;
  /// Throws past kMaxRank.
  Shape(std::span<const int64_t> sizes);
  Shape(std::initializer_list<int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}

  size_t size() const { return rank_; }
  bool empty() const { return rank_ == 0; }
  int64_t operator[](size_t axis) const { return sizes_[axis]; }
  int64_t& operator[](size_t axis) { return sizes_[axis]; }
  int64_t back() const { return sizes_[rank_ - 1]; }
  const int64_t* data() const { return sizes_.data(); }
  const int64_t* begin() const { return sizes_.data(); }
  const int64_t* end() const { return sizes_.data() + rank_; }
  void push_back(int64_t size);

  /// Throws on a negative size, or if the non-zero sizes multiply to more than kMaxElements.
  int64_t elements() const;
  /// Row-major strides, in elements.
  Shape strides() const;

  friend bool operator==(const Shape& a, const Shape& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::array<int64_t, kMaxRank> sizes_{};
  size_t rank_ = 0;
};

}  // namespace tickgraph
