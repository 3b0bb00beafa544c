#include <cmath>
#include <numeric>

#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/layers/resize.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/graph/ops/strided.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::op {
namespace {

enum ResizeInput : size_t { kImage, kRoi, kScales, kSizes };

struct ResizedAxis {
  Dim input;
  Dim output;
  /// Nothing if it is the ratio of the sizes.
  std::optional<double> scale;
  double roi_start = 0;
  double roi_end = 1;

  bool changes() const { return roi_start != 0 || roi_end != 1 || (scale ? *scale != 1 : output != input); }
  double factor() const {
    return scale.value_or(static_cast<double>(output.pin()) / static_cast<double>(input.pin()));
  }
};

bool given(Operands inputs, ResizeInput index) {
  return has(inputs, index) && product(inputs[index].shape) != 0;
}

void expect_count(const Operand& operand, size_t count, std::string_view role) {
  if (product(operand.shape) != static_cast<int64_t>(count)) {
    fail(ErrorCode::RunFailed, "expected ", count, " ", role, ", got ", operand);
  }
}

Dim whole_size(double size) {
  if (!(size >= 0 && size <= static_cast<double>(kMaxElements)))
    fail(ErrorCode::RunFailed, "cannot resize an axis to ", size);
  return static_cast<int64_t>(size);
}

void apply_scale(ResizedAxis& axis, double scale) {
  if (!(scale > 0)) fail(ErrorCode::RunFailed, "expected a positive scale, got ", scale);
  axis.scale = scale;
  // In single precision, as scales are stored: 0.7 of 10 is 7.
  axis.output = scale == std::floor(scale)
                    ? axis.input * whole_size(scale)
                    : whole_size(static_cast<float>(scale * static_cast<double>(axis.input.pin())));
}

void keep_aspect(std::vector<ResizedAxis>& axes, std::span<const size_t> chosen, AspectPolicy aspect) {
  double scale = axes[chosen[0]].factor();
  for (const size_t i : chosen) {
    scale = aspect == AspectPolicy::NotLarger ? std::min(scale, axes[i].factor())
                                              : std::max(scale, axes[i].factor());
  }
  for (const size_t i : chosen) {
    axes[i].scale = scale;
    axes[i].output = whole_size(scale * static_cast<double>(axes[i].input.pin()) + 0.5);
  }
}

std::vector<ResizedAxis> resized_axes(const Resize& op, Operands inputs) {
  const Operand& x = inputs[kImage];
  expect_rank_at_least(x, 1, "the input");
  std::vector<size_t> chosen(x.rank());
  std::iota(chosen.begin(), chosen.end(), 0);
  if (!op.axes.empty()) chosen = resolve_axes(op.axes, x.rank());
  std::vector<ResizedAxis> axes;
  for (const Dim& size : x.shape) axes.push_back({size, size});

  if (given(inputs, kSizes)) {
    expect_count(inputs[kSizes], chosen.size(), "sizes");
    const Dims sizes = inputs[kSizes].dims();
    for (size_t i = 0; i < chosen.size(); ++i) axes[chosen[i]].output = sizes[i];
    if (op.aspect != AspectPolicy::Stretch) keep_aspect(axes, chosen, op.aspect);
  } else if (given(inputs, kScales)) {
    expect_count(inputs[kScales], chosen.size(), "scales");
    const std::vector<double> scales = inputs[kScales].reals();
    for (size_t i = 0; i < chosen.size(); ++i) apply_scale(axes[chosen[i]], scales[i]);
  } else {
    fail(ErrorCode::RunFailed, "expected scales or sizes, got neither");
  }
  if (op.coordinates == ResizeCoordinates::TfCropAndResize && given(inputs, kRoi)) {
    expect_count(inputs[kRoi], 2 * chosen.size(), "bounds of the region");
    const std::vector<double> roi = inputs[kRoi].reals();
    if (!std::ranges::all_of(roi, [](double bound) { return std::isfinite(bound); })) {
      fail(ErrorCode::RunFailed, "expected a finite region, got ", roi);
    }
    for (size_t i = 0; i < chosen.size(); ++i) {
      axes[chosen[i]].roi_start = roi[i];
      axes[chosen[i]].roi_end = roi[chosen.size() + i];
    }
  }
  for (const ResizedAxis& axis : axes) {
    if (!axis.output.same(axis.input) && axis.input == 0 && axis.output != 0) {
      fail(ErrorCode::RunFailed, "cannot resize an empty axis of ", x, " to ", axis.output);
    }
  }
  return axes;
}

/// Where output position `index` falls in the input.
double source_coordinate(ResizeCoordinates coordinates, const ResizedAxis& axis, int64_t index) {
  const auto at = static_cast<double>(index);
  const auto input = static_cast<double>(axis.input.pin());
  const auto output = static_cast<double>(axis.output.pin());
  const double scale = axis.factor();
  const double half_pixel = (at + 0.5) / scale - 0.5;
  switch (coordinates) {
    case ResizeCoordinates::HalfPixel: return half_pixel;
    case ResizeCoordinates::HalfPixelSymmetric:
      return input / 2 * (1 - output / (scale * input)) + half_pixel;
    case ResizeCoordinates::PytorchHalfPixel: return output > 1 ? half_pixel : 0;
    case ResizeCoordinates::AlignCorners: return output > 1 ? at * (input - 1) / (output - 1) : 0;
    case ResizeCoordinates::Asymmetric: return at / scale;
    case ResizeCoordinates::TfHalfPixelForNn: return (at + 0.5) / scale;
    default: break;
  }
  const double extent = (axis.roi_end - axis.roi_start) * (input - 1);
  return axis.roi_start * (input - 1) + (output > 1 ? at * extent / (output - 1) : extent / 2);
}

double nearest(NearestRounding rounding, double coordinate, double scale) {
  // A coordinate that misses a whole or half position only by the scale's rounding counts as on it.
  const double snapped = std::round(coordinate * 2) / 2;
  if (std::fabs(coordinate - snapped) < 1e-7 * std::max(1.0, std::fabs(coordinate))) coordinate = snapped;
  switch (rounding) {
    case NearestRounding::PreferFloor: return std::ceil(coordinate - 0.5);
    case NearestRounding::PreferCeil: return std::floor(coordinate + 0.5);
    case NearestRounding::Floor: return std::floor(coordinate);
    case NearestRounding::Ceil: return std::ceil(coordinate);
    default: return scale < 1 ? std::ceil(coordinate) : std::floor(coordinate);
  }
}

double filter_weight(const Resize& op, double distance) {
  const double d = std::fabs(distance);
  if (op.mode == ResizeMode::Linear) return std::max(1 - d, 0.0);
  const double a = op.cubic_a;
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

/// The outputs of a crop that fall outside the input.
std::vector<int64_t> outside_positions(const Resize& op, const ResizedAxis& axis) {
  std::vector<int64_t> outside;
  if (op.coordinates != ResizeCoordinates::TfCropAndResize || !axis.changes()) return outside;
  // Rounding must not push the far edge of the input outside it.
  const double last = static_cast<double>(axis.input.pin() - 1) * (1 + 1e-12);
  for (int64_t index = 0; index < axis.output.pin(); ++index) {
    const double coordinate = source_coordinate(op.coordinates, axis, index);
    if (coordinate < 0 || coordinate > last || std::isnan(coordinate)) outside.push_back(index);
  }
  return outside;
}

AxisTaps axis_taps(const Resize& op, const ResizedAxis& axis) {
  const int64_t count = axis.output.pin();
  if (count == 0) return {.taps = 1};
  const auto last = static_cast<double>(axis.input.pin() - 1);
  const auto inside = [&](double position) {
    return static_cast<int64_t>(position > 0 ? std::min(position, last) : 0);
  };
  const double squeeze = op.antialias ? std::min(axis.factor(), 1.0) : 1;
  const auto radius = static_cast<int64_t>(std::ceil((op.mode == ResizeMode::Cubic ? 2 : 1) / squeeze));
  AxisTaps result{.taps = op.mode == ResizeMode::Nearest ? 1 : 2 * radius,
                  .outside = outside_positions(op, axis)};
  for (int64_t index = 0; index < count; ++index) {
    const double coordinate = source_coordinate(op.coordinates, axis, index);
    if (op.mode == ResizeMode::Nearest) {
      result.positions.push_back(inside(nearest(op.rounding, coordinate, axis.factor())));
      result.weights.push_back(1);
      continue;
    }
    for (int64_t tap = 1 - radius; tap <= radius; ++tap) {
      const double position = std::floor(coordinate) + static_cast<double>(tap);
      const bool excluded = op.exclude_outside && (position < 0 || position > last);
      result.positions.push_back(inside(position));
      result.weights.push_back(excluded ? 0 : filter_weight(op, (position - coordinate) * squeeze));
    }
    const std::span<double> weights = std::span(result.weights).last(result.taps);
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (double& weight : weights) weight = total == 0 ? 0 : weight / total;
  }
  return result;
}

/// Whether output i of an axis that grows `factor` times is input i / factor.
bool repeats_evenly(const Resize& op, int64_t factor) {
  using enum ResizeCoordinates;
  const bool to_nearest =
      op.rounding == NearestRounding::PreferFloor || op.rounding == NearestRounding::PreferCeil;
  switch (op.coordinates) {
    case HalfPixel:
    case HalfPixelSymmetric:
    case PytorchHalfPixel: return to_nearest;
    case Asymmetric:
      return op.rounding == NearestRounding::Floor || op.rounding == NearestRounding::ByScale ||
             (op.rounding == NearestRounding::PreferFloor && factor == 2);
    case TfHalfPixelForNn: return op.rounding == NearestRounding::Floor;
    default: return false;
  }
}

Tensor interpolate(const Tensor& x, size_t axis, const AxisTaps& taps, const Shape& shape) {
  const AroundAxis view(x.shape(), axis);
  Tensor result = Tensor::zeros(DataType::Float64, shape);
  auto* out = result.data<double>();
  for (int64_t outer = 0; outer < view.outer; ++outer) {
    for (int64_t index = 0; index < shape[axis]; ++index, out += view.inner) {
      poll_stop(taps.taps * view.inner);
      for (int64_t tap = index * taps.taps; tap < (index + 1) * taps.taps; ++tap) {
        if (taps.weights[tap] == 0) continue;
        const double* in = x.data<double>() + (outer * view.size + taps.positions[tap]) * view.inner;
        for (int64_t i = 0; i < view.inner; ++i) out[i] += taps.weights[tap] * in[i];
      }
    }
  }
  return result;
}

void extrapolate(const Resize& op, std::span<const ResizedAxis> axes, const Tensor& out) {
  const Tensor value = converted(Tensor::scalar(op.extrapolation), out.type());
  const Shape strides = out.shape().strides();
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    Shape slice = out.shape();
    slice[axis] = 1;
    for (const int64_t index : outside_positions(op, axes[axis])) {
      copy_strided({value, 0, first_point(out.rank())}, {out, index * strides[axis], strides}, slice);
    }
  }
}

}  // namespace

