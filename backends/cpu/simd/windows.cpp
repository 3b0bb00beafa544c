// clang-format off
#include <tickgraph/backends/cpu/simd/targets.h>
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tickgraph/backends/cpu/simd/windows.cpp"
#include <hwy/foreach_target.h>
#include <tickgraph/backends/cpu/simd/accumulate-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {
namespace {

using Kind = ChannelWindow::Kind;

struct Cursors {
  RowCursor<const float> in;
  RowCursor<float> out;
  RowCursor<const float> addend;
  RowCursor<const float> divisors;
};

/// Adds the products of each group of `kGroup` lanes with its own square of weights, which has a vector for
/// each channel of the group.
template <int kGroup>
HWY_INLINE Vector add_products(Vector x, const Vector* weights, Vector total) {
  if constexpr (kGroup == 1) {
    return hn::MulAdd(x, weights[0], total);
  } else if constexpr (kGroup == 2) {
    return hn::MulAdd(hn::DupOdd(x), weights[1], hn::MulAdd(hn::DupEven(x), weights[0], total));
  } else {
    total = hn::MulAdd(hn::Broadcast<1>(x), weights[1], hn::MulAdd(hn::Broadcast<0>(x), weights[0], total));
    return hn::MulAdd(hn::Broadcast<3>(x), weights[3], hn::MulAdd(hn::Broadcast<2>(x), weights[2], total));
  }
}

template <Kind kKind, int kGroup, int kPixels>
HWY_INLINE void slide_tile(const ChannelWindow& window, Cursors& cursors) {
  const Results& results = window.results;
  const float* in[kPixels];
  float* out[kPixels];
  // The addends of weighted windows, or the divisors of sums.
  const float* terms[kPixels] = {};
  cursors.in.next(in);
  cursors.out.next(out);
  if (kKind == Kind::Sum) cursors.divisors.next(terms);
  if (kKind == Kind::Weighted && results.addend.first != nullptr) cursors.addend.next(terms);
  const int64_t weight_stride = divide_up(results.columns, kLanes) * kLanes;
  const Vector low = splat(results.low);
  const Vector high = splat(results.high);

  for (int64_t channel = 0; channel < results.columns; channel += kLanes) {
    const int64_t lanes = results.columns - channel;
    const Vector first = results.bias != nullptr ? load(results.bias + channel, lanes)
                                                 : splat(kKind == Kind::Max ? Results().low : 0);
    Vector totals[kPixels];
    HWY_UNROLL(8)
    for (Vector& total : totals) total = first;
    for (const DepthRun& tap : window.taps) {
      Vector weights[kGroup];
      HWY_UNROLL(4)
      for (int i = 0; i < kGroup; ++i) {
        weights[i] = kKind == Kind::Weighted
                         ? load(window.weights + (tap.weight_row + i) * weight_stride + channel)
                         : first;
      }
      HWY_UNROLL(8)
      for (int pixel = 0; pixel < kPixels; ++pixel) {
        const Vector x = load(in[pixel] + (tap.offset + channel));
        Vector& total = totals[pixel];
        if constexpr (kKind == Kind::Weighted) total = add_products<kGroup>(x, weights, total);
        if constexpr (kKind == Kind::Sum) total = hn::Add(x, total);
        if constexpr (kKind == Kind::Max) total = maximum(x, total);
      }
    }
    HWY_UNROLL(8)
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      Vector total = totals[pixel];
      if constexpr (kKind == Kind::Sum) total = hn::Div(total, splat(*terms[pixel]));
      if constexpr (kKind == Kind::Weighted) {
        if (terms[0] != nullptr) total = hn::Add(total, load(terms[pixel] + channel, lanes));
        total = clamp(total, low, high);
      }
      store(total, out[pixel] + channel, lanes);
    }
  }
}

template <Kind kKind, int kGroup = 1>
void slide_as(const ChannelWindow& window) {
  const Results& results = window.results;
  const int64_t length = results.line_length;
  Cursors cursors{
      {window.in, length}, {results.out, length}, {results.addend, length}, {window.divisors, length}};
  int64_t left = results.rows;
  for (; left >= 8; left -= 8) slide_tile<kKind, kGroup, 8>(window, cursors);
  for (; left > 0; --left) slide_tile<kKind, kGroup, 1>(window, cursors);
}

void slide(const ChannelWindow& window) {
  // A weighted tap's depth is the number of channels in each group.
  const int64_t group = window.taps.empty() ? 1 : window.taps.front().depth;
  if (group == 2) return slide_as<Kind::Weighted, 2>(window);
  if (group == 4) return slide_as<Kind::Weighted, 4>(window);
  switch (window.kind) {
    case Kind::Weighted: return slide_as<Kind::Weighted>(window);
    case Kind::Sum: return slide_as<Kind::Sum>(window);
    case Kind::Max: return slide_as<Kind::Max>(window);
  }
}

void copy_pixels(const PixelCopy& copy) {
  const bool dense = copy.from_stride == copy.channels && copy.to_stride == copy.channels;
  const int64_t length = dense ? copy.channels * copy.count : copy.channels;
  const int64_t whole = length / kLanes * kLanes;
  const bool fills_gap = copy.to_stride > copy.channels;
  const float* from = copy.from;
  float* to = copy.to;
  for (int64_t left = dense ? 1 : copy.count; left > 0;
       --left, from += copy.from_stride, to += copy.to_stride) {
    for (int64_t i = 0; i < whole; i += kLanes) store(load(from + i), to + i);
    if (whole < length)
      store(load(from + whole, length - whole), to + whole, fills_gap ? kLanes : length - whole);
  }
}

void fill_floats(float* to, int64_t count, float value) {
  for (int64_t i = 0; i < count; i += kLanes) store(splat(value), to + i, count - i);
}

}  // namespace

void add_windows(Routines& routines) {
  routines.slide = slide;
  routines.copy_pixels = copy_pixels;
  routines.fill_floats = fill_floats;
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tickgraph::cpu::simd {
TICKGRAPH_SIMD_ENTRY(add_windows)
}  // namespace tickgraph::cpu::simd
#endif
