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

/// x86 multiplies unsigned bytes by signed ones. Arm multiplies two signed ones, so there the unsigned
/// operand has this taken from it first, and the caller makes up for that.
inline constexpr int32_t kUnsignedBias = HWY_ARCH_ARM_A64 ? 128 : 0;

HWY_INLINE Words less_bias(Words unsigned_bytes) {
  if constexpr (kUnsignedBias == 0) return unsigned_bytes;
  return hn::Xor(unsigned_bytes, hn::BitCast(kIntegers, hn::Set(kUnsignedBytes, kUnsignedBias)));
}

/// Ways to add four products of bytes to each 32-bit lane.
enum class Dot : uint8_t {
  /// For any bytes, on any processor.
  Exact,
  /// For bytes so small that two products fit 16 bits.
  Pairs,
  /// The instruction of VNNI, AVX-VNNI or Arm's dot-product extension.
  Native,
};

/// The code for such a target holds both ways, and `Routines::has_byte_dot` chooses.
inline constexpr bool kMayHaveByteDot = HWY_TARGET <= HWY_AVX2 || HWY_ARCH_ARM_A64;

HWY_INLINE hn::Vec<decltype(kShorts)> multiply_byte_pairs(Words unsigned_bytes, Words signed_bytes) {
  return hn::SatWidenMulPairwiseAdd(kShorts, hn::BitCast(kUnsignedBytes, unsigned_bytes),
                                    hn::BitCast(kSignedBytes, signed_bytes));
}

HWY_INLINE Words add_short_pairs(hn::Vec<decltype(kShorts)> pairs) {
#if HWY_ARCH_ARM_A64
  return hn::SumsOf2(pairs);
#else
  return hn::WidenMulPairwiseAdd(kIntegers, pairs, hn::Set(kShorts, 1));
#endif
}

#if HWY_ARCH_ARM_A64
/// Moves the first two bytes of each word to the lower half, and the others to the upper. Products of either
/// half, widened to 16 bits, then lie in their word's lane.
HWY_INLINE int8x16_t split_words(Words bytes) {
  return vqtbl1q_s8(vreinterpretq_s8_s32(bytes.raw),
                    uint8x16_t{0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15});
}
#endif

/// The sums of each two adjacent lanes of `a`, and then of `b`.
HWY_INLINE Words add_neighbours(Words a, Words b) {
#if HWY_ARCH_ARM_A64
  return Words(vpaddq_s32(a.raw, b.raw));
#else
  return hn::Add(hn::ConcatEven(kIntegers, b, a), hn::ConcatOdd(kIntegers, b, a));
#endif
}

/// Adds two of a word's four products to each of its 16-bit halves. The codes are below 128.
HWY_INLINE void add_small_quads(Words codes, Words signed_bytes, Words& halves) {
#if HWY_ARCH_ARM_A64
  const int8x16_t a = split_words(codes);
  const int8x16_t b = split_words(signed_bytes);
  const int16x8_t lower = vmlal_s8(vreinterpretq_s16_s32(halves.raw), vget_low_s8(a), vget_low_s8(b));
  halves.raw = vreinterpretq_s32_s16(vmlal_high_s8(lower, a, b));
#else
  halves =
      hn::BitCast(kIntegers, hn::Add(hn::BitCast(kShorts, halves), multiply_byte_pairs(codes, signed_bytes)));
#endif
}

/// `unsigned_bytes` are below 128, or have been through `less_bias`.
template <Dot kDot>
HWY_INLINE void add_quads(Words unsigned_bytes, Words signed_bytes, Words& sum) {
  if constexpr (kDot == Dot::Exact) {
#if HWY_ARCH_ARM_A64
    const int8x16_t a = split_words(unsigned_bytes);
    const int8x16_t b = split_words(signed_bytes);
    sum.raw =
        vpadalq_s16(vpadalq_s16(sum.raw, vmull_s8(vget_low_s8(a), vget_low_s8(b))), vmull_high_s8(a, b));
#else
    sum = hn::SumOfMulQuadAccumulate(kIntegers, hn::BitCast(kUnsignedBytes, unsigned_bytes),
                                     hn::BitCast(kSignedBytes, signed_bytes), sum);
#endif
  } else if constexpr (kDot == Dot::Pairs) {
    sum = hn::Add(sum, add_short_pairs(multiply_byte_pairs(unsigned_bytes, signed_bytes)));
  } else {
    static_assert(kDot != Dot::Native || kMayHaveByteDot);
#if HWY_TARGET <= HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
#elif HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(unsigned_bytes.raw), "x"(signed_bytes.raw));
#elif HWY_ARCH_ARM_A64
    asm(".arch_extension dotprod\n sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(unsigned_bytes.raw), "w"(signed_bytes.raw));
#endif
  }
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
