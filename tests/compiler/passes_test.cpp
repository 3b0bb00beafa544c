#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <tickgraph/graph/ops/layers/window.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/graph/ops/math/reduction.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/program/kernel/simplify.h>
#include <tickgraph/tests/support/harness/harness.h>

namespace tickgraph::test {
namespace {

using enum ScalarOp;
using Values = Sketch::Values;

/// The steps of the optimised plan, once its results have been checked against the reference kernels.
std::vector<Step> optimised_steps(Graph graph) {
  Model model(std::move(graph));
  std::vector<Value> inputs;
  for (const GraphInput& input : model.graph().inputs) {
    const DeclaredType& declared = model.graph().values[input.value].declared;
    Shape shape;
    for (const DeclaredDim& axis : *declared.shape) shape.push_back(axis.size);
    inputs.emplace_back(random_tensor(declared.type, shape, inputs.size()));
  }
  Session reference(model, {.reference = true});
  Session session(model, {});
  const std::vector<Value> expected = run(reference, inputs);
  const std::vector<Value> actual = run(session, inputs);
  for (size_t i = 0; i < expected.size(); ++i)
    CHECK_CLOSE(actual[i].tensor(), expected[i].tensor(), 1e-3, 1e-4);
  return steps_of(session);
}

ValueId floats(Sketch& sketch, const std::vector<int64_t>& shape) {
  return sketch.input(text("x", sketch.graph().inputs.size()), tensor_type(DataType::Float32, shape));
}

ValueId weights(Sketch& sketch, const Shape& shape) {
  return sketch.constant(random_tensor(DataType::Float32, shape, sketch.graph().nodes.size()));
}

TEST_CASE("a constant that grows into an output is written by a step, and folded for any other use") {
  for (const bool is_output : {true, false}) {
    Sketch sketch;
    const ValueId filled = sketch.node("fill", op::Expand{}, {sketch.number(2), sketch.integers({90, 70})});
    const ValueId table = sketch.math("table", Mul, {weights(sketch, {90, 1}), weights(sketch, {70})});
    const Values outputs =
        is_output ? Values{filled, table} : Values{sketch.math("sum", Add, {filled, table})};
    const std::vector<Step> steps = optimised_steps(std::move(sketch).finish_with(outputs));
    CHECK(steps.size() == (is_output ? 2 : 0));
  }
}

TEST_CASE("a bad index fails its node also when a later failure leaves the result unread") {
  const int64_t length = GENERATE(4, 5000);
  Sketch sketch;
  const ValueId x = floats(sketch, {length});
  const ValueId top = sketch.node("top", op::Reduce{op::ReduceKind::Max, true}, {x});
  const ValueId index =
      sketch.node("index", op::Cast{DataType::Int64}, {sketch.math("is_top", Equal, {x, top})});
  const ValueId picked = sketch.node("pick", op::Gather{}, {floats(sketch, {1}), index});
  const ValueId product = sketch.node("product", op::MatMul{}, {picked, sketch.input("y", {})});
  Model model(std::move(sketch).finish_with({product}));
  for (const EngineOptions& options : engines_under_test()) {
    INFO(describe(options));
    Session session(model, options);
    const auto of_shape = [](const Shape& shape) { return random_tensor(DataType::Float32, shape, 1); };
    CHECK_THROWS_WITH(run(session, {of_shape({length}), of_shape({1}), of_shape({3, 2})}),
                      Catch::Matchers::StartsWith("node 'pick'"));
  }
}

TEST_CASE("a loop's first value is intact after a loop whose body writes straight into the carried one") {
  Sketch sketch;
  const ValueId first =
      sketch.node("first", op::MatMul{}, {floats(sketch, {1, 40}), weights(sketch, {40, 40})});
  const ValueId last =
      sketch.loop("loop", {sketch.constant(Tensor::scalar(int64_t{2})), kNone, first}, [&](const Values& in) {
        const ValueId squashed = sketch.math("squashed", Tanh, {in[1]});
        return Values{kNone, sketch.node("next", op::MatMul{}, {squashed, weights(sketch, {40, 40})})};
      })[0];
  const ValueId both = sketch.math("both", Mul, {first, last});
  const std::vector<Step> steps = optimised_steps(std::move(sketch).finish_with({both}));
  CHECK(std::ranges::count_if(steps, [](const Step& step) { return step.block != kMainBlock; }) == 2);
}

TEST_CASE("a normalisation written as nine nodes is one kernel") {
  Sketch sketch;
  const auto mean = [&](const char* name, ValueId value) {
    return sketch.node(name, op::Reduce{op::ReduceKind::Mean, true}, {value, sketch.integers({-1})});
  };
  const ValueId x = floats(sketch, {5, 48});
  const ValueId centred = sketch.math("centred", Sub, {x, mean("mean", x)});
  const ValueId variance = mean("variance", sketch.math("square", Pow, {centred, sketch.number(2)}));
  const ValueId spread =
      sketch.math("spread", Sqrt, {sketch.math("safe", Add, {variance, sketch.number(1e-5F)})});
  const ValueId scaled =
      sketch.math("scaled", Mul, {sketch.math("unit", Div, {centred, spread}), weights(sketch, {48})});
  const ValueId y = sketch.math("y", Add, {scaled, weights(sketch, {48})});
  const std::vector<Step> steps = optimised_steps(std::move(sketch).finish_with({y}));
  CHECK(steps.size() == 1);
}

TEST_CASE("a small result that several layers work out alike is made once") {
  const int64_t width = GENERATE(8, 20'000);
  Sketch sketch;
  const ValueId angles = floats(sketch, {1, width});
  Values results;
  for (const ScalarOp function : {Cos, Cos, Sin}) {
    const ValueId turn = sketch.math(text("turn", results.size()), function, {angles});
    results.push_back(
        sketch.node(text("layer", results.size()), op::MatMul{}, {turn, weights(sketch, {width, 40})}));
  }
  const auto cosines = [](const Step& step) {
    const auto* kernel = std::get_if<Kernel>(&step.work);
    return kernel != nullptr ? std::ranges::count(kernel->exprs, Cos, &Expr::function) : 0;
  };
  int64_t count = 0;
  for (const Step& step : optimised_steps(std::move(sketch).finish_with(results))) count += cosines(step);
  CHECK(count == (width == 8 ? 1 : 2));
}

TEST_CASE("transposes and slices are views, and producers write straight into a Concat") {
  Sketch sketch;
  const ValueId x = sketch.node("turn", op::Transpose{}, {floats(sketch, {8, 12})});
  const ValueId part = sketch.node("part", op::Slice{}, {x, sketch.integers({2}), sketch.integers({6})});
  const ValueId y =
      sketch.node("y", op::Concat{},
                  {sketch.math("sin", Sin, {part}), sketch.math("exp", Exp, {floats(sketch, {12, 8})})});
  const std::vector<Step> steps = optimised_steps(std::move(sketch).finish_with({y}));
  CHECK(steps.size() == 2);
}

TEST_CASE("a scale, a bias, a residual and a clamp fold into the product before them") {
  Sketch sketch;
  const ValueId x = floats(sketch, {64, 96});
  ValueId y = sketch.node("product", op::MatMul{}, {x, weights(sketch, {96, 96})});
  y = sketch.math("scale", Mul, {y, weights(sketch, {96})});
  y = sketch.math("bias", Add, {y, weights(sketch, {96})});
  y = sketch.math("relu", Max, {sketch.math("residual", Add, {x, y}), sketch.number(0)});
  const std::vector<Step> steps = optimised_steps(std::move(sketch).finish_with({y}));
  CHECK(steps.size() == 1);
}

TEST_CASE("no copy stands between two convolutions") {
  Sketch sketch;
  ValueId y = floats(sketch, {1, 16, 10, 10});
  for (const char* name : {"first", "second", "third"}) {
    y = sketch.node(name, op::Conv{{.pads = {1, 1, 1, 1}}}, {y, weights(sketch, {16, 16, 3, 3})});
    y = sketch.math(text(name, " tanh"), Tanh, {y});
  }
  const auto only_copies = [](const Step& step) {
    const auto* kernel = std::get_if<Kernel>(&step.work);
    return kernel != nullptr && copied_load(*kernel) != nullptr;
  };
  // The input changes its layout once, and the last tanh changes it back.
  const std::vector<Step> steps = optimised_steps(std::move(sketch).finish_with({y}));
  CHECK(std::ranges::count_if(steps, only_copies) == 1);
}

TEST_CASE("a convolution does the zero padding before it itself") {
  Sketch sketch;
  const ValueId x = sketch.node("pad", op::Pad{},
                                {floats(sketch, {1, 9, 9, 16}), sketch.integers({0, 0, 1, 0, 0, 1, 2, 0})});
  const ValueId y =
      sketch.node("conv", op::Conv{},
                  {sketch.node("in", op::Transpose{{0, 3, 1, 2}}, {x}), weights(sketch, {16, 16, 3, 3})});
  const ValueId out = sketch.node("out", op::Transpose{{0, 2, 3, 1}}, {y});
  const std::vector<Step> steps = optimised_steps(std::move(sketch).finish_with({out}));
  CHECK(steps.size() == 1);
}

TEST_CASE("a loop that assigns one row a trip never copies the rest") {
  Sketch sketch;
  const ValueId row = floats(sketch, {1, 8});
  const Values y =
      sketch.loop("loop", {sketch.integer(5), kNone, floats(sketch, {6, 8})}, [&](const Values& in) {
        const ValueId place = sketch.node("place", op::Reshape{}, {in[0], sketch.integers({1, 1})});
        return Values{kNone, sketch.node("assign", op::ScatterND{}, {in[1], place, row})};
      });
  const std::vector<Step> steps = optimised_steps(std::move(sketch).finish_with(y));
  CHECK(std::ranges::count_if(steps, [](const Step& step) { return step.block != kMainBlock; }) == 1);
}

TEST_CASE("what a loop does the same on every trip is done once before it") {
  Sketch sketch;
  const ValueId x = floats(sketch, {16});
  const Values y = sketch.loop("loop", {sketch.integer(4), kNone, x}, [&](const Values& in) {
    return Values{kNone, sketch.math("step", Mul, {in[1], sketch.math("invariant", Exp, {x})})};
  });
  const std::vector<Step> steps = optimised_steps(std::move(sketch).finish_with(y));
  CHECK(std::ranges::count_if(steps, [](const Step& step) { return step.block != kMainBlock; }) == 1);
}

}  // namespace
}  // namespace tickgraph::test
