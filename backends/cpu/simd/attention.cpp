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

/// Replaces each x, which is at most 0 or NaN, by exp(x). What would be denormal is 0, which keeps the
/// multiplications after it quick. The vectors take each step together, since each step waits for the last.
template <int kCount>
HWY_INLINE void to_weights(Vector (&x)[kCount]) {
  constexpr float kLeast = -87.0F;
  // Its biased exponent is 0.
  constexpr float kVanishing = -88.0F;
  // Adding this rounds to a whole number, and leaves its biased exponent in the lowest bits.
  constexpr float kRounder = 0x1.8p23F + 127;
  constexpr float kPerLn2 = 1.44269504F;
  // A minimax fit of 2^f from -1/2 to 1/2, within 1e-7. The highest power comes first.
  constexpr float kCoefficients[] = {0.00132647273F, 0.00967151299F, 0.0555073358F,
                                     0.240222424F,   0.693147004F,   1.0F};
  constexpr int kSteps = std::ssize(kCoefficients) * kCount;
  Vector fractions[kCount];
  Vector powers[kCount];
  HWY_UNROLL(4)
  for (int i = 0; i < kCount; ++i) {
    x[i] = hn::IfThenElse(hn::Lt(x[i], splat(kLeast)), splat(kVanishing), x[i]);
    const Vector rounded = hn::MulAdd(x[i], splat(kPerLn2), splat(kRounder));
    fractions[i] = hn::MulSub(x[i], splat(kPerLn2), hn::Sub(rounded, splat(kRounder)));
    powers[i] = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kIntegers, rounded)));
    x[i] = splat(kCoefficients[0]);
  }
  HWY_UNROLL(32)
  for (int i = kCount; i < kSteps; ++i)
    x[i % kCount] = hn::MulAdd(x[i % kCount], fractions[i % kCount], splat(kCoefficients[i / kCount]));
  HWY_UNROLL(4)
  for (int i = 0; i < kCount; ++i) x[i] = hn::Mul(x[i], powers[i]);
}

/// Caps a row's scores and adds the bias, hides the lanes after the last, and gives the largest of each lane.
HWY_INLINE Vector to_logits(float* scores, int64_t count, const float* bias, float soft_cap) {
  const Vector lowest = splat(-std::numeric_limits<float>::infinity());
  Vector largest = lowest;
  const auto convert = [&](int64_t at, int64_t lanes) TICKGRAPH_INLINE_LAMBDA {
    Vector x = load(scores + at);
    if (soft_cap != 0) x = hn::Mul(hyperbolic_tangent(x), splat(soft_cap));
    if (bias != nullptr) x = hn::Add(x, load(bias + at, lanes));
    if (lanes < kLanes) x = hn::IfThenElse(hn::FirstN(kFloats, lanes), x, lowest);
    store(x, scores + at);
    largest = hn::Max(largest, x);
  };
  int64_t at = 0;
  for (; soft_cap == 0 && at + 4 * kLanes <= count; at += 4 * kLanes) {
    Vector x[4];
    HWY_UNROLL(4)
    for (int i = 0; i < 4; ++i) x[i] = load(scores + at + i * kLanes);
    if (bias != nullptr) {
      HWY_UNROLL(4)
      for (int i = 0; i < 4; ++i)
        store(x[i] = hn::Add(x[i], load(bias + at + i * kLanes)), scores + at + i * kLanes);
    }
    largest = hn::Max(largest, hn::Max(hn::Max(x[0], x[1]), hn::Max(x[2], x[3])));
  }
  for (; at + kLanes <= count; at += kLanes) convert(at, kLanes);
  if (at < count) convert(at, count - at);
  return largest;
}

template <int kRows>
HWY_INLINE void exponentiate_rows(const ScoreBlock& block, int64_t first) {
  RunningSoftmax* const softmax = block.softmax + first;
  float* const scores = block.scores.first + first * block.scores.stride;
  const int64_t stride = block.scores.stride;
  const int64_t keys = block.keys;
  float largest[kRows];
  float changes[kLanes] = {};
  for (int row = 0; row < kRows; ++row) {
    const float* bias =
        block.bias.first != nullptr ? block.bias.first + (first + row) * block.bias.stride : nullptr;
    // A NaN may get lost in the maximum, but not in the sum.
    largest[row] =
        std::max(softmax[row].largest,
                 hn::ReduceMax(kFloats, to_logits(scores + row * stride, keys, bias, block.soft_cap)));
    changes[row] = softmax[row].largest - largest[row];
  }
  Vector totals[kRows];
  HWY_UNROLL(4)
  for (Vector& total : totals) total = splat(0);
  for (int64_t at = 0; at < keys; at += kLanes) {
    Vector x[kRows];
    HWY_UNROLL(4)
    for (int row = 0; row < kRows; ++row)
      x[row] = hn::Sub(load(scores + row * stride + at), splat(largest[row]));
    to_weights(x);
    HWY_UNROLL(4)
    for (int row = 0; row < kRows; ++row) {
      store(x[row], scores + row * stride + at);
      totals[row] = hn::Add(totals[row], x[row]);
    }
  }
  Vector corrections[] = {load(changes)};
  to_weights(corrections);
  store(corrections[0], changes);
  HWY_UNROLL(4)
  for (int row = 0; row < kRows; ++row)
    softmax[row] = {largest[row], softmax[row].total * changes[row] + hn::ReduceSum(kFloats, totals[row]),
                    changes[row]};
}

void exponentiate(const ScoreBlock& block) {
  constexpr int kRows = HWY_REGISTERS >= 32 ? 4 : 3;
  int64_t row = 0;
  for (; row + kRows <= block.queries; row += kRows) exponentiate_rows<kRows>(block, row);
  for (; row < block.queries; ++row) exponentiate_rows<1>(block, row);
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
