// A convolution of channels-first planes, whose vectors run across the pixels. A box of the input is copied
// with its padding, and with the cells that a stride brings together side by side. Each tap then reads the
// copy at one offset for the whole box. The few sums that fall between its lines are thrown away.

#include <algorithm>

#include <tickgraph/backends/cpu/contractions/sweep.h>
#include <tickgraph/backends/cpu/contractions/weights.h>
#include <tickgraph/backends/cpu/line_routines.h>
#include <tickgraph/backends/cpu/thread_pool.h>
#include <tickgraph/base/checked.h>

namespace tickgraph::cpu {
namespace {

constexpr size_t kPlaneAxes = kSweepAxes - 1;
using PlanePoint = std::array<int64_t, kPlaneAxes>;

/// What all the sweeps of a convolution read along one axis.
struct BoxAxis {
  int64_t positions = 1;
  int64_t stride = 1;
  int64_t input_extent = 1;
  /// The least offset of a tap, and how many more cells than positions a box needs.
  int64_t low = 0;
  int64_t margin = 0;
  /// What the taps' offsets, less `low`, leave when divided by the stride. The copy has a plane for each.
  std::vector<int64_t> remainders;
  /// The positions of a box.
  int64_t chunk = 1;

  BoxAxis() = default;
  BoxAxis(std::span<const SweepAxes> sweeps, size_t index)
      : stride(sweeps.front()[index].stride), input_extent(sweeps.front()[index].input_extent) {
    for (const SweepAxes& sweep : sweeps) {
      positions = std::max(positions, sweep[index].positions);
      for (const SweepAxis::Tap& tap : sweep[index].taps) remainders.push_back(tap.offset);
    }
    if (remainders.empty()) return;
    low = std::ranges::min(remainders);
    margin = (std::ranges::max(remainders) - low) / stride;
    for (int64_t& offset : remainders) offset = (offset - low) % stride;
    std::ranges::sort(remainders);
    remainders.erase(std::ranges::unique(remainders).begin(), remainders.end());
  }

  int64_t cells() const { return chunk + margin; }
  int64_t chunks() const { return divide_up(positions, chunk); }
};

class PlanarConvTask final : public Task {
 public:
  PlanarConvTask(const Machine& machine, const Plan& plan, const ConvStep& step, const Weights& weights)
      : machine_(machine),
        weights_(weights),
        source_(address_of(plan, step.weights)),
        x_(address_of(plan, step.x)),
        out_(address_of(plan, step.out)),
        epilogue_(plan, step.epilogue),
        groups_(step.groups),
        units_(plan.sizes(step.x.shape[0]) * groups_),
        inputs_(plan.sizes(step.x.shape.back()) / groups_),
        outputs_(plan.sizes(step.out.shape.back()) / groups_),
        weight_stride_(round_up(outputs_, machine.routines.lanes)),
        group_weights_(inputs_ * tap_count(step.axes) * weight_stride_),
        sweeps_(sweeps_of(plan, step.x, step.axes, step.transposed)) {
    // An image that is one pixel wide is a single line, and not many short ones.
    for (size_t turn = 1; turn < kPlaneAxes && is_trivial(sweeps_.front().back()); ++turn)
      for (SweepAxes& sweep : sweeps_) std::rotate(sweep.begin() + 1, sweep.end() - 1, sweep.end());
    for (size_t i = 0; i < kPlaneAxes; ++i) {
      axes_[i] = BoxAxis(sweeps_, 1 + i);
      planes_ *= std::ssize(axes_[i].remainders);
      positions_ *= axes_[i].positions;
    }
    threads_ =
        machine.threads_for_matmul(units_, outputs_, inputs_ * (tap_count(step.axes) + planes_), positions_);
    choose_box();
    for (const SweepAxes& sweep : sweeps_) taps_.push_back(taps_of(sweep));
  }

  void run(Context& context) const override {
    const auto* weights = weights_.get<float>(context, source_);
    machine_.pool.for_each(units_ * boxes_, threads_ > 1, [&](int64_t job, int thread) {
      auto* copy =
          reinterpret_cast<float*>(context.scratch() + weights_.scratch_bytes()) + thread * thread_floats();
      PlanePoint first;
      int64_t unit = job;
      for (size_t i = kPlaneAxes; i-- > 0; unit /= axes_[i].chunks())
        first[i] = unit % axes_[i].chunks() * axes_[i].chunk;
      copy_box(context.at<float>(x_), unit, first, copy);
      for (size_t sweep = 0; sweep < sweeps_.size(); ++sweep)
        convolve_box(context, weights + unit % groups_ * group_weights_, sweep, unit, first, copy);
    });
  }
  std::string name() const override { return "convolution of planes"; }
  size_t scratch_bytes() const override {
    return weights_.scratch_bytes() + thread_floats() * sizeof(float) * machine_.seats(threads_);
  }

