#include <bit>
#include <utility>

#include <tickgraph/backends/cpu/contractions/integer_operands.h>
#include <tickgraph/backends/cpu/contractions/sweep.h>
#include <tickgraph/backends/cpu/thread_pool.h>
#include <tickgraph/base/checked.h>

namespace tickgraph::cpu {
namespace {

/// A convolution of bytes. Its sweep sees each quad of channels as one float, and pads with the input's zero
/// point. An input that is signed, or whose groups are not whole quads, is first copied to one that is not.
class IntegerConvTask final : public Task {
 public:
  /// `panels` is null for a depthwise convolution, whose weights are a row of whole vectors for each tap.
  IntegerConvTask(const Machine& machine, const Plan& plan, const ConvStep& step, const Weights& weights,
                  const IntegerPanels* panels)
      : machine_(machine),
        weights_(weights),
        panels_(panels),
        x_(address_of(plan, step.x)),
        source_(address_of(plan, step.weights)),
        x_zero_(plan, step.x_zero, step.x, DataType::UInt8),
        weight_zero_(plan, step.weight_zero, step.weights, DataType::Int8),
        requantization_(plan, step.out, step.requantization, step.epilogue),
        groups_(panels != nullptr ? step.groups : 1),
        group_inputs_(plan.sizes(step.x.shape.back()) / groups_),
        group_outputs_(plan.sizes(step.out.shape.back()) / groups_),
        group_bytes_(round_up(group_inputs_, panels != nullptr ? kQuad : machine.routines.lanes)),
        group_panels_(divide_up(group_outputs_, machine.routines.panel_width)),
        input_rows_(count_pixels(plan, step.x) * groups_),
        sweep_(cut(plan, step)) {
    if (x_zero_.flip() != 0 || group_bytes_ != group_inputs_)
      image_bytes_ = round_up<size_t>(checked_mul(input_rows_, group_bytes_), kBufferAlignment);
    thread_bytes_ =
        sweep_.copy_bytes() +
        PanelMultiplier::scratch_bytes(machine.routines, std::min(kRowsPerJob, count_pixels(plan, step.out)),
                                       panels != nullptr ? panels->quads() : 0);
  }

  void run(Context& context) const override {
    const auto* weights = weights_.get<int8_t>(context, source_);
    const int32_t zero = x_zero_.at(context, 0);
    const float* x = unsigned_quads(context, zero);
    const auto padding = std::bit_cast<float>(static_cast<uint32_t>(zero) * 0x01010101U);
    const int64_t outputs = groups_ * group_outputs_;
    machine_.pool.for_each(sweep_.boxes() * parts_, threads_ > 1, [&](int64_t job, int thread) {
      std::byte* scratch =
          context.scratch() + weights_.scratch_bytes() + image_bytes_ + thread * thread_bytes_;
      const Sweep::Box box =
          sweep_.open(job / parts_, x, reinterpret_cast<float*>(scratch), machine_.routines, padding);
      const BoundRequantization::Placement out{box.out_first * outputs, box.out_stride * outputs,
                                               box.out_line_stride * outputs};
      IntegerResults results = requantization_.results(context, out, out);
      results.rows = box.rows;
      results.line_length = box.line_length;
      const Range panels = Range::part(job % parts_, parts_, groups_ * group_panels_);
      (this->*(panels_ != nullptr ? &IntegerConvTask::multiply : &IntegerConvTask::slide))(
          context, {box.in, box.depth_runs, zero}, weights, results, panels, scratch + sweep_.copy_bytes());
    });
  }

  std::string name() const override {
    return panels_ != nullptr ? "8-bit convolution" : "8-bit depthwise convolution";
  }

  size_t scratch_bytes() const override {
    return weights_.scratch_bytes() + image_bytes_ + thread_bytes_ * machine_.seats(threads_);
  }

 private:
  static int64_t count_pixels(const Plan& plan, const View& image) {
    int64_t pixels = 1;
    for (size_t axis = 0; axis + 1 < image.rank(); ++axis) pixels *= plan.sizes(image.shape[axis]);
    return pixels;
  }

  /// Also chooses the numbers of threads and of parts.
  Sweep cut(const Plan& plan, const ConvStep& step) {
    const int64_t pixels = count_pixels(plan, step.out);
    const int64_t depth = panels_ != nullptr ? panels_->quads() : tap_count(step.axes);
    threads_ = machine_.threads_for_matmul(groups_, pixels, depth, group_outputs_);
    const int64_t quads = groups_ * group_bytes_ / kQuad;
    // The zero point is taken from the sums for all the taps at once, so none may be left out.
    SweepAxes axes = std::move(sweeps_of(plan, step.x, step.axes, false, Taps::All).front());
    const SweepPartition partition = SweepPartition::of(axes, threads_, kRowsPerJob, groups_ * group_panels_,
                                                        divide_up(group_outputs_, group_panels_));
    parts_ = partition.parts;
    return {std::move(axes),
            {.channels = quads,
             .padded_channels = quads,
             .depth = panels_ != nullptr ? group_bytes_ / kQuad : 1,
             .joins_taps = panels_ != nullptr,
             .most_positions = partition.most_positions}};
  }

