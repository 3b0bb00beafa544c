#include <utility>

#include <tickgraph/backends/cpu/contractions/bf16_gemm.h>
#include <tickgraph/backends/cpu/contractions/sweep.h>
#include <tickgraph/backends/cpu/contractions/weights.h>
#include <tickgraph/backends/cpu/contractions/winograd_task.h>
#include <tickgraph/backends/cpu/thread_pool.h>
#include <tickgraph/base/checked.h>

namespace tickgraph::cpu {
namespace {

/// What a box of a window that keeps channels apart may take of the cache, in floats.
constexpr int64_t kChannelWindowFloats = 16'384;

/// Runs the boxes of a window's sweeps, each in one job or several.
class SweepTask : public Task {
 public:
  size_t scratch_bytes() const override {
    return shared_bytes_ + (copy_bytes_ + panel_bytes_) * machine_.seats(threads_);
  }

 protected:
  SweepTask(const Machine& machine, const Plan& plan, const View& x, const View& out,
            const Epilogue& epilogue, const Weights* weights)
      : machine_(machine),
        weights_(weights),
        x_(address_of(plan, x)),
        out_(address_of(plan, out)),
        epilogue_(plan, epilogue),
        inputs_(plan.sizes(x.shape.back())),
        outputs_(plan.sizes(out.shape.back())),
        shared_bytes_(weights != nullptr ? weights->scratch_bytes() : 0) {
    for (size_t axis = 0; axis + 1 < out.rank(); ++axis) pixels_ *= plan.sizes(out.shape[axis]);
  }

  /// The boxes may be made smaller for `threads_`, who may also divide the `panels` of each box.
  void add_sweeps(std::vector<SweepAxes> sweeps, Sweep::Options options, int64_t panels) {
    partition_ = SweepPartition::of(sweeps.front(), threads_, options.most_positions, panels,
                                    divide_up(outputs_, panels));
    options.most_positions = partition_.most_positions;
    for (SweepAxes& axes : sweeps)
      copy_bytes_ = std::max(copy_bytes_, sweeps_.emplace_back(std::move(axes), options).copy_bytes());
  }

  /// Calls `body(box, results, part, panel)`, with the results of all the channels and the thread's panel.
  template <class Body>
  void for_each_box(const Context& context, const Body& body) const {
    const int64_t parts = partition_.parts;
    for (const Sweep& sweep : sweeps_) {
      machine_.pool.for_each(sweep.boxes() * parts, threads_ > 1, [&](int64_t job, int thread) {
        auto* copy = reinterpret_cast<float*>(context.scratch() + shared_bytes_ +
                                              thread * (copy_bytes_ + panel_bytes_));
        const Sweep::Box box = sweep.open(job / parts, context.at<float>(x_), copy, machine_.routines);
        Results results = epilogue_.results(context, box.out_first * outputs_);
        results.rows = box.rows;
        results.line_length = box.line_length;
        results.columns = outputs_;
        results.out = {context.at<float>(out_) + box.out_first * outputs_, box.out_stride * outputs_,
                       box.out_line_stride * outputs_};
        results.addend = {results.addend.first, results.out.stride, results.out.line_stride};
        body(box, results, job % parts, displaced(copy, static_cast<int64_t>(copy_bytes_)));
      });
    }
  }

  const Machine& machine_;
  const Weights* weights_;
  Address x_;
  Address out_;
  BoundEpilogue epilogue_;
  int64_t inputs_;
  int64_t outputs_;
  int64_t pixels_ = 1;
  int threads_ = 1;
  std::vector<Sweep> sweeps_;
  SweepPartition partition_;
  /// Room for each thread to widen weights in, or to round its rows in.
  size_t panel_bytes_ = 0;

