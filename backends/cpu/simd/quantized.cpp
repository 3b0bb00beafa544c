// Only this file gains from the later AVX-512 extensions.
#define TICKGRAPH_SIMD_EXTRA_TARGETS HWY_AVX3_DL

// clang-format off
#include <tickgraph/backends/cpu/simd/targets.h>
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tickgraph/backends/cpu/simd/quantized.cpp"
#include <hwy/foreach_target.h>
#include <tickgraph/backends/cpu/simd/accumulate-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {
namespace {

/// Without an instruction that does it all, multiplying bytes takes registers of its own.
constexpr int kMostRows = HWY_TARGET <= HWY_AVX3_DL ? 6 : 4;

using Words = hn::Vec<Integers>;
constexpr hn::Repartition<uint8_t, Floats> kUnsignedBytes;
constexpr hn::Repartition<int8_t, Floats> kSignedBytes;

/// With `kSmall` weights, as quantisers give when asked to reduce their range, a pair of products fits 16
/// bits.
template <bool kSmall>
HWY_INLINE void add_quads(hn::Vec<decltype(kUnsignedBytes)> a, hn::Vec<decltype(kSignedBytes)> b,
                          Words& sum) {
#if HWY_TARGET <= HWY_AVX3_DL
  // Given the intrinsic, GCC 14 keeps two copies of each sum and spills one of them on every trip.
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  if constexpr (kSmall) {
    constexpr hn::Repartition<int16_t, Floats> kPairs;
    const auto pairs = hn::SatWidenMulPairwiseAdd(kPairs, a, b);
    sum = hn::Add(sum, hn::WidenMulPairwiseAdd(kIntegers, pairs, hn::Set(kPairs, 1)));
  } else {
    sum = hn::SumOfMulQuadAccumulate(kIntegers, a, b, sum);
  }
#endif
}

template <int kRows, bool kSmall>
void multiply_rows(const QuantizedGemm& gemm, int64_t first_row, Lookahead& lookahead) {
  const int64_t stride = gemm.padded_depth;
  const uint8_t* in = gemm.in + first_row * stride;
  Words sums[kRows][kPanelVectors];
  HWY_UNROLL(32)
  for (int i = 0; i < kRows * kPanelVectors; ++i)
    sums[i / kPanelVectors][i % kPanelVectors] = hn::Zero(kIntegers);
  const int8_t* weights = gemm.panel;
  Lookahead ahead = lookahead;
  for (const uint8_t* const end = in + stride; in != end; in += 4, weights += 4 * kPanelWidth) {
    __builtin_prefetch(ahead.next, 0, 2);
    ahead.next += ahead.step;
    hn::Vec<decltype(kSignedBytes)> factors[kPanelVectors];
    HWY_UNROLL(4)
    for (int vector = 0; vector < kPanelVectors; ++vector)
      factors[vector] = hn::LoadU(kSignedBytes, weights + vector * 4 * kLanes);
    HWY_UNROLL(8)
    for (int row = 0; row < kRows; ++row) {
      int32_t quad = 0;
      hwy::CopyBytes<4>(in + row * stride, &quad);
      const auto x = hn::BitCast(kUnsignedBytes, hn::Set(kIntegers, quad));
      HWY_UNROLL(4)
      for (int vector = 0; vector < kPanelVectors; ++vector)
        add_quads<kSmall>(x, factors[vector], sums[row][vector]);
    }
  }
  lookahead = ahead;

  const auto* column_sums = reinterpret_cast<const int32_t*>(weights);
  HWY_UNROLL(32)
  for (int i = 0; i < kRows * kPanelVectors; ++i) {
    const int64_t row = first_row + i / kPanelVectors;
    const int64_t column = i % kPanelVectors * kLanes;
    const QuantizedGemm::RowTerms& terms = gemm.row_terms[row];
    Words sum = sums[i / kPanelVectors][i % kPanelVectors];
    sum = hn::NegMulAdd(hn::Set(kIntegers, terms.zero), hn::LoadU(kIntegers, column_sums + column), sum);
    sum = hn::NegMulAdd(hn::Set(kIntegers, terms.sum), hn::LoadU(kIntegers, gemm.column_zeros + column), sum);
    if (column < gemm.columns) {
      store(hn::BitCast(kFloats, sum),
            reinterpret_cast<float*>(gemm.out.first + row * gemm.out.stride + column), gemm.columns - column);
    }
  }
}

void multiply_bytes(const QuantizedGemm& gemm) {
  constexpr auto kByRows = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    constexpr bool kSmallIsQuicker = HWY_TARGET > HWY_AVX3_DL;
    return std::array{std::array{multiply_rows<kIndex + 1, false>...},
                      std::array{multiply_rows<kIndex + 1, kSmallIsQuicker>...}};
  }(std::make_integer_sequence<int, kMostRows>());
  const auto& by_rows = kByRows[gemm.panel[(gemm.padded_depth + 4) * kPanelWidth]];
  const int64_t tiles = divide_up(gemm.rows, kMostRows);
  Lookahead ahead{reinterpret_cast<const char*>(gemm.panel) + gemm.padded_depth * kPanelWidth,
                  std::min(kCacheLine, divide_up(4 * kPanelWidth, tiles))};
  for (int64_t tile = 0; tile < tiles; ++tile) {
    const Range rows = Range::part(tile, tiles, gemm.rows);
    by_rows[rows.size() - 1](gemm, rows.first, ahead);
  }
}

int32_t copy_byte_row(const uint8_t* from, int64_t step, int64_t count, uint8_t flip, uint8_t* to) {
  constexpr int64_t kBytes = 4 * kLanes;
  Words sums = hn::Zero(kIntegers);
  int64_t i = 0;
  for (; step == 1 && i + kBytes <= count; i += kBytes) {
    const auto x = hn::Xor(hn::LoadU(kUnsignedBytes, from + i), hn::Set(kUnsignedBytes, flip));
    hn::StoreU(x, kUnsignedBytes, to + i);
    sums = hn::SumOfMulQuadAccumulate(kIntegers, x, hn::Set(kSignedBytes, 1), sums);
  }
  uint32_t sum = hn::ReduceSum(kIntegers, sums);
  for (; i < count; ++i) sum += to[i] = from[i * step] ^ flip;
  for (; i % 4 != 0; ++i) to[i] = 0;
  return static_cast<int32_t>(sum);
}

}  // namespace

void add_quantized(Routines& routines) {
  routines.multiply_bytes = multiply_bytes;
  routines.copy_byte_row = copy_byte_row;
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tickgraph::cpu::simd {
TICKGRAPH_SIMD_ENTRY(add_quantized)
}  // namespace tickgraph::cpu::simd
#endif
