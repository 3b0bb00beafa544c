// A transposed convolution to so few channels that they would leave most of a vector empty. One matmul gives
// each input pixel's whole window, taps and channels side by side, and the windows are then added up where
// they overlap. An ordinary convolution of stride 1 is a transposed one with its taps in reverse.

#include <tickgraph/backends/cpu/contractions/bound_axis.h>
#include <tickgraph/backends/cpu/contractions/sweep.h>
#include <tickgraph/backends/cpu/contractions/weights.h>
#include <tickgraph/backends/cpu/line_routines.h>
#include <tickgraph/backends/cpu/thread_pool.h>
#include <tickgraph/base/checked.h>

namespace tickgraph::cpu {
namespace {

/// The windows that are computed at one time take about this many floats.
constexpr int64_t kWindowBlockFloats = 32'768;

class OverlapAddTask final : public Task {
 public:
  /// `weights` is null for a unit matrix.
  OverlapAddTask(const Machine& machine, const Plan& plan, const ConvStep& step, const Weights* weights)
      : machine_(machine),
        weights_(weights),
        source_(address_of(plan, step.weights)),
        x_(address_of(plan, step.x)),
        out_(address_of(plan, step.out)),
        epilogue_(plan, step.epilogue),
        images_(plan.sizes(step.x.shape[0])),
        inputs_(plan.sizes(step.x.shape.back())),
        outputs_(plan.sizes(step.out.shape.back())),
        window_(tap_count(step.axes) * outputs_),
        pitch_(weights != nullptr ? round_up(window_, machine.routines.lanes) : window_),
        block_pixels_(std::clamp<int64_t>(kWindowBlockFloats / window_, 24, kRowsPerJob)),
        weight_bytes_(weights != nullptr ? weights->scratch_bytes() : 0),
        block_bytes_(weights != nullptr ? round_up(block_pixels_ * pitch_ * sizeof(float), kBufferAlignment)
                                        : 0),
        axes_(bind_axes(plan, step.x, step.axes)) {
    if (!step.transposed) {
      for (BoundAxis& axis : axes_) axis.pad_before = axis.reach() - 1 - axis.pad_before;
    }
    // An image that is one pixel wide is a single line, and not many short ones.
    for (size_t turn = 1; turn < axes_.size() && is_trivial(axes_.back()); ++turn)
      std::ranges::rotate(axes_, axes_.end() - 1);
    while (band_axis_ + 1 < axes_.size() && axes_[band_axis_].input * axes_[band_axis_].output == 1)
      ++band_axis_;
    threads_ = machine.threads_for_matmul(images_, axes_[0].input * axes_[1].input * axes_[2].input,
                                          weights != nullptr ? inputs_ : 1, window_);
    // Two bands both compute the windows that cross from one to the other.
    const BoundAxis& banded = axes_[band_axis_];
    bands_ = std::clamp<int64_t>(banded.output / banded.reach(), 1, divide_up(threads_, images_));
  }

  void run(Context& context) const override {
    const float* weights = weights_ != nullptr ? weights_->get<float>(context, source_) : nullptr;
    machine_.pool.for_each(images_ * bands_, threads_ > 1, [&](int64_t job, int thread) {
      auto* block = reinterpret_cast<float*>(context.scratch() + weight_bytes_ + thread * block_bytes_);
      fill_band(context, job / bands_, Range::part(job % bands_, bands_, axes_[band_axis_].output), weights,
                block);
    });
  }
  std::string name() const override {
    return weights_ != nullptr ? "product and overlap-add" : "overlap-add";
  }
  size_t scratch_bytes() const override { return weight_bytes_ + block_bytes_ * machine_.seats(threads_); }

 private:
  /// The positions that a job writes, on each axis.
  using Box = std::array<Range, 3>;

  static bool is_trivial(const BoundAxis& axis) {
    return axis.kernel == 1 && axis.input == 1 && axis.output == 1 && axis.pad_before == 0;
  }

  /// The first pixel whose tap lands at `position` or later.
  static int64_t first_from(const BoundAxis& axis, int64_t position, int64_t tap) {
    return std::clamp<int64_t>(divide_up(position - axis.cell(0, tap), axis.stride), 0, axis.input);
  }

