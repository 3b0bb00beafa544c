#include <algorithm>
#include <array>
#include <bit>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include <tickgraph/backends/cpu/seating.h>
#include <tickgraph/backends/cpu/thread_pool.h>
#include <tickgraph/base/fork.h>
#include <tickgraph/base/log.h>
#include <tickgraph/base/os/processor.h>

namespace tickgraph::cpu {
namespace {

/// How long a worker stays awake without work: in a region, whose serial steps it must bridge, and outside
/// one, in case another run follows.
constexpr int64_t kSpinInRegionNs = 2'000'000;
constexpr int64_t kSpinBetweenRegionsNs = 200'000;
/// How often a waiting thread offers its core to others. One that takes it may keep it for milliseconds, so
/// the usual wait at a barrier should end before this.
constexpr int64_t kOfferEveryNs = 30'000;
/// How long a team keeps a worker that cannot be shared out evenly.
constexpr int64_t kTurnNs = 10'000'000;
/// How often a caller that waits for its workers asks whether to stop.
constexpr int64_t kPollNs = 200'000;

constinit thread_local ThreadPool::Region* current_region = nullptr;

/// Whether `done()` came true before `is_over(nanoseconds waited)` did.
template <class Done, class IsOver>
bool spin_until(const Done& done, const IsOver& is_over) {
  if (done()) return true;
  const int64_t start = steady_ns();
  for (int64_t now = start, last_offer = start; !is_over(now - start); now = steady_ns()) {
    if (now - last_offer > kOfferEveryNs) {
      std::this_thread::yield();
      last_offer = steady_ns();
    }
    for (int spin = 0; spin < 32; ++spin) {
      if (done()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      // Most cores take `yield` for a no-op. This stalls about as long as x86's pause.
      asm volatile("isb");
#endif
    }
  }
  return done();
}

}  // namespace

/// The threads of one process. Each open region has a team, in which its own thread has seat 0.
class ThreadPool::Workers {
 public:
  explicit Workers(ThreadPool& pool)
      : pool_(pool),
        cores_(std::max(pool.threads(), os::usable_cores())),
        shares_(Seating::kMostTeams * pool.threads()),
        is_asleep_(pool.threads()) {}
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() {
    {
      const std::scoped_lock lock(mutex_);
      closing_ = true;
    }
    wake_.notify_all();
    for (std::thread& worker : workers_) worker.join();
  }

  /// A parent's can be neither used nor destroyed, since its threads are not here.
  bool is_inherited() const { return generation_ != fork_generation(); }

  /// Negative if all the teams are taken.
  int open_team() {
    if (!started_.exchange(true)) start_workers();
    for (uint32_t open = open_teams_.load(); open != UINT32_MAX;) {
      const int team = std::countr_one(open);
      if (open_teams_.compare_exchange_weak(open, open | 1U << team)) return team;
    }
    return -1;
  }
  void close_team(int team) { open_teams_ &= ~(1U << team); }

  /// False, with nothing done, if the team has no workers just now.
  bool share(int team, int64_t count, const void* closure, Call call) {
    if (!std::has_single_bit(open_teams_.load(std::memory_order_relaxed))) update_turn();
    const Seating now = seating();
    const int seats = static_cast<int>(std::min<int64_t>(count, now.team_size(team)));
    if (seats == 1) return false;
    Team& own = teams_[team];
    const uint32_t number = ++own.jobs;
    for (int seat = 0; seat < seats; ++seat) {
      Share& share = share_of({team, seat});
      const Unclaimed items{static_cast<uint32_t>(count * seat / seats),
                            static_cast<uint32_t>(count * (seat + 1) / seats)};
      share.job = {call, closure, StopScope::current()};
      share.seats.store(seats, std::memory_order_relaxed);
      share.job_number.store(number, std::memory_order_relaxed);
      share.unfinished.store(items.end - items.first, std::memory_order_relaxed);
      // This publishes the job to whoever claims one of these items.
      share.unclaimed.store(items, std::memory_order_release);
    }
    wake_team(now, team, seats);
    take_items({team, 0}, 0);
    for (int seat = 0; seat < seats; ++seat) wait_for(share_of({team, seat}));
    if (!own.stopped.load(std::memory_order_relaxed)) return true;
    own.stopped.store(false, std::memory_order_relaxed);
    throw Stopped();
  }

