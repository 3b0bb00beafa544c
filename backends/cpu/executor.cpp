#include <cstring>
#include <utility>

#include <tickgraph/backends/cpu/executor.h>
#include <tickgraph/backends/cpu/thread_pool.h>
#include <tickgraph/base/stop.h>
#include <tickgraph/program/scheduler.h>

namespace tickgraph::cpu {
namespace {

/// Holds the scratch memory that a session's plans take turns to use.
class CpuQueue final : public Queue {
 public:
  explicit CpuQueue(Allocator& allocator) : allocator_(allocator) {}

  Stream stream() const override { return nullptr; }
  void copy(const Buffer& from, const Buffer& to, size_t bytes) override {
    if (bytes > 0) std::memmove(to.data(), from.data(), bytes);
  }

  /// If it must grow, it takes `spare` bytes more.
  std::byte* scratch(size_t bytes, size_t spare = 0) {
    if (bytes > scratch_.size) {
      scratch_ = {};
      scratch_ = allocator_.allocate(AllocationShape::bytes(bytes + spare), nullptr, {"workspace"});
    }
    return scratch_.data();
  }

 private:
  Allocator& allocator_;
  Buffer scratch_;
};

/// Stands for each step of a fork but the first.
class NoOpTask final : public Task {
 public:
  void run(Context& /*context*/) const override {}
  std::string name() const override { return "in a chain"; }
};
const NoOpTask kNoOpTask;

class CpuPlan final : public DevicePlan {
 public:
  CpuPlan(const Plan& bound, std::vector<std::unique_ptr<Task>> step_tasks,
          std::span<const RunTimeStep> steps_without_task, std::span<const Fork> forks,
          const Machine& machine)
      : plan(bound), pool(machine.pool), tasks(std::move(step_tasks)), run_time_steps(steps_without_task) {
    for (const auto& task : tasks) one_by_one.push_back(task.get());
    forked = one_by_one;
    for (const Fork& fork : forks) {
      std::unique_ptr<Task> task = make_fork_task(fork, plan, machine, tasks);
      if (!task) continue;
      std::fill(&forked[fork.first], &forked[fork.last] + 1, &kNoOpTask);
      forked[fork.first] = tasks.emplace_back(std::move(task)).get();
    }
    for (const auto& task : tasks)
      if (task) scratch_bytes = std::max(scratch_bytes, task->scratch_bytes());
    buffers.reserve(plan.placements.size());
    for (BufferId buffer = 0; buffer < std::ssize(plan.placements); ++buffer)
      buffers.push_back({address_of(plan, buffer), plan.program->buffers[buffer].type == DataType::Bool});
  }

  std::unique_ptr<Executor> instantiate(Queue& queue) const override;
  std::string kernel_name(StepId step) const override {
    const Work& work = plan.program->steps[step].work;
    if (!tasks[step])
      return lengths_of(work).empty() ? "control" : text(kind_name(work), ", sized at run time");
    return tasks[step]->name() + (forked[step] != one_by_one[step] ? ", " + forked[step]->name() : "");
  }

  /// What the scheduler needs to read a selector, a condition or a limit.
  struct ControlBuffer {
    Address address;
    bool is_bool = false;
  };

  const Plan& plan;
  ThreadPool& pool;
  /// The steps', and then the forks'.
  std::vector<std::unique_ptr<Task>> tasks;
  std::span<const RunTimeStep> run_time_steps;
  /// What to run for each step: when steps are timed, and otherwise.
  std::vector<const Task*> one_by_one;
  std::vector<const Task*> forked;
  std::vector<ControlBuffer> buffers;
  size_t scratch_bytes = 0;
};

/// The scheduler's StepDriver.
class Driver {
 public:
  Driver(const CpuPlan& plan, std::span<const Task* const> tasks, Context& context, Frame& frame)
      : plan_(plan), tasks_(tasks), context_(context), frame_(frame) {}

  bool launch(StepId step) {
    try {
      tasks_[step]->run(context_);
    } catch (const Stopped&) {
      context_.failure = Failure::stopped(step);
    }
    if (!context_.failure) [[likely]]
      return true;
    frame_.tally.failure = std::exchange(context_.failure, std::nullopt);
    frame_.tally.failure->step = step;
    return false;
  }
  static bool drives(StepId /*step*/) { return false; }
  std::optional<int64_t> read(const View& view) const {
    return plan_.buffers[view.buffer].is_bool ? *element<uint8_t>(view) != 0 : *element<int64_t>(view);
  }
  void write(const View& view, int64_t value) const { *element<int64_t>(view) = value; }

