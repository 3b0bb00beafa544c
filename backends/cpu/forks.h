#pragma once

#include <tickgraph/backends/cpu/task.h>

/// Runs independent stretches of a block side by side, where the steps are too small to be split themselves.
namespace tickgraph::cpu {

/// The steps from `first` to `last`, none of which can fail, divided into chains that share no written
/// buffer.
struct Fork {
  StepId first = kNone;
  StepId last = kNone;
  std::vector<std::vector<StepId>> chains;
};

/// Those that are estimated to pay at the program's hinted sizes. None on one thread.
std::vector<Fork> find_forks(const Program& program, const Machine& machine);
/// Keeps the chains' buffers apart in the arena.
void hold_buffers(Program& program, const Fork& fork);
/// Runs the whole fork, given every step's task. Null if it does not pay at these sizes.
std::unique_ptr<Task> make_fork_task(const Fork& fork, const Plan& plan, const Machine& machine,
                                     std::span<const std::unique_ptr<Task>> tasks);

}  // namespace tickgraph::cpu
