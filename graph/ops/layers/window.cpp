#include <cmath>
#include <limits>

#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/half.h>
#include <tickgraph/graph/ops/layers/window.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/graph/ops/strided.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::op {
namespace {

/// Bounds every attribute of a window, so that the product of two cannot overflow.
constexpr int64_t kMaxAttribute = INT32_MAX;
constexpr int64_t kOutside = -1;

void expect_at_least(std::span<const int64_t> values, int64_t lowest, std::string_view name) {
  if (std::ranges::any_of(values, [&](int64_t value) { return value < lowest || value > kMaxAttribute; })) {
    fail(ErrorCode::InvalidModel, "expected '", name, "' to be from ", lowest, " to ", kMaxAttribute,
         ", got ", values);
  }
}

/// An attribute with `count` entries, each `fallback` if it is empty.
std::vector<int64_t> filled(const std::vector<int64_t>& values, size_t count, int64_t fallback,
                            std::string_view name) {
  if (!values.empty() && values.size() != count) {
    fail(ErrorCode::RunFailed, "expected '", name, "' to have ", count, " entries, got ", values);
  }
  return values.empty() ? std::vector<int64_t>(count, fallback) : values;
}

/// The axes with their explicit padding, and no output size yet.
std::vector<WindowAxis> listed_axes(const Window& window, const Operand& x, std::span<const int64_t> kernel) {
  const size_t count = kernel.size();
  if (count == 0 || x.rank() != count + 2) {
    fail(ErrorCode::RunFailed, "a window of ", kernel, " does not fit the spatial axes of ", x);
  }
  const std::vector<int64_t> strides = filled(window.strides, count, 1, "strides");
  const std::vector<int64_t> dilations = filled(window.dilations, count, 1, "dilations");
  const std::vector<int64_t> pads = filled(window.pads, 2 * count, 0, "pads");
  std::vector<WindowAxis> axes;
  for (size_t i = 0; i < count; ++i) {
    if (kernel[i] < 1) fail(ErrorCode::RunFailed, "the window ", kernel, " is empty");
    axes.push_back({kernel[i], strides[i], dilations[i], pads[i], pads[count + i]});
  }
  return axes;
}

Dim reach(const WindowAxis& axis) { return Dim(axis.kernel - 1) * axis.dilation + 1; }

void share_padding(WindowAxis& axis, const Dim& total, bool odd_cell_last) {
  axis.pad_before = total < 0 ? 0 : odd_cell_last ? total / 2 : total - total / 2;
  axis.pad_after = total - axis.pad_before;
}

std::vector<WindowAxis> sliding_axes(const Window& window, const Operand& x, std::span<const int64_t> kernel,
                                     bool ceil_mode) {
  std::vector<WindowAxis> axes = listed_axes(window, x, kernel);
  for (size_t i = 0; i < axes.size(); ++i) {
    WindowAxis& axis = axes[i];
    const Dim& size = x.shape[i + 2];
    if (window.auto_pad != AutoPad::Explicit) {
      axis.output = ceil_div(size, axis.stride);
      const Dim total = (axis.output - 1) * axis.stride + reach(axis) - size;
      share_padding(axis, std::max(total, Dim()), window.auto_pad == AutoPad::SameUpper);
      continue;
    }
    const Dim room = size + axis.pad_before + axis.pad_after - reach(axis);
    axis.output = (ceil_mode ? ceil_div(room, axis.stride) : room / axis.stride) + 1;
    // A window that would start in the trailing padding is dropped.
    if (ceil_mode && (axis.output - 1) * axis.stride >= size + axis.pad_before) axis.output -= 1;
    if (axis.output < 1)
      fail(ErrorCode::RunFailed, "the window ", kernel, " is larger than the padded input ", x);
  }
  return axes;
}

Dims output_shape_of(const Dim& batch, const Dim& channels, std::span<const WindowAxis> axes) {
  Dims shape{batch, channels};
  for (const WindowAxis& axis : axes) shape.push_back(axis.output);
  return shape;
}

Shape kernel_of(Operands inputs) {
  expect_rank_at_least(inputs[1], 3, "the weights");
  return pinned(std::span(inputs[1].shape).subspan(2));
}

/// Checks what both convolutions ask, given the channels that the weights take and give.
void check_convolution(Operands inputs, int64_t groups, const Dim& taken, const Dim& given) {
  const Operand& x = inputs[0];
  expect_number(x, "the input");
  // Weights may stay in 16 bits beside an input that was widened.
  if (x.type != DataType::Float32 || !is_half(inputs[1].type)) expect_type(inputs[1], x.type, "the weights");
  if (x.shape[1] != taken || inputs[1].shape[0] % groups != 0) {
    fail(ErrorCode::RunFailed, "the weights ", inputs[1], " in ", groups,
         " group(s) do not fit the channels of ", x);
  }
  if (!has(inputs, 2)) return;
  expect_type(inputs[2], x.type, "the bias");
  expect_shape(inputs[2], {given}, "the bias");
}

Shape spatial(const Tensor& tensor) { return std::span(tensor.shape().begin() + 2, tensor.shape().end()); }

int64_t tap_position(const WindowAxis& axis, int64_t window, int64_t tap) {
  return window * axis.stride + tap * axis.dilation - axis.pad_before.hint();
}

/// For each of the `windows`, the flat position in `cells` that this tap of it covers, or kOutside.
std::vector<int64_t> tap_positions(std::span<const WindowAxis> axes, const Shape& tap, const Shape& windows,
                                   const Shape& cells) {
  std::vector<int64_t> positions(windows.elements());
  Shape window = first_point(axes.size());
  for (int64_t& position : positions) {
    for (size_t i = 0; i < axes.size() && position != kOutside; ++i) {
      const int64_t at = tap_position(axes[i], window[i], tap[i]);
      position = at < 0 || at >= cells[i] ? kOutside : position * cells[i] + at;
    }
    next_point(window, windows);
  }
  return positions;
}

/// Both convolutions link each window of a "near" channel with cells of the "far" channels in its group, by
/// weights [near, far / groups, taps]. Conv sums into the near side, and ConvTranspose into the far side.
void convolve(Evaluation& call, std::span<const WindowAxis> axes, int64_t groups, bool transposed) {
  const Tensor& out = call.output();
  if (out.elements() == 0) return;
  const Tensor& near = transposed ? call.input(0) : out;
  const Tensor& far = transposed ? out : call.input(0);
  const std::vector<double> x = to_reals(call.input(0));
  const std::vector<double> weights = to_reals(call.input(1));
  std::vector<double> sums(out.elements());
  if (call.has(2)) {
    const Shape strides = broadcast_strides(Shape{out.shape()[1], 1}, 3);
    const Tensor bias =
        Tensor::allocate(out.type(), {out.shape()[0], out.shape()[1], spatial(out).elements()});
    copy_strided({call.input(2), 0, strides}, bias);
    sums = to_reals(bias);
  }
  const Shape kernel = spatial(call.input(1));
  const int64_t taps = kernel.elements();
  const int64_t windows = spatial(near).elements();
  const int64_t cells = spatial(far).elements();
  const int64_t near_count = near.shape()[1] / groups;
  const int64_t far_count = far.shape()[1] / groups;
  std::vector<double> line(windows);
  Shape tap = first_point(kernel.size());
  for (int64_t t = 0; t < taps && !x.empty(); ++t, next_point(tap, kernel)) {
    const std::vector<int64_t> positions = tap_positions(axes, tap, spatial(near), spatial(far));
    for (int64_t plane = 0; plane < far.shape()[0] * far.shape()[1]; ++plane) {
      const int64_t first_near = plane / far_count * near_count;
      for (int64_t i = 0; i < windows; ++i) {
        line[i] = transposed || positions[i] == kOutside ? 0 : x[plane * cells + positions[i]];
      }
      for (int64_t n = first_near; n < first_near + near_count; ++n) {
        poll_stop(windows);
        const double weight = weights[(n % near.shape()[1] * far_count + plane % far_count) * taps + t];
        const double* from = transposed ? &x[n * windows] : line.data();
        double* to = transposed ? line.data() : &sums[n * windows];
        for (int64_t i = 0; i < windows; ++i) to[i] += weight * from[i];
      }
      for (int64_t i = 0; transposed && i < windows; ++i) {
        if (positions[i] != kOutside) sums[plane * cells + positions[i]] += line[i];
      }
    }
  }
  write_reals(out, sums);
}

/// The taps of one window, as a range, that fall from `low` up to but without `high`.
std::pair<int64_t, int64_t> taps_within(const WindowAxis& axis, int64_t window, int64_t low, int64_t high) {
  const auto first_tap_from = [&](int64_t position) {
    const int64_t distance = std::max<int64_t>(position - tap_position(axis, window, 0), 0);
    return std::min((distance + axis.dilation - 1) / axis.dilation, axis.kernel);
  };
  return {first_tap_from(low), first_tap_from(high)};
}

struct PoolWindow {
  /// The flat positions of the input cells that it covers.
  std::vector<int64_t> cells{0};
  double padded_count = 1;
};

PoolWindow pool_window(std::span<const WindowAxis> axes, const Shape& window, const Shape& sizes) {
  PoolWindow result;
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto [first, end] = taps_within(axes[i], window[i], 0, sizes[i]);
    std::vector<int64_t> cells;
    for (const int64_t cell : result.cells) {
      for (int64_t tap = first; tap < end; ++tap)
        cells.push_back(cell * sizes[i] + tap_position(axes[i], window[i], tap));
    }
    result.cells = std::move(cells);
    result.padded_count *=
        static_cast<double>(taps_within(axes[i], window[i], 0, sizes[i] + axes[i].pad_after.hint()).second);
  }
  return result;
}

