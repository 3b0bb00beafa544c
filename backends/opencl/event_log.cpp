#include <tickgraph/backends/opencl/event_log.h>

namespace tickgraph::opencl {
namespace {

int64_t time_of(const EventHandle& event, cl_profiling_info moment) {
  return static_cast<int64_t>(query<cl_ulong>(clGetEventProfilingInfo, event.get(), moment));
}

}  // namespace

cl_event* EventLog::expect(StepId step, bool continues) {
  entries_.push_back({step, continues, steady_ns()});
  return entries_.back().event.out();
}

void EventLog::collect(Frame& frame) {
  if (entries_.empty()) return;
  // The device has a clock of its own. The moment of queueing is the one that both clocks see.
  int64_t to_host = INT64_MIN;
  for (const Entry& entry : entries_)
    to_host = std::max(to_host, entry.host_ns - time_of(entry.event, CL_PROFILING_COMMAND_QUEUED));

  Tally& tally = frame.tally;
  bool on_timeline = false;
  for (const Entry& entry : entries_) {
    const auto at = [&](cl_profiling_info moment) { return time_of(entry.event, moment) + to_host; };
    const int64_t start = at(CL_PROFILING_COMMAND_START);
    const int64_t end = at(CL_PROFILING_COMMAND_END);
    (entry.step == kNone ? tally.transfer_ns : tally.times[entry.step].inner_ns) +=
        static_cast<double>(end - start);
    if (entry.continues) {
      if (on_timeline) tally.events.back().end_ns = end;
      continue;
    }
    on_timeline = entry.step != kNone && tally.events.size() < frame.event_budget;
    if (on_timeline)
      tally.events.push_back(
          {entry.step, start, end, at(CL_PROFILING_COMMAND_QUEUED), at(CL_PROFILING_COMMAND_SUBMIT)});
  }
  entries_.clear();
}

}  // namespace tickgraph::opencl
