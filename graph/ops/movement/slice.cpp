#include <numeric>
#include <utility>

#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/graph/ops/strided.h>

// Slice and Pad: the ops that cut or extend each axis at both ends.
namespace tickgraph::op {
namespace {

/// The axes that input `index` lists, or else the first `count`.
std::vector<size_t> listed_axes(Operands inputs, size_t index, size_t count) {
  if (has(inputs, index)) return resolve_axes(inputs[index].integers(), inputs[0].rank());
  std::vector<int64_t> axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return resolve_axes(axes, inputs[0].rank());
}

Dim clamp_bound(const Dim& bound, const Dim& size, const Dim& lowest, const Dim& highest) {
  // Exporters spell "to the end" as a huge number, which must not enter a sum.
  if (bound < -kMaxElements) return lowest;
  if (bound > kMaxElements) return highest;
  const Dim position = bound < 0 ? bound + size : bound;
  if (position.same(highest) || position > highest) return highest;
  return position < lowest ? lowest : position;
}

AxisRange slice_axis(const Dim& size, const Dim& start, const Dim& end, int64_t step) {
  if (step == 0) fail(ErrorCode::RunFailed, "the step of a slice must not be 0");
  step = std::clamp(step, -kMaxElements, kMaxElements);
  if (step < 0 && size == 0) return {};
  const Dim highest = step > 0 ? size : size - 1;
  const Dim first = clamp_bound(start, size, 0, highest);
  const Dim stop = clamp_bound(end, size, step > 0 ? 0 : -1, highest);
  const Dim distance = step > 0 ? stop - first : first - stop;
  if (distance < 0) return {};
  const Dim count = ceil_div(distance, std::abs(step));
  return {first, count, step != 1 && count > 1 ? step : 1};
}

/// Where position `at`, which may lie outside, falls in an axis of `size` elements.
int64_t padded_source(PadMode mode, int64_t at, int64_t size) {
  if (mode == PadMode::Edge || size == 1) return std::clamp<int64_t>(at, 0, size - 1);
  const int64_t period = mode == PadMode::Wrap ? size : mode == PadMode::Reflect ? 2 * size - 2 : 2 * size;
  const int64_t phase = (at % period + period) % period;
  if (phase < size) return phase;
  return mode == PadMode::Reflect ? period - phase : period - 1 - phase;
}

}  // namespace

std::vector<AxisRange> Slice::ranges(Operands inputs) {
  const Dims& shape = inputs[0].shape;
  const Dims starts = inputs[1].dims();
  const Dims ends = inputs[2].dims();
  const std::vector<size_t> axes = listed_axes(inputs, 3, starts.size());
  const std::vector<int64_t> steps =
      has(inputs, 4) ? inputs[4].integers() : std::vector<int64_t>(axes.size(), 1);
  if (starts.size() != axes.size() || ends.size() != axes.size() || steps.size() != axes.size()) {
    fail(ErrorCode::RunFailed, "expected a start, end and step for each of the axes ", axes, ", got ",
         starts.size(), ", ", ends.size(), " and ", steps.size());
  }
  std::vector<AxisRange> result;
  for (const Dim& size : shape) result.push_back({0, size, 1});
  for (size_t i = 0; i < axes.size(); ++i)
    result[axes[i]] = slice_axis(shape[axes[i]], starts[i], ends[i], steps[i]);
  return result;
}

TensorTypes Slice::infer(Operands inputs, size_t) const {
  Dims shape;
  for (const AxisRange& range : ranges(inputs)) shape.push_back(range.count);
  return {{inputs[0].type, std::move(shape)}};
}

void Slice::evaluate(Evaluation& call) const {
  Strided source{call.input(0), 0, call.input(0).shape().strides()};
  size_t axis = 0;
  for (const AxisRange& range : ranges(call.operands())) {
    source.offset += range.start.hint() * source.strides[axis];
    source.strides[axis++] *= range.step;
  }
  copy_strided(source, call.output());
}

void Pad::fields(FieldVisitor& visit) { visit("mode", mode, PadMode::Symmetric); }

std::pair<Dims, Dims> Pad::amounts(Operands inputs) {
  const size_t rank = inputs[0].rank();
  const Dims pads = inputs[1].dims();
  const std::vector<size_t> axes = listed_axes(inputs, 3, rank);
  if (pads.size() != 2 * axes.size()) {
    fail(ErrorCode::RunFailed, "expected ", 2 * axes.size(), " amounts of padding, got ", pads.size());
  }
  Dims before(rank);
  Dims after(rank);
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = pads[i];
    after[axes[i]] = pads[axes.size() + i];
  }
  return {std::move(before), std::move(after)};
}

TensorTypes Pad::infer(Operands inputs, size_t) const {
  const Operand& x = inputs[0];
  if (has(inputs, 2)) {
    expect_type(inputs[2], x.type, "the padding value");
    expect_one_element(inputs[2], "the padding value");
  }
  const auto [before, after] = amounts(inputs);
  Dims shape = x.shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const Dim kept = shape[axis] + std::min(before[axis], Dim()) + std::min(after[axis], Dim());
    shape[axis] += before[axis] + after[axis];
    if ((mode == PadMode::Constant ? shape[axis] : kept) < 0)
      fail(ErrorCode::RunFailed, "the padding crops more than all of axis ", axis, " of ", x);
    if (mode != PadMode::Constant && !kept.same(shape[axis]) && kept == 0 && shape[axis] != 0) {
      fail(ErrorCode::RunFailed, "axis ", axis, " of ", x, " has no elements to pad with");
    }
  }
  return {{x.type, std::move(shape)}};
}

void Pad::evaluate(Evaluation& call) const {
  const Tensor& x = call.input(0);
  const Tensor& out = call.output();
  if (out.elements() == 0) return;
  const auto [before, after] = amounts(call.operands());
  const Shape strides = out.shape().strides();
  Strided source{x, 0, x.shape().strides()};
  Shape box = x.shape();
  Shape corner = hints(before);
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t cropped = std::max<int64_t>(-corner[axis], 0);
    source.offset += cropped * source.strides[axis];
    box[axis] += std::min<int64_t>(after[axis].hint(), 0) - cropped;
    corner[axis] += cropped;
  }
  if (mode == PadMode::Constant) {
    const Tensor value = call.has(2) ? call.input(2) : Tensor::zeros(x.type(), {});
    copy_strided({value, 0, first_point(x.rank())}, out);
  }
  if (std::ranges::any_of(box, [](int64_t size) { return size <= 0; })) return;
  copy_strided(source, {out, offset_of(corner, strides), strides}, box);
  if (mode == PadMode::Constant) return;

  // The filled box grows to the full size along one axis after another.
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t start = std::exchange(corner[axis], 0);
    const int64_t size = std::exchange(box[axis], 1);
    const int64_t base = offset_of(corner, strides);
    for (int64_t at = 0; at < out.shape()[axis]; ++at) {
      const int64_t from = start + padded_source(mode, at - start, size);
      if (from == at) continue;
      copy_strided({out, base + from * strides[axis], strides}, {out, base + at * strides[axis], strides},
                   box);
    }
    box[axis] = out.shape()[axis];
  }
}

}  // namespace tickgraph::op