 protected:
  Frame& frame() const { return frame_; }

 private:
  template <class T>
  T* element(const View& view) const {
    return context_.at<T>(plan_.buffers[view.buffer].address) + plan_.plan.sizes(view.offset);
  }

  const CpuPlan& plan_;
  std::span<const Task* const> tasks_;
  Context& context_;
  Frame& frame_;
};

/// Reads the clock once per step, so a step's time includes the few nanoseconds of getting to it.
class TimedDriver : public Driver {
 public:
  using Driver::Driver;

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the scheduler is a template.
  bool launch(StepId step) {
    const bool finished = Driver::launch(step);
    const auto now_ns = static_cast<double>(ticks_since(start_ticks_)) * ns_per_tick_;
    times_[step].inner_ns += now_ns - last_ns_;
    if (start_ns_ != 0) [[unlikely]]
      add_event(step, now_ns);
    last_ns_ = now_ns;
    return finished;
  }

 private:
  [[gnu::noinline]] void add_event(StepId step, double now_ns) {
    std::vector<StepEvent>& events = frame().tally.events;
    if (events.size() >= frame().event_budget) return;
    events.push_back(
        {step, start_ns_ + static_cast<int64_t>(last_ns_), start_ns_ + static_cast<int64_t>(now_ns)});
  }

  std::span<StepTime> times_ = frame().tally.times;
  double ns_per_tick_ = ns_per_tick();
  /// 0 without a timeline.
  int64_t start_ns_ = frame().event_budget > 0 ? steady_ns() : 0;
  uint64_t start_ticks_ = ticks();
  double last_ns_ = 0;
};

class CpuExecutor final : public Executor {
 public:
  CpuExecutor(const CpuPlan& plan, CpuQueue& queue)
      : plan_(plan), queue_(queue), bases_(kFirstSlotBase + plan.plan.slot_count()) {
    context_.bases = bases_.data();
    if (plan.run_time_steps.empty()) return;
    run_time_tasks_.emplace(plan.plan, plan.run_time_steps, [this](size_t bytes) {
      // What a growing length needs grows on every run.
      bases_[kScratchBase] = reinterpret_cast<uintptr_t>(queue_.scratch(bytes, bytes / 4));
    });
    run_time_tasks_->fill_in(own_one_by_one_ = plan.one_by_one);
    run_time_tasks_->fill_in(own_forked_ = plan.forked);
  }

  void start(Frame& frame) override {
    bases_[kScratchBase] = reinterpret_cast<uintptr_t>(queue_.scratch(plan_.scratch_bytes));
    for (size_t slot = 0; slot < frame.slots.size(); ++slot) {
      const Buffer* buffer = frame.slots[slot];
      bases_[kFirstSlotBase + slot] = buffer != nullptr ? reinterpret_cast<uintptr_t>(buffer->data()) : 0;
    }
    const ThreadPool::Region region(plan_.pool);
    frame.timed ? walk<TimedDriver>(frame) : walk<Driver>(frame);
  }

 private:
  template <StepDriver Walker>
  void walk(Frame& frame) {
    const auto& shared = frame.timed ? plan_.one_by_one : plan_.forked;
    const auto& own = frame.timed ? own_one_by_one_ : own_forked_;
    Walker driver(plan_, run_time_tasks_ ? own : shared, context_, frame);
    Scheduler(*plan_.plan.program, driver, frame).run();
  }

  const CpuPlan& plan_;
  CpuQueue& queue_;
  std::vector<uintptr_t> bases_;
  /// With those, the plan's lists of tasks are copied to take them.
  std::optional<RunTimeTasks> run_time_tasks_;
  std::vector<const Task*> own_one_by_one_;
  std::vector<const Task*> own_forked_;
  Context context_;
};

std::unique_ptr<Executor> CpuPlan::instantiate(Queue& queue) const {
  return std::make_unique<CpuExecutor>(*this, static_cast<CpuQueue&>(queue));
}

}  // namespace

std::unique_ptr<DevicePlan> make_plan(const Plan& plan, std::vector<std::unique_ptr<Task>> tasks,
                                      std::span<const RunTimeStep> run_time_steps,
                                      std::span<const Fork> forks, const Machine& machine) {
  return std::make_unique<CpuPlan>(plan, std::move(tasks), run_time_steps, forks, machine);
}

std::unique_ptr<Queue> make_queue(Allocator& allocator) { return std::make_unique<CpuQueue>(allocator); }

}  // namespace tickgraph::cpu
