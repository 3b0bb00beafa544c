#include <tickgraph/backends/cpu/contractions/weights.h>
#include <tickgraph/backends/cpu/thread_pool.h>
#include <tickgraph/base/checked.h>

namespace tickgraph::cpu {
namespace {

/// Shorter lines would leave most of a routine's tile empty.
constexpr int64_t kShortestLine = 5;
constexpr int64_t kMostCachedFloats = 128 << 10;

/// One or two spatial axes, a line of the output at a time.
class DepthwiseTask final : public Task {
 public:
  DepthwiseTask(const Machine& machine, const Plan& plan, const ConvStep& step, const Weights& weights,
                DepthwiseRoutine routine)
      : pool_(machine.pool),
        weights_(weights),
        routine_(routine),
        x_(address_of(plan, step.x)),
        source_(address_of(plan, step.weights)),
        out_(address_of(plan, step.out)),
        epilogue_(plan, step.epilogue),
        channels_(plan.sizes(step.x.shape.back())),
        down_(step.axes.size() == 2 ? bind(plan, step, 0) : Axis()),
        across_(bind(plan, step, step.axes.size() - 1)),
        lines_(plan.sizes(step.x.shape[0]) * down_.outputs),
        line_weights_(across_.kernel * round_up(channels_, machine.routines.lanes)) {
    const int64_t vectors = lines_ * across_.outputs * down_.kernel * line_weights_ / machine.routines.lanes;
    parts_ = std::min<int64_t>(lines_, machine.threads_for(static_cast<double>(vectors)));
  }

  void run(Context& context) const override {
    const auto* weights = weights_.get<float>(context, source_);
    pool_.for_each(parts_, true, [&](int64_t part, int /*thread*/) {
      const Range lines = Range::part(part, parts_, lines_);
      for (int64_t line = lines.first; line < lines.end; ++line) convolve(context, weights, line);
    });
  }
  std::string name() const override { return "depthwise convolution in place"; }
  size_t scratch_bytes() const override { return weights_.scratch_bytes(); }

 private:
  struct Axis {
    int64_t inputs = 1;
    int64_t outputs = 1;
    int64_t kernel = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t pad = 0;
  };
  static Axis bind(const Plan& plan, const ConvStep& step, size_t index) {
    const op::WindowAxis& axis = step.axes[index];
    return {
        plan.sizes(step.x.shape[1 + index]), plan.sizes(axis.output), axis.kernel, axis.stride, axis.dilation,
        plan.sizes(axis.pad_before)};
  }

  void convolve(const Context& context, const float* weights, int64_t line) const {
    const int64_t top = line % down_.outputs * down_.stride - down_.pad;
    const int64_t first_tap = std::clamp<int64_t>(divide_up(-top, down_.dilation), 0, down_.kernel);
    const int64_t end_tap =
        std::clamp(divide_up(down_.inputs - top, down_.dilation), first_tap, down_.kernel);
    const int64_t first_line =
        line / down_.outputs * down_.inputs + (first_tap < end_tap ? top + first_tap * down_.dilation : 0);
    const int64_t line_floats = across_.inputs * channels_;
    const int64_t out_first = line * across_.outputs * channels_;
    Results results = epilogue_.results(context, out_first);
    results.rows = across_.outputs;
    results.columns = channels_;
    results.out = {context.at<float>(out_) + out_first};
    routine_(
        {.in = {context.at<float>(x_) + first_line * line_floats, channels_, line_floats * down_.dilation},
         .lines = end_tap - first_tap,
         .pixels = across_.inputs,
         .pad_before = across_.pad,
         .weights = weights + first_tap * line_weights_,
         .streams = lines_ * across_.outputs * channels_ > kMostCachedFloats,
         .results = results});
  }

  ThreadPool& pool_;
  const Weights& weights_;
  DepthwiseRoutine routine_;
  Address x_;
  Address source_;
  Address out_;
  BoundEpilogue epilogue_;
  int64_t channels_;
  Axis down_;
  Axis across_;
  int64_t lines_;
  int64_t line_weights_;
  int64_t parts_ = 1;
};

}  // namespace

TaskMaker prepare_depthwise(const Machine& machine, const ConvStep& step, const Weights& weights) {
  if (step.transposed || step.axes.empty() || step.axes.size() > 2) return nullptr;
  const op::WindowAxis& across = step.axes.back();
  const DepthwiseRoutine routine = machine.routines.depthwise(across.kernel, across.stride);
  if (routine == nullptr || across.dilation != 1 || across.output.hint() < kShortestLine) return nullptr;
  // Only the widest vectors have masks. Without them a part of one is slow to load, so few channels are
  // better copied to whole vectors once.
  constexpr int64_t kMaskedLanes = 16;
  const int64_t lanes = machine.routines.lanes;
  if (lanes < kMaskedLanes && step.groups % lanes != 0 && step.groups < 2 * lanes) return nullptr;
  return [&machine, &step, weights, routine](const Plan& plan) {
    return std::make_unique<DepthwiseTask>(machine, plan, step, weights, routine);
  };
}

}  // namespace tickgraph::cpu