 private:
  /// The items of a job that no thread has begun. Less aligned, Clang would exchange them by a library call.
  struct alignas(uint64_t) Unclaimed {
    uint32_t first = 0;
    uint32_t end = 0;
  };

  struct Job {
    Call call = nullptr;
    const void* closure = nullptr;
    StopSignal* stop = nullptr;
  };

  /// A seat's part of a job, in the one cache line that its thread watches. It gets the same items in every
  /// job of that size, and so finds their data in its own cache.
  struct alignas(64) Share {
    std::atomic<Unclaimed> unclaimed;
    std::atomic<uint32_t> unfinished = 0;
    /// These two only guide a thread that looks for more work.
    std::atomic<uint32_t> job_number = 0;
    std::atomic<int> seats = 0;
    /// A thread reads it only after claiming an item, which keeps the job from ending.
    Job job;

    bool has_items() const {
      const Unclaimed left = unclaimed.load(std::memory_order_acquire);
      return left.first < left.end;
    }
  };

  struct Team {
    alignas(64) std::atomic<bool> stopped = false;
    /// Only the region's own thread uses it.
    alignas(64) uint32_t jobs = 0;
  };

  Share& share_of(Seat seat) { return shares_[seat.team * pool_.threads() + seat.index]; }
  Seating seating() const {
    return {open_teams_.load(std::memory_order_relaxed), turn_.load(std::memory_order_relaxed),
            pool_.threads() - 1, cores_};
  }
  void update_turn() {
    const auto turn = static_cast<uint32_t>(steady_ns() / kTurnNs);
    if (turn != turn_.load(std::memory_order_relaxed)) turn_.store(turn, std::memory_order_relaxed);
  }

  void start_workers() {
    try {
      for (int thread = 1; thread < pool_.threads(); ++thread)
        workers_.emplace_back([this, thread] { serve(thread); });
    } catch (const std::system_error& error) {
      log(LogLevel::Warning, "running on ", workers_.size() + 1, " of ", pool_.threads(),
          " threads: ", error.what());
    }
  }

  void serve(int thread) {
    Region own(pool_);
    own.is_in_job_ = true;
    Seating known = seating();
    std::optional<Seat> seat = known.seat_of(thread - 1);
    const auto has_news = [&] {
      if (const Seating now = seating(); now != known) seat = (known = now).seat_of(thread - 1);
      return (seat && share_of(*seat).has_items()) || closing_.load(std::memory_order_relaxed);
    };
    const auto is_idle = [&](int64_t ns) { return ns > (seat ? kSpinInRegionNs : kSpinBetweenRegionsNs); };
    while (!closing_.load()) {
      if (!spin_until(has_news, is_idle)) {
        sleep_unless(has_news, thread);
      } else if (seat) {
        take_items(*seat, thread);
      }
    }
  }

  /// This and `wake_team` both write `sleepers_`, so either the worker sees the job or the job's thread sees
  /// the sleeper.
  template <class HasNews>
  void sleep_unless(const HasNews& has_news, int thread) {
    std::unique_lock lock(mutex_);
    is_asleep_[thread] = true;
    ++sleepers_;
    if (!has_news()) wake_.wait(lock, [&] { return !is_asleep_[thread].load() || closing_.load(); });
    is_asleep_[thread] = false;
    --sleepers_;
  }

  void wake_team(const Seating& now, int team, int seats) {
    if (sleepers_.fetch_add(0) == 0) return;
    bool is_needed = false;
    for (int seat = 1; seat < seats; ++seat) {
      std::atomic<bool>& is_asleep = is_asleep_[now.worker_in({team, seat}) + 1];
      if (is_asleep.load() && is_asleep.exchange(false)) is_needed = true;
    }
    if (!is_needed) return;
    const std::scoped_lock lock(mutex_);
    wake_.notify_all();
  }

