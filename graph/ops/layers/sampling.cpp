#include <cmath>

#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/layers/sampling.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::op {
namespace {

struct Tap {
  int64_t position = 0;
  double weight = 0;
};
using Taps = std::vector<Tap>;

/// Folds x into the range, as mirrors at both ends would.
double reflect(double x, double low, double high) {
  if (high <= low) return low;
  const double folded = std::fmod(std::abs(x - low), 2 * (high - low));
  return low + std::min(folded, 2 * (high - low) - folded);
}

double cubic_weight(double distance) {
  constexpr double kA = -0.75;
  if (distance <= 1) return ((kA + 2) * distance - (kA + 3)) * distance * distance + 1;
  return ((kA * distance - 5 * kA) * distance + 8 * kA) * distance - 4 * kA;
}

/// The pixels along one axis that a coordinate from -1 to 1 reads.
void grid_taps(const GridSample& op, double coordinate, int64_t size, Taps& taps) {
  taps.clear();
  const auto last = static_cast<double>(size - 1);
  const double margin = op.align_corners ? 0 : 0.5;
  const auto inside = [&](double x) {
    if (op.padding == GridPadding::Zeros) return x;
    return std::clamp(op.padding == GridPadding::Border ? x : reflect(x, -margin, last + margin), 0.0, last);
  };
  const auto add = [&](double pixel, double weight) {
    if (pixel >= 0 && pixel <= last) taps.push_back({static_cast<int64_t>(pixel), weight});
  };
  if (size == 0) return;
  const double x = (coordinate + 1) / 2 * (last + 2 * margin) - margin;
  if (op.mode == ResizeMode::Nearest) {
    add(std::nearbyint(inside(x)), 1);
    return;
  }
  const int reach = op.mode == ResizeMode::Cubic ? 2 : 1;
  for (int step = 1 - reach; step <= reach; ++step) {
    const double pixel = std::floor(x) + step;
    const double distance = std::abs(x - pixel);
    add(inside(pixel), reach == 2 ? cubic_weight(distance) : 1 - distance);
  }
}

/// The two pixels that each sample of one cell of a region reads along an axis. A sample outside has none.
struct CellAxis {
  CellAxis(double start, double extent, int64_t requested_samples, int64_t size) {
    constexpr double kMostSamples = 1 << 16;
    const double count = requested_samples > 0 ? static_cast<double>(requested_samples) : std::ceil(extent);
    if (!(count <= kMostSamples))
      fail(ErrorCode::RunFailed, "a region's cell would need ", count, " samples a side");
    samples = static_cast<int64_t>(std::max(count, 0.0));
    for (int64_t i = 0; i < samples && size > 0; ++i) {
      const double unclamped = start + (static_cast<double>(i) + 0.5) * extent / count;
      if (!(unclamped >= -1 && unclamped <= static_cast<double>(size))) continue;
      const double x = std::clamp(unclamped, 0.0, static_cast<double>(size - 1));
      const auto low = static_cast<int64_t>(x);
      taps.push_back({low, 1 - (x - std::floor(x))});
      taps.push_back({std::min(low + 1, size - 1), x - std::floor(x)});
    }
  }

  int64_t samples = 0;
  Taps taps;
};

/// As ONNX defines it, the maximum is over the weighted pixels, not over the interpolated samples.
double pool_cell(const double* plane, int64_t width, const CellAxis& rows, const CellAxis& columns,
                 bool largest) {
  const int64_t samples = rows.samples * columns.samples;
  const bool all_inside = samples > 0 && std::ssize(rows.taps) * std::ssize(columns.taps) == 4 * samples;
  double result = largest && all_inside ? -INFINITY : 0;
  for (const Tap& row : rows.taps) {
    poll_stop(std::ssize(columns.taps));
    for (const Tap& column : columns.taps) {
      const double term = row.weight * column.weight * plane[row.position * width + column.position];
      result = largest ? std::max(result, term) : result + term / static_cast<double>(samples);
    }
  }
  return result;
}

}  // namespace

void GridSample::fields(FieldVisitor& visit) {
  visit("mode", mode, ResizeMode::Cubic);
  visit("padding", padding, GridPadding::Reflection);
  visit("align_corners", align_corners);
}

