#pragma once

#include <memory>
#include <string>
#include <vector>

#include <tickgraph/program/frame.h>

namespace tickgraph {

class Liveness;

/// What a profile says of one step of one plan.
struct StepInfo {
  /// The user's nodes whose work it does. The first gets its time. Empty for work on behalf of no node.
  std::vector<OriginId> origins;
  std::string kernel;
  /// As `float32[1, 64], float32[64, 8] -> float32[1, 8]`.
  std::string shapes;
  /// Per call.
  double flops = 0;
  double bytes = 0;
  /// It runs a reference kernel on the host.
  bool on_host = false;
  /// The bytes of the arena that hold live values while it runs.
  size_t arena_bytes = 0;
};
using StepInfos = std::vector<StepInfo>;

/// A plan that a timed run used, or a node that the session evaluated itself. `steps` is the same object
/// from run to run while the plan stays cached, and its entry i has the time `first_time + i`.
struct TimedPlan {
  std::shared_ptr<const StepInfos> steps;
  size_t first_time = 0;
};

struct MemorySample {
  int64_t at_ns = 0;
  size_t live_bytes = 0;
};

/// What the last run did, in the form that is cheapest to record. A copy stays valid for good.
struct RunTrace {
  /// Null before the first run.
  std::shared_ptr<const Liveness> liveness;
  /// For each region: how often control entered it, and a number that is highest for the latest entered
  /// among the branches of one node.
  std::vector<uint64_t> region_entries;
  std::vector<uint64_t> region_order;
  /// The node that failed or was next when the run stopped, or kNone.
  NodeId stopped_at = kNone;
  /// The programs that ran and the nodes that the session evaluated itself, for `NodeState::group`.
  std::vector<std::shared_ptr<const Program>> programs;
  std::vector<NodeId> evaluated_nodes;

  /// The rest is filled only if the run was timed.
  bool timed = false;
  uint64_t start_ticks = 0;
  int64_t wall_ns = 0;
  /// The part of the wall time that went to compiling and binding.
  int64_t plan_ns = 0;
  size_t transfer_bytes = 0;
  double transfer_ns = 0;
  size_t peak_bytes = 0;
  std::vector<TimedPlan> plans;
  std::vector<StepTime> times;
  /// With a timeline, on the clock of `steady_ns`. An event's `step` indexes `times`.
  int64_t start_ns = 0;
  std::vector<StepEvent> events;
  std::vector<MemorySample> memory;
};

}  // namespace tickgraph
