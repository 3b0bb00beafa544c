#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace tickgraph {

/// A recursive mutex that may be held for long, as over a compilation or a call of the host.
///
/// Its holder delays a fork (see fork.h), except where it polls, logs, calls the host or waits for another
/// Mutex. What it guards must be valid at those points, since a child takes the Mutex over from there.
class Mutex {
 public:
  void lock();
  bool try_lock();
  void unlock();
  /// Locks it, or throws Stopped if this thread's run is stopped first.
  [[nodiscard]] std::unique_lock<Mutex> lock_or_stop();

 private:
  void wait(bool stoppable);

  /// A thread's id, or 0.
  std::atomic<uint64_t> holder_ = 0;
  uint32_t depth_ = 0;
};

}  // namespace tickgraph