void Resize::fields(FieldVisitor& visit) {
  visit("mode", mode, ResizeMode::Cubic);
  visit("coordinates", coordinates, ResizeCoordinates::TfCropAndResize);
  visit("rounding", rounding, NearestRounding::ByScale);
  visit("aspect", aspect, AspectPolicy::NotSmaller);
  visit("axes", axes);
  visit("antialias", antialias);
  visit("exclude_outside", exclude_outside);
  visit("cubic_a", cubic_a);
  visit("extrapolation", extrapolation);
}

std::vector<AxisTaps> Resize::taps(Operands inputs) const {
  std::vector<AxisTaps> result;
  for (const ResizedAxis& axis : resized_axes(*this, inputs)) {
    result.push_back(axis.changes() ? axis_taps(*this, axis) : AxisTaps{});
  }
  return result;
}

std::optional<std::vector<int64_t>> Resize::repeats(Operands inputs) const {
  if (mode != ResizeMode::Nearest) return std::nullopt;
  std::vector<int64_t> factors;
  for (const ResizedAxis& axis : resized_axes(*this, inputs)) {
    const int64_t factor = axis.input.hint() == 0 ? 1 : axis.output.hint() / axis.input.hint();
    if (axis.changes()) {
      const bool whole =
          axis.scale ? *axis.scale == static_cast<double>(factor) : axis.output == axis.input * factor;
      if (factor < 2 || !whole || !repeats_evenly(*this, factor)) return std::nullopt;
    }
    factors.push_back(factor);
  }
  return factors;
}

