#include <cmath>
#include <limits>
#include <numeric>

#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/math/reduction.h>
#include <tickgraph/graph/ops/math/scalar.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/graph/ops/strided.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::op {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Dims reduced_shape(Dims shape, std::span<const size_t> rising_axes, bool keep_dims) {
  for (const size_t axis : rising_axes | std::views::reverse) {
    shape[axis] = 1;
    if (!keep_dims) shape.erase(shape.begin() + static_cast<ptrdiff_t>(axis));
  }
  return shape;
}

/// The elements, ordered so that those which `axes` span follow each other.
Tensor with_axes_last(const Tensor& x, std::span<const size_t> axes) {
  std::vector<size_t> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](size_t axis) { return std::ranges::count(axes, axis) == 0; });
  return transposed(x, order);
}

ScalarOp combiner(ReduceKind kind) {
  switch (kind) {
    case ReduceKind::Prod: return ScalarOp::Mul;
    case ReduceKind::Max: return ScalarOp::Max;
    case ReduceKind::Min: return ScalarOp::Min;
    default: return ScalarOp::Add;
  }
}

double reduction_of_nothing(ReduceKind kind, DataType type) {
  switch (kind) {
    case ReduceKind::Prod: return 1;
    case ReduceKind::Max: return type == DataType::Bool ? 0 : -kInfinity;
    case ReduceKind::Min: return kInfinity;
    case ReduceKind::Mean: return std::numeric_limits<double>::quiet_NaN();
    default: return 0;
  }
}

void reduce_reals(ReduceKind kind, const Tensor& rows, int64_t length, const Tensor& out) {
  std::vector<double> row(length);
  for (int64_t i = 0; i < out.elements(); ++i) {
    poll_stop(5 * length);
    read_reals(rows, i * length, row);
    const double total =
        std::accumulate(row.begin() + 1, row.end(), row[0], scalar_info(combiner(kind)).real);
    write_real(out, i, kind == ReduceKind::Mean ? total / static_cast<double>(length) : total);
  }
}

void reduce_integers(ReduceKind kind, const Tensor& rows, int64_t length, const Tensor& out) {
  const auto combine = [&](int64_t a, int64_t b) { return apply_integer(combiner(kind), out.type(), a, b); };
  std::vector<int64_t> row(length);
  for (int64_t i = 0; i < out.elements(); ++i) {
    poll_stop(10 * length);
    read_integers(rows, i * length, row);
    const int64_t total = std::accumulate(row.begin() + 1, row.end(), row[0], combine);
    write_integer(out, i,
                  kind == ReduceKind::Mean ? apply_integer(ScalarOp::Div, out.type(), total, length) : total);
  }
}

/// `beats(a, b)` says whether a is strictly the more extreme.
template <class T, class Beats>
void find_extremes(const std::vector<T>& rows, bool last, const Tensor& out, const Beats& beats) {
  const int64_t length = std::ssize(rows) / out.elements();
  const T* row = rows.data();
  for (int64_t& best : out.span<int64_t>()) {
    best = 0;
    for (int64_t i = 1; i < length; ++i) {
      if (last ? !beats(row[best], row[i]) : beats(row[i], row[best])) best = i;
    }
    row += length;
  }
}

}  // namespace

void Reduce::fields(FieldVisitor& visit) {
  visit("kind", kind, ReduceKind::Min);
  visit("keep_dims", keep_dims);
  visit("empty_is_none", empty_is_none);
}

std::vector<size_t> Reduce::axes(Operands inputs) const {
  std::vector<size_t> result;
  if (has(inputs, 1)) result = resolve_axes(inputs[1].integers(), inputs[0].rank());
  if (result.empty() && !empty_is_none) {
    result.resize(inputs[0].rank());
    std::iota(result.begin(), result.end(), 0);
  }
  std::ranges::sort(result);
  return result;
}

TensorTypes Reduce::infer(Operands inputs, size_t) const {
  const Operand& x = inputs[0];
  if (!accepts(combiner(kind), x.type)) expect_number(x, "the input");
  return {{x.type, reduced_shape(x.shape, axes(inputs), keep_dims)}};
}