  void fill_band(const Context& context, int64_t image, Range band, const float* weights,
                 float* block) const {
    const BoundAxis& banded = axes_[band_axis_];
    Box box{Range{0, axes_[0].output}, {0, axes_[1].output}, {0, axes_[2].output}};
    box[band_axis_] = band;
    int64_t pixels_per_position = 1;
    int64_t floats_per_position = outputs_;
    for (size_t axis = band_axis_ + 1; axis < axes_.size(); ++axis) {
      pixels_per_position *= axes_[axis].input;
      floats_per_position *= axes_[axis].output;
    }
    const int64_t image_first = image * banded.output * floats_per_position;
    float* out = context.at<float>(out_) + image_first;
    const Range floats{band.first * floats_per_position, band.end * floats_per_position};
    std::fill(out + floats.first, out + floats.end, 0);

    const float* x = context.at<float>(x_) + image * banded.input * pixels_per_position * inputs_;
    const int64_t end = first_from(banded, band.end, 0) * pixels_per_position;
    for (int64_t first = first_from(banded, band.first, banded.kernel - 1) * pixels_per_position; first < end;
         first += block_pixels_) {
      const Range pixels{first, std::min(first + block_pixels_, end)};
      poll_stop(pixels.size() * (window_ + inputs_));
      const float* in = x + first * inputs_;
      if (weights != nullptr) {
        const DepthRun depth_run{.depth = inputs_};
        machine_.routines.multiply(
            {.in = {in, inputs_},
             .depth_runs = {&depth_run, 1},
             .weights = weights,
             .depth = inputs_,
             .results = {.rows = pixels.size(), .columns = pitch_, .out = {block, pitch_}}});
      }
      add_windows(weights != nullptr ? block : in, pixels, box, out);
    }
    apply_epilogue(epilogue_.results(context, image_first), floats, out);
  }

  void add_windows(const float* windows, Range pixels, const Box& box, float* out) const {
    const auto& [layers, rows, along] = axes_;
    const auto holds = [](Range range, int64_t at) { return at >= range.first && at < range.end; };
    for (int64_t pixel = pixels.first; pixel < pixels.end;) {
      const int64_t line = pixel / along.input;
      const Range part{pixel - line * along.input, std::min(along.input, pixels.end - line * along.input)};
      const float* taps = windows + (pixel - pixels.first) * pitch_;
      for (int64_t layer_tap = 0; layer_tap < layers.kernel; ++layer_tap) {
        const int64_t layer = layers.cell(line / rows.input, layer_tap);
        for (int64_t row_tap = 0; row_tap < rows.kernel; ++row_tap, taps += along.kernel * outputs_) {
          const int64_t row = rows.cell(line % rows.input, row_tap);
          if (holds(box[0], layer) && holds(box[1], row))
            add_line(taps, part, box[2], out + (layer * rows.output + row) * along.output * outputs_);
        }
      }
      pixel += part.size();
    }
  }

  /// Adds one line of the windows of some pixels to the `cells` of a line of the output.
  void add_line(const float* taps, Range pixels, Range cells, float* line) const {
    const BoundAxis& along = axes_.back();
    // Adjacent taps make one run.
    const int64_t run = along.dilation == 1 ? along.kernel : 1;
    for (int64_t tap = 0; tap < along.kernel; tap += run) {
      const int64_t last_inside = std::min(pixels.end, first_from(along, cells.end, tap + run - 1));
      for (int64_t pixel = pixels.first; pixel < pixels.end;) {
        const int64_t start = along.cell(pixel, tap);
        const Range kept{std::max(start, cells.first), std::min(start + run, cells.end)};
        const int64_t count = kept.size() == run ? last_inside - pixel : 1;
        if (kept.size() > 0) {
          const float* from = taps + (pixel - pixels.first) * pitch_ + (tap + kept.first - start) * outputs_;
          machine_.routines.lines->add_runs({.from = {from, pitch_},
                                             .to = {line + kept.first * outputs_, along.stride * outputs_},
                                             .count = count,
                                             .length = kept.size() * outputs_});
        }
        pixel += count;
      }
    }
  }

