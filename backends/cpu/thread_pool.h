#pragma once

#include <atomic>
#include <cstdint>

#include <tickgraph/base/clock.h>
#include <tickgraph/base/stop.h>

namespace tickgraph::cpu {

/// Workers that help whoever calls `for_each`. They start on first use, also in a forked child. Any number of
/// threads may call at once, and share the workers evenly.
class ThreadPool {
  using Call = void (*)(const void* closure, int64_t item, int thread);
  class Workers;

 public:
  /// A parallel region of the thread that makes it. From its first shared job to its end it keeps a team of
  /// workers, each in the same seat, who wait awake between jobs. A job outside any region is one by itself.
  class Region {
   public:
    explicit Region(ThreadPool& pool);
    Region(const Region&) = delete;
    Region& operator=(const Region&) = delete;
    ~Region();

   private:
    friend ThreadPool;
    bool share(int64_t count, const void* closure, Call call);

    ThreadPool& pool_;
    Region* outer_;
    Workers* workers_ = nullptr;
    int team_ = -1;
    /// A job within a job is not shared.
    bool is_in_job_ = false;
  };

  /// `threads` counts the caller.
  explicit ThreadPool(int threads) : threads_(threads) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }

  /// Calls `body(item, thread)` for each item below `count`, and returns when all have ended. Calls that
  /// overlap have different values of `thread`, all below `threads()`. Unless the work is `shared`, the
  /// caller does it all as thread 0. Otherwise each thread starts on its own run of adjacent items, which
  /// follows from `count` and the size of the team, and then helps with the others.
  ///
  /// It polls between items, and `body` may poll too but throw nothing else. Stopped comes out once no thread
  /// is at work, with some items not done.
  template <class Body>
  void for_each(int64_t count, bool shared, const Body& body) {
    if (count == 1) return body(0, 0);
    const Call call = [](const void* closure, int64_t item, int thread) {
      (*static_cast<const Body*>(closure))(item, thread);
    };
    if (count < 1 || (shared && share(count, &body, call))) return;
    // The first item's time stands for each, since reading the clock could cost as much as an item.
    const uint64_t start = ticks();
    int64_t cycles = 0;
    for (int64_t item = 0; item < count; ++item) {
      body(item, 0);
      if (item == 0) cycles = ticks_since(start);
      if (cycles * count > kCyclesNotWorthPolling) poll_stop(cycles);
    }
  }

 private:
  static constexpr int64_t kCyclesNotWorthPolling = 20'000;

  /// False, with nothing done, if there is no help to be had.
  bool share(int64_t count, const void* closure, Call call);
  Workers& workers();

  const int threads_;
  std::atomic<Workers*> workers_ = nullptr;
};

}  // namespace tickgraph::cpu