void Reduce::evaluate(Evaluation& call) const {
  const Tensor& x = call.input(0);
  const Tensor& out = call.output();
  if (x.elements() == 0) {
    return write_reals(out, std::vector<double>(out.elements(), reduction_of_nothing(kind, x.type())));
  }
  const Tensor rows = with_axes_last(x, axes(call.operands()));
  (is_float(x.type()) ? reduce_reals : reduce_integers)(kind, rows, x.elements() / out.elements(), out);
}

void ArgReduce::fields(FieldVisitor& visit) {
  visit("axis", axis);
  visit("largest", largest);
  visit("last", last);
  visit("keep_dims", keep_dims);
}

TensorTypes ArgReduce::infer(Operands inputs, size_t) const {
  const Operand& x = inputs[0];
  if (x.type != DataType::Bool) expect_number(x, "the input");
  const size_t along = resolve_axis(axis, x.rank());
  if (x.shape[along] == 0)
    fail(ErrorCode::RunFailed, "axis ", along, " of ", x, " is empty, so it has no extreme");
  return {{DataType::Int64, reduced_shape(x.shape, {&along, 1}, keep_dims)}};
}

void ArgReduce::evaluate(Evaluation& call) const {
  if (call.output().elements() == 0) return;
  const size_t along = resolve_axis(axis, call.input(0).rank());
  const Tensor rows = with_axes_last(call.input(0), {&along, 1});
  if (is_float(rows.type())) {
    return find_extremes(to_reals(rows), last, call.output(), [&](double a, double b) {
      return std::isnan(a) ? !std::isnan(b) : largest ? a > b : a < b;
    });
  }
  find_extremes(to_integers(rows), last, call.output(), [&](int64_t a, int64_t b) {
    return apply_integer(ScalarOp::Less, rows.type(), largest ? b : a, largest ? a : b) != 0;
  });
}

void Softmax::fields(FieldVisitor& visit) {
  visit("axis", axis);
  visit("log", log);
}

TensorTypes Softmax::infer(Operands inputs, size_t) const {
  expect_float(inputs[0], "the input");
  resolve_axis(axis, inputs[0].rank());
  return {{inputs[0].type, inputs[0].shape}};
}

void Softmax::evaluate(Evaluation& call) const {
  const Tensor& x = call.input(0);
  const AroundAxis view(x.shape(), resolve_axis(axis, x.rank()));
  std::vector<double> values = to_reals(x);
  for (int64_t row = 0; !values.empty() && row < view.outer * view.inner; ++row) {
    poll_stop(50 * view.size);
    double* first = &values[row / view.inner * view.size * view.inner + row % view.inner];
    const auto at = [&](int64_t i) -> double& { return first[i * view.inner]; };
    double highest = -kInfinity;
    for (int64_t i = 0; i < view.size; ++i) highest = std::max(highest, at(i));
    // The largest terms are counted apart, so that the logarithm keeps the digits of the small ones.
    double peaks = 0;
    double rest = 0;
    for (int64_t i = 0; i < view.size; ++i) (at(i) == highest ? peaks : rest) += std::exp(at(i) - highest);
    const double sum = peaks + rest;
    const double log_sum = std::log1p(peaks - 1 + rest);
    for (int64_t i = 0; i < view.size; ++i)
      at(i) = log ? at(i) - highest - log_sum : std::exp(at(i) - highest) / sum;
  }
  write_reals(call.output(), values);
}

void Normalize::fields(FieldVisitor& visit) {
  visit("axis", axis);
  visit("epsilon", epsilon);
  visit("center", center);
}

TensorTypes Normalize::infer(Operands inputs, size_t) const {
  expect_float(inputs[0], "the input");
  resolve_axis(axis, inputs[0].rank());
  return {{inputs[0].type, inputs[0].shape}};
}

void Normalize::evaluate(Evaluation& call) const {
  const Tensor& x = call.input(0);
  if (x.elements() == 0) return;
  const AroundAxis view(x.shape(), resolve_axis(axis, x.rank()));
  std::vector<double> row(view.size * view.inner);
  const auto length = static_cast<double>(row.size());
  for (int64_t first = 0; first < x.elements(); first += std::ssize(row)) {
    poll_stop(20 * std::ssize(row));
    read_reals(x, first, row);
    const double mean = center ? std::accumulate(row.begin(), row.end(), 0.0) / length : 0;
    for (double& value : row) value -= mean;
    const double deviation =
        std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / length + epsilon);
    for (double& value : row) value /= deviation;
    write_reals(call.output(), first, row);
  }
}

}  // namespace tickgraph::op
