#include <atomic>
#include <future>
#include <thread>

#include "models.h"

namespace tickgraph::test {
namespace {

using namespace std::chrono_literals;

/// Runs an endless loop on another thread, and returns once that run is under way.
std::future<tg_status> run_endlessly(Session& session) {
  session.run(up_to(1));  // So that no stop comes while it compiles.
  const auto running = std::make_shared<std::atomic<bool>>();
  const auto note = [running] {
    *running = true;
    return false;
  };
  auto status = std::async(std::launch::async, [&session, note] {
    return status_of([&] { session.run(up_to(INT64_MAX), {.interrupted = note}); });
  });
  while (!*running && status.wait_for(1ms) != std::future_status::ready) continue;
  return status;
}

void check_stopped_midway(Session& session) {
  CHECK(session.node_states()[0].trips > 0);
  CHECK(*session.run(up_to(5))[0].data<int64_t>() == 5);
}

}  // namespace

TEST_CASE("sessions on many threads share one model and its inputs", "[threads]") {
  const Model model = running_sum();
  const Value ones = floats({1});
  const auto work = [&](size_t first_length) {
    Session session(model, {.threads = 2});
    int wrong = 0;
    for (size_t length = first_length; length < first_length + 40; ++length) {
      const Floats total(length, static_cast<float>(length));
      const Outputs outputs = session.run({{"total", floats(total)}, {"sample", ones}});
      wrong += outputs["twice"].to_vector<float>() != Floats(length, 2 * total[0] + 2);
    }
    return wrong;
  };
  std::vector<std::future<int>> threads;
  for (size_t i = 1; i <= 6; ++i) threads.push_back(std::async(std::launch::async, work, i * i * i * i * 40));
  for (auto& thread : threads) CHECK(thread.get() == 0);
}

TEST_CASE("a session in use refuses other threads, which may cancel it", "[threads]") {
  Session session(counter());
  auto status = run_endlessly(session);
  CHECK_FAILS(session.run(up_to(1)), "in use by another call");
  CHECK_FAILS(session.node_states(), "in use by another call");
  session.cancel();
  CHECK(status.get() == TG_CANCELLED);
  check_stopped_midway(session);

  session.cancel();
  CHECK(status_of([&] { session.run(up_to(1000)); }) == TG_OK);
}

TEST_CASE("a deadline or the host's own check stops an endless loop", "[threads]") {
  Session session(counter());
  session.run(up_to(1));
  CHECK(status_of([&] { session.run(up_to(INT64_MAX), {.timeout = 100ms}); }) == TG_TIMEOUT);
  check_stopped_midway(session);
  CHECK(status_of([&] { session.run(up_to(INT64_MAX), {.interrupted = [] { return true; }}); }) ==
        TG_CANCELLED);
  check_stopped_midway(session);
  CHECK(status_of([&] { session.run(up_to(9), {.timeout = std::chrono::nanoseconds::max()}); }) == TG_OK);
}

TEST_CASE("a started run goes on until it is waited for, cancelled or released", "[threads]") {
  Session session(counter());
  CHECK_FAILS(session.wait(), "no run was started");
  session.start(up_to(7));
  CHECK_FAILS(session.run(up_to(1)), "not waited for");
  CHECK(*session.wait()["count"].data<int64_t>() == 7);

  for (int attempt = 0; attempt < 20; ++attempt) {
    session.start(up_to(INT64_MAX));
    session.cancel();
    CHECK(status_of([&] { session.wait(); }) == TG_CANCELLED);
  }
  session.start(up_to(INT64_MAX), {.interrupted = [] { return true; }});
  CHECK(status_of([&] { session.wait(); }) == TG_CANCELLED);
  session.start(up_to(INT64_MAX));
}

TEST_CASE("a handle released during its use lasts until that call ends", "[threads]") {
  for (int attempt = 0; attempt < 50; ++attempt) {
    tg_value* handle = floats({1, 2, 3}).release();
    auto reader = std::async(std::launch::async, [handle] {
      size_t count = 3;
      while (count == 3 && tg_value_describe(handle, nullptr, &count) == TG_OK) std::this_thread::yield();
      return count;
    });
    std::this_thread::yield();
    CHECK(tg_value_release(handle) == TG_OK);
    const Value next = floats({1});
    CHECK(reader.get() == 3);
  }
}

}  // namespace tickgraph::test
