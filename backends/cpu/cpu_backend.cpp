#include <thread>
#include <utility>

#include <tickgraph/backends/cpu/contractions/block_gemm.h>
#include <tickgraph/backends/cpu/contractions/sweep.h>
#include <tickgraph/backends/cpu/cpu_backend.h>
#include <tickgraph/backends/cpu/executor.h>
#include <tickgraph/backends/cpu/host/host_task.h>
#include <tickgraph/backends/cpu/routines.h>
#include <tickgraph/backends/cpu/thread_pool.h>
#include <tickgraph/base/os/memory.h>
#include <tickgraph/base/overloaded.h>
#include <tickgraph/base/stop.h>

namespace tickgraph::cpu {
namespace {

class CpuProgram final : public DeviceProgram {
 public:
  explicit CpuProgram(const Preparation& with)
      : machine_(with.machine), forks_(find_forks(with.program, machine_)) {
    for (StepId step = 0; step < std::ssize(with.program.steps); ++step) {
      poll_stop();
      const Overloaded prepare_work{
          [&](const HostStep&) { return prepare_host_step(with, step); },
          // The scheduler runs these itself.
          [](const BranchStep&) { return TaskMaker(); }, [](const LoopStep&) { return TaskMaker(); },
          [](const FailStep&) { return TaskMaker(); }, [&](const auto& work) { return prepare(with, work); }};
      const Work& work = with.program.steps[step].work;
      TaskMaker maker = std::visit(prepare_work, work);
      if (std::vector<Length> lengths = lengths_of(work); !lengths.empty())
        run_time_steps_.push_back({step, std::exchange(maker, nullptr), std::move(lengths), term_axes(work)});
      makers_.push_back(std::move(maker));
    }
  }

  std::unique_ptr<DevicePlan> bind(const Plan& plan) override {
    std::vector<std::unique_ptr<Task>> tasks;
    tasks.reserve(makers_.size());
    for (const TaskMaker& maker : makers_) {
      poll_stop(10'000);
      tasks.push_back(maker ? maker(plan) : nullptr);
    }
    return make_plan(plan, std::move(tasks), run_time_steps_, forks_, machine_);
  }

 private:
  const Machine& machine_;
  std::vector<Fork> forks_;
  std::vector<TaskMaker> makers_;
  std::vector<RunTimeStep> run_time_steps_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const BackendOptions& options)
      : pool_(options.threads),
        allocator_(host_resource(), options.memory_limit),
        machine_{routines(), pool_, allocator_, options.threads, options.precision} {}

  bool takes(const Program& program, const Work& work) const override {
    const auto is_float = [&](const View& view) { return program.type_of(view) == DataType::Float32; };
    const auto is_byte = [&](const View& view) {
      return program.type_of(view) == DataType::Int8 || program.type_of(view) == DataType::UInt8;
    };
    if (const auto* matmul = std::get_if<MatMulStep>(&work)) {
      if (is_byte(matmul->a)) return is_byte(matmul->b);
      if (suits_typed_matmul(program, *matmul)) return true;
      return is_float(matmul->out) && (is_float(matmul->b) || matmul->b.rank() == 2);
    }
    if (const auto* blocks = std::get_if<BlockMatMulStep>(&work))
      return is_float(blocks->out) && blocks->format.block_size % kBlockSizeGrain == 0;
    if (const auto* conv = std::get_if<ConvStep>(&work)) {
      if (!can_sweep(conv->axes, conv->transposed)) return false;
      if (is_byte(conv->x)) return !conv->transposed && !conv->epilogue.bias;
      // A depthwise convolution has few weights, and Winograd's method needs its own in Float32.
      return is_float(conv->out) &&
             (is_float(conv->weights) || (conv->groups < conv->x.shape.back().hint() &&
                                          !suits_winograd(machine_.routines, program, *conv)));
    }
    if (const auto* pool = std::get_if<PoolStep>(&work))
      return is_float(pool->out) && can_sweep(pool->axes, false);
    if (const auto* layer = std::get_if<RecurrentStep>(&work)) return is_float(layer->y);
    if (const auto* attention = std::get_if<AttentionStep>(&work))
      return is_float(attention->keys) && is_float(attention->out);
    if (const auto* top = std::get_if<TopKStep>(&work)) {
      // A kernel finds the one best entry of many short rows at once.
      const int64_t lanes = machine_.routines.lanes;
      return !top->values.shape.back().same(1) || top->x.shape.back().hint() >= 4 * lanes ||
             product(top->values.shape).hint() < lanes;
    }
    return std::holds_alternative<Kernel>(work) || std::holds_alternative<ScanStep>(work);
  }

  bool takes_run_time_sizes(const Work& /*work*/) const override { return true; }

  void adapt(Program& program, ConstantCache& /*constants*/) const override {
    for (const Fork& fork : find_forks(program, machine_)) hold_buffers(program, fork);
  }
  std::unique_ptr<DeviceProgram> compile(const Program& program, ConstantCache& constants) override {
    constexpr size_t kMostCachedBytes = 32 << 20;
    size_t weight_bytes = 0;
    for (const ProgramBuffer& buffer : program.buffers)
      weight_bytes += buffer.constant.defined() ? buffer.constant.bytes() : 0;
    return std::make_unique<CpuProgram>(
        Preparation{machine_, program, constants, weight_bytes > kMostCachedBytes});
  }
  std::unique_ptr<Queue> create_queue(Stream /*stream*/) override { return make_queue(allocator_); }
  Allocator& allocator() override { return allocator_; }

 private:
  ThreadPool pool_;
  Allocator allocator_;
  Machine machine_;
};

}  // namespace

DeviceInfo describe_device() {
  return {.description = text(std::thread::hardware_concurrency(), " hardware threads, ", routines().name),
          .memory_bytes = os::physical_memory_bytes()};
}

std::unique_ptr<Backend> create_backend(const BackendOptions& options) {
  return std::make_unique<CpuBackend>(options);
}

}  // namespace tickgraph::cpu
