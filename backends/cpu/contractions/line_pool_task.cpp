// Pools over so few channels that vectors run along the lines of the image instead. Each result is computed
// at every position of a line, and a stride then leaves some out.

#include <tickgraph/backends/cpu/contractions/bound_axis.h>
#include <tickgraph/backends/cpu/contractions/sweep.h>
#include <tickgraph/backends/cpu/line_routines.h>
#include <tickgraph/backends/cpu/thread_pool.h>
#include <tickgraph/base/checked.h>

namespace tickgraph::cpu {
namespace {

/// How many floats of a line one job covers, and how many more its windows may reach.
constexpr int64_t kLinePieceFloats = 2048;
constexpr int64_t kLongestLineReach = 4096;
/// How many lines a window may cover.
constexpr int64_t kMostWindowLines = 64;
constexpr int64_t kLinesPerPoll = 16;

/// Combines a window's lines into one, and then the taps along that.
class LinePoolTask final : public Task {
 public:
  LinePoolTask(const Machine& machine, const Plan& plan, const PoolStep& step)
      : machine_(machine),
        x_(address_of(plan, step.x)),
        out_(address_of(plan, step.out)),
        channels_(plan.sizes(step.x.shape.back())),
        axes_(bind_axes(plan, step.x, step.axes)),
        kind_(step.kind == op::PoolKind::Max ? ChannelWindow::Kind::Max : ChannelWindow::Kind::Sum),
        counts_padding_(step.kind == op::PoolKind::AverageWithPadding),
        step_(along().stride * channels_) {
    lines_ = plan.sizes(step.x.shape[0]) * axes_[0].output * axes_[1].output;
    piece_windows_ = std::min(along().output, kLinePieceFloats / (along().stride * channels_));
    pieces_ = divide_up(along().output, piece_windows_);
    line_floats_ = round_up(padded_length(piece_windows_), machine.routines.lanes);
    part_bytes_ = round_up(2 * line_floats_ * sizeof(float), kBufferAlignment);
    const int64_t passes = axes_[0].kernel * axes_[1].kernel + along().kernel + 2;
    job_cycles_ = passes * line_floats_ / machine.routines.lanes + piece_windows_ * channels_ / 2;
    threads_ = machine.threads_for(static_cast<double>(lines_ * pieces_) * static_cast<double>(job_cycles_));
    for (int64_t tap = 0; tap < along().kernel; ++tap) taps_.push_back(tap * along().dilation * channels_);
    if (kind_ == ChannelWindow::Kind::Max) return;
    divisors_ =
        machine.allocator.tensor(DataType::Float32, {along().output * step_}, nullptr, {"a pool's divisors"});
    for (int64_t window = 0; window < along().output; ++window) {
      const int64_t cells = std::max<int64_t>(counted_cells(along(), window), 1);
      std::fill_n(divisors_.data<float>() + window * step_, step_, static_cast<float>(cells));
    }
  }

  void run(Context& context) const override {
    const int64_t jobs = lines_ * pieces_;
    const int64_t parts = std::min<int64_t>(jobs, threads_);
    machine_.pool.for_each(parts, true, [&](int64_t part, int /*thread*/) {
      auto* scratch = reinterpret_cast<float*>(context.scratch() + part * part_bytes_);
      const Range range = Range::part(part, parts, jobs);
      for (int64_t job = range.first; job < range.end;) {
        // Whole lines of one layer differ only in their row, which spares short ones the divisions.
        Piece piece = piece_of(job);
        const int64_t rows =
            pieces_ > 1 ? 1 : std::min({axes_[1].output - piece.row, range.end - job, kLinesPerPoll});
        poll_stop(rows * job_cycles_);
        for (const int64_t end = job + rows; job < end;
             ++job, ++piece.row, piece.out_first += along().output * channels_)
          compute(context, piece, scratch);
      }
    });
  }
  std::string name() const override { return "pool along lines"; }
  size_t scratch_bytes() const override { return threads_ * part_bytes_; }

 private:
  /// Some adjacent windows of one line of the output.
  struct Piece {
    int64_t image = 0;
    int64_t layer = 0;
    int64_t row = 0;
    Range windows;
    /// In floats: where its results start, the length of the padded input that it reads, and the part of that
    /// which is no padding.
    int64_t out_first = 0;
    int64_t in_first = 0;
    int64_t padded_length = 0;
    Range inside;
  };

  const BoundAxis& along() const { return axes_.back(); }

  int64_t padded_length(int64_t windows) const {
    return (along().cell(windows - 1, along().kernel - 1) - along().cell(0, 0) + 1) * channels_;
  }

  Piece piece_of(int64_t job) const {
    const int64_t line = job / pieces_;
    const int64_t first = job % pieces_ * piece_windows_;
    const int64_t layer = line / axes_[1].output;
    Piece piece{.image = layer / axes_[0].output,
                .layer = layer % axes_[0].output,
                .row = line % axes_[1].output,
                .windows = {first, std::min(first + piece_windows_, along().output)},
                .out_first = (line * along().output + first) * channels_,
                .in_first = along().cell(first, 0) * channels_};
    piece.padded_length = padded_length(piece.windows.size());
    const auto bounded = [&](int64_t at) { return std::clamp<int64_t>(at, 0, piece.padded_length); };
    piece.inside = {bounded(-piece.in_first), bounded(along().input * channels_ - piece.in_first)};
    return piece;
  }

