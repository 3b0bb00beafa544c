// clang-format off
#include <tickgraph/backends/cpu/simd/targets.h>
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tickgraph/backends/cpu/simd/attention.cpp"
#include <hwy/foreach_target.h>
#include <tickgraph/backends/cpu/simd/accumulate-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {
namespace {

/// A cache is read once, in order, so it is asked for this many bytes early.
constexpr int64_t kReadAheadBytes = 4096;

HWY_INLINE void read_ahead(const float* address) {
  __builtin_prefetch(displaced(address, kReadAheadBytes), 0, 3);
}

/// Lane i of the result is the sum of the lanes of `sums[i]`.
HWY_INLINE Vector add_across(Vector (&sums)[kLanes]) {
  HWY_UNROLL(4)
  for (int count = kLanes / 2; count > 0; count /= 2) {
    HWY_UNROLL(8)
    for (int i = 0; i < count; ++i)
      sums[i] = hn::Add(hn::ConcatEven(kFloats, sums[2 * i + 1], sums[2 * i]),
                        hn::ConcatOdd(kFloats, sums[2 * i + 1], sums[2 * i]));
  }
  return sums[0];
}

/// Takes a vector's worth of keys at a time, which stay in the first cache for all the queries.
void score(const Matrix& queries, const Matrix& keys, Rows<float> scores) {
  for (int64_t first = 0; first < keys.rows; first += kLanes) {
    const float* rows[kLanes];
    for (int64_t i = 0; i < kLanes; ++i)
      rows[i] = keys.first + std::min(first + i, keys.rows - 1) * keys.row_stride;
    for (int64_t query = 0; query < queries.rows; ++query) {
      Vector sums[kLanes];
      HWY_UNROLL(16)
      for (Vector& sum : sums) sum = splat(0);
      const auto add = [&](int64_t column, int64_t lanes, bool is_first_use) TICKGRAPH_INLINE_LAMBDA {
        const Vector x = load(queries.first + query * queries.row_stride + column, lanes);
        HWY_UNROLL(16)
        for (int i = 0; i < kLanes; ++i) {
          if (is_first_use) read_ahead(rows[i] + column);
          sums[i] = hn::MulAdd(load(rows[i] + column, lanes), x, sums[i]);
        }
      };
      int64_t column = 0;
      for (; query == 0 && column + kLanes <= keys.columns; column += kLanes) add(column, kLanes, true);
      for (; column + kLanes <= keys.columns; column += kLanes) add(column, kLanes, false);
      if (column < keys.columns) add(column, keys.columns - column, false);
      store(add_across(sums), scores.first + query * scores.stride + first);
    }
  }
}

/// For x at most 0, or NaN. What would be denormal is 0, which keeps the multiplications after it quick.
HWY_INLINE Vector weight_of(Vector x) {
  constexpr float kLeast = -87.0F;
  // Adding this rounds to a whole number, and leaves its biased exponent in the lowest bits.
  constexpr float kRounder = 0x1.8p23F + 127;
  const Vector rounded = hn::MulAdd(x, splat(1.44269504F), splat(kRounder));
  const Vector n = hn::Sub(rounded, splat(kRounder));
  const Vector r = hn::NegMulAdd(n, splat(-2.12194440e-4F), hn::NegMulAdd(n, splat(0.693359375F), x));
  const Vector mantissa =
      polynomial(r, 1.0F, 1.0F, 0.499999934F, 0.166665205F, 0.0416683899F, 0.00836873597F, 0.00138145594F);
  const Vector power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kIntegers, rounded)));
  return hn::IfThenZeroElse(hn::Lt(x, splat(kLeast)), hn::Mul(mantissa, power));
}

float exponentiate(float* scores, int64_t count, const float* bias, float soft_cap) {
  const Vector lowest = splat(-std::numeric_limits<float>::infinity());
  Vector largest = lowest;
  const auto to_logits = [&](int64_t at, int64_t lanes) TICKGRAPH_INLINE_LAMBDA {
    Vector x = load(scores + at);
    if (soft_cap != 0) x = hn::Mul(hyperbolic_tangent(x), splat(soft_cap));
    if (bias != nullptr) x = hn::Add(x, load(bias + at, lanes));
    if (lanes < kLanes) x = hn::IfThenElse(hn::FirstN(kFloats, lanes), x, lowest);
    store(x, scores + at);
    largest = hn::Max(largest, x);
  };
  int64_t at = 0;
  for (; bias == nullptr && soft_cap == 0 && at + 4 * kLanes <= count; at += 4 * kLanes) {
    const auto pair = [&](int64_t first) TICKGRAPH_INLINE_LAMBDA {
      return hn::Max(load(scores + first), load(scores + first + kLanes));
    };
    largest = hn::Max(largest, hn::Max(pair(at), pair(at + 2 * kLanes)));
  }
  for (; at + kLanes <= count; at += kLanes) to_logits(at, kLanes);
  if (at < count) to_logits(at, count - at);

  // A NaN may get lost in the maximum, but not in the sum.
  largest = hn::MaxOfLanes(kFloats, largest);
  Vector total = splat(0);
  for (at = 0; at < count; at += kLanes) {
    const Vector weight = weight_of(hn::Sub(load(scores + at), largest));
    store(weight, scores + at);
    total = hn::Add(total, weight);
  }
  return hn::ReduceSum(kFloats, total);
}

