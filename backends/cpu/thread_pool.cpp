#include <system_error>

#include <tickgraph/backends/cpu/thread_pool.h>
#include <tickgraph/base/clock.h>
#include <tickgraph/base/log.h>

namespace tickgraph::cpu {
namespace {

/// Long enough to bridge the serial steps between two parallel ones.
constexpr int64_t kSpinNs = 200'000;

/// Whether `done()` came true within kSpinNs.
template <class Done>
bool spin_until(const Done& done) {
  if (done()) return true;
  const int64_t deadline = steady_ns() + kSpinNs;
  do {
    for (int spin = 0; spin < 64; ++spin) {
      if (done()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#endif
    }
  } while (steady_ns() < deadline);
  return false;
}

}  // namespace

ThreadPool::~ThreadPool() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(int64_t count, const void* closure, Call call) {
  if (count < 2 || threads_ < 2 || busy_.exchange(true, std::memory_order_acquire)) {
    for (int64_t item = 0; item < count; ++item) call(closure, item, 0);
    return;
  }
  if (!started_) start_workers();
  count_ = count;
  closure_ = closure;
  call_ = call;
  unfinished_.store(count, std::memory_order_relaxed);
  unclaimed_.store(count);
  if (sleepers_.load() > 0) {
    const std::scoped_lock lock(mutex_);
    wake_.notify_all();
  }
  take_items(0);
  const auto finished = [&] { return unfinished_.load(std::memory_order_acquire) == 0; };
  if (!spin_until(finished))
    while (!finished()) std::this_thread::yield();
  busy_.store(false, std::memory_order_release);
}

void ThreadPool::start_workers() {
  started_ = true;
  try {
    for (int thread = 1; thread < threads_; ++thread)
      workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error& error) {
    log(LogLevel::Warning, "running on ", workers_.size() + 1, " of ", threads_, " threads: ", error.what());
  }
}

void ThreadPool::serve(int thread) {
  while (!closing_.load()) {
    take_items(thread);
    if (spin_until([&] { return has_news(); })) continue;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    wake_.wait(lock, [&] { return has_news(); });
    --sleepers_;
  }
}

void ThreadPool::take_items(int thread) {
  int64_t left = unclaimed_.load(std::memory_order_relaxed);
  while (left > 0) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1, std::memory_order_acquire)) continue;
    call_(closure_, count_ - left, thread);
    unfinished_.fetch_sub(1, std::memory_order_release);
    left = unclaimed_.load(std::memory_order_relaxed);
  }
}

}  // namespace tickgraph::cpu
