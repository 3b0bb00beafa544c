#pragma once

#include <array>

#include <tickgraph/backends/cpu/task.h>

namespace tickgraph::cpu {

/// An op::WindowAxis bound to its sizes.
struct BoundAxis {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
  int64_t input = 1;
  int64_t output = 1;

  int64_t reach() const { return (kernel - 1) * dilation + 1; }
  /// Where a tap of a window lies: in the input, or for a transposed convolution in the output.
  int64_t cell(int64_t window, int64_t tap) const { return window * stride + tap * dilation - pad_before; }
};

/// The layers, the rows, and the axis along a line. A window over fewer has leading axes of size 1.
using BoundAxes = std::array<BoundAxis, 3>;

/// `x` is the channels-last input.
inline BoundAxes bind_axes(const Plan& plan, const View& x, std::span<const op::WindowAxis> axes) {
  BoundAxes bound;
  for (size_t i = 0; i < axes.size(); ++i) {
    const op::WindowAxis& axis = axes[i];
    bound[bound.size() - axes.size() + i] = {.kernel = axis.kernel,
                                             .stride = axis.stride,
                                             .dilation = axis.dilation,
                                             .pad_before = plan.sizes(axis.pad_before),
                                             .pad_after = plan.sizes(axis.pad_after),
                                             .input = plan.sizes(x.shape[1 + i]),
                                             .output = plan.sizes(axis.output)};
  }
  return bound;
}

}  // namespace tickgraph::cpu