 private:
  static bool is_trivial(const SweepAxis& axis) {
    return axis.kernel == 1 && axis.input_extent == 1 && axis.output_extent == 1;
  }

  /// A box's copy should stay in the second cache, and its margins should be a small part of it.
  void choose_box() {
    constexpr int64_t kCopiedFloats = 32 << 10;
    constexpr int64_t kLongestLine = 256;
    const int64_t fitting = kCopiedFloats / std::max<int64_t>(inputs_ * planes_, 1);
    int64_t room =
        std::clamp<int64_t>(std::min(fitting, divide_up(positions_ * units_, threads_)), 256, 2048);
    for (size_t i = kPlaneAxes; i-- > 0;) {
      BoxAxis& axis = axes_[i];
      const bool shortens_lines = i + 1 == kPlaneAxes && axes_[i - 1].margin > 0;
      const int64_t most =
          std::max({shortens_lines ? std::min(room, kLongestLine) : room, 2 * axis.margin, int64_t{1}});
      axis.chunk = divide_up(axis.positions, divide_up(axis.positions, most));
      room /= axis.chunk;
      boxes_ *= axis.chunks();
      cell_strides_[i] = std::exchange(plane_floats_, checked_mul(plane_floats_, axis.cells()));
    }
    // An odd number of cache lines keeps the planes off each other's sets.
    constexpr int64_t kLineFloats = kBufferAlignment / sizeof(float);
    plane_floats_ = (divide_up(plane_floats_, kLineFloats) | 1) * kLineFloats;
  }

  int64_t copy_floats() const {
    return checked_mul(inputs_ * planes_, plane_floats_) + PlaneFilter::kOverrun;
  }
  int64_t sum_stride() const { return plane_floats_ + PlaneFilter::kOverrun; }
  int64_t thread_floats() const { return copy_floats() + PlaneFilter::kMostOutputs * sum_stride(); }

  std::vector<PlaneFilter::Tap> taps_of(const SweepAxes& sweep) const {
    std::vector<PlaneFilter::Tap> taps(1);
    int64_t planes_after = planes_;
    for (size_t i = 0; i < kPlaneAxes && planes_ > 0; ++i) {
      const BoxAxis& axis = axes_[i];
      planes_after /= std::ssize(axis.remainders);
      for (const PlaneFilter::Tap& outer : std::exchange(taps, {})) {
        for (const SweepAxis::Tap& tap : sweep[1 + i].taps) {
          const auto [cell, remainder] = std::div(tap.offset - axis.low, axis.stride);
          const int64_t plane =
              std::ranges::lower_bound(axis.remainders, remainder) - axis.remainders.begin();
          taps.push_back(
              {outer.offset + plane * planes_after * inputs_ * plane_floats_ + cell * cell_strides_[i],
               outer.weight * sweep[1 + i].kernel + tap.index * inputs_ * weight_stride_});
        }
      }
    }
    return planes_ > 0 ? taps : std::vector<PlaneFilter::Tap>();
  }

  void copy_box(const float* x, int64_t unit, const PlanePoint& first, float* copy) const {
    const auto& [layers, rows, along] = axes_;
    const int64_t input_plane = layers.input_extent * rows.input_extent * along.input_extent;
    // What lay there might be denormal, and slow down even sums that are thrown away.
    machine_.routines.fill_floats(copy + copy_floats() - PlaneFilter::kOverrun, PlaneFilter::kOverrun, 0);
    for (int64_t plane = 0; plane < planes_; ++plane, copy += inputs_ * plane_floats_) {
      // The cells that are no padding, and where the first of them lies on each side.
      PlanePoint counts;
      int64_t from = unit * inputs_ * input_plane;
      int64_t to = 0;
      for (int64_t i = kPlaneAxes, rest = plane, stride = 1; i-- > 0; stride *= axes_[i].input_extent) {
        const BoxAxis& axis = axes_[i];
        const int64_t start =
            first[i] * axis.stride + axis.low + axis.remainders[rest % axis.remainders.size()];
        rest /= std::ssize(axis.remainders);
        const int64_t begin = std::clamp<int64_t>(divide_up(-start, axis.stride), 0, axis.cells());
        counts[i] =
            std::clamp(divide_up(axis.input_extent - start, axis.stride), begin, axis.cells()) - begin;
        from += (start + begin * axis.stride) * stride;
        to += begin * cell_strides_[i];
      }
      const int64_t inside = counts[0] * counts[1] * counts[2];
      // Cells that will be one unbroken run need no zeros first.
      const int64_t span =
          (counts[0] - 1) * cell_strides_[0] + (counts[1] - 1) * cell_strides_[1] + counts[2];
      const Range run = inside > 0 && span == inside ? Range{to, to + inside} : Range{};
      for (int64_t channel = 0; channel < inputs_; ++channel, from += input_plane, to += plane_floats_) {
        if (run.first > 0) machine_.routines.fill_floats(copy + channel * plane_floats_, run.first, 0);
        machine_.routines.fill_floats(copy + channel * plane_floats_ + run.end, plane_floats_ - run.end, 0);
        for (int64_t layer = 0; inside > 0 && layer < counts[0]; ++layer) {
          machine_.routines.lines->copy(
              {x + from + layer * layers.stride * rows.input_extent * along.input_extent, along.stride,
               rows.stride * along.input_extent},
              {copy + to + layer * cell_strides_[0], 1, cell_strides_[1]}, counts[1], counts[2]);
        }
      }
    }
  }

