// Switch and Merge, as the builder offers them.

#include <random>

#include <catch2/generators/catch_generators.hpp>

#include <tickgraph/graph/ops/control.h>
#include <tickgraph/graph/ops/dataflow.h>
#include <tickgraph/tests/graph/support/graph_support.h>
#include <tickgraph/tests/support/harness/harness.h>

namespace tickgraph::test {
namespace {

using Inputs = std::vector<std::pair<std::string, Tensor>>;

Mode every_mode() { return GENERATE(Mode::Reference, Mode::Unoptimized, Mode::Optimized); }

Inputs given(float x, bool p, bool q) {
  return {{"x", Tensor::scalar(x)}, {"p", Tensor::scalar(p)}, {"q", Tensor::scalar(q)}};
}

struct Dataflow : Sketch {
  ValueId x = input("x", tensor_type(DataType::Float32, {}));
  ValueId p = input("p", tensor_type(DataType::Bool, {}));
  ValueId q = input("q", tensor_type(DataType::Bool, {}));

  Values route(const std::string& name, ValueId value, ValueId predicate) {
    begin_origin(name, "Switch", text(graph().origins.size()));
    Values sides = add(op::Switch{}, {value, predicate}, 2);
    set_origin(kNone);
    return sides;
  }
  ValueId merge(const std::string& name, ValueId a, ValueId b) { return node(name, op::Merge{}, {a, b}); }
};

/// A random dataflow graph, and what TensorFlow's rules make of it for one choice of predicates.
class RandomFlow {
 public:
  RandomFlow(uint32_t seed, bool p, bool q) {
    std::mt19937 random(seed);
    values_.push_back({flow.x, 1.0F});
    for (int step = 0; step < 10; ++step) {
      const std::string name = text('n', step);
      const Known a = values_[random() % values_.size()];
      const Known b = values_[random() % values_.size()];
      if (const uint32_t kind = random() % 5; kind < 2) {
        const GraphBuilder::Values sides = flow.route(name, a.id, kind == 0 ? flow.p : flow.q);
        const bool taken = kind == 0 ? p : q;
        values_.push_back({sides[0], taken ? std::nullopt : a.value});
        values_.push_back({sides[1], taken ? a.value : std::nullopt});
        switches.emplace_back(name, a.value ? std::optional<int32_t>(taken) : std::nullopt);
      } else if (kind == 2) {
        const ValueId sum = flow.math(name, ScalarOp::Add, {a.id, b.id});
        record(name, {sum, a.value && b.value ? std::optional(*a.value + *b.value) : std::nullopt});
      } else {
        // Equal values, so that it does not matter which is taken when both are live.
        const auto zero = [&](const Known& known) {
          return flow.math(text(name, '_', flow.graph().origins.size()), ScalarOp::Sub, {known.id, known.id});
        };
        const ValueId left = zero(a);
        const ValueId merged = flow.merge(name + "_merge", left, zero(b));
        record(name, {flow.math(name, ScalarOp::Add, {merged, flow.number(3)}),
                      a.value || b.value ? std::optional(3.0F) : std::nullopt});
      }
    }
  }

  Dataflow flow;
  /// Nothing for what is dead.
  std::vector<std::pair<std::string, std::optional<float>>> results;
  std::vector<std::pair<std::string, std::optional<int32_t>>> switches;