  /// Combines those of the windows' lines that are no padding, and pads the result.
  void combine_lines(const Context& context, const Piece& piece, float* line) const {
    std::array<int64_t, kMostWindowLines> offsets;
    size_t count = 0;
    for (int64_t layer_tap = 0; layer_tap < axes_[0].kernel && piece.inside.size() > 0; ++layer_tap) {
      const int64_t layer = axes_[0].cell(piece.layer, layer_tap);
      for (int64_t row_tap = 0; row_tap < axes_[1].kernel; ++row_tap) {
        const int64_t row = axes_[1].cell(piece.row, row_tap);
        if (layer < 0 || layer >= axes_[0].input || row < 0 || row >= axes_[1].input) continue;
        const int64_t number = (piece.image * axes_[0].input + layer) * axes_[1].input + row;
        offsets[count++] = number * along().input * channels_ + piece.in_first + piece.inside.first;
      }
    }
    machine_.routines.lines->combine({.kind = kind_,
                                      .in = context.at<float>(x_),
                                      .offsets = {offsets.data(), count},
                                      .out = line + piece.inside.first,
                                      .length = piece.inside.size()});
    const float padding = kind_ == ChannelWindow::Kind::Max ? Results().low : 0;
    std::fill_n(line, piece.inside.first, padding);
    std::fill(line + piece.inside.end, line + piece.padded_length, padding);
  }

  void compute(const Context& context, const Piece& piece, float* scratch) const {
    const LineRoutines& routines = *machine_.routines.lines;
    combine_lines(context, piece, scratch);
    float* out = context.at<float>(out_) + piece.out_first;
    const int64_t windows = piece.windows.size();
    const bool halves = step_ == 2 && channels_ == 1 && windows >= machine_.routines.lanes;
    LineCombination across{.kind = kind_,
                           .in = scratch,
                           .offsets = taps_,
                           .out = step_ == channels_ || halves ? out : scratch + line_floats_,
                           .length = halves ? windows : (windows - 1) * step_ + channels_,
                           .halves = halves};
    if (divisors_.defined()) {
      const int64_t lines = counted_cells(axes_[0], piece.layer) * counted_cells(axes_[1], piece.row);
      across.divisors = divisors_.data<float>() + piece.windows.first * step_;
      across.divisor = static_cast<float>(std::max<int64_t>(lines, 1));
    }
    routines.combine(across);
    if (across.out != out) routines.copy({across.out, step_, 1}, {out, channels_, 1}, channels_, windows);
  }

  /// The cells of a window that count towards its average.
  int64_t counted_cells(const BoundAxis& axis, int64_t window) const {
    const auto taps_before = [&](int64_t position) {
      return std::clamp<int64_t>(divide_up(position - axis.cell(window, 0), axis.dilation), 0, axis.kernel);
    };
    return counts_padding_ ? taps_before(axis.input + axis.pad_after) - taps_before(-axis.pad_before)
                           : taps_before(axis.input) - taps_before(0);
  }

  const Machine& machine_;
  Address x_;
  Address out_;
  int64_t channels_;
  BoundAxes axes_;
  ChannelWindow::Kind kind_;
  bool counts_padding_;
  /// The floats from one window to the next.
  int64_t step_;
  /// How many cells of a line count at each position.
  Tensor divisors_;
  /// Where each tap reads the padded line.
  std::vector<int64_t> taps_;
  int64_t line_floats_ = 0;
  int64_t lines_ = 0;
  int64_t piece_windows_ = 0;
  int64_t pieces_ = 0;
  int64_t job_cycles_ = 0;
  int threads_ = 1;
  size_t part_bytes_ = 0;
};

bool suits_lines(const Routines& routines, const Plan& plan, const View& x,
                 std::span<const op::WindowAxis> axes) {
  const op::WindowAxis& along = axes.back();
  const int64_t channels = plan.sizes(x.shape.back());
  // Even a line that fills no vector is quicker than this many pixels that each take one.
  constexpr int64_t kLeastWindows = 4;
  const int64_t windows = plan.sizes(along.output);
  return channels <= routines.lanes / 2 && along.stride <= routines.lanes / channels &&
         (windows >= kLeastWindows || windows * channels >= routines.lanes) &&
         tap_count(axes.first(axes.size() - 1)) <= kMostWindowLines &&
         (along.kernel - 1) * along.dilation <= kLongestLineReach / channels;
}

}  // namespace

std::unique_ptr<Task> make_line_task(const Machine& machine, const Plan& plan, const PoolStep& step) {
  if (!suits_lines(machine.routines, plan, step.x, step.axes)) return nullptr;
  return std::make_unique<LinePoolTask>(machine, plan, step);
}

}  // namespace tickgraph::cpu