  void convolve_box(const Context& context, const float* weights, size_t index, int64_t unit,
                    const PlanePoint& first, float* copy) const {
    PlanePoint counts;
    PlanePoint out_steps;
    int64_t out_first = 0;
    int64_t out_plane = 1;
    for (size_t i = kPlaneAxes; i-- > 0;) {
      const SweepAxis& axis = sweeps_[index][1 + i];
      counts[i] = std::min(axes_[i].chunk, axis.positions - first[i]);
      if (counts[i] <= 0) return;
      out_steps[i] = axis.out_step * out_plane;
      out_first += axis.out_first * out_plane + first[i] * out_steps[i];
      out_plane *= axis.output_extent;
    }
    const Results results = epilogue_.results(context, 0);
    float* sums = copy + copy_floats();
    for (int64_t part = 0, parts = divide_up(outputs_, PlaneFilter::kMostOutputs); part < parts; ++part) {
      const Range outputs = Range::part(part, parts, outputs_);
      poll_stop(std::ssize(taps_[index]) * inputs_ * plane_floats_ / machine_.routines.lanes);
      for (int64_t layer = 0; layer < counts[0]; ++layer) {
        machine_.routines.lines->filter(
            {.in = {copy + layer * cell_strides_[0], plane_floats_},
             .weights = {weights + outputs.first, weight_stride_},
             .channels = inputs_,
             .taps = taps_[index],
             .results = {.rows = outputs.size(),
                         .columns = (counts[1] - 1) * cell_strides_[1] + counts[2],
                         .out = {sums, sum_stride()},
                         .bias = results.bias != nullptr
                                     ? results.bias + unit % groups_ * outputs_ + outputs.first
                                     : nullptr,
                         .low = results.low,
                         .high = results.high}});
        float* out = context.at<float>(out_) + (unit * outputs_ + outputs.first) * out_plane + out_first +
                     layer * out_steps[0];
        for (int64_t i = 0; i < outputs.size(); ++i) {
          machine_.routines.lines->copy({sums + i * sum_stride(), 1, cell_strides_[1]},
                                        {out + i * out_plane, out_steps[2], out_steps[1]}, counts[1],
                                        counts[2]);
        }
      }
    }
  }

  const Machine& machine_;
  const Weights& weights_;
  Address source_;
  Address x_;
  Address out_;
  BoundEpilogue epilogue_;
  int64_t groups_;
  /// A unit is one group of one image. The next two count its channels.
  int64_t units_;
  int64_t inputs_;
  int64_t outputs_;
  int64_t weight_stride_;
  int64_t group_weights_;
  std::vector<SweepAxes> sweeps_;
  /// By sweep.
  std::vector<std::vector<PlaneFilter::Tap>> taps_;
  std::array<BoxAxis, kPlaneAxes> axes_;
  int64_t positions_ = 1;
  int64_t boxes_ = 1;
  /// The copy has this many planes for each channel.
  int64_t planes_ = 1;
  int64_t plane_floats_ = 1;
  PlanePoint cell_strides_{};
  int threads_ = 1;
};

}  // namespace

TaskMaker prepare_planar(const Preparation& with, const ConvStep& step) {
  const WeightLayout layout = layout_of(step);
  return [&machine = with.machine, &step,
          weights = pack_panels(with, step.weights, layout, layout.columns, step.epilogue.scale)](
             const Plan& plan) { return std::make_unique<PlanarConvTask>(machine, plan, step, weights); };
}

}  // namespace tickgraph::cpu
