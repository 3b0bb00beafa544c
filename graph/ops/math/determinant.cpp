#include <array>
#include <cmath>

#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/math/determinant.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::op {
namespace {

void subtract_multiple(double* row, const double* other, double factor, int64_t count) {
  // A fixed count, for which the compiler writes vector code.
  constexpr int64_t kStrip = 4;
  int64_t done = 0;
  for (; done + kStrip <= count; done += kStrip) {
    std::array<double, kStrip> strip;
#pragma GCC unroll 4
    for (int64_t i = 0; i < kStrip; ++i) strip[i] = row[done + i] - factor * other[done + i];
#pragma GCC unroll 4
    for (int64_t i = 0; i < kStrip; ++i) row[done + i] = strip[i];
  }
  for (; done < count; ++done) row[done] -= factor * other[done];
}

/// Gaussian elimination with row pivoting, in place.
double eliminate(double* matrix, int64_t n) {
  double determinant = 1;
  for (int64_t step = 0; step < n; ++step) {
    poll_stop((n - step) * (n - step));
    double* top = matrix + step * n;
    double* pivot = top;
    for (double* row = top; row < matrix + n * n; row += n) {
      if (std::abs(row[step]) > std::abs(pivot[step])) pivot = row;
    }
    if (pivot[step] == 0) return 0;
    determinant *= pivot == top ? pivot[step] : -pivot[step];
    if (pivot != top) std::swap_ranges(top, top + n, pivot);
    for (double* row = top + n; row < matrix + n * n; row += n) {
      const double factor = row[step] / top[step];
      subtract_multiple(row + step + 1, top + step + 1, factor, n - step - 1);
    }
  }
  return determinant;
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
    write_real(call.output(), i, eliminate(x.data() + i * n * n, n));
}

}  // namespace tickgraph::op