  const float* unsigned_quads(const Context& context, int32_t zero) const {
    if (image_bytes_ == 0) return context.at<float>(x_);
    auto* copy = reinterpret_cast<uint8_t*>(context.scratch() + weights_.scratch_bytes());
    machine_.pool.for_each(threads_, true, [&](int64_t part, int /*thread*/) {
      const Range rows = Range::part(part, threads_, input_rows_);
      machine_.routines.integers->copy_rows({context.at<uint8_t>(x_) + rows.first * group_inputs_,
                                             rows.size(), group_inputs_, group_inputs_, 1, x_zero_.flip()},
                                            zero, copy + rows.first * group_bytes_, group_bytes_);
    });
    return reinterpret_cast<const float*>(copy);
  }

  /// A panel's columns within its group.
  Range columns_of(int64_t panel) const {
    const int64_t first = panel % group_panels_ * machine_.routines.panel_width;
    return {first, std::min(first + machine_.routines.panel_width, group_outputs_)};
  }

  void multiply(const Context& context, const IntegerRows& rows, const int8_t* weights,
                const IntegerResults& results, Range panels, std::byte* scratch) const {
    for (int64_t panel = panels.first; panel < panels.end;) {
      const int64_t group = panel / group_panels_;
      IntegerRows group_rows = rows;
      group_rows.in.first += group * group_bytes_ / kQuad;
      PanelMultiplier multiplier(machine_.routines, group_rows, panels_->quads(), results, scratch);
      for (; panel < std::min(panels.end, (group + 1) * group_panels_); ++panel) {
        const Range columns = columns_of(panel);
        multiplier.multiply(context, weights + panels_->offset(group, columns.first), weight_zero_,
                            {group * group_outputs_ + columns.first, group * group_outputs_ + columns.end});
      }
    }
  }

  void slide(const Context& context, const IntegerRows& rows, const int8_t* weights,
             const IntegerResults& results, Range panels, std::byte* scratch) const {
    for (int64_t panel = panels.first; panel < panels.end; ++panel) {
      const Range columns = columns_of(panel);
      IntegerRows channels = rows;
      channels.in.first += columns.first / kQuad;
      machine_.routines.integers->slide(
          {channels,
           {weights + columns.first, group_bytes_},
           weight_zero_.unless_zero(context, columns, reinterpret_cast<int32_t*>(scratch)),
           results.of_columns(columns.first, columns.size())});
    }
  }

  const Machine& machine_;
  const Weights& weights_;
  const IntegerPanels* panels_;
  Address x_;
  Address source_;
  ZeroPoints x_zero_;
  ZeroPoints weight_zero_;
  BoundRequantization requantization_;
  /// A depthwise convolution counts as one group here.
  int64_t groups_;
  int64_t group_inputs_;
  int64_t group_outputs_;
  /// What a group's channels take up in a pixel that the sweep reads.
  int64_t group_bytes_;
  int64_t group_panels_;
  /// One for each group of each pixel.
  int64_t input_rows_;
  int threads_ = 1;
  int64_t parts_ = 1;
  Sweep sweep_;
  size_t image_bytes_ = 0;
  size_t thread_bytes_ = 0;
};

Weights pack_depthwise_bytes(const Preparation& with, const View& view, const WeightLayout& layout,
                             uint8_t flip) {
  const Routines& routines = with.machine.routines;
  const int64_t stride = round_up(layout.groups, routines.lanes);
  const auto pack = [&routines, layout, stride, flip](const std::byte* from, std::byte* to) {
    for (const int64_t tap : layout.tap_offsets) {
      routines.integers->copy_rows(
          {reinterpret_cast<const uint8_t*>(from) + tap, 1, layout.groups, 0, layout.group_stride, flip}, 0,
          reinterpret_cast<uint8_t*>(std::exchange(to, to + stride)), stride);
    }
  };
  return {with, view, "depthwise bytes", {}, layout.tap_offsets.size() * stride, pack};
}

}  // namespace

TaskMaker prepare_quantized(const Preparation& with, const ConvStep& step) {
  const WeightLayout layout = layout_of(step);
  const uint8_t flip = flip_for(with.program, step.weights, DataType::Int8);
  std::optional<IntegerPanels> panels;
  if (!layout.is_depthwise()) panels.emplace(with.machine.routines, layout, flip);
  const Weights weights =
      panels ? panels->pack(with, step.weights) : pack_depthwise_bytes(with, step.weights, layout, flip);
  return [&machine = with.machine, &step, weights, panels](const Plan& plan) {
    return std::make_unique<IntegerConvTask>(machine, plan, step, weights, panels ? &*panels : nullptr);
  };
}

}  // namespace tickgraph::cpu