  /// Its own from the front, and then any of the same job that others have not begun, from the back.
  void take_items(Seat seat, int thread) {
    Team& team = teams_[seat.team];
    Share& own = share_of(seat);
    const uint32_t number = own.job_number.load(std::memory_order_relaxed);
    const int seats = own.seats.load(std::memory_order_relaxed);
    for (int step = 0; step < seats; ++step) {
      Share& from = share_of({seat.team, (seat.index + step) % seats});
      Unclaimed left = from.unclaimed.load(std::memory_order_acquire);
      while (left.first < left.end && from.job_number.load(std::memory_order_relaxed) == number) {
        const Unclaimed rest =
            step == 0 ? Unclaimed{left.first + 1, left.end} : Unclaimed{left.first, left.end - 1};
        if (!from.unclaimed.compare_exchange_weak(left, rest, std::memory_order_acquire)) continue;
        run_item(team, from.job, step == 0 ? left.first : rest.end, thread);
        from.unfinished.fetch_sub(1, std::memory_order_release);
        left = from.unclaimed.load(std::memory_order_acquire);
      }
    }
  }

  static void run_item(Team& team, const Job& job, int64_t item, int thread) {
    if (team.stopped.load(std::memory_order_relaxed)) return;
    try {
      if (thread == 0) {
        const uint64_t start = ticks();
        job.call(job.closure, item, thread);
        poll_stop(ticks_since(start));
      } else {
        const StopScope scope(job.stop, StopScope::Role::Helper);
        job.call(job.closure, item, thread);
      }
    } catch (const Stopped&) {
      team.stopped.store(true, std::memory_order_relaxed);
    }
  }

  /// The caller goes on polling, since workers learn of a timeout only through it.
  static void wait_for(const Share& share) {
    while (!spin_until([&] { return share.unfinished.load(std::memory_order_acquire) == 0; },
                       [](int64_t ns) { return ns > kPollNs; }))
      stop_requested();
  }

  ThreadPool& pool_;
  const int cores_;
  const uint32_t generation_ = fork_generation();
  std::vector<Share> shares_;
  std::vector<std::atomic<bool>> is_asleep_;
  std::vector<std::thread> workers_;
  std::array<Team, Seating::kMostTeams> teams_;

  /// A bit for each team that a region has.
  alignas(64) std::atomic<uint32_t> open_teams_ = 0;
  std::atomic<uint32_t> turn_ = 0;
  std::atomic<bool> started_ = false;
  std::atomic<bool> closing_ = false;

  alignas(64) std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
};

ThreadPool::Region::Region(ThreadPool& pool) : pool_(pool), outer_(std::exchange(current_region, this)) {}

ThreadPool::Region::~Region() {
  current_region = outer_;
  if (team_ >= 0 && !workers_->is_inherited()) workers_->close_team(team_);
}

bool ThreadPool::Region::share(int64_t count, const void* closure, Call call) {
  if (is_in_job_) return false;
  if (team_ < 0 || workers_->is_inherited()) {
    Workers& workers = pool_.workers();
    team_ = workers.open_team();
    workers_ = &workers;
    if (team_ < 0) return false;
  }
  struct InJob {
    bool& flag;
    ~InJob() { flag = false; }
  };
  const InJob in_job{is_in_job_ = true};
  return workers_->share(team_, count, closure, call);
}

ThreadPool::~ThreadPool() {
  if (const Workers* last = workers_; last != nullptr && !last->is_inherited()) delete last;
}

bool ThreadPool::share(int64_t count, const void* closure, Call call) {
  if (threads_ == 1 || count > UINT32_MAX) return false;
  if (current_region != nullptr && &current_region->pool_ == this)
    return current_region->share(count, closure, call);
  return Region(*this).share(count, closure, call);
}

ThreadPool::Workers& ThreadPool::workers() {
  Workers* present = workers_.load(std::memory_order_acquire);
  if (present != nullptr && !present->is_inherited()) return *present;
  auto fresh = std::make_unique<Workers>(*this);
  return workers_.compare_exchange_strong(present, fresh.get()) ? *fresh.release() : *present;
}

}  // namespace tickgraph::cpu
