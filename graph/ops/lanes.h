#pragma once

#include <tickgraph/memory/shape.h>

namespace tickgraph::op {

/// The rows of a tensor that run along one axis.
class Lanes {
 public:
  Lanes(const Shape& shape, size_t axis) : length_(shape[axis]) {
    for (size_t i = 0; i < shape.size(); ++i) {
      if (i != axis) count_ *= shape[i];
      if (i > axis) stride_ *= shape[i];
    }
  }

  int64_t count() const { return count_; }
  int64_t length() const { return length_; }
  /// The flat position of entry `index` of a lane.
  int64_t at(int64_t lane, int64_t index) const {
    return (lane / stride_ * length_ + index) * stride_ + lane % stride_;
  }

 private:
  int64_t count_ = 1;
  int64_t length_;
  int64_t stride_ = 1;
};

}  // namespace tickgraph::op
