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
  if (high <= low && std::isfinite(x)) return low;
  const double folded = std::fmod(std::abs(x - low), 2 * (high - low));
  return low + std::min(folded, 2 * (high - low) - folded);
}

double cubic_weight(double distance) {
  constexpr double kA = -0.75;
  if (distance <= 1) return ((kA + 2) * distance - (kA + 3)) * distance * distance + 1;
  return ((kA * distance - 5 * kA) * distance + 8 * kA) * distance - 4 * kA;
}

/// Calls `visit(position, weight)` for the pixels along one axis that a coordinate from -1 to 1 reads.
template <class Visit>
void for_each_grid_tap(const GridSample& op, double coordinate, int64_t size, const Visit& visit) {
  const auto last = static_cast<double>(size - 1);
  const double margin = op.align_corners ? 0 : 0.5;
  const auto inside = [&](double x) {
    if (op.padding == GridPadding::Zeros) return x;
    return std::clamp(op.padding == GridPadding::Border ? x : reflect(x, -margin, last + margin), 0.0, last);
  };
  const auto add = [&](double pixel, double weight) {
    if (pixel >= 0 && pixel <= last) visit(static_cast<int64_t>(pixel), weight);
  };
  if (size == 0) return;
  const double x = (coordinate + 1) / 2 * (last + 2 * margin) - margin;
  if (op.mode == ResizeMode::Nearest) return add(std::nearbyint(inside(x)), 1);
  const double below = std::floor(x);
  if (op.mode == ResizeMode::Linear) {
    add(inside(below), 1 - (x - below));
    return add(inside(below + 1), 1 - (below + 1 - x));
  }
  for (int step = -1; step <= 2; ++step)
    add(inside(below + step), cubic_weight(std::abs(x - (below + step))));
}

/// The taps of several successive results, which all the channels share.
class TapLists {
 public:
  void clear() {
    taps_.clear();
    ends_.clear();
  }
  void add(int64_t position, double weight) { taps_.push_back({position, weight}); }
  void end_result() { ends_.push_back(taps_.size()); }
  /// Whether it is time to use them, while they are still in the cache.
  bool is_full() const { return taps_.size() + ends_.size() >= 2048; }
  int64_t results() const { return std::ssize(ends_); }

  /// Writes the weighted sums for each of `channels` planes.
  template <class T>
  void sum(const T* x, int64_t plane, int64_t channels, T* y, int64_t y_plane) const {
    constexpr int kTogether = 4;
    int64_t channel = 0;
    for (; channel + kTogether <= channels; channel += kTogether)
      sum_planes<kTogether>(x + channel * plane, plane, y + channel * y_plane, y_plane);
    for (; channel < channels; ++channel)
      sum_planes<1>(x + channel * plane, plane, y + channel * y_plane, y_plane);
  }

 private:
  template <int kPlanes, class T>
  void sum_planes(const T* x, int64_t plane, T* y, int64_t y_plane) const {
    poll_stop(kPlanes * std::ssize(taps_) + results());
    size_t tap = 0;
    for (const size_t end : ends_) {
      std::array<double, kPlanes> sums{};
      for (; tap < end; ++tap) {
#pragma GCC unroll 4
        for (int i = 0; i < kPlanes; ++i) sums[i] += taps_[tap].weight * x[i * plane + taps_[tap].position];
      }
      for (int i = 0; i < kPlanes; ++i) y[i * y_plane] = static_cast<T>(sums[i]);
      ++y;
    }
  }

  Taps taps_;
  std::vector<size_t> ends_;
};

/// Calls `sample(x, y)` with the elements of the first input and the output, as floats or else as doubles.
template <class Sample>
void with_reals(Evaluation& call, const Sample& sample) {
  if (call.output().type() == DataType::Float32)
    return sample(call.input(0).data<const float>(), call.output().data<float>());
  const std::vector<double> x = to_reals(call.input(0));
  std::vector<double> y(call.output().elements());
  sample(x.data(), y.data());
  write_reals(call.output(), y);
}

