#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace tickgraph::cpu {

/// Workers that help whoever calls `for_each`. They start on first use, spin briefly after each job, and
/// then sleep. Any number of threads may call at once: one gets the help, and the others work alone.
class ThreadPool {
 public:
  /// `threads` counts the caller.
  explicit ThreadPool(int threads) : threads_(threads) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }

  /// Calls `body(item, thread)` for each item below `count`, and returns when all have ended. Calls that
  /// overlap have different values of `thread`, all below `threads()`. `body` must not throw.
  /// Unless the work is `shared`, the caller does it all as thread 0.
  template <class Body>
  void for_each(int64_t count, bool shared, const Body& body) {
    if (!shared || count == 1) {
      for (int64_t item = 0; item < count; ++item) body(item, 0);
      return;
    }
    run(count, &body, [](const void* closure, int64_t item, int thread) {
      (*static_cast<const Body*>(closure))(item, thread);
    });
  }

 private:
  using Call = void (*)(const void* closure, int64_t item, int thread);

  void run(int64_t count, const void* closure, Call call);
  void start_workers();
  void serve(int thread);
  void take_items(int thread);
  bool has_news() const { return unclaimed_.load() > 0 || closing_.load(); }

  const int threads_;
  std::atomic<bool> busy_ = false;
  bool started_ = false;
  std::vector<std::thread> workers_;

  /// The job. A thread reads it only after claiming an item, which keeps the job from ending.
  alignas(64) std::atomic<int64_t> unclaimed_ = 0;
  int64_t count_ = 0;
  const void* closure_ = nullptr;
  Call call_ = nullptr;
  std::atomic<bool> closing_ = false;
  alignas(64) std::atomic<int64_t> unfinished_ = 0;

  alignas(64) std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
};

}  // namespace tickgraph::cpu