template <class T>
int64_t largest_cell(const T* plane, std::span<const int64_t> cells) {
  if (cells.empty()) return kOutside;
  int64_t best = cells.front();
  T largest = plane[best];
  for (const int64_t cell : cells) {
    if (std::isnan(plane[cell])) return cell;
    // As a branch, this would be guessed wrong half of the time.
    best += (cell - best) * int64_t{plane[cell] > largest};
    largest = std::max(largest, plane[cell]);
  }
  return best;
}

int64_t column_major(int64_t cell, const Shape& sizes) {
  int64_t result = 0;
  for (size_t i = sizes.size(); i-- > 0; cell /= sizes[i]) result = result * sizes[i] + cell % sizes[i];
  return result;
}

template <class T>
void pool_planes(const Pool& op, Evaluation& call, std::span<const WindowAxis> axes, const T* x, T* y) {
  const Shape sizes = spatial(call.input(0));
  const Shape windows = spatial(call.output());
  const int64_t cell_count = sizes.elements();
  const int64_t window_count = windows.elements();
  const int64_t total = call.output().elements();
  auto* indices = call.outputs.size() > 1 ? call.output(1).data<int64_t>() : nullptr;
  Shape point = first_point(windows.size());
  for (int64_t w = 0; w < window_count; ++w, next_point(point, windows)) {
    const PoolWindow covered = pool_window(axes, point, sizes);
    const double count =
        op.kind == PoolKind::Average ? static_cast<double>(covered.cells.size()) : covered.padded_count;
    poll_stop((std::ssize(covered.cells) + 10) * (total / window_count));
    for (int64_t at = w, first = 0; at < total; at += window_count, first += cell_count) {
      if (op.kind != PoolKind::Max) {
        double sum = 0;
        for (const int64_t cell : covered.cells) sum += x[first + cell];
        y[at] = static_cast<T>(sum / std::max(count, 1.0));
        continue;
      }
      const int64_t best = largest_cell(x + first, covered.cells);
      y[at] = best == kOutside ? -std::numeric_limits<T>::infinity() : x[first + best];
      if (indices != nullptr)
        indices[at] = best == kOutside ? kOutside
                                       : first + (op.column_major_indices ? column_major(best, sizes) : best);
    }
  }
}

}  // namespace

