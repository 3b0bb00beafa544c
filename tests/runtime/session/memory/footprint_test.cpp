#include <fstream>
#include <list>
#include <random>

#include <catch2/generators/catch_generators.hpp>

#include <tickgraph/graph/load.h>
#include <tickgraph/graph/ops/math/reduction.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/tests/runtime/session/memory/graphs.h>
#include <tickgraph/tests/support/harness/test_data.h>
#include <tickgraph/tests/support/heap/heap_counter.h>

namespace tickgraph::test {
namespace {

using enum DataType;
using Values = Sketch::Values;

Value count(int64_t number) { return Tensor::scalar(number); }
Allocator& allocator_of(Session& session) { return session.backend().allocator(); }

size_t held_bytes(Session& session) {
  const MemoryStatistics now = allocator_of(session).statistics();
  return now.live_bytes + now.cached_bytes;
}

/// The sets of inputs take turns.
void check_warm_runs_allocate_nothing(Model& model, const std::vector<std::vector<Value>>& sets) {
  Session session(model, {});
  // The first results are the bound outputs of later runs.
  std::vector<std::vector<Value>> outputs;
  outputs.reserve(sets.size());
  for (const std::vector<Value>& inputs : sets) outputs.push_back(run(session, inputs));
  const auto run_some = [&] {
    for (size_t i = 0; i < 4; ++i) session.run(sets[i % sets.size()], outputs[i % sets.size()]);
  };
  run_some();
  const uint64_t misses = allocator_of(session).statistics().misses;
  CHECK(count_heap_allocations(run_some) == 0);
  CHECK(allocator_of(session).statistics().misses == misses);
}

TEST_CASE("a warm run of a third-party model allocates nothing") {
  // The others have ops that run as reference kernels, which may use the heap.
  const std::string name =
      GENERATE("silero_vad", "silero_vad_16k_op15", "silero_vad_op18", "gtcrn_stream", "dft_nested_if",
               "mnist", "openutau_g2p_rnnt", "ppocr_cls", "tiny_gpt2_kv", "yunet_face_dynamic");
  CAPTURE(name);
  const std::filesystem::path folder = shared_data("models") / name;
  Model model(load_graph(folder / "model.onnx"));
  check_warm_runs_allocate_nothing(model, {read_inputs(model.graph(), folder / "test_data_set_0"),
                                           read_inputs(model.graph(), folder / "test_data_set_1")});
}

TEST_CASE("a warm loop allocates nothing") {
  SECTION("that branches") {
    Model model(branching_loop(64));
    check_warm_runs_allocate_nothing(model, {{random_tensor(Float32, {1, 64}, 1), count(100)}});
  }
  SECTION("that stacks an unknown number of rows") {
    Model model(stacking_loop());
    check_warm_runs_allocate_nothing(model, {{count(INT64_MAX), count(5000)}});
  }
}

TEST_CASE("each shared model's arena is within 5% of its peak of live bytes") {
  for (const std::filesystem::path& folder : shared_model_folders()) {
    Model model(load_graph(folder / "model.onnx"));
    Session session(model, {});
    for (const char* set : {"test_data_set_0", "test_data_set_1"}) {
      CAPTURE(folder / set);
      run(session, read_inputs(model.graph(), folder / set));
      size_t arena = 0;
      size_t bound = 0;
      for (const PlanReport& report : session.plans()) {
        arena = std::max(arena, report.plan->arena_bytes);
        bound = std::max(bound, report.plan->arena_lower_bound);
      }
      CHECK(arena <= bound + bound / 20);
    }
  }
}

TEST_CASE("exclusive branches share their place in the arena") {
  const auto arena_with = [](size_t arms) {
    Sketch g;
    const ValueId x = g.input("x", tensor_type(Float32, {64, 64}));
    const auto arm = [&] {
      const ValueId rows = g.add(op::Softmax{.axis = 0}, {x});
      return Values{g.add(op::Reduce{}, {g.add(op::Softmax{.axis = 1}, {rows})})};
    };
    const Values result = g.branch("pick", g.input("arm", tensor_type(Int64, {})), {arms, arm});
    Model model(std::move(g).finish_with(result));
    Session session(model, {});
    run(session, {random_tensor(Float32, {64, 64}, 1), count(0)});
    return session.plans().at(0).plan->arena_bytes;
  };
  CHECK(arena_with(2) >= size_t{64} * 64 * sizeof(float));
  CHECK(arena_with(8) == arena_with(2));
}

TEST_CASE("10,000 runs at random lengths hold little more than the largest needs, and trim gives it back") {
  constexpr int64_t kWidth = 16;
  constexpr int64_t kLongest = 4096;
  Sketch g;
  const ValueId x = g.input("x", tensor_type(Float32, {kDynamicSize, kWidth}));
  const ValueId y = g.apply(ScalarOp::Sub, {x, g.add(op::Softmax{.axis = 1}, {x})});
  const ValueId z = g.apply(ScalarOp::Sub, {y, g.add(op::Reduce{}, {y})});
  Model model(std::move(g).finish_with({z}));
  const Tensor rows = random_tensor(Float32, {kLongest, kWidth}, 1);

  size_t largest_needs = 0;
  {
    Session session(model, {});
    run(session, {rows});
    largest_needs = allocator_of(session).peak_bytes();
  }
  Session session(model, {});
  std::mt19937 random(1);
  size_t most_held = 0;
  for (int i = 0; i < 10000; ++i) {
    const int64_t length = 1 + static_cast<int64_t>(random() % kLongest);
    run(session, {Tensor(Float32, {length, kWidth}, rows.buffer())});
    most_held = std::max(most_held, held_bytes(session));
  }
  CHECK(most_held <= largest_needs + largest_needs / 4);
  session.trim();
  CHECK(held_bytes(session) <= largest_needs / 16);
}

TEST_CASE("a million trips with a stacked output peak within 3 times that output") {
  constexpr int64_t kTrips = 1'000'000;
  Model model(stacking_loop());
  Session session(model, {});
  const Tensor rows = run(session, {count(INT64_MAX), count(kTrips - 1)})[0].tensor();
  REQUIRE(rows.shape() == Shape{kTrips, 4});
  CHECK(rows.span<int64_t>().back() == kTrips + 2);
  CHECK(allocator_of(session).peak_bytes() <= 3 * rows.bytes());
  CHECK(held_bytes(session) <= 3 * rows.bytes());
}

TEST_CASE("statistics name the node that holds a result") {
  Model model(dense_layers(16, 2));
  Session session(model, {});
  const Tensor result = run(session, {random_tensor(Float32, {4096, 16}, 1)})[0].tensor();
  const std::vector<HolderUsage> holders = allocator_of(session).statistics().by_holder();
  const auto output = std::ranges::find_if(
      holders, [](const HolderUsage& usage) { return usage.holder.role == std::string_view("output"); });
  REQUIRE(output != holders.end());
  CHECK(output->bytes == result.bytes());
  CHECK(model.graph().origins.at(output->holder.node).name.ends_with(" 1"));
}

TEST_CASE("appending to a sequence never copies all that came before") {
  Model model(appending_loop());
  const auto bytes_moved = [&](int64_t trips) {
    Session session(model, {});
    std::vector<Value> last;
    const HeapUse use = measure_heap([&] { last = run(session, {count(trips)}); });
    CHECK_CLOSE(last[0].tensor(), Tensor::scalar(trips - 1));
    return use.bytes;
  };
  CHECK(bytes_moved(32000) <= 9 * bytes_moved(4000));
}

TEST_CASE("a 2 GB constant expression in a branch not taken costs nothing") {
  Sketch g;
  const ValueId x = g.input("x", tensor_type(Float32, {}));
  const auto huge = [&] {
    const ValueId ones = g.add(op::Expand{}, {g.number(1), g.integers({1 << 15, 1 << 14})});
    const ValueId shares = g.add(op::Softmax{.axis = 1}, {g.add(op::Softmax{.axis = 0}, {ones})});
    return Values{g.add(op::Reduce{}, {shares})};
  };
  const Values result =
      g.branch("guard", g.input("wanted", tensor_type(Bool, {})), {[&] { return Values{x}; }, huge});
  Model model(std::move(g).finish_with(result));
  Session session(model, {});
  std::vector<Value> outputs;
  const HeapUse use =
      measure_heap([&] { outputs = run(session, {Tensor::scalar(7.0F), Tensor::scalar(false)}); });
  CHECK_CLOSE(outputs[0].tensor(), Tensor::scalar(7.0F));
  CHECK(use.bytes + allocator_of(session).peak_bytes() < size_t{1} << 20);
}

size_t resident_file_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "RssFile:";) continue;
  size_t kibibytes = 0;
  REQUIRE(status >> kibibytes);
  return kibibytes << 10;
}

