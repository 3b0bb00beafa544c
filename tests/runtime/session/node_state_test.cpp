#include <catch2/generators/catch_generators_range.hpp>

#include <tickgraph/graph/ops/math/reduction.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/tests/support/harness/harness.h>

namespace tickgraph::test {
namespace {

using enum ScalarOp;
using Values = Sketch::Values;

/// Counts the steps of the Collatz sequence from n down to 1.
Graph collatz() {
  Sketch sketch;
  const ValueId n = sketch.input("n", tensor_type(DataType::Int64, {}));
  const ValueId one = sketch.integer(1);
  const ValueId two = sketch.integer(2);
  sketch.math("unused", Neg, {n});
  const ValueId starts = sketch.math("starts", Less, {one, n});
  const Values results = sketch.loop("loop", {kNone, starts, n, sketch.integer(0)}, [&](const Values& in) {
    const ValueId is_odd = sketch.math("is_odd", Equal, {sketch.math("parity", Mod, {in[1], two}), one});
    const auto halve = [&] { return Values{sketch.math("halve", Div, {in[1], two})}; };
    const auto raise = [&] {
      return Values{sketch.math("raise", Add, {sketch.math("triple", Mul, {in[1], sketch.integer(3)}), one})};
    };
    const ValueId next = sketch.branch("branch", is_odd, {halve, raise}).front();
    return Values{sketch.math("goes_on", Less, {one, next}), next, sketch.math("count", Add, {in[2], one})};
  });
  return std::move(sketch).finish_with({results[1]});
}

int64_t steps_from(Session& session, int64_t n, const RunOptions& options = {}) {
  return *run(session, {Tensor::scalar(n)}, options).front().tensor().data<int64_t>();
}

TEST_CASE("node states follow branches and loops, and describe the last run alone") {
  const EngineOptions options = GENERATE(from_range(engines_under_test()));
  INFO(describe(options));
  Model model(collatz());
  Session session(model, options);
  CHECK(state_of(session, "loop").active);
  CHECK_FALSE(state_of(session, "loop").executed);

  CHECK(steps_from(session, 27) == 111);
  CHECK(state_of(session, "loop").trips == 111);
  CHECK(state_of(session, "loop").executions == 1);
  CHECK(state_of(session, "branch").branch_counts == std::vector<uint64_t>{70, 41});
  CHECK(state_of(session, "branch").branch == 0);
  CHECK(state_of(session, "triple").executions == 41);
  CHECK(state_of(session, "unused").active);
  CHECK_FALSE(state_of(session, "unused").executed);
  CHECK_FALSE(state_of(session, "halve").inner_ns);

  CHECK(steps_from(session, 8) == 3);
  CHECK(state_of(session, "halve").executions == 3);
  CHECK_FALSE(state_of(session, "triple").active);
  CHECK_FALSE(state_of(session, "triple").group);

  CHECK(steps_from(session, 1) == 0);
  CHECK(state_of(session, "loop").executed);
  CHECK(state_of(session, "loop").trips == 0);
  CHECK_FALSE(state_of(session, "halve").active);
  CHECK_FALSE(state_of(session, "branch").branch);
}

TEST_CASE("a node's outer time holds its children's, and a group's time stands once") {
  const EngineOptions options = GENERATE(from_range(engines_under_test()));
  INFO(describe(options));
  Model model(collatz());
  Session session(model, options);
  steps_from(session, 27, {.timed = true});
  const std::vector<NodeState> states = session.node_states();
  std::vector<int64_t> children(states.size());
  for (const NodeState& state : states) {
    if (const OriginId parent = model.graph().origins[state.id].parent; parent != kNone)
      children[parent] += state.outer_ns.value();
    if (state.group != state.id) CHECK(state.inner_ns == 0);
  }
  for (const NodeState& state : states) CHECK(state.outer_ns >= *state.inner_ns + children[state.id]);
  CHECK(state_of(session, "loop").outer_ns > 0);
}

TEST_CASE("a branch that sizes decide still reports its arm") {
  const EngineOptions options = GENERATE(from_range(engines_under_test()));
  INFO(describe(options));
  Sketch sketch;
  const ValueId x = sketch.input("x", tensor_type(DataType::Float32, {kDynamicSize}));
  const ValueId is_long = sketch.math("is_long", Less, {sketch.integers({3}), sketch.length_of(x)});
  const Values y = sketch.branch(
      "branch", is_long, {[&] { return Values{x}; }, [&] { return Values{sketch.math("neg", Neg, {x})}; }});
  Model model(std::move(sketch).finish_with(y));
  Session session(model, options);
  for (const int64_t length : {2, 5, 3, 9, 2}) {
    run(session, {random_tensor(DataType::Float32, {length}, 1)});
    CHECK(state_of(session, "branch").branch == (length > 3 ? 1 : 0));
    CHECK(state_of(session, "neg").active == (length > 3));
    CHECK(state_of(session, "is_long").executions == 1);
  }
}

TEST_CASE("after a failure inside a loop, states say how far the run got") {
  const EngineOptions options = GENERATE(from_range(engines_under_test()));
  INFO(describe(options));
  Sketch sketch;
  const ValueId table = sketch.input("table", tensor_type(DataType::Float32, {kDynamicSize}));
  const Values sum = sketch.loop("loop", {sketch.integer(5), kNone, sketch.number(0)}, [&](const Values& in) {
    const ValueId entry = sketch.node("lookup", op::Gather{}, {table, in[0]});
    return Values{kNone, sketch.math("add", Add, {in[1], entry})};
  });
  const ValueId result = sketch.math("after", Neg, sum);
  Model model(std::move(sketch).finish_with({result}));
  Session session(model, options);

  CHECK_FAILS(run(session, {Tensor::vector<float>({1, 2, 3})}), "'lookup'");
  CHECK(state_of(session, "add").executions == 3);
  CHECK(state_of(session, "lookup").executions == 3);
  CHECK(state_of(session, "after").active);
  CHECK_FALSE(state_of(session, "after").executed);

  CHECK_CLOSE(run(session, {Tensor::vector<float>({1, 2, 3, 4, 5})})[0].tensor(), Tensor::scalar(-15.0F));
  CHECK(state_of(session, "add").executions == 5);
}

TEST_CASE("a deadline ends an endless loop, and the session runs again") {
  const EngineOptions options = GENERATE(from_range(engines_under_test()));
  INFO(describe(options));
  Sketch sketch;
  const ValueId limit = sketch.input("limit", tensor_type(DataType::Int64, {}));
  const Values last = sketch.loop("loop", {limit, kNone, sketch.number(0)}, [&](const Values& in) {
    return Values{kNone, sketch.math("cos", Cos, {in[1]})};
  });
  const ValueId result = sketch.math("after", Neg, last);
  Model model(std::move(sketch).finish_with({result}));
  Session session(model, options);
  const auto check_short_run = [&] {
    CHECK_CLOSE(run(session, {Tensor::scalar<int64_t>(1)})[0].tensor(), Tensor::scalar(-1.0F));
  };
  check_short_run();
  CHECK_FAILS(run(session, {Tensor::scalar(INT64_MAX)}, {.timeout_ns = 100'000'000}), "timed out");
  CHECK(state_of(session, "cos").executed);
  CHECK_FALSE(state_of(session, "after").executed);
  check_short_run();
}

}  // namespace
}  // namespace tickgraph::test
