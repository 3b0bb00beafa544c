// clang-format off
#include <tickgraph/backends/cpu/simd/targets.h>
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tickgraph/backends/cpu/simd/gemm.cpp"
#include <hwy/foreach_target.h>
#include <tickgraph/backends/cpu/simd/multiply-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {
namespace {

template <int kRows>
HWY_INLINE void dot_rows(const Gemv& gemv, int64_t first) {
  const Matrix& matrix = gemv.matrix;
  const float* rows[kRows];
  HWY_UNROLL(8)
  for (int row = 0; row < kRows; ++row) rows[row] = matrix.first + (first + row) * matrix.row_stride;
  Vector sums[kRows];
  HWY_UNROLL(8)
  for (Vector& sum : sums) sum = splat(0);
  const auto add = [&](int64_t column, int64_t lanes) TICKGRAPH_INLINE_LAMBDA {
    const Vector x = load(gemv.vector + column, lanes);
    HWY_UNROLL(8)
    for (int row = 0; row < kRows; ++row)
      sums[row] = hn::MulAdd(load(rows[row] + column, lanes), x, sums[row]);
  };
  int64_t column = 0;
  for (; column + kLanes <= matrix.columns; column += kLanes) add(column, kLanes);
  if (column < matrix.columns) add(column, matrix.columns - column);
  HWY_UNROLL(8)
  for (int row = 0; row < kRows; ++row)
    gemv.out.first[(first + row) * gemv.out.stride] = hn::ReduceSum(kFloats, sums[row]);
}

void dot(const Gemv& gemv) {
  const int64_t rows = gemv.matrix.rows;
  int64_t row = 0;
  for (; row + 8 <= rows; row += 8) dot_rows<8>(gemv, row);
  for (; row < rows; ++row) dot_rows<1>(gemv, row);
  const bool clamps = gemv.low != Results().low || gemv.high != Results().high;
  if (!clamps && gemv.factor.first == nullptr && gemv.bias.first == nullptr && gemv.addend.first == nullptr)
    return;
  for (row = 0; row < rows; ++row) {
    const auto term = [&](const Rows<const float>& terms, float otherwise) {
      return terms.first != nullptr ? terms.first[row * terms.stride] : otherwise;
    };
    float& out = gemv.out.first[row * gemv.out.stride];
    out = std::clamp(out * term(gemv.factor, 1) + term(gemv.bias, 0) + term(gemv.addend, 0), gemv.low,
                     gemv.high);
  }
}

void pack(const Matrix& from, const float* factors, float* to, int64_t to_stride) {
  if (from.column_stride == 1 && factors == nullptr) {
    for (int64_t row = 0; row < from.rows; ++row) {
      for (int64_t column = 0; column < from.columns; column += kLanes)
        store(load(from.first + row * from.row_stride + column, from.columns - column),
              to + row * to_stride + column);
    }
    return;
  }
  if (from.row_stride == 1) {
    transpose(from.first, from.column_stride, to, to_stride, from.rows, from.columns);
  } else {
    for (int64_t row = 0; row < from.rows; ++row) {
      for (int64_t column = 0; column < from.columns; ++column)
        to[row * to_stride + column] = from.first[row * from.row_stride + column * from.column_stride];
    }
  }
  const int64_t first = factors != nullptr ? 0 : from.columns / kLanes * kLanes;
  for (int64_t column = first; column < from.columns; column += kLanes) {
    const int64_t lanes = std::min(kLanes, from.columns - column);
    const Vector factor = factors != nullptr ? load(factors + column, lanes) : splat(1);
    for (float* at = to + column; at < to + from.rows * to_stride; at += to_stride)
      store(hn::Mul(hn::IfThenElseZero(hn::FirstN(kFloats, lanes), load(at)), factor), at);
  }
}

void drop_denormals(std::span<float> weights) {
  // Beside a weight of this size, a denormal one is far below the rounding error.
  constexpr float kOrdinary = 0x1p-64F;
  const Vector least_normal = splat(std::numeric_limits<float>::min());
  auto has_denormal = hn::MaskFalse(kFloats);
  auto has_ordinary = hn::MaskFalse(kFloats);
  for (size_t i = 0; i < weights.size(); i += kLanes) {
    const Vector size = hn::Abs(load(&weights[i]));
    has_denormal = hn::Or(has_denormal, hn::And(hn::Gt(size, splat(0)), hn::Lt(size, least_normal)));
    has_ordinary = hn::Or(has_ordinary, hn::Ge(size, splat(kOrdinary)));
  }
  if (hn::AllFalse(kFloats, has_denormal) || hn::AllFalse(kFloats, has_ordinary)) return;
  for (size_t i = 0; i < weights.size(); i += kLanes) {
    const Vector x = load(&weights[i]);
    store(hn::IfThenZeroElse(hn::Lt(hn::Abs(x), least_normal), x), &weights[i]);
  }
}

}  // namespace

void add_gemm(Routines& routines) {
  routines.panel_width = kPanelWidth;
  routines.multiply = multiply<FloatTerms>;
  routines.dot = dot;
  routines.pack = pack;
  routines.drop_denormals = drop_denormals;
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tickgraph::cpu::simd {
TICKGRAPH_SIMD_ENTRY(add_gemm)
}  // namespace tickgraph::cpu::simd
#endif
