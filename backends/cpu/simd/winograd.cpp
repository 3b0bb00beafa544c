// clang-format off
#include <tickgraph/backends/cpu/simd/targets.h>
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tickgraph/backends/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>
#include <tickgraph/backends/cpu/simd/accumulate-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr int kIn = WinogradTile::kInputs;
constexpr int kOut = WinogradTile::kOutputs;
constexpr float kA = WinogradTile::kNearPoint;
constexpr float kB = WinogradTile::kFarPoint;

/// Each of these transforms six values along one axis: `in(i)` gives one, and `out(i, value)` takes one.
template <class In, class Out>
HWY_INLINE void spread(const In& in, const Out& out) {
  const Vector d[] = {in(0), in(1), in(2), in(3), in(4), in(5)};
  const Vector product = splat(kA * kA * kB * kB);
  const Vector sum = splat(kA * kA + kB * kB);
  const auto pair = [&](int index, float point, float other) TICKGRAPH_INLINE_LAMBDA {
    const Vector even = hn::NegMulAdd(splat(other * other), d[2], d[4]);
    const Vector odd = hn::NegMulAdd(splat(other * other), d[1], d[3]);
    out(index, hn::MulAdd(splat(point), odd, even));
    out(index + 1, hn::NegMulAdd(splat(point), odd, even));
  };
  out(0, hn::MulAdd(product, d[0], hn::NegMulAdd(sum, d[2], d[4])));
  pair(1, kA, kB);
  pair(3, kB, kA);
  out(5, hn::MulAdd(product, d[1], hn::NegMulAdd(sum, d[3], d[5])));
}

template <class In, class Out>
HWY_INLINE void gather(const In& in, const Out& out) {
  const Vector near_even = hn::Add(in(1), in(2));
  const Vector near_odd = hn::Sub(in(1), in(2));
  const Vector far_even = hn::Add(in(3), in(4));
  const Vector far_odd = hn::Sub(in(3), in(4));
  out(0, hn::Add(in(0), hn::Add(near_even, far_even)));
  out(1, hn::MulAdd(splat(kA), near_odd, hn::Mul(splat(kB), far_odd)));
  out(2, hn::MulAdd(splat(kA * kA), near_even, hn::Mul(splat(kB * kB), far_even)));
  out(3, hn::MulAdd(splat(kA * kA * kA), near_odd, hn::MulAdd(splat(kB * kB * kB), far_odd, in(5))));
}

void spread_tile(const WinogradTile& tile, const Rows<const float>& image, int64_t channels) {
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Vector half[kIn][kIn];
    for (int y = 0; y < kIn; ++y) {
      spread(
          [&](int x) TICKGRAPH_INLINE_LAMBDA {
            const bool inside =
                y >= tile.lines.first && y < tile.lines.end && x >= tile.pixels.first && x < tile.pixels.end;
            return inside ? load(image.first + (y - tile.lines.first) * image.line_stride +
                                 (x - tile.pixels.first) * image.stride + channel)
                          : splat(0);
          },
          [&](int x, Vector value) TICKGRAPH_INLINE_LAMBDA { half[y][x] = value; });
    }
    for (int x = 0; x < kIn; ++x) {
      spread([&](int y) TICKGRAPH_INLINE_LAMBDA { return half[y][x]; },
             [&](int y, Vector value) TICKGRAPH_INLINE_LAMBDA {
               store(value, tile.terms + (y * kIn + x) * tile.term_stride + channel);
             });
    }
  }
}

bool gather_tile(const WinogradTile& tile, const Results& results) {
  // It stays zero as long as all that it is multiplied by is finite.
  Vector probe = splat(0);
  for (int64_t channel = 0; channel < results.columns; channel += kLanes) {
    Vector half[kOut][kIn];
    for (int x = 0; x < kIn; ++x) {
      gather(
          [&](int y) TICKGRAPH_INLINE_LAMBDA {
            return load(tile.terms + (y * kIn + x) * tile.term_stride + channel);
          },
          [&](int y, Vector value) TICKGRAPH_INLINE_LAMBDA { half[y][x] = value; });
    }
    const Vector bias = results.bias != nullptr ? load(results.bias + channel) : splat(0);
    for (int y = 0; y < tile.lines.end; ++y) {
      Vector line_probe = splat(0);
      gather([&](int x) TICKGRAPH_INLINE_LAMBDA { return half[y][x]; },
             [&](int x, Vector value) TICKGRAPH_INLINE_LAMBDA {
               if (x >= tile.pixels.end) return;
               line_probe = hn::Mul(line_probe, value);
               const int64_t at = y * results.out.line_stride + x * results.out.stride + channel;
               value = hn::Add(value, bias);
               if (results.addend.first != nullptr) value = hn::Add(value, load(results.addend.first + at));
               store(clamp(value, splat(results.low), splat(results.high)), results.out.first + at);
             });
      probe = hn::Add(probe, line_probe);
    }
  }
  return hn::AllFalse(kFloats, hn::IsNaN(probe));
}

}  // namespace

void add_winograd(Routines& routines) {
  routines.spread_tile = spread_tile;
  routines.gather_tile = gather_tile;
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tickgraph::cpu::simd {
TICKGRAPH_SIMD_ENTRY(add_winograd)
}  // namespace tickgraph::cpu::simd
#endif
