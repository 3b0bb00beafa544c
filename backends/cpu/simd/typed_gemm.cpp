// clang-format off
#include <tickgraph/backends/cpu/simd/targets.h>
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tickgraph/backends/cpu/simd/typed_gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <tickgraph/backends/cpu/contractions/typed_gemm.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// A block of sums that leaves registers for the operands.
constexpr int kRows = HWY_REGISTERS >= 32 ? 6 : 4;
constexpr int kMostVectors = HWY_REGISTERS >= 32 ? 4 : 2;

template <class T>
constexpr int64_t kLanesOf = HWY_MAX_LANES_D(hn::ScalableTag<T>);

/// A block past the last row repeats that row.
template <int kVectors, class T>
HWY_INLINE void sum_block(const PanelProduct<T>& product, int64_t first_row, T* block) {
  const hn::ScalableTag<T> tag;
  const T* rows[kRows];
  for (int row = 0; row < kRows; ++row)
    rows[row] = product.in + std::min(first_row + row, product.rows - 1) * product.in_row_stride;
  hn::Vec<decltype(tag)> sums[kRows * kVectors];
  HWY_UNROLL(24)
  for (auto& sum : sums) sum = hn::Zero(tag);

  const T* panel = product.panel;
  for (int64_t step = 0; step < product.depth; ++step, panel += kVectors * kLanesOf<T>) {
    hn::Vec<decltype(tag)> factors[kVectors];
    HWY_UNROLL(4)
    for (int vector = 0; vector < kVectors; ++vector)
      factors[vector] = hn::LoadU(tag, panel + vector * kLanesOf<T>);
    HWY_UNROLL(6)
    for (int row = 0; row < kRows; ++row) {
      const auto x = hn::Set(tag, rows[row][step * product.in_column_stride]);
      HWY_UNROLL(4)
      for (int vector = 0; vector < kVectors; ++vector)
        sums[row * kVectors + vector] = hn::MulAdd(x, factors[vector], sums[row * kVectors + vector]);
    }
  }
  HWY_UNROLL(24)
  for (int i = 0; i < kRows * kVectors; ++i) hn::StoreU(sums[i], tag, block + i * kLanesOf<T>);
}

template <int kVectors, class T>
void multiply(const PanelProduct<T>& product) {
  if constexpr (kVectors > 1) {
    if (product.columns <= (kVectors - 1) * kLanesOf<T>) return multiply<kVectors - 1>(product);
  }
  const hn::ScalableTag<T> tag;
  HWY_ALIGN T block[kRows * kVectors * kLanesOf<T>];
  for (int64_t first = 0; first < product.rows; first += kRows) {
    sum_block<kVectors>(product, first, block);
    for (int64_t row = 0; row < std::min<int64_t>(kRows, product.rows - first); ++row) {
      T* out = product.out + (first + row) * product.out_row_stride;
      for (int64_t column = 0; column < product.columns; column += kLanesOf<T>) {
        const int64_t lanes = product.columns - column;
        auto sum = hn::LoadU(tag, block + row * kVectors * kLanesOf<T> + column);
        if (product.continues) sum = hn::Add(sum, hn::LoadN(tag, out + column, lanes));
        hn::StoreN(sum, tag, out + column, lanes);
      }
    }
  }
}

template <class T>
constexpr TypedGemm<T> kGemm{kLanesOf<T>, kMostVectors * kLanesOf<T>, multiply<kMostVectors, T>};

}  // namespace

void add_typed_gemm(Routines& routines) {
  static constexpr TypedGemmRoutines kRoutines{kGemm<double>, kGemm<uint32_t>, kGemm<uint64_t>};
  routines.typed_gemm = &kRoutines;
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tickgraph::cpu::simd {
TICKGRAPH_SIMD_ENTRY(add_typed_gemm)
}  // namespace tickgraph::cpu::simd
#endif
