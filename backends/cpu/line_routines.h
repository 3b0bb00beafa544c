#pragma once

#include <tickgraph/backends/cpu/contractions/gemm.h>

/// Vector routines that run along the lines of an image or the rows of a matrix, for work whose channels are
/// too few to fill a vector. Strides count elements.
namespace tickgraph::cpu {

/// Element i of the result combines element i of the lines that start at `in` plus each offset.
struct LineCombination {
  /// Sum or Max.
  ChannelWindow::Kind kind = ChannelWindow::Kind::Sum;
  const float* in = nullptr;
  std::span<const int64_t> offsets;
  float* out = nullptr;
  int64_t length = 0;

  /// Unless this is null, a sum is divided by its element of it, times `divisor`.
  const float* divisors = nullptr;
  float divisor = 1;

  /// For at least a vector's length: result i is that of position 2i. The last odd position is read too.
  bool halves = false;
};

/// Weighted sums of shifted planes. Each row of the results is a plane, with one bias and no addend.
struct PlaneFilter {
  static constexpr int64_t kMostOutputs = 6;
  /// How many more columns than the results have may be read and written.
  static constexpr int64_t kOverrun = 128;

  /// Where it starts in each channel's plane, and in each channel's weights.
  struct Tap {
    int64_t offset = 0;
    int64_t weight = 0;
  };

  /// These two have a row for each channel. A tap has adjacent weights for the rows of the results.
  Rows<const float> in;
  Rows<const float> weights;
  int64_t channels = 0;
  std::span<const Tap> taps;
  Results results;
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
  void (*filter)(const PlaneFilter& filter) = nullptr;
  void (*copy)(Rows<const float> from, Rows<float> to, int64_t lines, int64_t length) = nullptr;
  /// Adds the addend to the results where they lie, and clamps them. They are one row, with no bias.
  void (*finish)(const Results& results) = nullptr;
  void (*add_runs)(const RunAddition& runs) = nullptr;
};

}  // namespace tickgraph::cpu