constexpr int kMixedVectors = HWY_REGISTERS >= 32 ? 4 : 2;
constexpr int kMixedRows = 4;
/// Values that stay in the first cache while all the queries and features take their share.
constexpr int64_t kMixedKeys = 64;

template <int kRows, bool kWhole>
HWY_INLINE void mix_tile(const Matrix& weights, const Matrix& values, Rows<float> out, Range keys) {
  const auto lanes = [&](int vector) TICKGRAPH_INLINE_LAMBDA {
    return kWhole ? kLanes : std::clamp<int64_t>(values.columns - vector * kLanes, 0, kLanes);
  };
  Vector sums[kRows][kMixedVectors];
  HWY_UNROLL(16)
  for (int i = 0; i < kRows * kMixedVectors; ++i) {
    const float* place = out.first + i / kMixedVectors * out.stride + i % kMixedVectors * kLanes;
    sums[i / kMixedVectors][i % kMixedVectors] =
        keys.first == 0 ? splat(0) : load(place, lanes(i % kMixedVectors));
  }
  for (int64_t key = keys.first; key < keys.end; ++key) {
    const float* row = values.first + key * values.row_stride;
    HWY_UNROLL(4)
    for (int vector = 0; vector < kMixedVectors; ++vector) {
      read_ahead(row + vector * kLanes);
      const Vector value = load(row + vector * kLanes, lanes(vector));
      HWY_UNROLL(4)
      for (int query = 0; query < kRows; ++query)
        sums[query][vector] =
            hn::MulAdd(splat(weights.first[query * weights.row_stride + key]), value, sums[query][vector]);
    }
  }
  HWY_UNROLL(16)
  for (int i = 0; i < kRows * kMixedVectors; ++i) {
    store(sums[i / kMixedVectors][i % kMixedVectors],
          out.first + i / kMixedVectors * out.stride + i % kMixedVectors * kLanes, lanes(i % kMixedVectors));
  }
}

template <bool kWhole>
void mix_rows(const Matrix& weights, const Matrix& values, Rows<float> out, Range keys) {
  switch (std::min<int64_t>(weights.rows, kMixedRows)) {
    case 1: return mix_tile<1, kWhole>(weights, values, out, keys);
    case 2: return mix_tile<2, kWhole>(weights, values, out, keys);
    case 3: return mix_tile<3, kWhole>(weights, values, out, keys);
    default: return mix_tile<kMixedRows, kWhole>(weights, values, out, keys);
  }
}

void mix(const Matrix& weights, const Matrix& values, Rows<float> out) {
  for (int64_t key = 0; key < values.rows; key += kMixedKeys) {
    for (int64_t query = 0; query < weights.rows; query += kMixedRows) {
      for (int64_t column = 0; column < values.columns; column += kMixedVectors * kLanes) {
        const int64_t columns = values.columns - column;
        (columns >= kMixedVectors * kLanes
             ? mix_rows<true>
             : mix_rows<false>)({weights.first + query * weights.row_stride, weights.rows - query,
                                 weights.columns, weights.row_stride, 1},
                                {values.first + column, values.rows, columns, values.row_stride, 1},
                                {out.first + query * out.stride + column, out.stride},
                                {key, std::min(key + kMixedKeys, values.rows)});
      }
    }
  }
}

void scale(const float* from, float factor, float* to, int64_t count) {
  for (int64_t at = 0; at < count; at += kLanes)
    store(hn::Mul(load(from + at, count - at), splat(factor)), to + at, count - at);
}

}  // namespace

void add_attention(Routines& routines) { routines.attention = {score, exponentiate, mix, scale}; }

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tickgraph::cpu::simd {
TICKGRAPH_SIMD_ENTRY(add_attention)
}  // namespace tickgraph::cpu::simd
#endif
