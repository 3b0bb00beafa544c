#include <cmath>
#include <thread>

#include <malloc.h>

#include <tickgraph/runtime/profile/reports/diff.h>
#include <tickgraph/runtime/profile/reports/report.h>
#include <tickgraph/runtime/profile/reports/summary.h>
#include <tickgraph/tests/support/support.h>

#include "example.h"

namespace tickgraph::test {
namespace {

/// glibc counts the small blocks that a thread has freed and keeps for reuse. Filling that cache first makes
/// them the same amount each time, whatever ran before.
int heap_bytes_in_use() {
  for (size_t bytes = 8; bytes <= 2048; bytes += 8) {
    const std::vector<std::vector<char>> blocks(64, std::vector<char>(bytes));
  }
  return mallinfo().uordblks;
}

}  // namespace

TEST_CASE("a histogram's quantiles are within a bucket of the truth") {
  Histogram low;
  Histogram high;
  CHECK(low.median() == 0);
  for (int ns = 100'000; ns > 0; --ns) (ns > 30'000 ? high : low).add(ns);
  high.merge(low);
  CHECK(high.count() == 100'000);
  for (const double fraction : {0.01, 0.5, 0.99})
    CHECK(std::abs(high.quantile(fraction) / (fraction * 1e5) - 1) < 0.01);

  Histogram extremes;
  extremes.add(777);
  CHECK(extremes.median() == 777);
  for (const double ns : {0.0, 1e25}) extremes.add(ns);
  CHECK(extremes.counts.size() == Histogram::kBuckets);
}

TEST_CASE_METHOD(Example, "warm-up is kept out of the times and in the counts") {
  const RunRecord result = record(true, {8000, 8000, 8000});
  CHECK(result.warmup.most == 1e9);
  CHECK(result.measured.wall.most == 8000);
  CHECK(result.nodes[kChoice].counts.arm_entries == std::vector<uint64_t>{0, 4});
  CHECK(result.nodes[kLog].counts.executions == 0);
  CHECK(result.nodes[kAbs].times.inner.median() == 2000);
  CHECK(result.nodes[kAbs].kernel.name == "pack + abs");
  CHECK(result.nodes[kAbs].kernel.shapes == "large");

  const Summary summary = summarize(result);
  CHECK(summary.budget.inner_ns == 6000);
  CHECK(summary.budget.overhead_ns == 2000);
  CHECK(summary.costs[kChoice].inner_ns == 0);
  CHECK(summary.costs[kChoice].outer_ns == 4010);
  CHECK(summary.costs[kAbs].gflops() == 0.05);
  CHECK(summary.ops.front().name == "Exp");
  REQUIRE(summary.scopes.size() == 2);
  CHECK(summary.scopes[0].cost.outer_ns == 6010);
  CHECK(summary.scopes[1].name == "net/arm/");
  CHECK(profile_text(result, Grouping::Node, 0).find("host fallbacks  net/arm/exp (Exp)") !=
        std::string::npos);
}

TEST_CASE_METHOD(Example, "steps that overlap show summed and elapsed time apart") {
  RunTrace trace = timed(true, 8000);
  trace.wall_ns = 5000;
  Profiler profiler(model.shared_graph());
  profiler.add(trace);
  CHECK(profile_text(profiler.record(), Grouping::Op, 1)
            .find("5.00 µs elapsed; steps overlap, and their inner times sum to 6.00 µs") !=
        std::string::npos);
}

TEST_CASE_METHOD(Example, "one preempted run does not put a node on top") {
  Profiler profiler(model.shared_graph());
  for (int number = 0; number < 10; ++number) {
    RunTrace trace = timed(true, 8000);
    if (number == 5) trace.wall_ns = static_cast<int64_t>(trace.times[0].inner_ns = 1e7);
    profiler.add(trace);
  }
  const Summary summary = summarize(profiler.record());
  CHECK(summary.costs[kAbs].inner_ns > summary.costs[kExp].inner_ns);
  CHECK(summary.layers.front().name == "net/arm/exp");
  CHECK(summary.ops.front().name == "Exp");
}

TEST_CASE_METHOD(Example, "the slowest runs keep their states") {
  Profiler profiler(model.shared_graph());
  for (int number = 1; number <= 50; ++number)
    profiler.add(timed(number != 20, number == 20 ? 80'000 : 8 * number));
  const RunRecord result = profiler.record();
  REQUIRE(result.slowest.size() == 3);
  CHECK(result.slowest[0].number == 20);
  CHECK(result.slowest[0].states[kChoice].branch == 0);
  CHECK(result.slowest[0].states[kLog].inner_ns == 40'000);
  CHECK(result.slowest[2].number == 49);
}

TEST_CASE_METHOD(Example,
                 "untimed runs are ignored, stopped runs only counted, and timelines taken on request") {
  Profiler profiler(model.shared_graph());
  profiler.add(run(true, {}));
  CHECK(profiler.record().counted_runs() == 0);
  CHECK(profile_text(profiler.record(), Grouping::Node, 0).find("0 runs") != std::string::npos);
  profiler.add(timed(true, 800), false);
  CHECK(profiler.record().stopped_runs == 1);
  CHECK(profiler.record().measured.wall.count() == 0);

  profiler.clear();
  profiler.configure(2, 1);
  for (const bool wanted : {false, false, true, false}) {
    CHECK((profiler.event_budget() > 0) == wanted);
    profiler.add(timed(true, 800));
  }
  const RunRecord result = profiler.record();
  CHECK(result.counted_runs() == 4);
  REQUIRE(result.timelines.size() == 1);
  CHECK(result.timelines[0].events.at(0).end_ns == 50);
}

TEST_CASE_METHOD(Example, "a million runs take constant memory, while another thread reads") {
  Profiler profiler(model.shared_graph());
  RunTrace trace = timed(true, 800);
  const auto add_runs = [&](int count) {
    for (int i = 0; i < count; ++i) {
      // As with a new input shape, which brings a new plan.
      if (i % 10 == 0) trace.plans[0].steps = std::make_shared<const StepInfos>(*trace.plans[0].steps);
      trace.wall_ns = 800 + i % 5000;
      profiler.add(trace);
    }
  };
  add_runs(10'000);
  const int before = heap_bytes_in_use();
  add_runs(1'000'000);
  CHECK(heap_bytes_in_use() <= before + 4096);

  const std::jthread writer(add_runs, 50'000);
  for (int i = 0; i < 100; ++i) {
    const RunRecord result = profiler.record();
    REQUIRE(result.nodes[kExp].counts.executions == result.counted_runs());
    REQUIRE(result.nodes[kExp].times.calls == result.measured.wall.count());
  }
}

TEST_CASE_METHOD(Example, "profiles of one model merge") {
  const RunRecord both = merged(merged(record(true, {800}), record(false, {1600, 1600})), record(true, {}));
  CHECK(both.sessions == 3);
  CHECK(both.warmup.count() == 3);
  CHECK(both.measured.wall.sum == 4000);
  CHECK(both.nodes[kChoice].counts.arm_entries == std::vector<uint64_t>{3, 3});
  CHECK(both.nodes[kAbs].times.inner.count() == 3);
  CHECK(both.slowest.front().wall_ns == 1600);
  CHECK(both.timelines.back().session == 1);

  RunRecord other = record(true, {800});
  other.outline.nodes[kAbs].op = "Neg";
  CHECK_FAILS(merged(both, other), "one model");
}

TEST_CASE_METHOD(Example, "preempted runs do not hide a slowdown") {
  const RunRecord before = record(true, {8000, 8100, 8200, 8000, 8100});
  const RunRecord after = record(true, {800'000, 810'000, 820'000, 9'000'000, 9'500'000});
  const RecordDiff slower = diff_records(before, after);
  CHECK(slower.wall.slowdown() > 90);
  CHECK(slower.times.size() == 2);
}

TEST_CASE_METHOD(Example, "preempted runs do not hide a change when they are the majority") {
  const RunRecord fast = record(true, {8000, 8100, 8200, 8000, 8100});
  const RunRecord slow = record(true, {800'000, 810'000, 8'900'000, 9'000'000, 9'500'000});
  const RecordDiff slower = diff_records(fast, slow);
  CHECK(slower.wall.slowdown() > 90);
  CHECK(slower.times.size() == 2);
  const RecordDiff faster = diff_records(slow, fast);
  CHECK(faster.wall.slowdown() < -0.9);
  CHECK(faster.times.size() == 2);
}

TEST_CASE_METHOD(Example, "a diff ranks what exceeds the noise") {
  const RunRecord before = record(true, {7000, 8000, 9000, 8000});
  const RecordDiff noise = diff_records(before, record(true, {7200, 8200, 9200, 8200}));
  CHECK(noise.times.empty());
  CHECK(noise.controls.empty());
  CHECK(noise.wall.slowdown() == 0);

  RunRecord after = record(true, {16'000, 16'000, 16'000});
  after.outline.nodes[kAbs].name = "renamed";
  after.outline.nodes[kExp].path = "moved";
  after.outline.nodes[kLog].op = "Sqrt";
  const RecordDiff slower = diff_records(before, after);
  CHECK(std::abs(slower.wall.slowdown() - 1) < 0.05);
  REQUIRE(slower.times.size() == 2);
  CHECK(slower.times[0].label == "net/arm/exp");
  CHECK(slower.removed == std::vector<std::string>{"log"});
  CHECK(slower.added == slower.removed);

  const RecordDiff turned = diff_records(before, record(false, {8000}));
  REQUIRE(turned.controls.size() == 1);
  CHECK(turned.controls[0].after == "else 100.0%, then never");
  CHECK_FAILS(diff_records(before, Profiler(model.shared_graph()).record()), "no finished run");
}

}  // namespace tickgraph::test
