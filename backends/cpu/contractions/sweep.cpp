#include <numeric>
#include <utility>

#include <tickgraph/backends/cpu/contractions/batch.h>
#include <tickgraph/backends/cpu/contractions/sweep.h>
#include <tickgraph/base/checked.h>

namespace tickgraph::cpu {
namespace {

/// A box is no wider than this if it has several lines, so that it overlaps its neighbours little.
constexpr int64_t kLongestLine = 64;
/// Each of these has an entry in a table that planning makes, outside any memory limit or timeout.
constexpr double kMostPhases = 1 << 12;
constexpr double kMostPlannedTaps = 1 << 21;

void add_tap(SweepAxis& axis, int64_t index, int64_t offset, Taps taps) {
  if (taps == Taps::All || (offset < axis.input_extent && offset + (axis.positions - 1) * axis.stride >= 0))
    axis.taps.push_back({index, offset});
}

std::vector<SweepAxis> phases_of(const Plan& plan, const op::WindowAxis& window, int64_t input_extent,
                                 bool transposed, Taps taps) {
  const int64_t outputs = plan.sizes(window.output);
  const int64_t pad = plan.sizes(window.pad_before);
  std::vector<SweepAxis> phases(transposed ? std::min(window.stride, outputs) : 1,
                                {outputs, window.stride, window.kernel, {}, input_extent, outputs});
  for (int64_t phase = 0; phase < std::ssize(phases); ++phase) {
    SweepAxis& axis = phases[phase];
    if (transposed) {
      axis.positions = divide_up(outputs - phase, window.stride);
      axis.out_first = phase;
      axis.out_step = std::exchange(axis.stride, 1);
    }
    for (int64_t tap = 0; tap < window.kernel; ++tap) {
      const int64_t reach = tap * window.dilation - pad;
      if (!transposed) add_tap(axis, tap, reach, taps);
      if (transposed && (phase - reach) % window.stride == 0)
        add_tap(axis, tap, (phase - reach) / window.stride, taps);
    }
  }
  return phases;
}

/// A box has several positions on two axes at most.
struct BoxShape {
  size_t row_axis = 0;
  size_t line_axis = 0;
  Point extents{};
};

BoxShape choose_box_shape(const SweepAxes& axes, int64_t most_positions) {
  const auto next_long_axis = [&](size_t before) {
    for (size_t i = before; i-- > 0;)
      if (axes[i].positions > 1) return i;
    return std::min(before, kSweepAxes - 1);
  };
  BoxShape box{.row_axis = next_long_axis(kSweepAxes)};
  box.line_axis = next_long_axis(box.row_axis);
  int64_t room = most_positions;
  for (size_t i = kSweepAxes; i-- > 0;) {
    int64_t most = i == box.row_axis || i == box.line_axis ? room : 1;
    if (i == box.row_axis && box.line_axis != i && axes[box.line_axis].taps.size() > 1)
      most = std::min(most, kLongestLine);
    box.extents[i] = divide_up(axes[i].positions, divide_up(axes[i].positions, most));
    room /= box.extents[i];
  }
  return box;
}

}  // namespace

int64_t tap_count(std::span<const op::WindowAxis> axes) {
  int64_t taps = 1;
  for (const op::WindowAxis& axis : axes) taps *= axis.kernel;
  return taps;
}

bool can_sweep(std::span<const op::WindowAxis> axes, bool transposed) {
  double taps = 1;
  double phases = 1;
  for (const op::WindowAxis& axis : axes) {
    taps *= static_cast<double>(axis.kernel);
    phases *= transposed ? static_cast<double>(axis.stride) : 1;
  }
  return axes.size() < kSweepAxes && phases <= kMostPhases && phases * taps <= kMostPlannedTaps;
}

std::vector<SweepAxes> sweeps_of(const Plan& plan, const View& x, std::span<const op::WindowAxis> axes,
                                 bool transposed, Taps taps) {
  const int64_t images = plan.sizes(x.shape[0]);
  std::vector<SweepAxes> sweeps(1);
  sweeps[0][0] = {.positions = images, .input_extent = images, .output_extent = images};
  for (size_t i = 0; i < axes.size(); ++i) {
    std::vector<SweepAxes> combined;
    for (const SweepAxis& phase : phases_of(plan, axes[i], plan.sizes(x.shape[1 + i]), transposed, taps)) {
      for (const SweepAxes& sweep : sweeps)
        combined.emplace_back(sweep)[kSweepAxes - axes.size() + i] = phase;
    }
    sweeps = std::move(combined);
  }
  return sweeps;
}

SweepPartition SweepPartition::of(const SweepAxes& axes, int threads, int64_t most_positions, int64_t panels,
                                  int64_t panel_width) {
  constexpr int64_t kEnoughBoxesEach = 4;
  SweepPartition best{most_positions};
  if (threads == 1) return best;
  int64_t least_cost = INT64_MAX;
  for (int64_t most = most_positions, boxes = 0; most > 0 && boxes < kEnoughBoxesEach * threads;) {
    const BoxShape box = choose_box_shape(axes, most);
    int64_t positions = 1;
    boxes = 1;
    for (size_t i = 0; i < kSweepAxes; ++i) {
      positions *= box.extents[i];
      boxes *= divide_up(axes[i].positions, box.extents[i]);
    }
    for (int64_t parts = 1; parts <= std::min<int64_t>(panels, threads); ++parts) {
      const int64_t cost =
          partition_cost(boxes * parts, threads, positions, divide_up(panels, parts) * panel_width);
      if (cost >= least_cost) continue;
      least_cost = cost;
      best = {most, parts};
    }
    most = positions - 1;
  }
  return best;
}

Sweep::Sweep(SweepAxes axes, const Options& options) : options_(options) {
  const BoxShape box = choose_box_shape(axes, options.most_positions);
  row_axis_ = box.row_axis;
  line_axis_ = box.line_axis;
  for (size_t i = 0; i < kSweepAxes; ++i) {
    const int64_t chunks = divide_up(axes[i].positions, box.extents[i]);
    axes_[i] = {std::move(axes[i]), box.extents[i], chunks};
  }
  bool copies = options.padded_channels != options.channels;
  Point input_extents;
  Point copy_extents;
  int64_t out_stride = 1;
  for (size_t i = kSweepAxes; i-- > 0;) {
    Axis& axis = axes_[i];
    if (!axis.taps.empty())
      std::tie(axis.low, axis.high) = std::minmax(axis.taps.front().offset, axis.taps.back().offset);
    int64_t step = axis.chunk > 1 ? axis.stride : 0;
    for (const auto& tap : axis.taps) step = std::gcd(step, tap.offset - axis.low);
    axis.step = std::max<int64_t>(step, 1);
    copies = copies || axis.low < 0 || (axis.positions - 1) * axis.stride + axis.high >= axis.input_extent;
    input_extents[i] = axis.input_extent;
    copy_extents[i] = axis.cells(axis.chunk);
    out_strides_[i] = std::exchange(out_stride, out_stride * axis.output_extent);
    boxes_ *= axis.chunks;
  }
  input_ = lay_out(input_extents, options.channels, false);
  if (!copies) return;
  copy_ = lay_out(copy_extents, options.padded_channels, true);
  copy_bytes_ = round_up(copy_.cell_strides[0] * copy_extents[0] * sizeof(float), kBufferAlignment);
}

Sweep::Layout Sweep::lay_out(const Point& extents, int64_t pixel, bool is_copy) const {
  Layout layout;
  int64_t stride = pixel;
  for (size_t i = kSweepAxes; i-- > 0;)
    layout.cell_strides[i] = std::exchange(stride, checked_mul(stride, extents[i]));
  std::vector<DepthRun> taps(1);
  for (size_t i = 0; i < kSweepAxes; ++i) {
    const Axis& axis = axes_[i];
    const int64_t step = is_copy ? axis.step : 1;
    layout.position_strides[i] = axis.stride / step * layout.cell_strides[i];
    std::vector<DepthRun> finer;
    finer.reserve(taps.size() * axis.taps.size());
    for (const DepthRun& outer : taps) {
      for (const auto& tap : axis.taps) {
        finer.push_back({outer.offset + (tap.offset - axis.low) / step * layout.cell_strides[i],
                         outer.weight_row * axis.kernel + tap.index * options_.depth, options_.depth});
      }
    }
    taps = std::move(finer);
  }
  for (const DepthRun& tap : taps) {
    DepthRun* last = layout.depth_runs.empty() || !options_.joins_taps ? nullptr : &layout.depth_runs.back();
    if (last != nullptr && last->offset + last->depth == tap.offset &&
        last->weight_row + last->depth == tap.weight_row) {
      last->depth += tap.depth;
    } else {
      layout.depth_runs.push_back(tap);
    }
  }
  return layout;
}

Sweep::Box Sweep::open(int64_t index, const float* x, float* copy, const Routines& routines,
                       float padding) const {
  Box box{.rows = 1};
  Point firsts;
  Point counts;
  int64_t start = 0;
  bool inside = options_.padded_channels == options_.channels;
  for (size_t i = kSweepAxes; i-- > 0;) {
    const Axis& axis = axes_[i];
    int64_t position = 0;
    if (axis.chunks > 1) {
      position = index % axis.chunks * axis.chunk;
      index /= axis.chunks;
    }
    counts[i] = std::min(axis.chunk, axis.positions - position);
    firsts[i] = position * axis.stride + axis.low;
    inside =
        inside && firsts[i] >= 0 && (position + counts[i] - 1) * axis.stride + axis.high < axis.input_extent;
    start += firsts[i] * input_.cell_strides[i];
    box.rows *= counts[i];
    box.out_first += (axis.out_first + position * axis.out_step) * out_strides_[i];
  }
  if (!inside) copy_cells(0, x, copy, firsts, counts, routines, padding);
  const Layout& layout = inside ? input_ : copy_;
  box.in = {inside ? x + start : copy, layout.position_strides[row_axis_],
            layout.position_strides[line_axis_]};
  box.depth_runs = layout.depth_runs;
  box.line_length = counts[row_axis_];
  box.out_stride = axes_[row_axis_].out_step * out_strides_[row_axis_];
  box.out_line_stride = axes_[line_axis_].out_step * out_strides_[line_axis_];
  return box;
}

void Sweep::copy_cells(size_t i, const float* from, float* to, const Point& firsts, const Point& counts,
                       const Routines& routines, float padding) const {
  const Axis& axis = axes_[i];
  const int64_t cells = axis.cells(counts[i]);
  const int64_t begin = std::clamp<int64_t>(divide_up(-firsts[i], axis.step), 0, cells);
  const int64_t end = std::clamp(divide_up(axis.input_extent - firsts[i], axis.step), begin, cells);
  const int64_t to_stride = copy_.cell_strides[i];
  const int64_t from_stride = input_.cell_strides[i] * axis.step;
  if (begin > 0) routines.fill_floats(to, begin * to_stride, padding);
  if (end < cells) routines.fill_floats(to + end * to_stride, (cells - end) * to_stride, padding);
  if (begin == end) return;
  from += (firsts[i] + begin * axis.step) * input_.cell_strides[i];
  to += begin * to_stride;
  if (i + 1 == kSweepAxes)
    return routines.copy_pixels({from, from_stride, to, to_stride, options_.channels, end - begin});
  for (int64_t cell = 0; cell < end - begin; ++cell)
    copy_cells(i + 1, from + cell * from_stride, to + cell * to_stride, firsts, counts, routines, padding);
}

}  // namespace tickgraph::cpu
