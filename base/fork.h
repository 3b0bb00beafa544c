#pragma once

#include <cstdint>

/// A forked child has a copy of all memory but only the thread that forked. Two rules keep it working:
///
/// - Data that threads share changes only under a ForkDelay, so the child never finds it half changed.
/// - Whatever owns a thread notes the `fork_generation`. In a child it leaks what it had and starts afresh.
namespace tickgraph {

/// Has every later fork() observe ForkDelays. The library calls it once, as it is loaded.
void watch_forks();

/// 0 in the process that loaded the library, and one more in each child.
uint32_t fork_generation();

/// Throws in a child whose fork gave up waiting for a ForkDelay.
void expect_clean_fork();

/// While one lives, a fork() on another thread waits. They nest.
class ForkDelay {
 public:
  ForkDelay() { begin(); }
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay() { end(); }

  static void begin();
  static void end();
};

/// Lets a fork that is waiting for this thread go ahead. Shared data must be in a valid state.
void let_fork_through();

class StopSignal;

/// Surrounds each call of the host's code, which may wait for the very thread that forks, as Python's does
/// for the GIL. It lifts this thread's ForkDelays, and hides its StopScope from calls back into the library.
/// It also suits a long system call.
class HostCall {
 public:
  HostCall();
  HostCall(const HostCall&) = delete;
  HostCall& operator=(const HostCall&) = delete;
  ~HostCall();

 private:
  uint32_t delays_;
  StopSignal* stop_;
};

/// A lock that no child finds held. Its holder must not poll, log, take a Mutex or call the host.
template <class Lock>
class ForkSafe {
 public:
  void lock() {
    ForkDelay::begin();
    lock_.lock();
  }
  void unlock() {
    lock_.unlock();
    ForkDelay::end();
  }

 private:
  Lock lock_;
};

}  // namespace tickgraph
