#include <catch2/generators/catch_generators_range.hpp>

#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/graph/ops/movement/sequence.h>
#include <tickgraph/tests/support/harness/harness.h>

namespace tickgraph::test {
namespace {

using enum ScalarOp;
using Values = Sketch::Values;

/// As a script would: `cat([-x[2 * i : 2 * i + 2] for i in range(trips)])`.
Graph negated_pairs() {
  Sketch sketch;
  const ValueId x = sketch.input("x", tensor_type(DataType::Float32, {kDynamicSize}));
  const ValueId trips = sketch.input("trips", tensor_type(DataType::Int64, {}));
  const ValueId empty = sketch.node("empty", op::SequenceMake{}, {});
  const Values list = sketch.loop("loop", {trips, kNone, empty}, [&](const Values& in) {
    const ValueId start = sketch.math("start", Mul, {in[0], sketch.integers({2})});
    const ValueId next = sketch.math("next", Add, {in[0], sketch.integer(1)});
    const ValueId pair =
        sketch.node("pair", op::Slice{}, {x, start, sketch.math("end", Mul, {next, sketch.integers({2})})});
    return Values{kNone,
                  sketch.node("append", op::SequenceInsert{}, {in[1], sketch.math("neg", Neg, {pair})})};
  });
  const ValueId joined = sketch.node("joined", op::SequenceConcat{}, list);
  return std::move(sketch).finish_with({joined});
}

TEST_CASE("a loop that slices by its trip and appends to a list is one program") {
  Model model(negated_pairs());
  Session session(model, {});
  const std::vector<Value> result =
      run(session, {Tensor::vector<float>({1, 2, 3, 4, 5, 6}), Tensor::scalar<int64_t>(3)});
  CHECK_CLOSE(result[0].tensor(), Tensor::vector<float>({-1, -2, -3, -4, -5, -6}));
  CHECK(session.plans().size() == 1);
  CHECK(session.trace().evaluated_nodes.empty());
  for (const char* name : {"end", "pair", "append"}) CHECK(state_of(session, name).executions == 3);
  for (const char* name : {"empty", "joined"}) CHECK(state_of(session, name).executions == 1);
}

TEST_CASE("a wrong speculation changes no result, error or node state") {
  const EngineOptions options = GENERATE(from_range(engines_under_test()));
  INFO(describe(options));
  Model model(negated_pairs());
  Session session(model, options);
  const Tensor five = Tensor::vector<float>({1, 2, 3, 4, 5});
  CHECK_FAILS(run(session, {five, Tensor::scalar<int64_t>(0)}), "empty sequence");
  CHECK_CLOSE(run(session, {five, Tensor::scalar<int64_t>(4)})[0].tensor(),
              Tensor::vector<float>({-1, -2, -3, -4, -5}));
  CHECK(state_of(session, "loop").trips == 4);
  CHECK_CLOSE(run(session, {five, Tensor::scalar<int64_t>(1)})[0].tensor(), Tensor::vector<float>({-1, -2}));
}

TEST_CASE("a list that is split and joined again takes the axes that the reference takes, and no others") {
  const Shape shape = GENERATE(Shape{}, Shape{3}, Shape{2, 1});
  const op::SequenceSplit split{GENERATE(range(-4, 3)), GENERATE(false, true)};
  const op::SequenceConcat concat{GENERATE(range(-5, 4)), GENERATE(false, true)};
  CAPTURE(text(shape), split.axis, split.keep_dims, concat.axis, concat.new_axis);
  Sketch sketch;
  const ValueId list = sketch.node(
      "split", split, {sketch.input("x", tensor_type(DataType::Float32, {shape.begin(), shape.end()}))});
  const ValueId joined = sketch.node("joined", concat, {list});
  Model model(std::move(sketch).finish_with({joined}));
  const auto outcome = [&](const EngineOptions& options) {
    Session session(model, options);
    try {
      return text(run(session, {Tensor::zeros(DataType::Float32, shape)})[0].tensor().shape());
    } catch (const Error& error) {
      return std::string(error.what());
    }
  };
  CHECK(outcome({}) == outcome({.reference = true}));
}

}  // namespace
}  // namespace tickgraph::test
