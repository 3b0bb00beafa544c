// Included once for each target, as Highway's own headers are.
#if defined(TICKGRAPH_SIMD_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TICKGRAPH_SIMD_VECTOR_INL_H
#undef TICKGRAPH_SIMD_VECTOR_INL_H
#else
#define TICKGRAPH_SIMD_VECTOR_INL_H
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Integers = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;
inline constexpr Floats kFloats;
inline constexpr Integers kIntegers;
inline constexpr int64_t kLanes = HWY_MAX_LANES_D(Floats);

HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, kFloats, to); }

/// Without masks, a part of a vector takes too many instructions to repeat them at every use.
#undef TICKGRAPH_INLINE_IF_MASKED
#if HWY_TARGET <= HWY_AVX3
#define TICKGRAPH_INLINE_IF_MASKED HWY_INLINE
#else
#define TICKGRAPH_INLINE_IF_MASKED [[gnu::noinline, gnu::cold]] inline
#endif
TICKGRAPH_INLINE_IF_MASKED Vector load_part(const float* from, int64_t count) {
  return hn::LoadN(kFloats, from, count);
}
TICKGRAPH_INLINE_IF_MASKED void store_part(Vector value, float* to, int64_t count) {
  hn::StoreN(value, kFloats, to, count);
}

/// These touch `count` elements, or a whole vector if that is fewer. Lanes past them load as zero.
HWY_INLINE Vector load(const float* from, int64_t count) {
  return count >= kLanes ? load(from) : load_part(from, count);
}
HWY_INLINE void store(Vector value, float* to, int64_t count) {
  count >= kLanes ? store(value, to) : store_part(value, to, count);
}

/// Limits `x`, and passes a NaN in it on. x86 gives its second operand when they are unordered.
HWY_INLINE Vector clamp(Vector x, Vector low, Vector high) {
#if HWY_ARCH_X86
  return hn::Min(high, hn::Max(low, x));
#else
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Min(high, hn::Max(low, x)));
#endif
}

/// These give NaN if either operand is NaN.
HWY_INLINE Vector minimum(Vector a, Vector b) {
  return hn::Or(hn::Min(a, b), hn::VecFromMask(kFloats, hn::IsEitherNaN(a, b)));
}
HWY_INLINE Vector maximum(Vector a, Vector b) {
  return hn::Or(hn::Max(a, b), hn::VecFromMask(kFloats, hn::IsEitherNaN(a, b)));
}

/// Coefficients are in rising order.
template <class... Rest>
HWY_INLINE Vector polynomial([[maybe_unused]] Vector x, float constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(constant);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(constant));
  }
}

// The coefficients below are minimax fits of the relative error.

/// exp(x) / 2^n, where n is the whole number nearest to x / ln 2.
HWY_INLINE Vector exponential_mantissa(Vector x, Vector n) {
  // ln 2 in two parts, of which the first multiplies exactly.
  const Vector r = hn::NegMulAdd(n, splat(-2.12194440e-4F), hn::NegMulAdd(n, splat(0.693359375F), x));
  return polynomial(r, 1.0F, 1.0F, 0.499999934F, 0.166665205F, 0.0416683899F, 0.00836873597F, 0.00138145594F);
}

/// Within 2 ulp, denormal results included. Masked attention scores get their zero without an underflow,
/// which some processors take long over.
HWY_INLINE Vector exponential(Vector x) {
  constexpr float kLeast = -104.0F;
  const Vector per_ln2 = splat(1.44269504F);
  // Adding this rounds to a whole number, and leaves that in the lowest bits.
  const Vector rounder = splat(0x1.8p23F);
  if (hn::AllTrue(kFloats, hn::Lt(hn::Abs(x), splat(86.0F)))) [[likely]] {
    const Vector rounded = hn::MulAdd(x, per_ln2, rounder);
    const auto mantissa = hn::BitCast(kIntegers, exponential_mantissa(x, hn::Sub(rounded, rounder)));
    return hn::BitCast(kFloats, hn::Add(mantissa, hn::ShiftLeft<23>(hn::BitCast(kIntegers, rounded))));
  }
  x = clamp(x, splat(kLeast), splat(89.0F));
  const Vector rounded = hn::MulAdd(x, per_ln2, rounder);
  const Vector mantissa = exponential_mantissa(x, hn::Sub(rounded, rounder));
  const auto exponent = hn::Sub(hn::BitCast(kIntegers, rounded), hn::BitCast(kIntegers, rounder));
  // 2^n is applied in halves, because it may itself be out of range.
  const auto half = hn::ShiftRight<1>(exponent);
  const Vector first = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::Add(half, hn::Set(kIntegers, 127))));
  const Vector second =
      hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::Add(hn::Sub(exponent, half), hn::Set(kIntegers, 127))));
  return hn::Mul(hn::Mul(mantissa, first), hn::IfThenZeroElse(hn::Eq(x, splat(kLeast)), second));
}

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector small = exponential(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfNegativeThenElse(x, small, splat(1)), hn::Add(splat(1), small));
}