 private:
  struct Known {
    ValueId id;
    std::optional<float> value;
  };
  void record(const std::string& name, const Known& known) {
    values_.push_back(known);
    results.emplace_back(name, known.value);
  }
  std::vector<Known> values_;
};

}  // namespace

TEST_CASE("Switches on one predicate become one Branch, and keep their own states") {
  Dataflow flow;
  const auto first = flow.route("first", flow.x, flow.p);
  const auto second = flow.route("second", flow.number(10), flow.p);
  const ValueId low = flow.math("low", ScalarOp::Sub, {first[0], second[0]});
  const ValueId high = flow.math("high", ScalarOp::Add, {first[1], second[1]});
  const ValueId y = flow.merge("y", low, high);
  Runner runner(std::move(flow).finish_with({y}), every_mode());
  CHECK(std::ranges::count_if(runner.graph().nodes,
                              [](const Node& node) { return node.op.is<op::Branch>(); }) == 1);
  for (const bool p : {true, false, true}) {
    CHECK_CLOSE(runner.run(given(1, p, false), "y"), Tensor::scalar(p ? 11.0F : -9.0F));
    for (const char* name : {"first", "second"}) {
      CHECK(runner.state(name).branch == (p ? 1 : 0));
      CHECK(runner.state(name).executions == 1);
    }
    CHECK(runner.state("high").active == p);
    CHECK(runner.state("low").active == !p);
    CHECK(runner.state("y").executions == 1);
    CHECK_FAILS(runner.run(given(1, p, false), p ? "low" : "high"), "'first' (Switch");
  }
}

TEST_CASE("A dead output is an error that names the Switch") {
  Dataflow flow;
  const ValueId y = flow.math("y", ScalarOp::Neg, {flow.route("gate", flow.x, flow.p)[1]});
  Runner runner(std::move(flow).finish_with({y}), every_mode());
  for (int round = 0; round < 2; ++round) {
    CHECK_CLOSE(runner.run(given(2, true, false), "output0"), Tensor::scalar(-2.0F));
    CHECK_FAILS(runner.run(given(2, false, false), "output0"), "dead side of node 'gate' (Switch");
  }
}

TEST_CASE("Conditionals nest, and one may follow another on the same predicate") {
  Dataflow flow;
  const auto outer = flow.route("outer", flow.x, flow.p);
  const auto inner = flow.route("inner", outer[1], flow.q);
  const ValueId squared = flow.math("squared", ScalarOp::Mul, {inner[1], inner[1]});
  const ValueId joined = flow.merge("joined", flow.math("minus", ScalarOp::Neg, {inner[0]}), squared);
  const auto again = flow.route("again", flow.merge("both", outer[0], joined), flow.p);
  const ValueId y = flow.merge("y", flow.math("twice", ScalarOp::Add, {again[0], again[0]}), again[1]);
  Runner runner(std::move(flow).finish_with({y}), every_mode());
  CHECK_CLOSE(runner.run(given(3, true, true), "y"), Tensor::scalar(9.0F));
  CHECK_CLOSE(runner.run(given(3, true, false), "y"), Tensor::scalar(-3.0F));
  CHECK_CLOSE(runner.run(given(3, false, true), "y"), Tensor::scalar(6.0F));
  CHECK_FALSE(runner.state("inner").active);
  CHECK_FALSE(runner.state("inner").branch);
  CHECK_FALSE(runner.state("joined").active);
}

TEST_CASE("Random flows follow the rules for dead values") {
  const Mode mode = GENERATE(Mode::Reference, Mode::Optimized);
  for (uint32_t seed = 0; seed < 60; ++seed) {
    RandomFlow built(seed, false, false);
    const ValueId x = built.flow.x;
    Runner runner(std::move(built.flow).finish_with({x}), mode);
    for (const int choice : {0, 1, 2, 3}) {
      const RandomFlow expected(seed, choice % 2 == 1, choice >= 2);
      const Inputs inputs = given(1, choice % 2 == 1, choice >= 2);
      for (const auto& [name, value] : expected.results) {
        INFO("seed " << seed << ", predicates " << choice << ", " << name);
        if (!value) {
          CHECK_FAILS(runner.run(inputs, name), "(Switch");
          continue;
        }
        CHECK_CLOSE(runner.run(inputs, name), Tensor::scalar(*value));
        for (const auto& [other, branch] : expected.switches) {
          if (const NodeState state = runner.state(other); state.executed) CHECK(state.branch == branch);
        }
      }
    }
  }
}

}  // namespace tickgraph::test
