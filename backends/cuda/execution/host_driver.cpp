#include <array>

#include <tickgraph/backends/cuda/execution/run.h>
#include <tickgraph/memory/convert.h>
#include <tickgraph/program/scheduler.h>

namespace tickgraph::cuda {
namespace {

/// A failure on the device ends the walk with nothing in the tally: the status words bring it later.
class HostDriver {
 public:
  HostDriver(const PlacedPlan& placed, WeightTable& weights, Frame& frame)
      : placed_(placed),
        weights_(weights),
        program_(*placed.plan.program),
        context_(placed.program.context()),
        frame_(frame) {}

  bool drives(StepId step) const { return placed_.tasks.is_joined(step); }

  bool launch(StepId step) {
    const Work& work = program_.steps[step].work;
    const TaskPointer& task = placed_.tasks.by_step[step];
    if (task && weights_.is_paging() && !fetch_weights(step)) return false;
    if (const auto* host = std::get_if<HostStep>(&work))
      return task ? launch_custom(step, *host, *task) : run_on_host(step, *host);
    if (!task) return true;
    const int64_t start = frame_.timed ? steady_ns() : 0;
    launch_step(context_, program_, step, *task, placed_.launch);
    if (frame_.timed) frame_.tally.times[step].dispatch_ns += static_cast<double>(steady_ns() - start);
    // A loop with no condition reads nothing, and would count on past a failure.
    const bool may_have_failed = drives(step) || can_fail(work);
    return !may_have_failed || program_.steps[step].block == kMainBlock || read({}).has_value();
  }

  /// With no view, it only waits and looks for a failure.
  std::optional<int64_t> read(const View& view) {
    if (view && program_.is_constant(view)) {
      if (!read({})) return std::nullopt;
      return read_integer(program_.buffers[view.buffer].constant, placed_.plan.sizes(view.offset));
    }
    const volatile int64_t* answer = placed_.queue.signals().answer;
    const std::array<uint64_t, 4> arguments{argument(placed_.address(view)),
                                            view ? element_size(program_.type_of(view)) : 0,
                                            argument(placed_.launch.status), argument(answer)};
    launch_kernel(context_.builtins.peek, {}, placed_.launch.site, arguments);
    placed_.queue.wait(frame_.stop);
    if (weights_.is_paging()) weights_.end(frame_.tally);
    if (answer[0] != 0) return std::nullopt;
    return int64_t{answer[1]};
  }

  void write(const View& view, int64_t value) {
    const std::array arguments{argument(placed_.address(view)), static_cast<uint64_t>(value)};
    launch_kernel(context_.builtins.poke, {}, placed_.launch.site, arguments);
  }

 private:
  bool fetch_weights(StepId step) {
    try {
      weights_.place(placed_.tasks, step);
      return true;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::OutOfMemory) throw;
      frame_.tally.failure = Failure{step, kNone, error.code(), error.what()};
      return false;
    }
  }

  bool launch_custom(StepId step, const HostStep& host, const Task& task) {
    try {
      launch_step(context_, program_, step, task, placed_.launch);
    } catch (const Error& error) {
      frame_.tally.failure = Failure{step, host.node, error.code(), error.what()};
    }
    return !frame_.tally.failure;
  }

  Buffer on_device(const View& view, size_t bytes) const {
    return {.base = placed_.address(view), .size = bytes, .kind = MemoryKind::Device};
  }

  Tensor host_tensor(const View& view) const {
    return Tensor::allocate(program_.type_of(view), Shape(placed_.plan.sizes(view.shape)));
  }

  Tensor fetch(const View& view) {
    if (program_.is_constant(view)) {
      const Tensor& whole = program_.buffers[view.buffer].constant;
      const Tensor part = host_tensor(view);
      copy_elements(whole, placed_.plan.sizes(view.offset), part, 0, part.elements());
      return part;
    }
    Tensor tensor = host_tensor(view);
    placed_.queue.copy(on_device(view, tensor.bytes()), tensor.buffer(), tensor.bytes());
    frame_.tally.transfer_bytes += tensor.bytes();
    return tensor;
  }

  bool run_on_host(StepId step, const HostStep& host) {
    if (!read({})) return false;
    const int64_t start = steady_ns();
    std::vector<Value> inputs;
    std::vector<Value> outputs;
    inputs.reserve(host.inputs.size());
    outputs.reserve(host.outputs.size());
    for (const View& view : host.inputs) inputs.push_back(view ? Value(fetch(view)) : Value());
    for (const View& view : host.outputs) outputs.push_back(view ? Value(host_tensor(view)) : Value());
    const int64_t fetched = steady_ns();
    frame_.tally.failure = run_host_step(program_, step, inputs, outputs);
    if (frame_.tally.failure) return false;
    const int64_t computed = steady_ns();
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!host.outputs[i]) continue;
      const Tensor& result = outputs[i].tensor();
      placed_.queue.copy(result.buffer(), on_device(host.outputs[i], result.bytes()), result.bytes());
      frame_.tally.transfer_bytes += result.bytes();
    }
    if (frame_.timed) record_times(step, fetched, computed, steady_ns() - start);
    return true;
  }

  void record_times(StepId step, int64_t start, int64_t end, int64_t total_ns) {
    Tally& tally = frame_.tally;
    const auto copying_ns = static_cast<double>(total_ns - (end - start));
    tally.times[step].inner_ns += static_cast<double>(end - start);
    tally.times[step].dispatch_ns += copying_ns;
    tally.transfer_ns += copying_ns;
    if (tally.events.size() < frame_.event_budget) tally.events.push_back({step, start, end});
  }

  const PlacedPlan& placed_;
  WeightTable& weights_;
  const Program& program_;
  const Context& context_;
  Frame& frame_;
};

}  // namespace

void run_from_host(const PlacedPlan& placed, WeightTable& weights, Frame& frame) {
  HostDriver driver(placed, weights, frame);
  placed.staging.launch_opening(placed.launch.site, placed.timed());
  Scheduler(*placed.plan.program, driver, frame).run();
  placed.staging.launch_closing(placed.launch.site, placed.timed());
}

}  // namespace tickgraph::cuda