 private:
  size_t shared_bytes_;
  size_t copy_bytes_ = 0;
};

/// A matmul whose rows are the windows themselves.
class ConvTask final : public SweepTask {
 public:
  ConvTask(const Machine& machine, const Plan& plan, const ConvStep& step, const Weights& weights)
      : SweepTask(machine, plan, step.x, step.out, step.epilogue, &weights),
        source_(address_of(plan, step.weights)),
        groups_(step.groups),
        group_inputs_(inputs_ / groups_),
        group_outputs_(outputs_ / groups_),
        depth_(group_inputs_ * tap_count(step.axes)),
        group_panels_(divide_up(group_outputs_, machine.routines.panel_width)) {
    threads_ = machine.threads_for_matmul(groups_, pixels_, depth_, group_outputs_);
    add_sweeps(sweeps_of(plan, step.x, step.axes, step.transposed),
               {.channels = inputs_,
                .padded_channels = inputs_,
                .depth = group_inputs_,
                .joins_taps = true,
                .most_positions = kRowsPerJob},
               groups_ * group_panels_);
    if (weights.halves() != nullptr)
      panel_bytes_ = round_up(depth_ * machine.routines.panel_width * sizeof(float), kBufferAlignment);
  }

  void run(Context& context) const override {
    const Routines& routines = machine_.routines;
    const auto* weights = weights_->get<std::byte>(context, source_);
    const int64_t padded_outputs = round_up(group_outputs_, routines.lanes);
    for_each_box(context, [&](const Sweep::Box& box, const Results& results, int64_t part, float* scratch) {
      const Range panels = Range::part(part, partition_.parts, groups_ * group_panels_);
      for (int64_t panel = panels.first; panel < panels.end;) {
        const int64_t group = panel / group_panels_;
        const int64_t end = std::min(panels.end, (group + 1) * group_panels_);
        const int64_t column = (panel - group * group_panels_) * routines.panel_width;
        const int64_t columns = std::min((end - panel) * routines.panel_width, group_outputs_ - column);
        multiply_panels(routines,
                        {.in = {box.in.first + group * group_inputs_, box.in.stride, box.in.line_stride},
                         .depth_runs = box.depth_runs,
                         .depth = depth_,
                         .is_last = partition_.parts > 1 && end == panels.end,
                         .results = results.of_columns(group * group_outputs_ + column, columns)},
                        *weights_, weights, (group * padded_outputs + column) * depth_, scratch);
        panel = end;
      }
    });
  }
  std::string name() const override { return "direct convolution"; }

 private:
  Address source_;
  int64_t groups_;
  int64_t group_inputs_;
  int64_t group_outputs_;
  int64_t depth_;
  int64_t group_panels_;
};

/// As ConvTask, for one group. Each job rounds its windows to rows of bf16 first.
class Bf16ConvTask final : public SweepTask {
 public:
  Bf16ConvTask(const Machine& machine, const Plan& plan, const ConvStep& step, const Weights& weights)
      : SweepTask(machine, plan, step.x, step.out, step.epilogue, &weights),
        depth_(inputs_ * tap_count(step.axes)) {
    // A box's rounded rows should leave half of the second cache to the weights.
    constexpr int64_t kMostRounded = 1 << 19;
    constexpr int64_t kFewestPositions = 32;
    const Routines& routines = machine.routines;
    threads_ = machine.threads_for_matmul(1, pixels_, bf16_cost_depth(routines, depth_), outputs_);
    add_sweeps(sweeps_of(plan, step.x, step.axes, false, Taps::All),
               {.channels = inputs_,
                .padded_channels = inputs_,
                .depth = inputs_,
                .joins_taps = true,
                .most_positions = std::clamp(kMostRounded / depth_, kFewestPositions, kRowsPerJob)},
               divide_up(outputs_, routines.panel_width));
    panel_bytes_ = round_up(bf16_row_bytes(routines, std::min(pixels_, partition_.most_positions), depth_),
                            kBufferAlignment);
  }

  void run(Context& context) const override {
    const Routines& routines = machine_.routines;
    for_each_box(context, [&](const Sweep::Box& box, const Results& results, int64_t part, float* scratch) {
      const Range columns = Range::part(part, partition_.parts, outputs_, routines.panel_width);
      const Gemm gemm{.in = box.in,
                      .depth_runs = box.depth_runs,
                      .depth = depth_,
                      .streams = true,
                      .is_last = partition_.parts > 1,
                      .results = results.of_columns(columns.first, columns.size())};
      round_rows(routines, gemm, scratch);
      multiply_rounded(routines, gemm, scratch, weights_->get<float>(context, {}), columns.first);
    });
  }
  std::string name() const override { return "bf16 convolution"; }