/// Adds the taps of one point of a grid, which lists its coordinates from the last axis to the first.
void add_grid_taps(const GridSample& op, const double* coordinate, std::span<const int64_t> sizes, Tap outer,
                   TapLists& lists) {
  for_each_grid_tap(op, coordinate[sizes.size() - 1], sizes.front(), [&](int64_t position, double weight) {
    const Tap tap{outer.position * sizes.front() + position, outer.weight * weight};
    sizes.size() == 1 ? lists.add(tap.position, tap.weight)
                      : add_grid_taps(op, coordinate, sizes.subspan(1), tap, lists);
  });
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

/// Taps of one pixel become one.
Taps merged(const Taps& taps) {
  Taps result;
  for (const Tap& tap : taps) {
    const auto recent = std::span(result).last(std::min<size_t>(result.size(), 2));
    const auto same = std::ranges::find(recent, tap.position, &Tap::position);
    if (same == recent.end()) {
      result.push_back(tap);
    } else {
      same->weight += tap.weight;
    }
  }
  return result;
}

/// As ONNX defines it, the maximum is over the weighted pixels, not over the interpolated samples. This takes
/// `kPlanes` channels together, so that none waits for its last comparison.
template <int kPlanes, class T>
void largest_in_cell(const T* x, const Shape& shape, const CellAxis& rows, const CellAxis& columns, T* y,
                     int64_t y_plane) {
  const int64_t samples = rows.samples * columns.samples;
  const bool all_inside = samples > 0 && std::ssize(rows.taps) * std::ssize(columns.taps) == 4 * samples;
  const int64_t plane = shape[2] * shape[3];
  std::array<T, kPlanes> results;
  results.fill(all_inside ? -INFINITY : 0);
  for (const Tap& row : rows.taps) {
    poll_stop(kPlanes * std::ssize(columns.taps));
    for (const Tap& column : columns.taps) {
      const T* pixel = x + row.position * shape[3] + column.position;
      const auto weight = static_cast<T>(row.weight * column.weight);
#pragma GCC unroll 8
      for (int i = 0; i < kPlanes; ++i) results[i] = std::max(results[i], weight * pixel[i * plane]);
    }
  }
  for (int i = 0; i < kPlanes; ++i) y[i * y_plane] = results[i];
}

void add_average_taps(const CellAxis& rows, const CellAxis& columns, int64_t width, TapLists& lists) {
  const auto samples = static_cast<double>(rows.samples * columns.samples);
  const Taps across = merged(columns.taps);
  for (const Tap& row : merged(rows.taps))
    for (const Tap& column : across)
      lists.add(row.position * width + column.position, row.weight * column.weight / samples);
  lists.end_result();
}

/// `x` is the region's image, of that shape, and `y` its result.
template <class T>
void pool_region(const RoiAlign& op, const double* corners, const T* x, const Shape& shape, T* y) {
  const auto cell_axis = [&](int64_t corner, int64_t cell, int64_t cells, int64_t size) {
    const double start = corners[corner] * op.scale;
    const double length = corners[corner + 2] * op.scale - start;
    const double extent = (op.half_pixel ? length : std::max(length, 1.0)) / static_cast<double>(cells);
    return CellAxis(start - (op.half_pixel ? 0.5 : 0) + static_cast<double>(cell) * extent, extent,
                    op.samples, size);
  };
  const int64_t plane = shape[2] * shape[3];
  const int64_t cells = op.height * op.width;
  TapLists lists;
  for (int64_t cell = 0; cell < cells; ++cell) {
    poll_stop(1000);
    const CellAxis rows = cell_axis(1, cell / op.width, op.height, shape[2]);
    const CellAxis columns = cell_axis(0, cell % op.width, op.width, shape[3]);
    if (op.largest) {
      constexpr int kTogether = 8;
      int64_t channel = 0;
      for (; channel + kTogether <= shape[1]; channel += kTogether)
        largest_in_cell<kTogether>(x + channel * plane, shape, rows, columns, y + channel * cells + cell,
                                   cells);
      for (; channel < shape[1]; ++channel)
        largest_in_cell<1>(x + channel * plane, shape, rows, columns, y + channel * cells + cell, cells);
      continue;
    }
    add_average_taps(rows, columns, shape[3], lists);
    if (!lists.is_full() && cell + 1 < cells) continue;
    lists.sum(x, plane, shape[1], y + cell + 1 - lists.results(), cells);
    lists.clear();
  }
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
  const std::vector<double> grid = to_reals(call.input(1));
  const std::span<const int64_t> sizes(shape.begin() + 2, shape.end());
  const int64_t channels = shape[1];
  const int64_t plane = call.input(0).elements() / shape[0] / channels;
  const int64_t points = call.output().elements() / shape[0] / channels;
  with_reals(call, [&](const auto* x, auto* y) {
    TapLists lists;
    for (int64_t image = 0; image < shape[0]; ++image, x += channels * plane, y += channels * points) {
      for (int64_t point = 0; point < points; ++point) {
        add_grid_taps(*this, &grid[(image * points + point) * sizes.size()], sizes, {0, 1}, lists);
        lists.end_result();
        if (!lists.is_full() && point + 1 < points) continue;
        lists.sum(x, plane, channels, y + point + 1 - lists.results(), points);
        lists.clear();
      }
    }
  });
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
  const std::vector<double> regions = to_reals(call.input(1));
  with_reals(call, [&](const auto* x, auto* y) {
    for (int64_t region = 0; region < call.input(2).elements(); ++region) {
      const int64_t batch = read_integer(call.input(2), region);
      if (batch < 0 || batch >= shape[0]) {
        fail(ErrorCode::RunFailed, "index ", batch, " is out of range for an axis of size ", shape[0]);
      }
      pool_region(*this, &regions[region * 4], x + batch * shape[1] * shape[2] * shape[3], shape,
                  y + region * shape[1] * height * width);
    }
  });
}

}  // namespace tickgraph::op
