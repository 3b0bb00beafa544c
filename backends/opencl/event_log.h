#pragma once

#include <tickgraph/backends/opencl/driver.h>
#include <tickgraph/program/frame.h>

namespace tickgraph::opencl {

/// The events of a timed run's commands, kept until they have finished and can be read.
class EventLog {
 public:
  /// Where the command about to be queued should put its event. A `step` of kNone is a transfer. A command
  /// that `continues` the one before belongs to the same execution of its step.
  cl_event* expect(StepId step, bool continues = false);
  /// Adds all events to the frame's tally and forgets them. Their commands must have finished.
  void collect(Frame& frame);
  void clear() { entries_.clear(); }

 private:
  struct Entry {
    StepId step = kNone;
    bool continues = false;
    int64_t host_ns = 0;
    EventHandle event;
  };
  std::vector<Entry> entries_;
};

}  // namespace tickgraph::opencl