TensorTypes Resize::infer(Operands inputs, size_t) const {
  if (mode != ResizeMode::Nearest) expect_number(inputs[kImage], "the input");
  Dims shape;
  for (const ResizedAxis& axis : resized_axes(*this, inputs)) shape.push_back(axis.output);
  return {{inputs[kImage].type, std::move(shape)}};
}

void Resize::evaluate(Evaluation& call) const {
  const Tensor& out = call.output();
  if (out.elements() == 0) return;
  const std::vector<ResizedAxis> resized = resized_axes(*this, call.operands());
  Tensor x =
      mode == ResizeMode::Nearest ? call.input(kImage) : converted(call.input(kImage), DataType::Float64);
  for (size_t axis = 0; axis < resized.size(); ++axis) {
    if (!resized[axis].changes()) continue;
    const AxisTaps along = axis_taps(*this, resized[axis]);
    Shape shape = x.shape();
    shape[axis] = out.shape()[axis];
    if (mode == ResizeMode::Nearest) {
      const Tensor taken = Tensor::allocate(x.type(), shape);
      take_along_axis(x, axis, along.positions, taken);
      x = taken;
    } else {
      x = interpolate(x, axis, along, shape);
    }
  }
  if (x.type() != out.type() && is_integer(out.type())) {
    x = x.cloned();
    for (double& value : x.span<double>()) value = std::rint(value);
  }
  convert_into(x, out);
  if (coordinates == ResizeCoordinates::TfCropAndResize) extrapolate(*this, resized, out);
}

}  // namespace tickgraph::op