TEST_CASE("a file's weights do not stay resident beside their packed copies") {
  constexpr int64_t kWidth = 1024;
  constexpr int kLayers = 8;
  const ScratchFolder scratch;
  const std::vector<Value> inputs{random_tensor(Float32, {8, kWidth}, 1)};
  Model built(dense_layers(kWidth, kLayers));
  save_graph(built.graph(), scratch / "model.tg");
  Session reference(built, {});
  const Tensor expected = run(reference, inputs)[0].tensor();

  const size_t before = resident_file_bytes();
  Model loaded(load_graph(scratch / "model.tg"));
  Session session(loaded, {});
  CHECK_CLOSE(run(session, inputs)[0].tensor(), expected);
  CHECK(resident_file_bytes() < before + kWidth * kWidth * sizeof(float) * kLayers / 2);
}

TEST_CASE("further sessions of a model add only their arenas") {
  constexpr int64_t kWidth = 256;
  constexpr size_t kBookkeeping = size_t{16} << 10;
  Model model(dense_layers(kWidth, 4));
  const std::vector<Value> inputs{random_tensor(Float32, {8, kWidth}, 1)};
  std::list<Session> sessions;
  Session& first = sessions.emplace_back(model, EngineOptions{});
  run(first, inputs);
  const size_t arena = first.plans().at(0).plan->arena_bytes;
  const size_t before = held_bytes(first);

  const HeapUse use = measure_heap([&] {
    while (sessions.size() < 8) run(sessions.emplace_back(model, EngineOptions{}), inputs);
  });
  CHECK(&allocator_of(sessions.back()) == &allocator_of(first));
  CHECK(held_bytes(first) - before <= 7 * (arena + kBookkeeping));
  CHECK(use.growth <= static_cast<int64_t>(7 * (arena + kBookkeeping)));
}

}  // namespace
}  // namespace tickgraph::test
