#include <algorithm>
#include <thread>

#include <tickgraph/base/clock.h>
#include <tickgraph/base/fork.h>
#include <tickgraph/base/mutex.h>
#include <tickgraph/base/stop.h>
#include <tickgraph/base/thread_state.h>

namespace tickgraph {
namespace {

bool is_in_this_process(uint64_t thread) {
  const ProcessState& process = process_state();
  return thread >= process.first_own_thread_id || thread == process.forking_thread_id;
}

}  // namespace

bool Mutex::try_lock() {
  const uint64_t self = thread_state().id;
  uint64_t holder = holder_.load(std::memory_order_relaxed);
  if (holder == self) {
    ++depth_;
    return true;
  }
  if (holder != 0 && is_in_this_process(holder)) return false;
  ForkDelay::begin();
  if (!holder_.compare_exchange_strong(holder, self, std::memory_order_acquire)) {
    ForkDelay::end();
    return false;
  }
  depth_ = 1;
  return true;
}

void Mutex::unlock() {
  if (--depth_ != 0) return;
  holder_.store(0, std::memory_order_release);
  ForkDelay::end();
}

void Mutex::lock() {
  if (!try_lock()) wait(false);
}

std::unique_lock<Mutex> Mutex::lock_or_stop() {
  if (!try_lock()) wait(true);
  return {*this, std::adopt_lock};
}

/// A waiter has to wake for its polls anyway, so it naps, for a small share of the time that it has waited.
void Mutex::wait(bool stoppable) {
  constexpr int64_t kYieldingNs = 200'000;
  constexpr int64_t kLongestNapNs = 2'000'000;
  const int64_t start_ns = steady_ns();
  while (!try_lock()) {
    const int64_t waited_ns = steady_ns() - start_ns;
    if (waited_ns < kYieldingNs) {
      std::this_thread::yield();
      continue;
    }
    stoppable ? poll_stop() : let_fork_through();
    std::this_thread::sleep_for(std::chrono::nanoseconds(std::min(waited_ns / 8, kLongestNapNs)));
  }
}

}  // namespace tickgraph
