// Included once for each target, as Highway's own headers are.
#if defined(TICKGRAPH_SIMD_QUADS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TICKGRAPH_SIMD_QUADS_INL_H
#undef TICKGRAPH_SIMD_QUADS_INL_H
#else
#define TICKGRAPH_SIMD_QUADS_INL_H
#endif

#include <tickgraph/backends/cpu/simd/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {

using Words = hn::Vec<Integers>;
inline constexpr hn::Repartition<uint8_t, Floats> kUnsignedBytes;
inline constexpr hn::Repartition<int8_t, Floats> kSignedBytes;
inline constexpr hn::Repartition<int16_t, Floats> kShorts;
/// One byte for each float of a vector.
inline constexpr hn::Rebind<uint8_t, Floats> kLaneBytes;
inline constexpr int64_t kVectorBytes = sizeof(float) * kLanes;

HWY_INLINE Words load_words(const void* from) {
  return hn::BitCast(kIntegers, hn::LoadU(kUnsignedBytes, static_cast<const uint8_t*>(from)));
}

HWY_INLINE void store_words(Words words, void* to) {
  hn::StoreU(hn::BitCast(kUnsignedBytes, words), kUnsignedBytes, static_cast<uint8_t*>(to));
}

HWY_INLINE Words splat_word(const void* from) {
  int32_t word = 0;
  hwy::CopyBytes<sizeof(word)>(static_cast<const uint8_t*>(from), &word);
  return hn::Set(kIntegers, word);
}

/// Ways to add four products of unsigned and signed bytes to each 32-bit lane.
enum class Dot : uint8_t {
  /// For any bytes, on any processor.
  Exact,
  /// For bytes so small that two products fit 16 bits.
  Pairs,
  /// The instruction of VNNI or AVX-VNNI.
  Native,
};

/// AVX-VNNI is no target of Highway's, so AVX2 code holds both ways, and `Routines::has_vnni` chooses.
inline constexpr bool kAlwaysHasVnni = HWY_TARGET <= HWY_AVX3_DL;
inline constexpr bool kMayHaveVnni = kAlwaysHasVnni || HWY_TARGET == HWY_AVX2;

HWY_INLINE hn::Vec<decltype(kShorts)> multiply_byte_pairs(Words unsigned_bytes, Words signed_bytes) {
  return hn::SatWidenMulPairwiseAdd(kShorts, hn::BitCast(kUnsignedBytes, unsigned_bytes),
                                    hn::BitCast(kSignedBytes, signed_bytes));
}

HWY_INLINE Words add_short_pairs(hn::Vec<decltype(kShorts)> pairs) {
  return hn::WidenMulPairwiseAdd(kIntegers, pairs, hn::Set(kShorts, 1));
}

template <Dot kDot>
HWY_INLINE void add_quads(Words unsigned_bytes, Words signed_bytes, Words& sum) {
  if constexpr (kDot == Dot::Exact) {
    sum = hn::SumOfMulQuadAccumulate(kIntegers, hn::BitCast(kUnsignedBytes, unsigned_bytes),
                                     hn::BitCast(kSignedBytes, signed_bytes), sum);
  } else if constexpr (kDot == Dot::Pairs) {
    sum = hn::Add(sum, add_short_pairs(multiply_byte_pairs(unsigned_bytes, signed_bytes)));
  } else {
    static_assert(kDot != Dot::Native || kMayHaveVnni);
#if HWY_TARGET <= HWY_AVX3_DL
    // Given the intrinsic, GCC 14 keeps two copies of each sum and spills one of them on every trip.
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
#elif HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(unsigned_bytes.raw), "x"(signed_bytes.raw));
#endif
  }
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
