#pragma once

#include <deque>

#include <tickgraph/backends/cpu/task.h>

namespace tickgraph::cpu {

/// A step with run-time Dims, which has no task in a plan.
struct RunTimeStep {
  StepId step = kNone;
  TaskMaker make;
  std::vector<Length> lengths;
  Dims term_axes;
};

/// One executor's tasks for those steps. Each reads its lengths when it runs, and follows them or is made
/// again if they have changed.
class RunTimeTasks {
 public:
  /// `reserve_scratch` gives the running session at least that much scratch memory.
  RunTimeTasks(const Plan& plan, std::span<const RunTimeStep> steps,
               std::function<void(size_t)> reserve_scratch);

  /// Puts them in their places in a list by step.
  void fill_in(std::span<const Task*> tasks) const;

 private:
  class Slot final : public Task {
   public:
    Slot(RunTimeTasks& owner, const RunTimeStep& step) : owner_(owner), step_(step) {}
    void run(Context& context) const override;
    std::string name() const override { return {}; }
    StepId step() const { return step_.step; }

   private:
    RunTimeTasks& owner_;
    const RunTimeStep& step_;
    /// The lengths that `task_` is for, or none. It is null if the step then has nothing to do.
    mutable std::vector<int64_t> made_for_;
    mutable std::unique_ptr<Task> task_;
  };

  /// The plan with each length as it was last read.
  Plan current_;
  bool sizes_are_stale_ = true;
  std::function<void(size_t)> reserve_scratch_;
  std::deque<Slot> slots_;
};

}  // namespace tickgraph::cpu
