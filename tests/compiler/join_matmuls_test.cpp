#include <catch2/generators/catch_generators.hpp>

#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/graph/ops/math/reduction.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/tests/support/harness/harness.h>

namespace tickgraph::test {
namespace {

constexpr int64_t kDepth = 128;

enum class LastReader { ByRows, Flat };

/// Three products of one input that differ in width, bias and scale, and in how they are read.
Graph three_products(LastReader last_reader) {
  Sketch g;
  uint32_t seed = 0;
  const auto weights = [&](const Shape& shape) {
    return g.constant(random_tensor(DataType::Float32, shape, ++seed));
  };
  const ValueId x = g.input("x", tensor_type(DataType::Float32, {kDynamicSize, kDepth}));
  const auto project = [&](const char* name, int64_t width) {
    return g.node(name, op::MatMul{}, {x, weights({kDepth, width})});
  };
  const ValueId biased = g.math("biased", ScalarOp::Add, {project("first", 136), weights({136})});
  const ValueId scaled = g.math("scaled", ScalarOp::Mul, {project("second", 272), weights({272})});
  const ValueId plain = project("third", 160);

  const ValueId halves = g.node("halves", op::Reshape{}, {scaled, g.integers({-1, 2, 136})});
  const ValueId keys = g.node("keys", op::Transpose{{1, 2, 0}}, {halves});
  const ValueId scores = g.node("scores", op::MatMul{}, {biased, keys});
  const ValueId last = last_reader == LastReader::Flat
                           ? g.math("flat", ScalarOp::Neg, {plain})
                           : g.node("rows", op::Reduce{op::ReduceKind::Max}, {plain, g.integers({1})});
  return std::move(g).finish_with({scores, last});
}

TEST_CASE("products of one operand join where the back end wants it and their readers allow") {
  const LastReader last_reader = GENERATE(LastReader::ByRows, LastReader::Flat);
  Model model(three_products(last_reader));
  Session reference(model, {.reference = true});
  for (const Device& device : devices_under_test()) {
    Session session(model, {.backend = {.device = device}});
    for (const int64_t rows : {200, 203}) {
      const std::vector<Value> inputs{random_tensor(DataType::Float32, {rows, kDepth}, 9)};
      const std::vector<Value> expected = run(reference, inputs);
      const std::vector<Value> actual = run(session, inputs);
      CHECK_CLOSE(actual[0].tensor(), expected[0].tensor(), 1e-4, 1e-3);
      CHECK_CLOSE(actual[1].tensor(), expected[1].tensor(), 1e-4, 1e-4);
    }
    const auto is_joined = [&](const char* name) {
      return state_of(session, name).group == state_of(session, "first").id;
    };
    const bool joins = session.backend().wants_joined_matmuls();
    CHECK(is_joined("second") == joins);
    CHECK(is_joined("third") == (joins && last_reader == LastReader::ByRows));
  }
}

}  // namespace
}  // namespace tickgraph::test
