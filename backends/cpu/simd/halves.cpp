// Matmuls whose weights are 16-bit floats.
#include <tickgraph/backends/cpu/contractions/half_gemm.h>

// clang-format off
#include <tickgraph/backends/cpu/simd/targets.h>
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tickgraph/backends/cpu/simd/halves.cpp"
#include <hwy/foreach_target.h>
#include <tickgraph/backends/cpu/simd/accumulate-inl.h>
#include <tickgraph/backends/cpu/simd/halves-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr int kMostHalfRows = HWY_REGISTERS >= 32 ? 6 : 4;

template <DataType kType>
void widen_run(const uint16_t* from, int64_t count, float* to) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(widen<kType>(hn::LoadU(kHalfBits, from + i)), to + i);
  if (i < count) store(widen<kType>(hn::LoadN(kHalfBits, from + i, count - i)), to + i, count - i);
}

/// `kVectors` vectors of each row of a panel, whose rows lie `stride` apart.
template <DataType kType, int kRows, int kVectors>
void multiply_half_tile(const Gemm& gemm, const Results& results, const uint16_t* weights, int64_t stride) {
  Vector sums[kRows][kVectors];
  HWY_UNROLL(32)
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = splat(0);
  const auto add_row = [&](int64_t row, int /*stream*/) TICKGRAPH_INLINE_LAMBDA {
    const float* in = gemm.in.first + row * gemm.in_step;
    Vector factors[kVectors];
    HWY_UNROLL(4)
    for (int vector = 0; vector < kVectors; ++vector)
      factors[vector] = widen<kType>(hn::LoadU(kHalfBits, weights + row * stride + vector * kLanes));
    HWY_UNROLL(32)
    for (int i = 0; i < kRows * kVectors; ++i) {
      Vector& sum = sums[i / kVectors][i % kVectors];
      sum = hn::MulAdd(splat(in[i / kVectors * gemm.in.stride]), factors[i % kVectors], sum);
    }
  };
  read_in_streams<kRows, kVectors * sizeof(HalfVector)>(weights, stride, gemm.depth, add_row);
  Vector totals[kRows * kVectors];
  HWY_UNROLL(32)
  for (int i = 0; i < kRows * kVectors; ++i) totals[i] = sums[i / kVectors][i % kVectors];
  // Unrolled on Arm, this makes GCC keep some sums on the stack in the loop above.
#if !HWY_ARCH_ARM_A64
  HWY_UNROLL(32)
#endif
  for (int i = 0; i < kRows * kVectors; ++i)
    finish_vector(totals[i], results, i / kVectors, i % kVectors * kLanes);
}

template <DataType kType>
void multiply_halves(const Gemm& gemm, const uint16_t* panels) {
  constexpr auto kByRows = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{std::array{multiply_half_tile<kType, kIndex + 1, kPanelVectors>,
                                 multiply_half_tile<kType, kIndex + 1, 1>}...};
  }(std::make_integer_sequence<int, kMostHalfRows>());
  const Results& all = gemm.results;
  const auto [whole_panel, one_vector] = kByRows[all.rows - 1];
  int64_t column = 0;
  for (; column + kPanelWidth <= all.columns; column += kPanelWidth, panels += kPanelWidth * gemm.depth)
    whole_panel(gemm, all.of_columns(column, kPanelWidth), panels, kPanelWidth);
  const int64_t stride = divide_up(all.columns - column, kLanes) * kLanes;
  for (; column < all.columns; column += kLanes, panels += kLanes)
    one_vector(gemm, all.of_columns(column, all.columns - column), panels, stride);
}

template <DataType kType>
constexpr HalfRoutines kHalfRoutines{widen_run<kType>, multiply_halves<kType>, kMostHalfRows};

}  // namespace

void add_halves(Routines& routines) {
  routines.float16 = &kHalfRoutines<DataType::Float16>;
  routines.bfloat16 = &kHalfRoutines<DataType::BFloat16>;
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tickgraph::cpu::simd {
TICKGRAPH_SIMD_ENTRY(add_halves)
}  // namespace tickgraph::cpu::simd
#endif
