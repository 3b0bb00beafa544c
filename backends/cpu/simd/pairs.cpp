// Matmuls of bf16, where the processor has an instruction for them.

// clang-format off
#include <tickgraph/backends/cpu/simd/targets.h>
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tickgraph/backends/cpu/simd/pairs.cpp"
#include <hwy/foreach_target.h>
#include <tickgraph/backends/cpu/simd/multiply-inl.h>
#include <tickgraph/backends/cpu/simd/pair_tiles-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64
namespace {

constexpr hn::Repartition<hwy::bfloat16_t, Floats> kHalves;
constexpr hn::Repartition<uint16_t, Floats> kHalfBits;

struct PairTerms {
  static HWY_INLINE Vector add(Vector a, Vector b, Vector sum) {
#if HWY_ARCH_ARM_A64
    // All the lanes of `a` are the same. Naming one saves the instruction that would spread it.
    asm(".arch_extension bf16\n bfdot %0.4s, %1.8h, %2.2h[0]"
        : "+w"(sum.raw)
        : "w"(b.raw), "w"(hn::GetLane(a)));
#else
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#endif
    return sum;
  }
};

/// `kNative` asks for the instruction that comes with x86's dot product.
template <bool kNative>
HWY_INLINE hn::Vec<decltype(kHalfBits)> round_both(Vector lower, Vector upper) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (kNative) {
    hn::Vec<decltype(kHalfBits)> both;
    asm("vcvtne2ps2bf16 %2, %1, %0" : "=v"(both.raw) : "v"(upper.raw), "v"(lower.raw));
    return both;
  }
#endif
  return hn::BitCast(kHalfBits, hn::OrderedDemote2To(kHalves, lower, upper));
}

template <bool kNative>
void round_to_bf16(const float* from, int64_t count, uint16_t* to) {
  for (; count >= 2 * kLanes; count -= 2 * kLanes, from += 2 * kLanes, to += 2 * kLanes)
    hn::StoreU(round_both<kNative>(load(from), load(from + kLanes)), kHalfBits, to);
  if (count == 0) return;
  const Vector upper = count > kLanes ? load(from + kLanes, count - kLanes) : splat(0);
  hn::StoreN(round_both<kNative>(load(from, count), upper), kHalfBits, to, count);
}

void pair_rows(const float* from, int64_t rows, int64_t columns, float* to) {
  const auto rounded = [&](int64_t row, int64_t column) TICKGRAPH_INLINE_LAMBDA {
    const Vector x = load(from + row * columns + column);
    return hn::PromoteTo(
        hn::RebindToUnsigned<Floats>(),
        hn::BitCast(hn::Rebind<uint16_t, Floats>(), hn::DemoteTo(hn::Rebind<hwy::bfloat16_t, Floats>(), x)));
  };
  for (int64_t row = 0; row < rows; row += 2) {
    for (int64_t column = 0; column < columns; column += kLanes, to += kLanes)
      store(hn::BitCast(kFloats, hn::Or(rounded(row, column), hn::ShiftLeft<16>(rounded(row + 1, column)))),
            to);
  }
}

#if HWY_TARGET == HWY_AVX3
void multiply_by_tiles_or_vectors(const Gemm& gemm) {
  // Fewer rows wait for their weights either way.
  constexpr int64_t kFewestRows = 4;
  if (gemm.results.rows < kFewestRows || !tiles_are_granted()) return multiply<PairTerms>(gemm);
  multiply_pair_tiles(gemm);
}
#endif

}  // namespace

void add_pairs(Routines& routines) {
  if (!routines.has_bf16_dot && !routines.has_bf16_tiles) return;
  routines.multiply_pairs = multiply<PairTerms>;
  routines.round_to_bf16 = routines.has_bf16_dot ? round_to_bf16<true> : round_to_bf16<false>;
  routines.pair_rows = pair_rows;
#if HWY_TARGET == HWY_AVX3
  if (routines.has_bf16_tiles)
    routines.multiply_pairs = routines.has_bf16_dot ? multiply_by_tiles_or_vectors : multiply_pair_tiles;
#endif
}
#else
void add_pairs(Routines& /*routines*/) {}
#endif

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tickgraph::cpu::simd {
TICKGRAPH_SIMD_ENTRY(add_pairs)
}  // namespace tickgraph::cpu::simd
#endif
