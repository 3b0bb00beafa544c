#include <utility>

#include <tickgraph/runtime/api/internal/worker.h>

namespace tickgraph::api {

Worker::Worker(std::function<void()> job) : job_(std::move(job)), thread_([this] { serve(); }) {}

Worker::~Worker() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Worker::start() {
  const std::scoped_lock lock(mutex_);
  working_ = true;
  changed_.notify_all();
}

bool Worker::ends_within(std::chrono::milliseconds time) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, time, [&] { return !working_; });
}

void Worker::wait() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !working_; });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Worker::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return working_ || closing_; });
    if (!working_) return;
    lock.unlock();
    try {
      job_();
    } catch (...) {
      failure_ = std::current_exception();
    }
    lock.lock();
    working_ = false;
    changed_.notify_all();
  }
}

}  // namespace tickgraph::api
