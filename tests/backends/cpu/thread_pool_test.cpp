#include <algorithm>
#include <array>
#include <atomic>
#include <thread>
#include <vector>

#include <catch2/catch_test_macros.hpp>

#include <tickgraph/backends/cpu/seating.h>
#include <tickgraph/backends/cpu/thread_pool.h>

namespace tickgraph::test {
namespace {

/// Returns once `count` threads have called it.
void meet(std::atomic<int>& arrived, int count) {
  for (++arrived; arrived < count;) std::this_thread::yield();
}

TEST_CASE("a pool runs each item once, whoever else is using it") {
  constexpr int kThreads = 4;
  cpu::ThreadPool pool(kThreads);
  std::atomic<int> faults = 0;
  const auto use = [&] {
    for (int64_t round = 0; round < 300; ++round) {
      std::vector<std::atomic<int>> runs(round % 23);
      std::array<std::atomic<bool>, kThreads> busy{};
      pool.for_each(std::ssize(runs), true, [&](int64_t item, int thread) {
        faults += busy.at(thread).exchange(true) ? 1 : 0;
        ++runs[item];
        busy.at(thread) = false;
      });
      for (const std::atomic<int>& count : runs) faults += count == 1 ? 0 : 1;
    }
  };
  std::thread other(use);
  use();
  other.join();
  CHECK(faults == 0);
}

TEST_CASE("a pool's threads start on their own items, and take over those of one that is held up") {
  constexpr int kThreads = 3;
  constexpr int64_t kEach = 4;
  cpu::ThreadPool pool(kThreads);
  std::array<int64_t, kThreads> firsts{-1, -1, -1};
  std::atomic<int> started = 0;
  std::atomic<int64_t> done = 0;
  pool.for_each(kThreads * kEach, true, [&](int64_t item, int thread) {
    if (firsts.at(thread) < 0) {
      firsts.at(thread) = item;
      ++started;
      while (started < kThreads || (thread == 1 && done < kThreads * kEach - 1)) std::this_thread::yield();
    }
    ++done;
  });
  CHECK(firsts == std::array<int64_t, kThreads>{0, kEach, 2 * kEach});
}

TEST_CASE("a region keeps each thread on the same items from job to job, also after its workers slept") {
  constexpr int kThreads = 3;
  cpu::ThreadPool pool(kThreads);
  const cpu::ThreadPool::Region region(pool);
  for (int job = 0; job < 20; ++job) {
    if (job == 10) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    std::array<int, kThreads> threads{};
    std::atomic<int> arrived = 0;
    pool.for_each(kThreads, true, [&](int64_t item, int thread) {
      threads.at(item) = thread;
      meet(arrived, kThreads);
    });
    CHECK(threads == std::array{0, 1, 2});
  }
}

TEST_CASE("two busy regions each get half of the threads at once, and the one that is left gets them all") {
  constexpr int kThreads = 6;
  cpu::ThreadPool pool(kThreads);
  std::atomic<int> opened = 0;
  std::atomic<int> working = 0;
  std::atomic<int> helped = 0;
  const auto share_with_another = [&] {
    pool.for_each(2, true, [](int64_t, int) {});
    meet(opened, 2);
    // No item ends before all six have begun.
    pool.for_each(kThreads / 2, true, [&](int64_t, int thread) {
      helped += thread > 0 ? 1 : 0;
      meet(working, kThreads);
    });
  };
  const cpu::ThreadPool::Region region(pool);
  std::thread other([&] {
    const cpu::ThreadPool::Region own(pool);
    share_with_another();
  });
  share_with_another();
  other.join();
  CHECK(helped == kThreads - 2);

  working = 0;
  pool.for_each(kThreads, true, [&](int64_t, int) { meet(working, kThreads); });
  CHECK(working == kThreads);
}

TEST_CASE("a job within a job stays on its thread, and a stopped job leaves the region usable") {
  cpu::ThreadPool pool(3);
  const cpu::ThreadPool::Region region(pool);
  CHECK_THROWS_AS(pool.for_each(9, true,
                                [](int64_t item, int) {
                                  if (item == 7) throw Stopped();
                                }),
                  Stopped);
  std::atomic<int> stayed = 0;
  pool.for_each(6, true, [&](int64_t, int) {
    const std::thread::id outer = std::this_thread::get_id();
    pool.for_each(5, true, [&](int64_t, int) { stayed += std::this_thread::get_id() == outer ? 1 : 0; });
  });
  CHECK(stayed == 30);
}

TEST_CASE("over a round of turns every team gets the same help, within the cores") {
  for (const uint32_t open : {0b1U, 0b11U, 0b10110U, 0x8000'0F01U}) {
    for (const auto [workers, cores] : {std::array{1, 2}, {1, 16}, {3, 16}, {7, 8}, {15, 16}}) {
      CAPTURE(open, workers, cores);
      const int teams = std::popcount(open);
      std::array<int, cpu::Seating::kMostTeams> help{};
      for (uint32_t turn = 5; turn < 5U + teams; ++turn) {
        const cpu::Seating seating{open, turn, workers, cores};
        std::array<int, cpu::Seating::kMostTeams> seated{};
        for (int worker = 0; worker < workers; ++worker) {
          const std::optional<cpu::Seat> seat = seating.seat_of(worker);
          if (!seat) continue;
          CHECK(seat->index == ++seated.at(seat->team));
          CHECK(seating.worker_in(*seat) == worker);
          ++help.at(seat->team);
        }
        for (int team = 0; team < cpu::Seating::kMostTeams; ++team)
          if ((open >> team & 1U) != 0) CHECK(seating.team_size(team) == 1 + seated.at(team));
      }
      const int helpers = std::clamp(cores - teams, 0, workers);
      for (int team = 0; team < cpu::Seating::kMostTeams; ++team)
        CHECK(help.at(team) == ((open >> team & 1U) != 0 ? helpers : 0));
    }
  }
}

}  // namespace
}  // namespace tickgraph::test
