#pragma once

#include <tickgraph/backends/cpu/routines.h>
#include <tickgraph/backends/cpu/task.h>

namespace tickgraph::cpu {

/// The batch and three spatial axes. A window over fewer has leading axes of size 1.
inline constexpr size_t kSweepAxes = 4;
using Point = std::array<int64_t, kSweepAxes>;

/// Position q of a sweep reads the inputs `q * stride + offset` of its taps, and writes the output
/// `out_first + q * out_step`.
struct SweepAxis {
  struct Tap {
    /// In the window, which has `kernel` taps.
    int64_t index = 0;
    int64_t offset = 0;
  };

  int64_t positions = 1;
  int64_t stride = 1;
  int64_t kernel = 1;
  std::vector<Tap> taps{Tap{}};
  int64_t input_extent = 1;
  int64_t output_extent = 1;
  int64_t out_first = 0;
  int64_t out_step = 1;
};
using SweepAxes = std::array<SweepAxis, kSweepAxes>;

/// Whether a sweep leaves out the taps that would only ever read padding.
enum class Taps : uint8_t { Useful, All };

int64_t tap_count(std::span<const op::WindowAxis> axes);
bool can_sweep(std::span<const op::WindowAxis> axes, bool transposed);

/// A convolution or a pool is one sweep. A transposed convolution is one for each remainder of an output
/// position by the strides, since the outputs that share a remainder use the same taps.
std::vector<SweepAxes> sweeps_of(const Plan& plan, const View& x, std::span<const op::WindowAxis> axes,
                                 bool transposed, Taps taps = Taps::Useful);

/// How a sweep is cut into jobs: each is a box, and one of `parts` runs of the panels of output channels.
struct SweepPartition {
  int64_t most_positions = 0;
  int64_t parts = 1;

  /// Boxes are smaller than `most_positions`, and there are several parts, only if the threads need that.
  static SweepPartition of(const SweepAxes& axes, int threads, int64_t most_positions, int64_t panels,
                           int64_t panel_width);
};

/// Cuts a sweep into boxes of positions, and presents each box's input as rows with no edges: in place if it
/// reads no padding, and otherwise as a padded copy.
class Sweep {
 public:
  struct Options {
    int64_t channels = 0;
    /// What a pixel takes up in a copy. If that is more than its channels, every box is copied.
    int64_t padded_channels = 0;
    /// Of each tap's DepthRun. If it is all the channels, adjacent taps become one.
    int64_t depth = 1;
    bool joins_taps = false;
    float padding = 0;
    int64_t most_positions = 0;
  };

  struct Box {
    Rows<const float> in;
    std::span<const DepthRun> depth_runs;
    int64_t rows = 0;
    int64_t line_length = 0;
    /// Counted in pixels of the output.
    int64_t out_first = 0;
    int64_t out_stride = 0;
    int64_t out_line_stride = 0;
  };

  Sweep(SweepAxes axes, const Options& options);

  int64_t boxes() const { return boxes_; }
  size_t copy_bytes() const { return copy_bytes_; }
  Box open(int64_t index, const float* x, float* copy, const Routines& routines) const {
    return open(index, x, copy, routines, options_.padding);
  }
  /// For padding that only a run can tell.
  Box open(int64_t index, const float* x, float* copy, const Routines& routines, float padding) const;

 private:
  struct Axis : SweepAxis {
    int64_t chunk = 1;
    int64_t chunks = 1;
    /// The least and greatest offsets of its taps.
    int64_t low = 0;
    int64_t high = 0;
    /// A copy holds every `step`th input.
    int64_t step = 1;

    int64_t cells(int64_t count) const { return ((count - 1) * stride + high - low) / step + 1; }
  };

  /// The input or its copy: how far apart cells lie, how far apart positions start, and the taps.
  struct Layout {
    Point cell_strides{};
    Point position_strides{};
    std::vector<DepthRun> depth_runs;
  };

  Layout lay_out(const Point& extents, int64_t pixel, bool is_copy) const;
  void copy_cells(size_t axis, const float* from, float* to, const Point& firsts, const Point& counts,
                  const Routines& routines, float padding) const;

  Options options_;
  std::array<Axis, kSweepAxes> axes_;
  /// A box has several positions on these two at most.
  size_t row_axis_ = kSweepAxes - 1;
  size_t line_axis_ = kSweepAxes - 1;
  int64_t boxes_ = 1;
  Point out_strides_{};
  Layout input_;
  Layout copy_;
  size_t copy_bytes_ = 0;
};

}  // namespace tickgraph::cpu
