#include <utility>

#include <tickgraph/base/fork.h>
#include <tickgraph/base/stop.h>
#include <tickgraph/base/stop_signal.h>
#include <tickgraph/base/thread_state.h>

namespace tickgraph {

StopScope::StopScope(StopSignal* signal, Role role) {
  ThreadState& self = thread_state();
  outer_signal_ = std::exchange(self.stop, signal);
  outer_is_helper_ = std::exchange(self.is_helper, role == Role::Helper);
}

StopScope::~StopScope() {
  ThreadState& self = thread_state();
  self.stop = outer_signal_;
  self.is_helper = outer_is_helper_;
}

StopSignal* StopScope::current() { return thread_state().stop; }

bool stop_requested() {
  let_fork_through();
  ThreadState& self = thread_state();
  self.cycles_since_poll = 0;
  return self.stop != nullptr && (self.is_helper ? self.stop->stopped() : self.stop->requested_by_now());
}

void poll_stop() {
  if (stop_requested()) throw Stopped();
}

void poll_stop(int64_t cycles) {
  constexpr int64_t kCyclesPerPoll = 500'000;
  int64_t& total = thread_state().cycles_since_poll;
  total += cycles;
  if (total >= kCyclesPerPoll) poll_stop();
}

}  // namespace tickgraph