void Window::fields(FieldVisitor& visit) {
  visit("strides", strides);
  visit("dilations", dilations);
  visit("pads", pads);
  visit("auto_pad", auto_pad, AutoPad::SameLower);
}

void Window::validate() const {
  expect_at_least(strides, 1, "strides");
  expect_at_least(dilations, 1, "dilations");
  expect_at_least(pads, 0, "pads");
}

void Conv::fields(FieldVisitor& visit) {
  window.fields(visit);
  visit("groups", groups);
}

void Conv::validate() const {
  window.validate();
  expect_at_least({&groups, 1}, 1, "groups");
}

std::vector<WindowAxis> Conv::axes(Operands inputs) const {
  return sliding_axes(window, inputs[0], kernel_of(inputs), false);
}

TensorTypes Conv::infer(Operands inputs, size_t) const {
  const std::vector<WindowAxis> spatial_axes = axes(inputs);
  const Dims& weights = inputs[1].shape;
  check_convolution(inputs, groups, weights[1] * groups, weights[0]);
  return {{inputs[0].type, output_shape_of(inputs[0].shape[0], weights[0], spatial_axes)}};
}

void Conv::evaluate(Evaluation& call) const { convolve(call, axes(call.operands()), groups, false); }

void ConvTranspose::fields(FieldVisitor& visit) {
  window.fields(visit);
  visit("groups", groups);
  visit("output_padding", output_padding);
  visit("output_shape", output_shape);
}

