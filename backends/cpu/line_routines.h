#pragma once

#include <tickgraph/backends/cpu/contractions/gemm.h>

/// Vector routines that run along the lines of an image or the rows of a matrix, for work whose channels are
/// too few to fill a vector. Strides count elements.
namespace tickgraph::cpu {

/// Element i of the result combines element i of the lines that start at `in` plus each offset.
struct LineCombination {
  ChannelWindow::Kind kind = ChannelWindow::Kind::Weighted;
  const float* in = nullptr;
  std::span<const int64_t> offsets;
  float* out = nullptr;
  int64_t length = 0;

  /// A weighted sum has a weight for each offset, and becomes `clamp(sum + bias + addend, low, high)`.
  Rows<const float> weights;
  float bias = 0;
  const float* addend = nullptr;
  float low = 0;
  float high = 0;

  /// Unless this is null, a plain sum is divided by its element of it, times `divisor`.
  const float* divisors = nullptr;
  float divisor = 1;

  /// For a maximum or a plain sum of at least a vector's length: result i is that of position 2i. The last
  /// odd position is read too.
  bool halves = false;
};

/// Adds `count` runs of `length` floats, which may overlap where they arrive.
struct RunAddition {
  Rows<const float> from;
  Rows<float> to;
  int64_t count = 0;
  int64_t length = 0;
};

/// The type of running totals: integers wrap, and floats keep their digits over a long row.
template <class T>
using RunningTotal = std::conditional_t<std::is_integral_v<T>, T, double>;

/// Adds the elements of each row of `x` to their columns' totals, or multiplies them in, and writes the new
/// or the old totals as a row of `out`.
template <class T>
struct Accumulation {
  Rows<const T> x;
  Rows<T> out;
  RunningTotal<T>* totals = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  bool multiplies = false;
  bool writes_old = false;
};

template <class T>
struct OrderingRoutines {
  void (*accumulate)(const Accumulation<T>& work) = nullptr;
  /// The position of the first element that is larger than `bound`, or smaller, or else `count`. NaN counts
  /// as the largest, and is not the bound.
  int64_t (*find_beyond)(const T* x, int64_t count, T bound, bool larger) = nullptr;
};

struct LineRoutines : OrderingRoutines<float>,
                      OrderingRoutines<double>,
                      OrderingRoutines<int32_t>,
                      OrderingRoutines<int64_t> {
  void (*combine)(const LineCombination& lines) = nullptr;
  void (*add_runs)(const RunAddition& runs) = nullptr;
};

}  // namespace tickgraph::cpu
