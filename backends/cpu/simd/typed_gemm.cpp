// clang-format off
#include <tickgraph/backends/cpu/simd/targets.h>
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tickgraph/backends/cpu/simd/typed_gemm.cpp"
#include <hwy/foreach_target.h>
#include <tickgraph/backends/cpu/contractions/typed_gemm.h>
#include <tickgraph/backends/cpu/simd/vector-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {
namespace {

/// A block of sums that leaves registers for the operands.
constexpr int kRows = HWY_REGISTERS >= 32 ? 6 : 4;
constexpr int kMostVectors = HWY_REGISTERS >= 32 ? 4 : 2;

template <class T>
constexpr int64_t kLanesOf = HWY_MAX_LANES_D(hn::ScalableTag<T>);

/// Sums and stores the block from this row and column. One that reaches past the last row repeats that row.
template <int kVectors, class T>
HWY_INLINE void multiply_block(const PanelProduct<T>& product, int64_t first_row, int64_t column) {
  const int64_t columns = product.columns - column;
  if constexpr (kVectors > 1) {
    if (columns <= (kVectors - 1) * kLanesOf<T>)
      return multiply_block<kVectors - 1>(product, first_row, column);
  }
  const hn::ScalableTag<T> tag;
  const int64_t last_lanes = columns - (kVectors - 1) * kLanesOf<T>;
  const auto load = [&](const T* from, int vector) TICKGRAPH_INLINE_LAMBDA {
    from += vector * kLanesOf<T>;
    return vector + 1 < kVectors ? hn::LoadU(tag, from) : hn::LoadN(tag, from, last_lanes);
  };
  const T* rows[kRows];
  HWY_UNROLL(6)
  for (int row = 0; row < kRows; ++row)
    rows[row] = product.in + std::min(first_row + row, product.rows - 1) * product.in_row_stride;
  hn::Vec<decltype(tag)> sums[kRows * kVectors];
  HWY_UNROLL(24)
  for (auto& sum : sums) sum = hn::Zero(tag);

  const T* panel = product.panels + column * product.panel_stride;
  for (int64_t step = 0; step < product.depth; ++step, panel += product.panel_row_stride) {
    hn::Vec<decltype(tag)> factors[kVectors];
    HWY_UNROLL(4)
    for (int vector = 0; vector < kVectors; ++vector) factors[vector] = load(panel, vector);
    HWY_UNROLL(6)
    for (int row = 0; row < kRows; ++row) {
      const auto x = hn::Set(tag, rows[row][step * product.in_column_stride]);
      HWY_UNROLL(4)
      for (int vector = 0; vector < kVectors; ++vector)
        sums[row * kVectors + vector] = hn::MulAdd(x, factors[vector], sums[row * kVectors + vector]);
    }
  }
  const int64_t stride = product.out_row_stride;
  const int64_t rows_left = product.rows - first_row;
  const bool continues = product.continues;
  T* const first = product.out + first_row * stride + column;
  HWY_UNROLL(24)
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int vector = i % kVectors;
    if (i / kVectors >= rows_left) continue;
    T* out = first + i / kVectors * stride;
    const auto sum = continues ? hn::Add(sums[i], load(out, vector)) : sums[i];
    out += vector * kLanesOf<T>;
    vector + 1 < kVectors ? hn::StoreU(sum, tag, out) : hn::StoreN(sum, tag, out, last_lanes);
  }
}

/// It goes along the rows of the result, as a prefetcher expects.
template <class T>
void multiply(const PanelProduct<T>& product) {
  for (int64_t row = 0; row < product.rows; row += kRows) {
    for (int64_t column = 0; column < product.columns; column += kMostVectors * kLanesOf<T>)
      multiply_block<kMostVectors>(product, row, column);
  }
}

template <class T>
constexpr TypedGemm<T> kGemm{kRows, kMostVectors * kLanesOf<T>, multiply<T>};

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