void ConvTranspose::validate() const {
  window.validate();
  expect_at_least({&groups, 1}, 1, "groups");
  expect_at_least(output_padding, 0, "output_padding");
  expect_at_least(output_shape, 1, "output_shape");
}

std::vector<WindowAxis> ConvTranspose::axes(Operands inputs) const {
  const Operand& x = inputs[0];
  std::vector<WindowAxis> result = listed_axes(window, x, kernel_of(inputs));
  const std::vector<int64_t> extra = filled(output_padding, result.size(), 0, "output_padding");
  const std::vector<int64_t> wanted = filled(output_shape, result.size(), 0, "output_shape");
  for (size_t i = 0; i < result.size(); ++i) {
    WindowAxis& axis = result[i];
    const Dim& size = x.shape[i + 2];
    const Dim unpadded = (size - 1) * axis.stride + reach(axis) + extra[i];
    if (output_shape.empty() && window.auto_pad == AutoPad::Explicit) {
      axis.output = unpadded - axis.pad_before - axis.pad_after;
    } else {
      axis.output = output_shape.empty() ? size * axis.stride : wanted[i];
      share_padding(axis, unpadded - axis.output, window.auto_pad == AutoPad::SameUpper);
    }
    if (size < 1 || axis.output < 1)
      fail(ErrorCode::RunFailed, "axis ", i + 2, " of ", x, " leaves no output");
  }
  return result;
}

TensorTypes ConvTranspose::infer(Operands inputs, size_t) const {
  const std::vector<WindowAxis> spatial_axes = axes(inputs);
  const Dims& weights = inputs[1].shape;
  const Dim channels = weights[1] * groups;
  check_convolution(inputs, groups, weights[0], channels);
  return {{inputs[0].type, output_shape_of(inputs[0].shape[0], channels, spatial_axes)}};
}

void ConvTranspose::evaluate(Evaluation& call) const { convolve(call, axes(call.operands()), groups, true); }

void Pool::fields(FieldVisitor& visit) {
  visit("kind", kind, PoolKind::AverageWithPadding);
  visit("kernel", kernel);
  window.fields(visit);
  visit("ceil_mode", ceil_mode);
  visit("column_major_indices", column_major_indices);
}

void Pool::validate() const {
  window.validate();
  expect_at_least(kernel, 1, "kernel");
}

std::vector<WindowAxis> Pool::axes(Operands inputs) const {
  return sliding_axes(window, inputs[0], kernel, ceil_mode);
}

TensorTypes Pool::infer(Operands inputs, size_t) const {
  const Operand& x = inputs[0];
  (kind == PoolKind::Max ? expect_number : expect_float)(x, "the input");
  const std::vector<WindowAxis> spatial_axes = axes(inputs);
  const Dims shape = output_shape_of(x.shape[0], x.shape[1], spatial_axes);
  if (kind != PoolKind::Max) return {{x.type, shape}};
  return {{x.type, shape}, {DataType::Int64, shape}};
}

void Pool::evaluate(Evaluation& call) const {
  const Tensor& out = call.output();
  if (out.elements() == 0) return;
  const std::vector<WindowAxis> spatial_axes = axes(call.operands());
  if (out.type() == DataType::Float32)
    return pool_planes(*this, call, spatial_axes, call.input(0).data<const float>(), out.data<float>());
  const std::vector<double> x = to_reals(call.input(0));
  std::vector<double> results(out.elements());
  pool_planes(*this, call, spatial_axes, x.data(), results.data());
  write_reals(out, results);
}

}  // namespace tickgraph::op
