#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <span>

#include <tickgraph/graph/ops/layers/recurrent.h>

/// What the vector routines for matmuls, windows and recurrent cells are given. Strides count elements.
namespace tickgraph::cpu {

struct Range {
  int64_t first = 0;
  int64_t end = 0;

  int64_t size() const { return end - first; }
  /// One of `parts` nearly equal pieces of `total`, whose bounds are multiples of `grain`.
  static Range part(int64_t index, int64_t parts, int64_t total, int64_t grain = 1) {
    if (parts == 1) return {0, total};
    const int64_t grains = (total + grain - 1) / grain;
    return {grains * index / parts * grain, std::min(total, grains * (index + 1) / parts * grain)};
  }
};

/// The rows of a matrix, or the pixels of an image: they lie `stride` apart within a line.
template <class T>
struct Rows {
  T* first = nullptr;
  int64_t stride = 0;
  int64_t line_stride = 0;
};

/// A stretch of each input row, and the rows of the weights that it meets. A window has one for each tap.
struct DepthRun {
  int64_t offset = 0;
  int64_t weight_row = 0;
  int64_t depth = 1;
};

/// Where sums go, as `clamp(sum + bias + addend, low, high)`. The bias and the addend may be null.
struct Results {
  int64_t rows = 0;
  int64_t line_length = std::numeric_limits<int64_t>::max();
  int64_t columns = 0;
  Rows<float> out;
  Rows<const float> addend;
  const float* bias = nullptr;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();

  /// Those of `count` columns from `first`.
  Results of_columns(int64_t first, int64_t count) const {
    Results part = *this;
    part.columns = count;
    part.out.first += first;
    if (addend.first != nullptr) part.addend.first += first;
    if (bias != nullptr) part.bias += first;
    return part;
  }
};

/// A matrix with any strides.
struct Matrix {
  const float* first = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

/// Rows times weights. Packed weights are panels of `Routines::panel_width` columns, each a dense matrix of
/// `depth` rows; the last is only as many whole vectors wide as it must be.
struct Gemm {
  Rows<const float> in;
  int64_t in_step = 1;
  std::span<const DepthRun> depth_runs;
  const float* weights = nullptr;
  int64_t depth = 0;
  /// 0 for packed weights. Otherwise they are a matrix with this row stride, read in whole vectors.
  int64_t weight_stride = 0;
  /// Whether the weights are too many to be in the cache already, and so worth asking for early.
  bool streams = false;
  /// Whether those that follow them are another thread's, and so not worth asking for.
  bool is_last = false;
  /// Whether they come from main memory, which then sets the pace for a few rows.
  bool is_cold = false;
  /// For weights that were just unpacked: what will be unpacked next, with its bytes for each row of them.
  Rows<const uint8_t> upcoming;
  Results results;
};

/// Each row of a matrix with adjacent columns, times one vector. The factor and the bias may be null.
struct Gemv {
  Matrix matrix;
  const float* vector = nullptr;
  Rows<const float> factor;
  Rows<const float> bias;
  Rows<const float> addend;
  Rows<float> out;
  float low = 0;
  float high = 0;
};

/// A window that keeps channels apart. It reads whole vectors, so input pixels must be padded to them.
struct ChannelWindow {
  enum class Kind : uint8_t { Weighted, Sum, Max };
  Kind kind = Kind::Weighted;
  Rows<const float> in;
  std::span<const DepthRun> taps;
  /// A row of whole vectors for each tap.
  const float* weights = nullptr;
  /// What each pixel's Sum is divided by.
  Rows<const float> divisors;
  Results results;
};

/// One line of the output of a depthwise convolution whose taps along a line are adjacent. It reads the image
/// where it lies.
struct DepthwiseLine {
  /// From the first pixel of the first line that the windows cover, of which there are `lines`.
  Rows<const float> in;
  int64_t lines = 0;
  int64_t pixels = 0;
  int64_t pad_before = 0;
  /// From that line's first tap: a row of whole vectors for each tap.
  const float* weights = nullptr;
  /// Whether the images are too large to be in the cache, and so worth asking for early.
  bool streams = false;
  Results results;
};
using DepthwiseRoutine = void (*)(const DepthwiseLine& line);

/// Copies `count` pixels to where they lie `to_stride` apart, and fills each gap with zeros.
struct PixelCopy {
  const float* from = nullptr;
  int64_t from_stride = 0;
  float* to = nullptr;
  int64_t to_stride = 0;
  int64_t channels = 0;
  int64_t count = 0;
};

/// Time steps of a recurrent layer. Hidden units are taken a vector at a time: for each such block, the
/// weights hold a matrix of `hidden` rows, with one vector for each gate.
struct Recurrence {
  op::Cell cell = op::Cell::Lstm;
  int64_t hidden = 0;
  const float* weights = nullptr;
  const float* hidden_bias = nullptr;
  /// A line is a time step.
  Rows<const float> gates;
  Rows<float> y;
  /// Rows of whole vectors. Step t reads line t % 2 of `h` and writes the other.
  Rows<float> h;
  Rows<float> c;
};

/// A square of pixels of a Winograd convolution, and the 36 terms that stand for it. Terms and input
/// channels come in whole vectors.
struct WinogradTile {
  static constexpr int kInputs = 6;
  static constexpr int kOutputs = 4;
  /// Polynomials are evaluated at 0, at infinity, and at these with either sign. They lose less than 1 and 2.
  static constexpr float kNearPoint = 0.625F;
  static constexpr float kFarPoint = 1.5F;

  /// The part of the square that lies in the image.
  Range lines;
  Range pixels;
  float* terms = nullptr;
  int64_t term_stride = 0;
};

/// The same for a stretch of a line.
struct WinogradSegment {
  static constexpr int kTerms = 8;
  /// Polynomials are evaluated at 0, at each of these with either sign, and at infinity.
  static constexpr std::array kPoints{1.0F, 2.0F, 0.5F};

  /// The part of the stretch that lies in the line.
  Range pixels;
  float* terms = nullptr;
  int64_t term_stride = 0;
};

}  // namespace tickgraph::cpu