TensorTypes GridSample::infer(Operands inputs, size_t /*outputs*/) const {
  const Dims& x = inputs[0].shape;
  const Dims& grid = inputs[1].shape;
  if (x.size() < 3 || grid.size() != x.size() || grid[0] != x[0] || grid.back() != std::ssize(x) - 2) {
    fail(ErrorCode::RunFailed, "the grid ", inputs[1], " does not fit the input ", inputs[0]);
  }
  Dims shape{x[0], x[1]};
  shape.insert(shape.end(), grid.begin() + 1, grid.end() - 1);
  return {{inputs[0].type, shape}};
}

void GridSample::evaluate(Evaluation& call) const {
  if (call.output().elements() == 0) return;
  const Shape& shape = call.input(0).shape();
  const std::vector<double> x = to_reals(call.input(0));
  const std::vector<double> grid = to_reals(call.input(1));
  const int64_t axes = std::ssize(shape) - 2;
  const int64_t channels = shape[1];
  const int64_t plane = std::ssize(x) / shape[0] / channels;
  const int64_t points = call.output().elements() / shape[0] / channels;
  std::vector<double> y(call.output().elements());
  Taps along;
  Taps taps;
  Taps wider;
  for (int64_t point = 0; point < shape[0] * points; ++point) {
    poll_stop(100 + 10 * channels);
    taps.assign({{0, 1}});
    for (int64_t axis = 0; axis < axes; ++axis) {
      // A grid lists its coordinates from the last axis to the first.
      grid_taps(*this, grid[(point + 1) * axes - 1 - axis], shape[2 + axis], along);
      wider.clear();
      for (const Tap& a : taps) {
        for (const Tap& b : along)
          wider.push_back({a.position * shape[2 + axis] + b.position, a.weight * b.weight});
      }
      taps.swap(wider);
    }
    for (int64_t image = point / points * channels; image < (point / points + 1) * channels; ++image) {
      for (const Tap& tap : taps)
        y[image * points + point % points] += tap.weight * x[image * plane + tap.position];
    }
  }
  write_reals(call.output(), y);
}

void RoiAlign::fields(FieldVisitor& visit) {
  visit("height", height);
  visit("width", width);
  visit("samples", samples);
  visit("scale", scale);
  visit("half_pixel", half_pixel);
  visit("largest", largest);
}

void RoiAlign::validate() const {
  if (height < 1 || width < 1)
    fail(ErrorCode::InvalidModel, "the output is ", height, " by ", width, ", expected positive sizes");
}

TensorTypes RoiAlign::infer(Operands inputs, size_t /*outputs*/) const {
  if (inputs[0].rank() != 4 || inputs[2].rank() != 1 || inputs[1].shape != Dims{inputs[2].shape[0], 4}) {
    fail(ErrorCode::RunFailed, "expected [N, C, H, W], [R, 4] and [R], got ", inputs);
  }
  return {{inputs[0].type, {inputs[1].shape[0], inputs[0].shape[1], height, width}}};
}

void RoiAlign::evaluate(Evaluation& call) const {
  if (call.output().elements() == 0) return;
  const Shape& shape = call.input(0).shape();
  const std::vector<double> x = to_reals(call.input(0));
  const std::vector<double> regions = to_reals(call.input(1));
  std::vector<double> y(call.output().elements());
  for (int64_t region = 0; region < call.input(2).elements(); ++region) {
    const int64_t batch = read_integer(call.input(2), region);
    if (batch < 0 || batch >= shape[0]) {
      fail(ErrorCode::RunFailed, "index ", batch, " is out of range for an axis of size ", shape[0]);
    }
    const auto cell_axis = [&](int64_t corner, int64_t cell, int64_t cells, int64_t size) {
      const double start = regions[region * 4 + corner] * scale;
      const double length = regions[region * 4 + corner + 2] * scale - start;
      const double extent = (half_pixel ? length : std::max(length, 1.0)) / static_cast<double>(cells);
      return CellAxis(start - (half_pixel ? 0.5 : 0) + static_cast<double>(cell) * extent, extent, samples,
                      size);
    };
    for (int64_t cell = 0; cell < height * width; ++cell) {
      poll_stop(1000);
      const CellAxis rows = cell_axis(1, cell / width, height, shape[2]);
      const CellAxis columns = cell_axis(0, cell % width, width, shape[3]);
      for (int64_t channel = 0; channel < shape[1]; ++channel) {
        const double* plane = x.data() + (batch * shape[1] + channel) * shape[2] * shape[3];
        y[(region * shape[1] + channel) * height * width + cell] =
            pool_cell(plane, shape[3], rows, columns, largest);
      }
    }
  }
  write_reals(call.output(), y);
}

}  // namespace tickgraph::op
