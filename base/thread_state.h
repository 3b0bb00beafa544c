#pragma once

#include <array>
#include <atomic>
#include <cstdint>

/// What stop.h, fork.h and mutex.h keep for each thread and for the process. Only base/ uses it.
namespace tickgraph {

class StopSignal;

struct ThreadState {
  /// Never 0, and never that of another thread, here or in a process that this one was forked from.
  uint64_t id = 0;
  /// How many ForkDelays it holds.
  uint32_t fork_delays = 0;

  StopSignal* stop = nullptr;
  /// The run is another thread's, which alone reads the clock and asks the host.
  bool is_helper = false;
  int64_t cycles_since_poll = 0;
};

struct ProcessState {
  /// The threads that delay a fork. They are counted in several places, so that they seldom share one.
  struct alignas(64) Count {
    std::atomic<int> threads = 0;
  };
  std::array<Count, 64> delaying;
  alignas(64) std::atomic<int> forks_waiting = 0;
  std::atomic<uint64_t> next_thread_id = 1;

  /// The rest changes only at the start of a child, while it has one thread.
  uint32_t generation = 0;
  /// Threads with lower ids stayed in the parent, except the one that forked.
  uint64_t first_own_thread_id = 1;
  uint64_t forking_thread_id = 0;
  bool is_consistent = true;
};

ThreadState& thread_state();
ProcessState& process_state();

/// Makes a module, which has its own copy of this code, use the state of the library that loaded it.
void adopt_thread_state(ThreadState& (*host_thread)(), ProcessState& host_process);

}  // namespace tickgraph