/// Within 6 ulp.
HWY_INLINE Vector hyperbolic_tangent(Vector x) {
  x = clamp(x, splat(-9.0F), splat(9.0F));
  const Vector square = hn::Mul(x, x);
  const Vector top = polynomial(square, 1.0F, 0.133810267F, 0.0034955896F, 2.06091045e-05F, 1.33546889e-08F);
  const Vector bottom =
      polynomial(square, 1.0F, 0.467143416F, 0.0258769877F, 0.000328563707F, 7.77657021e-07F);
  return clamp(hn::Div(hn::Mul(x, top), bottom), splat(-1), splat(1));
}

/// Within 7 ulp.
HWY_INLINE Vector error_function(Vector x) {
  x = clamp(x, splat(-3.92F), splat(3.92F));
  const Vector square = hn::Mul(x, x);
  const Vector top = polynomial(square, 1.12837911F, 0.190406978F, 0.0527487956F, 0.00376564008F,
                                0.000284883427F, 2.05008587e-06F);
  const Vector bottom =
      polynomial(square, 1.0F, 0.502076507F, 0.11410933F, 0.0149692632F, 0.00116254145F, 3.80917372e-05F);
  return clamp(hn::Div(hn::Mul(x, top), bottom), splat(-1), splat(1));
}

/// Four adjacent floats from every fourth row, one row for each 128 bits.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_quads(Tag tag, const float* from, [[maybe_unused]] int64_t stride) {
  constexpr int64_t kWidth = HWY_MAX_LANES_D(Tag);
  if constexpr (kWidth == 4) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_quads(half, from + kWidth / 2 * stride, stride),
                       load_quads(half, from, stride));
  }
}

/// Columns 0 to 3 of as many rows as the tag has lanes, as one vector each.
template <class Tag>
HWY_INLINE void load_transposed(Tag tag, const float* from, int64_t stride, hn::Vec<Tag> (&columns)[4]) {
  const hn::Repartition<uint64_t, Tag> pairs;
  const auto a = load_quads(tag, from, stride);
  const auto b = load_quads(tag, from + stride, stride);
  const auto c = load_quads(tag, from + 2 * stride, stride);
  const auto d = load_quads(tag, from + 3 * stride, stride);
  const auto ab_low = hn::BitCast(pairs, hn::InterleaveLower(tag, a, b));
  const auto ab_high = hn::BitCast(pairs, hn::InterleaveUpper(tag, a, b));
  const auto cd_low = hn::BitCast(pairs, hn::InterleaveLower(tag, c, d));
  const auto cd_high = hn::BitCast(pairs, hn::InterleaveUpper(tag, c, d));
  columns[0] = hn::BitCast(tag, hn::InterleaveLower(pairs, ab_low, cd_low));
  columns[1] = hn::BitCast(tag, hn::InterleaveUpper(pairs, ab_low, cd_low));
  columns[2] = hn::BitCast(tag, hn::InterleaveLower(pairs, ab_high, cd_high));
  columns[3] = hn::BitCast(tag, hn::InterleaveUpper(pairs, ab_high, cd_high));
}

/// As `transpose`, for at least 4 rows and 4 columns, with the widest vectors that the columns fill.
template <class Tag>
HWY_INLINE void transpose_blocks(Tag tag, const float* from, int64_t from_stride, float* to,
                                 int64_t to_stride, int64_t rows, int64_t columns) {
  constexpr int64_t kWidth = HWY_MAX_LANES_D(Tag);
  if constexpr (kWidth > 4) {
    if (columns < kWidth)
      return transpose_blocks(hn::Half<Tag>(), from, from_stride, to, to_stride, rows, columns);
  }
  for (int64_t next_column = 0; next_column < columns; next_column += kWidth) {
    const int64_t column = std::min(next_column, columns - kWidth);
    for (int64_t next_row = 0; next_row < rows; next_row += 4) {
      const int64_t row = std::min(next_row, rows - 4);
      hn::Vec<Tag> parts[4];
      load_transposed(tag, from + column * from_stride + row, from_stride, parts);
      HWY_UNROLL(4)
      for (int part = 0; part < 4; ++part)
        hn::StoreU(parts[part], tag, to + (row + part) * to_stride + column);
    }
  }
}

/// `to[row * to_stride + column] = from[column * from_stride + row]`. Edges are covered by overlapping.
inline void transpose(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows,
                      int64_t columns) {
  if (rows >= 4 && columns >= 4)
    return transpose_blocks(kFloats, from, from_stride, to, to_stride, rows, columns);
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column)
      hwy::CopyBytes<sizeof(float)>(from + column * from_stride + row, to + row * to_stride + column);
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
