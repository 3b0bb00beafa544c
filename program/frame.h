#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <tickgraph/base/stop_signal.h>
#include <tickgraph/program/plan.h>

namespace tickgraph {

/// Why a plan ended early.
struct Failure {
  /// The step that did not finish. A stop between two trips names the LoopStep.
  StepId step = kNone;
  /// The node at fault, or kNone for the step's first.
  NodeId node = kNone;
  /// Cancelled stands for any stop that the StopSignal asked for.
  ErrorCode code = ErrorCode::RunFailed;
  /// The cause alone; the session names the node.
  std::string message;

  static Failure stopped(StepId step) { return {step, kNone, ErrorCode::Cancelled, {}}; }
  static Failure bad_index(StepId step, NodeId node, int64_t index, int64_t size) {
    return {step, node, ErrorCode::RunFailed,
            text("index ", index, " is out of range for an axis of size ", size)};
  }
  static Failure division_by_zero(StepId step, NodeId node) {
    return {step, node, ErrorCode::RunFailed, "integer division by zero"};
  }
};

/// One execution of a step, on the clock of `steady_ns`.
struct StepEvent {
  StepId step = kNone;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  /// When the host queued it and the driver submitted it, on devices that tell; else 0.
  int64_t queued_ns = 0;
  int64_t submitted_ns = 0;
  /// The thread or stream that ran it.
  int32_t track = 0;
};

/// One step's totals over a run.
struct StepTime {
  uint64_t calls = 0;
  /// In its own kernels.
  double inner_ns = 0;
  /// The host's time to launch or feed them.
  double dispatch_ns = 0;

  StepTime& operator+=(const StepTime& more) {
    calls += more.calls;
    inner_ns += more.inner_ns;
    dispatch_ns += more.dispatch_ns;
    return *this;
  }
};

/// What one execution of a plan did. It arrives sized, and the executor adds to it.
struct Tally {
  /// For each block but the main one, how often control entered it.
  std::vector<uint64_t> block_entries;
  /// For each step that is a BranchStep, the branch that it took last.
  std::vector<int32_t> last_branch;
  std::optional<Failure> failure;

  /// For each step of a timed run, its place in the run's trace. The executor leaves `calls` alone.
  std::span<StepTime> times;
  /// With a timeline, up to `Frame::event_budget` of them.
  std::vector<StepEvent> events;
  /// Copies between host and device.
  size_t transfer_bytes = 0;
  double transfer_ns = 0;
};

/// Everything that one execution of a plan is given.
struct Frame {
  /// As plan.h orders them. The arena is the device's memory. Any input or output may be the host's or the
  /// device's, may have moved since the last execution, and is aligned only to its element size. One with
  /// run-time sizes may be shorter than the plan allows for.
  std::span<const Buffer* const> slots;
  StopSignal& stop;
  Tally& tally;
  bool timed = false;
  size_t event_budget = 0;
};

}  // namespace tickgraph