 private:
  int64_t depth_;
};

/// Without AMX, or with few weights, the copy of the windows costs more than bf16 gains.
bool suits_bf16(const Preparation& with, const ConvStep& step, const WeightLayout& layout) {
  constexpr int64_t kLeastSide = 32;
  return with.machine.routines.has_bf16_tiles && rounds_to_bf16(with, step.weights) && !step.transposed &&
         step.groups == 1 && layout.rows() >= kLeastSide && layout.columns >= kLeastSide;
}

/// Turns each of the first `count` divisors into one for each window along the axis, by how many of its cells
/// count towards an average.
void spread_divisors(float* divisors, int64_t count, const Plan& plan, const op::WindowAxis& axis,
                     int64_t extent, op::PoolKind kind) {
  const int64_t pad = plan.sizes(axis.pad_before);
  const bool padded = kind == op::PoolKind::AverageWithPadding;
  const int64_t low = padded ? -pad : 0;
  const int64_t high = extent + (padded ? plan.sizes(axis.pad_after) : 0);
  const int64_t windows = plan.sizes(axis.output);
  for (int64_t outer = count; outer-- > 0;) {
    const float divisor = divisors[outer];
    for (int64_t window = 0; window < windows; ++window) {
      const int64_t first = window * axis.stride - pad;
      const auto taps_before = [&](int64_t cell) {
        if (cell <= first) return int64_t{0};
        const bool is_past_all = cell > first + (axis.kernel - 1) * axis.dilation;
        return is_past_all ? axis.kernel : divide_up(cell - first, axis.dilation);
      };
      divisors[outer * windows + window] = divisor * static_cast<float>(taps_before(high) - taps_before(low));
    }
  }
}

/// A pool, or a convolution whose groups each map 1, 2 or 4 channels to as many.
class ChannelWindowTask final : public SweepTask {
 public:
  ChannelWindowTask(const Machine& machine, const Plan& plan, const ConvStep& step, const Weights& weights)
      : SweepTask(machine, plan, step.x, step.out, step.epilogue, &weights),
        group_(inputs_ / step.groups),
        source_(address_of(plan, step.weights)) {
    cut(sweeps_of(plan, step.x, step.axes, step.transposed), tap_count(step.axes));
  }

  ChannelWindowTask(const Machine& machine, const Plan& plan, const PoolStep& step)
      : SweepTask(machine, plan, step.x, step.out, {}, nullptr),
        kind_(step.kind == op::PoolKind::Max ? Kind::Max : Kind::Sum) {
    cut(sweeps_of(plan, step.x, step.axes, false), tap_count(step.axes));
    if (kind_ == Kind::Max) return;
    divisors_ = machine.allocator.tensor(DataType::Float32, {pixels_}, nullptr, {"a pool's divisors"});
    int64_t count = plan.sizes(step.x.shape[0]);
    std::fill_n(divisors_.data<float>(), count, 1);
    for (size_t i = 0; i < step.axes.size(); count *= plan.sizes(step.axes[i++].output)) {
      spread_divisors(divisors_.data<float>(), count, plan, step.axes[i], plan.sizes(step.x.shape[1 + i]),
                      step.kind);
    }
  }

  void run(Context& context) const override {
    const float* weights = weights_ != nullptr ? weights_->get<float>(context, source_) : nullptr;
    for_each_box(context, [&](const Sweep::Box& box, const Results& results, int64_t /*part*/,
                              float* /*panel*/) {
      const float* divisors = kind_ == Kind::Sum ? divisors_.data<float>() + box.out_first : nullptr;
      machine_.routines.slide(
          {kind_, box.in, box.depth_runs, weights, {divisors, box.out_stride, box.out_line_stride}, results});
    });
  }
  std::string name() const override {
    if (weights_ == nullptr) return "pool";
    return group_ == 1 ? "depthwise convolution" : "convolution of small groups";
  }

 private:
  using Kind = ChannelWindow::Kind;

  void cut(std::vector<SweepAxes> sweeps, int64_t taps) {
    const int64_t padded = round_up(inputs_, machine_.routines.lanes);
    threads_ = machine_.threads_for(static_cast<double>(pixels_ * (taps * group_ + 2) * padded) /
                                    machine_.routines.lanes);
    const int64_t fits = std::max<int64_t>(kRowsPerJob, kChannelWindowFloats / padded);
    add_sweeps(std::move(sweeps),
               {.channels = inputs_,
                .padded_channels = padded,
                .depth = group_,
                .padding = kind_ == Kind::Max ? Results().low : 0,
                .most_positions = fits},
               1);
  }

