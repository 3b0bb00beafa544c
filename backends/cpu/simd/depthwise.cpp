// clang-format off
#include <tickgraph/backends/cpu/simd/targets.h>
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tickgraph/backends/cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>
#include <tickgraph/backends/cpu/simd/accumulate-inl.h>
#include <utility>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr int kPixels = 8;

/// One vector of channels of `kPixels` outputs. Each input is read once, for all the windows that cover it.
/// `read(line, cell)` gives one, counted from the first window's corner.
template <int kWidth, int kStride, class Read>
HWY_INLINE void add_taps(const DepthwiseLine& line, int64_t channel, const Read& read,
                         Vector (&totals)[kPixels]) {
  const int64_t tap_stride = divide_up(line.results.columns, kLanes) * kLanes;
  const float* weights = line.weights + channel;
  for (int64_t y = 0; y < line.lines; ++y) {
    Vector factors[kWidth];
    HWY_UNROLL(8)
    for (Vector& factor : factors) factor = load(std::exchange(weights, weights + tap_stride));
    HWY_UNROLL(32)
    for (int cell = 0; cell < (kPixels - 1) * kStride + kWidth; ++cell) {
      const Vector x = read(y, cell);
      HWY_UNROLL(8)
      for (int tap = 0; tap < kWidth; ++tap) {
        const int pixel = (cell - tap) / kStride;
        if (tap <= cell && (cell - tap) % kStride == 0 && pixel < kPixels)
          totals[pixel] = hn::MulAdd(x, factors[tap], totals[pixel]);
      }
    }
  }
}

/// A `kWhole` tile reads no padding, and has all its pixels and lanes.
template <int kWidth, int kStride, bool kWhole>
HWY_INLINE void convolve_tile(const DepthwiseLine& line, int64_t first, int64_t channel) {
  const Results& results = line.results;
  const int64_t stride = results.columns;
  const int64_t lanes = kWhole ? kLanes : stride - channel;
  const int64_t corner = first * kStride - line.pad_before;
  const Vector bias = results.bias != nullptr ? load(results.bias + channel, lanes) : splat(0);
  Vector totals[kPixels];
  HWY_UNROLL(8)
  for (Vector& total : totals) total = bias;
  const auto read = [&](int64_t y, int cell) TICKGRAPH_INLINE_LAMBDA {
    const bool inside = kWhole || static_cast<uint64_t>(corner + cell) < static_cast<uint64_t>(line.pixels);
    return inside
               ? load(line.in.first + (y * line.in.line_stride + (corner + cell) * stride + channel), lanes)
               : splat(0);
  };
  add_taps<kWidth, kStride>(line, channel, read, totals);

  const Vector low = splat(results.low);
  const Vector high = splat(results.high);
  const float* const addend = results.addend.first;
  float* const out = results.out.first;
  const int64_t count = kWhole ? kPixels : results.rows - first;
  HWY_UNROLL(8)
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    if (pixel >= count) break;
    const int64_t at = (first + pixel) * stride + channel;
    const Vector total = addend != nullptr ? hn::Add(totals[pixel], load(addend + at, lanes)) : totals[pixel];
    store(clamp(total, low, high), out + at, lanes);
  }
}

template <int kWidth, int kStride>
void convolve_line(const DepthwiseLine& given) {
  // A copy, which the stores cannot be suspected of changing.
  const DepthwiseLine line = given;
  const int64_t channels = line.results.columns;
  for (int64_t first = 0; first < line.results.rows; first += kPixels) {
    const int64_t corner = first * kStride - line.pad_before;
    const bool inside = corner >= 0 && corner + (kPixels - 1) * kStride + kWidth <= line.pixels &&
                        first + kPixels <= line.results.rows;
    // A tile reads across the order of memory, which a prefetcher cannot follow. So each asks, in order, for
    // its share of the line that the next windows add, and of the next results.
    const auto fetch = [&](int64_t channel) TICKGRAPH_INLINE_LAMBDA {
      const int64_t done = first * channels + channel * kPixels;
      const float* in = line.in.first + (line.lines * line.in.line_stride + done * kStride);
      const float* out = line.results.out.first + (done + kPixels * channels);
      HWY_UNROLL(16)
      for (int64_t byte = 0; byte < kStride * kPixels * kLanes * 4; byte += kCacheLine) {
        __builtin_prefetch(displaced(in, byte), 0, 2);
        if (byte < kPixels * kLanes * 4) __builtin_prefetch(displaced(out, byte), 0, 2);
      }
    };
    int64_t channel = 0;
    for (; inside && channel + kLanes <= channels; channel += kLanes) {
      if (line.streams) fetch(channel);
      convolve_tile<kWidth, kStride, true>(line, first, channel);
    }
    for (; channel < channels; channel += kLanes) {
      if (line.streams) fetch(channel);
      convolve_tile<kWidth, kStride, false>(line, first, channel);
    }
  }
}

DepthwiseRoutine depthwise(int64_t width, int64_t stride) {
  if (stride > 2) return nullptr;
  if (width == 3) return stride == 1 ? convolve_line<3, 1> : convolve_line<3, 2>;
  if (width == 5) return stride == 1 ? convolve_line<5, 1> : convolve_line<5, 2>;
  return width == 7 && stride == 1 ? convolve_line<7, 1> : nullptr;
}

}  // namespace

void add_depthwise(Routines& routines) { routines.depthwise = depthwise; }

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tickgraph::cpu::simd {
TICKGRAPH_SIMD_ENTRY(add_depthwise)
}  // namespace tickgraph::cpu::simd
#endif
