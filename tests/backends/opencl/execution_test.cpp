#include <catch2/generators/catch_generators.hpp>

#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/tests/backends/opencl/driver_shim.h>
#include <tickgraph/tests/support/harness/harness.h>

namespace tickgraph::test {
namespace {

using enum DataType;
using Values = Sketch::Values;

constexpr int64_t kWidth = 32;
constexpr int64_t kExperts = 6;
constexpr size_t kExpertBytes = kWidth * kWidth * sizeof(float);

/// Each trip multiplies the state by the expert that `route` names for it.
Graph routed_loop() {
  Sketch g;
  const ValueId start = g.input("x", tensor_type(Float32, {1, kWidth}));
  const ValueId route = g.input("route", tensor_type(Int64, {8}));
  const ValueId limit = g.input("limit", tensor_type(Int64, {}));
  const Values results = g.loop("loop", {limit, kNone, start}, [&](const Values& in) -> Values {
    std::vector<std::function<Values()>> experts;
    experts.reserve(kExperts);
    for (uint32_t i = 0; i < kExperts; ++i) {
      experts.emplace_back([&, i]() -> Values {
        const ValueId weights = g.constant(random_tensor(Float32, {kWidth, kWidth}, i));
        return {g.node(text("expert ", i), op::MatMul{}, {in[1], weights})};
      });
    }
    const ValueId chosen = g.branch("router", g.node("look up", op::Gather{}, {route, in[0]}), experts)[0];
    return {kNone, g.math("squash", ScalarOp::Sin, {g.apply(ScalarOp::Mul, {chosen, g.number(0.25)})})};
  });
  return std::move(g).finish_with(results);
}

std::vector<Value> routed_inputs(const std::vector<int64_t>& route = {0, 1, 2, 3, 4, 5, 0, 0},
                                 int64_t trips = 8) {
  return {random_tensor(Float32, {1, kWidth}, 99), Tensor::vector(route), Tensor::scalar(trips)};
}

void check_against_reference(Model& model, Session& session, const std::vector<Value>& inputs,
                             const RunOptions& options = {}) {
  Session reference(model, {.reference = true});
  const Tensor actual = run(session, inputs, options)[0].tensor();
  CHECK_CLOSE(actual, run(reference, inputs)[0].tensor());
  CHECK(state_lines(model.graph(), session.node_states()) ==
        state_lines(model.graph(), reference.node_states()));
}

size_t weight_bytes(Session& session) {
  for (const HolderUsage& usage : session.backend().allocator().statistics().by_holder()) {
    if (usage.holder.role == std::string_view("weights")) return usage.bytes;
  }
  return 0;
}

TEST_CASE("a loop runs, fails and recovers alike on the host and in one kernel") {
  EngineOptions options = on_opencl();
  options.backend.control = GENERATE(ControlMode::Host, ControlMode::PersistentKernel);
  Model model(routed_loop());
  Session session(model, options);
  check_against_reference(model, session, routed_inputs());
  CHECK_FAILS(run(session, routed_inputs({0, 1, 2, 3, 4, 5, 0, 0}, 100)), "look up");
  CHECK(state_of(session, "router").executions == 8);
  check_against_reference(model, session, routed_inputs({5, 5, 5, 1, 1, 1, 1, 1}, 4));
}

TEST_CASE("an endless loop times out") {
  EngineOptions options = on_opencl();
  options.backend.control = GENERATE(ControlMode::Host, ControlMode::PersistentKernel);
  Sketch g;
  const ValueId limit = g.input("limit", tensor_type(Int64, {}));
  const Values sum = g.loop("loop", {limit, kNone, g.integer(0)}, [&](const Values& in) -> Values {
    return {kNone, g.math("add", ScalarOp::Add, {in[0], in[1]})};
  });
  Model model(std::move(g).finish_with(sum));
  Session session(model, options);
  const auto sum_below = [&](int64_t end, int64_t timeout_ns) {
    return run(session, {Tensor::scalar(end)}, {.timeout_ns = timeout_ns})[0].tensor();
  };
  CHECK_CLOSE(sum_below(5, 0), Tensor::scalar<int64_t>(10));
  CHECK_FAILS(sum_below(INT64_MAX, 20'000'000), "timed out");
  CHECK_CLOSE(sum_below(1000, 0), Tensor::scalar<int64_t>(499500));
}

TEST_CASE("a timed run has each step's events: queued, submitted, started, ended") {
  Model model(routed_loop());
  Session session(model, on_opencl());
  check_against_reference(model, session, routed_inputs(), {.timed = true, .event_budget = 1000});
  const RunTrace& trace = session.trace();
  CHECK(trace.events.size() >= 16);
  for (const StepEvent& event : trace.events) {
    CHECK(std::ranges::is_sorted(std::array{trace.start_ns, event.queued_ns, event.submitted_ns,
                                            event.start_ns, event.end_ns, trace.start_ns + trace.wall_ns}));
  }
  CHECK(state_of(session, "expert 0").inner_ns.value() > 0);
  CHECK(trace.transfer_bytes > 0);
}

TEST_CASE("under a limit, weights reach the device only when their branch is taken, and take turns") {
  EngineOptions options = on_opencl();
  options.backend.memory_limit = 3 * kExpertBytes;
  Model model(routed_loop());
  Session session(model, options);
  check_against_reference(model, session, routed_inputs(std::vector<int64_t>(8, 2)));
  CHECK(weight_bytes(session) / kExpertBytes == 1);
  check_against_reference(model, session, routed_inputs());
  CHECK(session.backend().allocator().peak_bytes() <= 3 * kExpertBytes);
}

TEST_CASE("a limit that one step's weights exceed names the node and the size") {
  EngineOptions options = on_opencl();
  options.backend.memory_limit = kExpertBytes;
  Model model(routed_loop());
  Session session(model, options);
  CHECK_FAILS(run(session, routed_inputs()), "expert 0");
  CHECK_FAILS(run(session, routed_inputs()), text(kExpertBytes, " bytes for weights"));
  check_against_reference(model, session, routed_inputs(std::vector<int64_t>(8), 0));
}

TEST_CASE("the device may run out at any allocation, with no leak and no wrong result later") {
  const EngineOptions options = on_opencl();
  Model model(routed_loop());
  int64_t allowed = 0;
  for (bool failed = true; failed; ++allowed) {
    CAPTURE(allowed);
    DriverShim driver;
    {
      Session session(model, options);
      driver.buffers_left = allowed;
      try {
        run(session, routed_inputs());
        failed = false;
      } catch (const Error& error) {
        REQUIRE(error.code() == ErrorCode::OutOfMemory);
      }
      driver.buffers_left = INT64_MAX;
      check_against_reference(model, session, routed_inputs());
    }
    CHECK(driver.live_objects == 0);
  }
  CHECK(allowed > kExperts);
}

}  // namespace
}  // namespace tickgraph::test