  Kind kind_ = Kind::Weighted;
  int64_t group_ = 1;
  Address source_;
  /// One for each pixel of an average.
  Tensor divisors_;
};

/// Whether several groups had better share each vector, which one alone would leave partly empty.
bool has_small_groups(const Preparation& with, const ConvStep& step, const WeightLayout& layout) {
  return !step.transposed && step.groups > 1 && with.program.type_of(step.weights) == DataType::Float32 &&
         layout.depth == layout.columns && (layout.depth == 2 || layout.depth == 4) &&
         layout.depth < with.machine.routines.lanes;
}

bool is_pointwise(const ConvStep& step) {
  for (size_t i = 0; i < step.axes.size(); ++i)
    if (!step.axes[i].is_identity(step.x.shape[1 + i])) return false;
  return step.groups == 1;
}

MatMulStep as_matmul(const ConvStep& step) {
  const Dim pixels = product(std::span(step.out.shape).first(step.out.rank() - 1));
  const auto by_pixel = [&](const View& view) {
    return view ? View{view.buffer, view.offset, {pixels, view.shape.back()}, {view.shape.back(), 1}} : view;
  };
  const View& weights = step.weights;
  const size_t in = step.transposed ? 0 : 1;
  MatMulStep matmul{by_pixel(step.x),
                    {weights.buffer,
                     weights.offset,
                     {weights.shape[in], weights.shape[1 - in]},
                     {weights.strides[in], weights.strides[1 - in]}},
                    by_pixel(step.out),
                    step.epilogue};
  if (step.x_zero) matmul.a_zero = with_axis(step.x_zero, 0, pixels);
  matmul.b_zero = step.weight_zero;
  matmul.requantization = step.requantization;
  matmul.epilogue.addend = by_pixel(step.epilogue.addend);
  return matmul;
}

}  // namespace

TaskMaker prepare(const Preparation& with, const ConvStep& step) {
  if (step.is_planar) return prepare_planar(with, step);
  if (is_pointwise(step)) return prepare(with, as_matmul(step));
  if (!is_float(with.program.type_of(step.x))) return prepare_quantized(with, step);
  const Machine& machine = with.machine;
  WeightLayout layout = layout_of(step);
  if (layout.is_depthwise()) {
    layout.columns = std::exchange(layout.groups, 1);
    layout.column_stride = layout.group_stride;
    const Weights weights = pack_panels(with, step.weights, layout, layout.columns, step.epilogue.scale);
    if (TaskMaker in_place = prepare_depthwise(machine, step, weights)) return in_place;
    return [&machine, &step, weights](const Plan& plan) {
      return std::make_unique<ChannelWindowTask>(machine, plan, step, weights);
    };
  }
  if (has_small_groups(with, step, layout)) {
    layout.columns *= std::exchange(layout.groups, 1);
    return
        [&machine, &step,
         weights = pack_panels(with, step.weights, layout, layout.columns, step.epilogue.scale)](
            const Plan& plan) { return std::make_unique<ChannelWindowTask>(machine, plan, step, weights); };
  }
  if (TaskMaker overlap_add = prepare_overlap_add(with, step, layout)) return overlap_add;
  if (suits_bf16(with, step, layout)) {
    return [&machine, &step, pairs = pack_pairs(with, step.weights, layout, step.epilogue.scale)](
               const Plan& plan) { return std::make_unique<Bf16ConvTask>(machine, plan, step, pairs); };
  }
  const int64_t width = machine.routines.panel_width;
  return (step.axes.size() == 1 ? prefer_winograd_segments : prefer_winograd_squares)(
      with, step,
      [&machine, &step, weights = pack_panels(with, step.weights, layout, width, step.epilogue.scale)](
          const Plan& plan) { return std::make_unique<ConvTask>(machine, plan, step, weights); });
}

TaskMaker prepare(const Preparation& with, const PoolStep& step) {
  return [&machine = with.machine, &step](const Plan& plan) -> std::unique_ptr<Task> {
    if (std::unique_ptr<Task> task = make_line_task(machine, plan, step)) return task;
    return std::make_unique<ChannelWindowTask>(machine, plan, step);
  };
}

}  // namespace tickgraph::cpu
