#pragma once

#include <atomic>
#include <cstdint>

#include <tickgraph/base/clock.h>

namespace tickgraph {

/// Why a run should stop early. Any thread may cancel; only the running thread does the rest.
class StopSignal {
 public:
  /// Asked now and then on the running thread; true cancels the run. It lets a host notice Ctrl-C.
  using Poll = bool (*)(void* context);

  /// Starts a run. A timeout of 0 means none.
  void arm(int64_t timeout_ns, Poll poll, void* context) {
    stopped_.store(false, std::memory_order_relaxed);
    timed_out_ = false;
    deadline_ns_ = timeout_ns > 0 ? steady_ns() + timeout_ns : 0;
    poll_ = poll;
    context_ = context;
    checks_ = 0;
    next_poll_ns_ = 0;
  }
  void cancel() { stopped_.store(true, std::memory_order_relaxed); }

  /// Cheap enough for every step and every trip. Once true, it stays true for the run.
  bool requested() {
    if (poll_ != nullptr && ++checks_ % kChecksPerPoll == 0) ask_host();
    return past_deadline_or_stopped();
  }
  /// The same for work that checks at uneven intervals: it asks the host by the clock, not by a count.
  bool requested_by_now();
  /// For any thread: whether the run was cancelled, or the running thread has seen another reason to stop.
  bool stopped() const { return stopped_.load(std::memory_order_relaxed); }
  bool timed_out() const { return timed_out_; }

 private:
  static constexpr uint32_t kChecksPerPoll = 64;

  void ask_host();
  bool past_deadline_or_stopped() {
    if (deadline_ns_ != 0 && steady_ns() >= deadline_ns_) {
      timed_out_ = true;
      cancel();
    }
    return stopped();
  }

  std::atomic<bool> stopped_ = false;
  bool timed_out_ = false;
  uint32_t checks_ = 0;
  int64_t deadline_ns_ = 0;
  int64_t next_poll_ns_ = 0;
  Poll poll_ = nullptr;
  void* context_ = nullptr;
};

}  // namespace tickgraph
