// Included once for each target, as Highway's own headers are.
#if defined(TICKGRAPH_SIMD_HALVES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TICKGRAPH_SIMD_HALVES_INL_H
#undef TICKGRAPH_SIMD_HALVES_INL_H
#else
#define TICKGRAPH_SIMD_HALVES_INL_H
#endif

#include <tickgraph/backends/cpu/simd/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {

/// The bits of a 16-bit float for each float of a vector.
inline constexpr hn::Rebind<uint16_t, Floats> kHalfBits;
using HalfVector = hn::Vec<decltype(kHalfBits)>;

/// Highway's emulation of float16 leaves infinities and NaN open.
inline constexpr bool kConvertsFloat16 = HWY_TARGET <= HWY_AVX2 || HWY_ARCH_ARM_A64;

template <DataType kType>
HWY_INLINE Vector widen(HalfVector bits) {
  const hn::RebindToUnsigned<Floats> words;
  if constexpr (kType == DataType::BFloat16) {
    return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::PromoteTo(words, bits)));
  } else if constexpr (kConvertsFloat16) {
    return hn::PromoteTo(kFloats, hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), bits));
  } else {
    // The exponent and mantissa move to their places, and a multiplication corrects the exponent's bias.
    const auto top = hn::ShiftLeft<16>(hn::PromoteTo(words, bits));
    const Vector moved = hn::BitCast(kFloats, hn::ShiftRight<4>(hn::ShiftLeft<1>(top)));
    const Vector finite = hn::Mul(moved, splat(0x1p112F));
    const Vector special = hn::IfThenElseZero(hn::Ge(finite, splat(0x1p16F)), hn::Inf(kFloats));
    return hn::CopySignToAbs(hn::Or(finite, special), hn::BitCast(kFloats, top));
  }
}

/// Rounds to nearest even. For Float16 it needs `kConvertsFloat16`.
template <DataType kType>
HWY_INLINE HalfVector narrow(Vector x) {
  using Half = std::conditional_t<kType == DataType::BFloat16, hwy::bfloat16_t, hwy::float16_t>;
  return hn::BitCast(kHalfBits, hn::DemoteTo(hn::Rebind<Half, Floats>(), x));
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
