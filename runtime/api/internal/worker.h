#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

#include <tickgraph/base/fork.h>

namespace tickgraph::api {

/// A thread that does one job each time it is asked, and sleeps in between.
class Worker {
 public:
  explicit Worker(std::function<void()> job);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  /// One that a parent process made can be neither used nor destroyed, since its thread is not here.
  bool is_inherited() const { return generation_ != fork_generation(); }

  void start();
  /// Whether the job ended within that time.
  bool ends_within(std::chrono::milliseconds time);
  /// Throws what the job threw.
  void wait();

 private:
  void serve();

  const uint32_t generation_ = fork_generation();
  std::function<void()> job_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool working_ = false;
  bool closing_ = false;
  std::exception_ptr failure_;
  std::thread thread_;
};

}  // namespace tickgraph::api
