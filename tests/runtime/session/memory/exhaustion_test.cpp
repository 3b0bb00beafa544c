#include <catch2/generators/catch_generators.hpp>

#include <tickgraph/graph/load.h>
#include <tickgraph/tests/runtime/session/memory/graphs.h>
#include <tickgraph/tests/support/heap/heap_counter.h>

namespace tickgraph::test {
namespace {

using enum DataType;

struct Example {
  Graph graph;
  std::vector<Value> inputs;
};

Example example(std::string_view name) {
  const auto count = [](int64_t number) { return Tensor::scalar(number); };
  if (name == "dense") return {dense_layers(16, 2), {random_tensor(Float32, {5, 16}, 1)}};
  if (name == "stacking") return {stacking_loop(), {count(INT64_MAX), count(2500)}};
  if (name == "appending") return {appending_loop(), {count(5)}};
  return {branching_loop(8), {random_tensor(Float32, {1, 8}, 1), count(3)}};
}

/// Whether `body` ran out of memory. It may fail in no other way.
template <class Body>
bool runs_out(const Body& body) {
  try {
    body();
    return false;
  } catch (const std::bad_alloc&) {
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory) throw;
    return true;
  }
}

bool are_close(const std::vector<Value>& actual, const std::vector<Value>& expected) {
  return std::ranges::equal(actual, expected, [](const Value& a, const Value& b) {
    return tensor_mismatch(a.tensor(), b.tensor()) == kMatches;
  });
}

TEST_CASE("any one allocation may fail in loading or running, with no leak and no wrong result") {
  const char* name = GENERATE("dense", "stacking", "appending", "branching");
  const Example given = example(name);
  const ScratchFolder scratch;
  const std::filesystem::path file = scratch / "model.tg";
  save_graph(given.graph, file);
  Model intact(given.graph);
  Session reference(intact, {.reference = true});
  const std::vector<Value> expected = run(reference, given.inputs);

  size_t number = 0;
  bool reached = true;
  bool right = true;
  const std::function<void()> attempt = [&] {
    std::optional<Model> model;
    std::optional<Session> session;
    std::optional<std::vector<Value>> outputs;
    // Each call goes on with whatever survived the last.
    const auto go_on = [&] {
      if (!model) model.emplace(load_graph(file));
      if (!session) session.emplace(*model, EngineOptions{});
      outputs = run(*session, given.inputs);
    };
    reached = fail_heap_allocation(number, [&] { runs_out(go_on); });
    right = !outputs || are_close(*outputs, expected);
    go_on();
    right = right && are_close(*outputs, expected);
  };
  // What the process sets up once is no leak.
  number = SIZE_MAX / 2;
  attempt();
  for (number = 0, reached = true; reached; ++number) {
    CAPTURE(name, number);
    REQUIRE(measure_heap(attempt).growth == 0);
    REQUIRE(right);
  }
  CHECK(number > 100);
}

TEST_CASE("under any limit a run is right or fails cleanly, and never passes the limit") {
  const char* name = GENERATE("dense", "stacking", "appending", "branching");
  const Example given = example(name);
  Model model(given.graph);
  Session reference(model, {.reference = true});
  const std::vector<Value> expected = run(reference, given.inputs);

  int failures = 0;
  for (size_t limit = 1;; limit += 64 + limit / 8, ++failures) {
    CAPTURE(name, limit);
    REQUIRE(limit < size_t{1} << 20);
    Session session(model, {.backend = {.memory_limit = limit}});
    std::vector<Value> outputs;
    const bool failed = runs_out([&] { outputs = run(session, given.inputs); });
    const MemoryStatistics after = session.backend().allocator().statistics();
    REQUIRE(std::max(after.peak_bytes, after.live_bytes + after.cached_bytes) <= limit);
    if (failed) continue;
    CHECK(are_close(outputs, expected));
    break;
  }
  CHECK(failures > 0);
}

TEST_CASE("a run past the limit names the node, the size and the holders, and the session goes on") {
  constexpr size_t kLimit = size_t{1} << 20;
  Model model(dense_layers(16, 3));
  Session session(model, {.backend = {.memory_limit = kLimit}});
  const Buffer held =
      session.backend().allocator().allocate(AllocationShape::bytes(kLimit / 2), nullptr, {"application"});
  const std::vector<Value> small{random_tensor(Float32, {4, 16}, 1)};
  const std::vector<Value> expected = run(session, small);

  const std::vector<Value> large{Tensor::zeros(Float32, {1 << 14, 16})};
  for (const char* part :
       {"node '", "bytes for arena of node", "limit is 1048576 bytes", "524288 for application"})
    CHECK_FAILS(run(session, large), part);
  CHECK(are_close(run(session, small), expected));
}

}  // namespace
}  // namespace tickgraph::test