  void apply_epilogue(const Results& results, Range floats, float* out) const {
    for (int64_t channel = 0; channel < outputs_ && results.bias != nullptr; ++channel) {
      const float bias = results.bias[channel];
      for (int64_t i = floats.first + channel; i < floats.end; i += outputs_) out[i] += bias;
    }
    const float* addend = results.addend.first;
    if (addend == nullptr && results.low == Results().low && results.high == Results().high) return;
    machine_.routines.lines->finish({.columns = floats.size(),
                                     .out = {out + floats.first},
                                     .addend = {addend != nullptr ? addend + floats.first : nullptr},
                                     .low = results.low,
                                     .high = results.high});
  }

  const Machine& machine_;
  const Weights* weights_;
  Address source_;
  Address x_;
  Address out_;
  BoundEpilogue epilogue_;
  int64_t images_;
  int64_t inputs_;
  int64_t outputs_;
  /// The floats of one pixel's window.
  int64_t window_;
  /// From one window to the next. A matmul stores whole vectors soonest.
  int64_t pitch_;
  int64_t block_pixels_;
  size_t weight_bytes_;
  size_t block_bytes_;
  BoundAxes axes_;
  /// Threads divide the output along this axis.
  size_t band_axis_ = 0;
  int64_t bands_ = 1;
  int threads_ = 1;
};

/// The weight from an input channel to a place in the window.
float window_weight(const float* weights, const WeightLayout& layout, int64_t input, int64_t place) {
  return weights[input * layout.depth_stride + layout.tap_offsets[place / layout.columns] +
                 place % layout.columns * layout.column_stride];
}

/// Panels of the matrix from the input channels to the places of the window.
Weights pack_windows(const Preparation& with, const ConvStep& step, const WeightLayout& layout) {
  const Routines& routines = with.machine.routines;
  const int64_t places = std::ssize(layout.tap_offsets) * layout.columns;
  const auto pack = [&routines, layout, places, scale = step.epilogue.scale,
                     is_stored = is_fixed(with.program, step.weights)](const std::byte* from, std::byte* to) {
    auto* panel = reinterpret_cast<float*>(to);
    for (int64_t first = 0; first < places; first += routines.panel_width) {
      poll_stop(layout.depth * routines.panel_width);
      const int64_t width = round_up(std::min(routines.panel_width, places - first), routines.lanes);
      std::fill_n(panel, layout.depth * width, 0);
      for (int64_t place = first; place < std::min(first + width, places); ++place) {
        const float factor = scale.defined() ? scale.data<float>()[place % layout.columns] : 1;
        for (int64_t input = 0; input < layout.depth; ++input) {
          panel[input * width + place - first] =
              factor * window_weight(reinterpret_cast<const float*>(from), layout, input, place);
        }
      }
      if (is_stored) routines.drop_denormals({panel, panel + layout.depth * width});
      panel += layout.depth * width;
    }
  };
  const size_t bytes = layout.depth * round_up(places, routines.lanes) * sizeof(float);
  const char* recipe = step.transposed ? "windows" : "reversed windows";
  return {with, step.weights, recipe, step.epilogue.scale, bytes, pack};
}

/// Whether an ordinary convolution spares enough multiplications in this way to pay for the additions.
bool pays_to_transpose(const Routines& routines, const ConvStep& step, const WeightLayout& layout) {
  constexpr int64_t kCyclesPerPlace = 4;
  const int64_t taps = std::ssize(layout.tap_offsets);
  const int64_t places = taps * layout.columns;
  return std::ranges::all_of(step.axes, [](const op::WindowAxis& axis) { return axis.stride == 1; }) &&
         layout.depth * (taps - divide_up(places, routines.lanes)) > kCyclesPerPlace * places;
}

}  // namespace

TaskMaker prepare_overlap_add(const Preparation& with, const ConvStep& step, WeightLayout layout) {
  const Machine& machine = with.machine;
  if (step.groups > 1 || layout.columns > machine.routines.lanes / 2 ||
      with.program.type_of(step.weights) != DataType::Float32)
    return nullptr;
  if (!step.transposed) {
    if (!pays_to_transpose(machine.routines, step, layout)) return nullptr;
    std::ranges::reverse(layout.tap_offsets);
  }
  std::optional<Weights> weights;
  if (!step.transposed || step.epilogue.scale.defined() || !is_unit_matrix(with.program, step.weights))
    weights = pack_windows(with, step, layout);
  return [&machine, &step, weights](const Plan& plan) {
    return std::make_unique<OverlapAddTask>(machine, plan, step, weights ? &*weights : nullptr);
  };
}

}  // namespace tickgraph::cpu
