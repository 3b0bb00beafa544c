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

HWY_INLINE void finish(Vector value, const Results& results, int64_t at, int64_t lanes) {
  if (results.addend.first != nullptr) value = hn::Add(value, load(results.addend.first + at, lanes));
  store(clamp(value, splat(results.low), splat(results.high)), results.out.first + at, lanes);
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
    const int64_t lanes = results.columns - channel;
    const Vector bias = results.bias != nullptr ? load(results.bias + channel, lanes) : splat(0);
    for (int y = 0; y < tile.lines.end; ++y) {
      Vector line_probe = splat(0);
      gather([&](int x) TICKGRAPH_INLINE_LAMBDA { return half[y][x]; },
             [&](int x, Vector value) TICKGRAPH_INLINE_LAMBDA {
               if (x >= tile.pixels.end) return;
               line_probe = hn::Mul(line_probe, value);
               finish(hn::Add(value, bias), results,
                      y * results.out.line_stride + x * results.out.stride + channel, lanes);
             });
      probe = hn::Add(probe, line_probe);
    }
  }
  return hn::AllFalse(kFloats, hn::IsNaN(probe));
}

constexpr int kSegmentTerms = WinogradSegment::kTerms;
constexpr int kPairs = std::ssize(WinogradSegment::kPoints);

constexpr float point_power(int pair, int exponent) {
  return exponent == 0 ? 1 : WinogradSegment::kPoints[pair % kPairs] * point_power(pair, exponent - 1);
}

/// Calls `visit` with each number below `kCount` as a constant.
template <int kCount, class Visit>
HWY_INLINE void unrolled(const Visit& visit) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) TICKGRAPH_INLINE_LAMBDA {
    (visit(std::integral_constant<int, kIndex>()), ...);
  }(std::make_integer_sequence<int, kCount>());
}

/// A term weighs the inputs by the coefficients of the polynomial that is zero at all the other points.
void spread_segment(const WinogradSegment& segment, Rows<const float> line, int64_t channels) {
  constexpr float kSquares[] = {point_power(0, 2), point_power(1, 2), point_power(2, 2)};
  constexpr float kSum = kSquares[0] + kSquares[1] + kSquares[2];
  constexpr float kSumOfPairs = kSquares[0] * (kSquares[1] + kSquares[2]) + kSquares[1] * kSquares[2];
  constexpr float kProduct = kSquares[0] * kSquares[1] * kSquares[2];
  const auto [first, end] = segment.pixels;
  const int64_t stride = segment.term_stride;
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Vector d[kSegmentTerms];
    HWY_UNROLL(8)
    for (int i = 0; i < kSegmentTerms; ++i)
      d[i] = i >= first && i < end ? load(line.first + (i - first) * line.stride + channel) : splat(0);
    const auto outer = [&](int i) TICKGRAPH_INLINE_LAMBDA {
      return hn::NegMulAdd(
          splat(kProduct), d[i],
          hn::MulAdd(splat(kSumOfPairs), d[i + 2], hn::NegMulAdd(splat(kSum), d[i + 4], d[i + 6])));
    };
    float* const to = segment.terms + channel;
    store(outer(0), to);
    unrolled<kPairs>([&](auto pair) TICKGRAPH_INLINE_LAMBDA {
      constexpr float kSecond = point_power(decltype(pair)::value + 1, 2);
      constexpr float kThird = point_power(decltype(pair)::value + 2, 2);
      const auto inner = [&](int i) TICKGRAPH_INLINE_LAMBDA {
        return hn::MulAdd(splat(kSecond * kThird), d[i],
                          hn::NegMulAdd(splat(kSecond + kThird), d[i + 2], d[i + 4]));
      };
      const Vector point = splat(WinogradSegment::kPoints[pair]);
      const Vector even = inner(2);
      const Vector odd = inner(1);
      store(hn::MulAdd(point, odd, even), to + (2 * pair + 1) * stride);
      store(hn::NegMulAdd(point, odd, even), to + (2 * pair + 2) * stride);
    });
    store(outer(1), to + (kSegmentTerms - 1) * stride);
  }
}

bool gather_segment(const WinogradSegment& segment, const Results& results) {
  constexpr int kMostOutputs = kSegmentTerms - 2;
  const int64_t stride = segment.term_stride;
  Vector probe = splat(0);
  for (int64_t channel = 0; channel < results.columns; channel += kLanes) {
    const float* const from = segment.terms + channel;
    // The even and the odd powers of each point.
    Vector sums[2][kPairs];
    HWY_UNROLL(4)
    for (int pair = 0; pair < kPairs; ++pair) {
      const Vector plus = load(from + (2 * pair + 1) * stride);
      const Vector minus = load(from + (2 * pair + 2) * stride);
      sums[0][pair] = hn::Add(plus, minus);
      sums[1][pair] = hn::Sub(plus, minus);
    }
    const int64_t lanes = results.columns - channel;
    const Vector bias = results.bias != nullptr ? load(results.bias + channel, lanes) : splat(0);
    Vector own_probe = splat(0);
    unrolled<kMostOutputs>([&](auto output) TICKGRAPH_INLINE_LAMBDA {
      constexpr int kOutput = decltype(output)::value;
      if (kOutput >= segment.pixels.end) return;
      Vector value = kOutput == 0                  ? load(from)
                     : kOutput + 1 == results.rows ? load(from + (kSegmentTerms - 1) * stride)
                                                   : splat(0);
      unrolled<kPairs>([&](auto pair) TICKGRAPH_INLINE_LAMBDA {
        constexpr float kPower = point_power(decltype(pair)::value, kOutput);
        value = hn::MulAdd(splat(kPower), sums[kOutput % 2][pair], value);
      });
      own_probe = hn::Mul(own_probe, value);
      finish(hn::Add(value, bias), results, kOutput * results.out.stride + channel, lanes);
    });
    probe = hn::Add(probe, own_probe);
  }
  return hn::AllFalse(kFloats, hn::IsNaN(probe));
}

}  // namespace

void add_winograd(Routines& routines) {
  routines.spread_segment = spread_segment;
  routines.gather_segment = gather_segment;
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
