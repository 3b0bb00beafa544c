#include <array>
#include <cmath>

#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/math/determinant.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::op {
namespace {

/// How many steps of the elimination share one pass over the rest of the matrix.
constexpr int64_t kPanelSteps = 8;

/// From the columns of `row` that follow a panel, subtracts multiples of the panel's first `steps` rows. Both
/// pointers are at the panel's first column, where the row keeps its factors.
[[gnu::always_inline]] inline void subtract_panel(double* row, const double* panel, int64_t stride,
                                                  int64_t steps, int64_t columns) {
  // A fixed count, for which the compiler writes vector code.
  constexpr int64_t kStrip = 16;
  int64_t done = kPanelSteps;
  for (; done + kStrip <= columns; done += kStrip) {
    std::array<double, kStrip> strip;
#pragma GCC unroll 16
    for (int64_t i = 0; i < kStrip; ++i) strip[i] = row[done + i];
    for (int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll 16
      for (int64_t i = 0; i < kStrip; ++i) strip[i] -= row[step] * panel[step * stride + done + i];
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kStrip; ++i) row[done + i] = strip[i];
  }
  for (; done < columns; ++done) {
    double rest = row[done];
    for (int64_t step = 0; step < steps; ++step) rest -= row[step] * panel[step * stride + done];
    row[done] = rest;
  }
}

/// Gaussian elimination with row pivoting, in place.
[[gnu::always_inline]] inline double eliminate(double* matrix, int64_t n) {
  double determinant = 1;
  for (int64_t first = 0; first < n; first += kPanelSteps) {
    poll_stop(kPanelSteps * (n - first) * (n - first));
    const int64_t end = std::min(first + kPanelSteps, n);
    for (int64_t step = first; step < end; ++step) {
      double* top = matrix + step * n;
      double* pivot = top;
      for (double* row = top; row < matrix + n * n; row += n) {
        if (std::abs(row[step]) > std::abs(pivot[step])) pivot = row;
      }
      if (pivot[step] == 0) return 0;
      determinant *= pivot == top ? pivot[step] : -pivot[step];
      if (pivot != top) std::swap_ranges(top + first, top + n, pivot + first);
      for (double* row = top + n; row < matrix + n * n; row += n) {
        const double factor = row[step] /= top[step];
        for (int64_t column = step + 1; column < end; ++column) row[column] -= factor * top[column];
      }
    }
    for (int64_t row = first + 1; row < n && end < n; ++row) {
      subtract_panel(matrix + row * n + first, matrix + first * n + first, n,
                     std::min(row - first, kPanelSteps), n - first);
    }
  }
  return determinant;
}

#if defined(__x86_64__)
/// The same arithmetic, in wider vectors.
[[gnu::target("avx2")]] double eliminate_with_avx2(double* matrix, int64_t n) { return eliminate(matrix, n); }
#endif

double determinant_of(double* matrix, int64_t n) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return eliminate_with_avx2(matrix, n);
#endif
  return eliminate(matrix, n);
}

}  // namespace

TensorTypes Determinant::infer(Operands inputs, size_t /*outputs*/) const {
  const Dims& shape = inputs[0].shape;
  if (!is_float(inputs[0].type) || shape.size() < 2 || shape.back() != shape[shape.size() - 2]) {
    fail(ErrorCode::RunFailed, "expected square matrices of floats, got ", inputs[0]);
  }
  return {{inputs[0].type, Dims(shape.begin(), shape.end() - 2)}};
}

void Determinant::evaluate(Evaluation& call) const {
  std::vector<double> x = to_reals(call.input(0));
  const int64_t n = call.input(0).shape().back();
  for (int64_t i = 0; i < call.output().elements(); ++i)
    write_real(call.output(), i, determinant_of(x.data() + i * n * n, n));
}

}  // namespace tickgraph::op
