#include <thread>
#include <utility>

#include <tickgraph/base/clock.h>
#include <tickgraph/base/error.h>
#include <tickgraph/base/fork.h>
#include <tickgraph/base/os/process.h>
#include <tickgraph/base/thread_state.h>

namespace tickgraph {
namespace {

constexpr std::chrono::microseconds kForkNap(50);
/// A thread that is stuck in a driver must not hang the host's fork, which may only be going to exec.
constexpr int64_t kLongestForkDelayNs = 10'000'000'000;

/// From `before_fork` to the child, which is a copy of the same thread.
constinit thread_local bool gave_up_waiting = false;

std::atomic<int>& count_of(const ThreadState& thread) {
  auto& counts = process_state().delaying;
  return counts[thread.id % counts.size()].threads;
}

/// Each side announces itself before it looks for the other, so at least one sees the other.
void start_delaying(const ThreadState& thread) {
  const std::atomic<int>& forks = process_state().forks_waiting;
  for (++count_of(thread); forks != 0; ++count_of(thread)) {
    --count_of(thread);
    while (forks != 0) std::this_thread::sleep_for(kForkNap);
  }
}

void before_fork() {
  ProcessState& process = process_state();
  ++process.forks_waiting;
  const int64_t deadline = steady_ns() + kLongestForkDelayNs;
  gave_up_waiting = false;
  for (const ProcessState::Count& count : process.delaying) {
    while (count.threads != 0 && !gave_up_waiting) {
      std::this_thread::sleep_for(kForkNap);
      gave_up_waiting = steady_ns() > deadline;
    }
  }
}

void after_fork_in_parent() { --process_state().forks_waiting; }

void after_fork_in_child() {
  ProcessState& process = process_state();
  for (ProcessState::Count& count : process.delaying) count.threads = 0;
  process.forks_waiting = 0;
  ++process.generation;
  process.forking_thread_id = thread_state().id;
  process.first_own_thread_id = process.next_thread_id;
  if (gave_up_waiting) process.is_consistent = false;
}

}  // namespace

void watch_forks() { os::on_fork(before_fork, after_fork_in_parent, after_fork_in_child); }

uint32_t fork_generation() { return process_state().generation; }

void expect_clean_fork() {
  if (process_state().is_consistent) return;
  fail(ErrorCode::Unsupported, "this process was forked while another thread was busy in tickgraph for over ",
       kLongestForkDelayNs / 1'000'000'000, " s, so it cannot use tickgraph");
}

void ForkDelay::begin() {
  ThreadState& self = thread_state();
  if (self.fork_delays++ == 0) start_delaying(self);
}

void ForkDelay::end() {
  ThreadState& self = thread_state();
  if (--self.fork_delays == 0) --count_of(self);
}

void let_fork_through() {
  if (process_state().forks_waiting.load(std::memory_order_relaxed) != 0) const HostCall lifted;
}

HostCall::HostCall() {
  ThreadState& self = thread_state();
  delays_ = std::exchange(self.fork_delays, 0);
  stop_ = std::exchange(self.stop, nullptr);
  if (delays_ != 0) --count_of(self);
}

HostCall::~HostCall() {
  ThreadState& self = thread_state();
  if (delays_ != 0) start_delaying(self);
  self.fork_delays = delays_;
  self.stop = stop_;
}

}  // namespace tickgraph
