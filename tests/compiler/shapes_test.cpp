#include <set>

#include <catch2/generators/catch_generators_range.hpp>

#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/graph/ops/math/ordering.h>
#include <tickgraph/graph/ops/math/reduction.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/tests/support/harness/harness.h>

namespace tickgraph::test {
namespace {

using enum ScalarOp;
using Values = Sketch::Values;

TEST_CASE("new sizes bind one program, with the shape arithmetic gone") {
  Sketch sketch;
  const ValueId x = sketch.input("x", tensor_type(DataType::Float32, {kDynamicSize, 6}));
  const ValueId doubled = sketch.math("doubled", Mul, {sketch.length_of(x), sketch.integers({2})});
  const ValueId shape = sketch.node("shape", op::Concat{}, {doubled, sketch.integers({-1})});
  const ValueId y = sketch.math("y", Tanh, {sketch.node("reshape", op::Reshape{}, {x, shape})});
  Model model(std::move(sketch).finish_with({y}));
  Session session(model, {});
  std::set<std::shared_ptr<const Program>> programs;
  for (int64_t rows = 2; rows < 40; ++rows) {
    CHECK(run(session, {random_tensor(DataType::Float32, {rows, 6}, 1)})[0].tensor().shape() ==
          Shape{2 * rows, 3});
    programs.insert(session.plans().at(0).plan->program);
  }
  CHECK(programs.size() == 1);
  CHECK(steps_of(session).size() == 1);
  CHECK_FALSE(state_of(session, "doubled").group);
}

TEST_CASE("an arm that is invalid for the present shapes fails only when it is taken") {
  const EngineOptions options = GENERATE(from_range(engines_under_test()));
  INFO(describe(options));
  Sketch sketch;
  const ValueId x = sketch.input("x", tensor_type(DataType::Float32, {kDynamicSize}));
  const ValueId selector = sketch.input("selector", tensor_type(DataType::Bool, {}));
  const auto product = [&] {
    return Values{
        sketch.node("product", op::MatMul{}, {x, sketch.constant(Tensor::zeros(DataType::Float32, {4, 4}))})};
  };
  const Values y = sketch.branch("branch", selector, {[&] { return Values{x}; }, product});
  Model model(std::move(sketch).finish_with(y));
  Session session(model, options);
  const Tensor three = Tensor::vector<float>({1, 2, 3});
  CHECK_CLOSE(run(session, {three, Tensor::scalar(false)})[0].tensor(), three);
  CHECK_FAILS(run(session, {three, Tensor::scalar(true)}), "'product'");
  CHECK_CLOSE(run(session, {Tensor::vector<float>({1, 2, 3, 4}), Tensor::scalar(true)})[0].tensor(),
              Tensor::zeros(DataType::Float32, {4}));
}

TEST_CASE("a size that data decides splits the plan, and the steps around it stay fused") {
  Sketch sketch;
  const ValueId x = sketch.input("x", tensor_type(DataType::Float32, {5}));
  const ValueId levels = sketch.math("levels", Floor, {sketch.math("abs", Abs, {x})});
  const ValueId distinct = sketch.node("distinct", op::Unique{}, {levels});
  const ValueId y = sketch.math("y", Neg, {sketch.math("twice", Add, {distinct, distinct})});
  Model model(std::move(sketch).finish_with({y}));
  Session session(model, {});
  CHECK_CLOSE(run(session, {Tensor::vector<float>({1, 2.5, 1, -2, 1})})[0].tensor(),
              Tensor::vector<float>({-2, -4}));
  CHECK_CLOSE(run(session, {Tensor::vector<float>({1, 3, 5, 5, 5})})[0].tensor(),
              Tensor::vector<float>({-2, -6, -10}));
  CHECK(steps_of(session).size() == 2);
}

TEST_CASE("a carried value may grow on every trip") {
  const EngineOptions options = GENERATE(from_range(engines_under_test()));
  INFO(describe(options));
  Sketch sketch;
  const ValueId x = sketch.input("x", tensor_type(DataType::Float32, {1}));
  const Values grown = sketch.loop("loop", {sketch.integer(5), kNone, x}, [&](const Values& in) {
    const ValueId sum = sketch.node("sum", op::Reduce{.keep_dims = true}, {in[1]});
    return Values{kNone, sketch.node("append", op::Concat{}, {in[1], sum})};
  });
  Model model(std::move(sketch).finish_with(grown));
  Session session(model, options);
  for (const float first : {1.0F, -2.0F}) {
    CHECK_CLOSE(run(session, {Tensor::vector<float>({first})})[0].tensor(),
                Tensor::vector<float>({first, first, 2 * first, 4 * first, 8 * first, 16 * first}));
  }
}

TEST_CASE("a huge constant expression in an arm that is not taken is never made") {
  Sketch sketch;
  const ValueId selector = sketch.input("selector", tensor_type(DataType::Bool, {}));
  const auto huge = [&] {
    const ValueId range =
        sketch.node("range", op::Range{}, {sketch.integer(0), sketch.integer(1 << 28), sketch.integer(1)});
    const ValueId largest = sketch.node("largest", op::TopK{}, {range, sketch.integers({1})});
    return Values{largest};
  };
  const Values y = sketch.branch("branch", selector, {[&] { return Values{sketch.integers({7})}; }, huge});
  Model model(std::move(sketch).finish_with(y));
  Session session(model, {.backend = {.memory_limit = size_t{1} << 20}});
  CHECK_CLOSE(run(session, {Tensor::scalar(false)})[0].tensor(), Tensor::vector<int64_t>({7}));
  CHECK_FAILS(run(session, {Tensor::scalar(true)}), "'range'");
}

}  // namespace
}  // namespace tickgraph::test
