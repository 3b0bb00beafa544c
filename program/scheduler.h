#pragma once

#include <concepts>

#include <tickgraph/program/frame.h>

namespace tickgraph {

/// What the scheduler needs of a device.
///
/// - `launch(step)` runs or queues a step. It returns false after putting a failure in the tally.
/// - `drives(step)` says that the device runs this branch or loop itself, and counts what happens inside;
///   it is then launched like any other step.
/// - `read(view)` waits for and gives a one-element Bool or Int64, or nothing after a failure.
/// - `write(view, value)` sets a one-element Int64, in order with the launches.
template <class T>
concept StepDriver = requires(T driver, StepId step, const View& view, int64_t value) {
  { driver.launch(step) } -> std::same_as<bool>;
  { driver.drives(step) } -> std::same_as<bool>;
  { driver.read(view) } -> std::same_as<std::optional<int64_t>>;
  driver.write(view, value);
};

/// Walks a program's blocks on the host: takes branches, repeats loops, counts entries and watches the
/// stop signal. It is a template so that a step on the CPU costs one indirect call.
template <StepDriver Driver>
class Scheduler {
 public:
  Scheduler(const Program& program, Driver& driver, Frame& frame)
      : program_(program), driver_(driver), frame_(frame) {}

  /// False if it ended early, with the reason in the tally.
  bool run(BlockId block = kMainBlock) {
    for (const StepId step : program_.blocks[block].steps) {
      if (frame_.stop.requested()) return give_up(Failure::stopped(step));
      if (!run_step(step)) return false;
    }
    return true;
  }

 private:
  bool run_step(StepId step) {
    const Work& work = program_.steps[step].work;
    if (const auto* branch = std::get_if<BranchStep>(&work); branch && !driver_.drives(step))
      return run_branch(step, *branch);
    if (const auto* loop = std::get_if<LoopStep>(&work); loop && !driver_.drives(step))
      return run_loop(step, *loop);
    if (const auto* invalid = std::get_if<FailStep>(&work))
      return give_up({step, kNone, invalid->code, invalid->message});
    return driver_.launch(step);
  }

  bool run_branch(StepId step, const BranchStep& branch) {
    const std::optional<int64_t> taken = driver_.read(branch.selector);
    if (!taken) return false;
    frame_.tally.last_branch[step] = static_cast<int32_t>(*taken);
    return enter(branch.branches[*taken]);
  }

  bool run_loop(StepId step, const LoopStep& loop) {
    const std::optional<int64_t> limit = loop.limit ? driver_.read(loop.limit) : INT64_MAX;
    if (!limit) return false;
    for (int64_t trip = 0;; ++trip) {
      driver_.write(loop.trip, trip);
      if (trip >= *limit) return true;
      const std::optional<int64_t> condition = loop.condition ? driver_.read(loop.condition) : 1;
      if (!condition || *condition == 0) return condition.has_value();
      if (frame_.stop.requested()) return give_up(Failure::stopped(step));
      if (!enter(loop.body)) return false;
    }
  }

  bool enter(BlockId block) {
    ++frame_.tally.block_entries[block];
    return run(block);
  }

  bool give_up(Failure failure) {
    frame_.tally.failure = std::move(failure);
    return false;
  }

  const Program& program_;
  Driver& driver_;
  Frame& frame_;
};

/// Runs a HostStep's reference kernel on host copies of its views, in order. Gives the failure, if any.
std::optional<Failure> run_host_step(const Program& program, StepId step, std::span<Value> inputs,
                                     std::span<Value> outputs);

}  // namespace tickgraph
