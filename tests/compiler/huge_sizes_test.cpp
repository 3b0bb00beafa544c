// A small file may ask for enormous tensors. Planning must make nothing of their size.

#include <tickgraph/graph/ops/layers/resize.h>
#include <tickgraph/graph/ops/layers/window.h>
#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/tests/support/harness/harness.h>

namespace tickgraph::test {
namespace {

constexpr int64_t kHuge = int64_t{1} << 36;
constexpr const char* kAtTheLimit = "the memory limit is";

/// Runs the node that `build` makes of a small input.
template <class Build>
void run_under_limit(const Shape& shape, const Build& build) {
  Sketch g;
  const ValueId result = build(g, g.input("x", tensor_type(DataType::Float32, {shape.begin(), shape.end()})));
  Model model(std::move(g).finish_with({result}));
  Session session(model, {.backend = {.memory_limit = 1 << 20}});
  run(session, {random_tensor(DataType::Float32, shape, 1)});
}

ValueId expanded(Sketch& g, ValueId x, const std::vector<int64_t>& shape) {
  return g.node("expand", op::Expand{}, {x, g.integers(shape)});
}

TEST_CASE("a huge resize meets the memory limit") {
  const auto resize = [](Sketch& g, ValueId x) {
    return g.node("resize", op::Resize{}, {x, kNone, kNone, g.integers({2, kHuge})});
  };
  CHECK_FAILS(run_under_limit({2, 3}, resize), kAtTheLimit);
}

TEST_CASE("huge windows, paddings and strides meet the memory limit") {
  const auto padded = [](Sketch& g, ValueId x) {
    return g.node("pool", op::Pool{op::PoolKind::AverageWithPadding, {2}, {.pads = {0, INT32_MAX}}}, {x});
  };
  CHECK_FAILS(run_under_limit({32, 1, 3}, padded), kAtTheLimit);
  const auto wide = [](Sketch& g, ValueId x) {
    const op::Pool pool{op::PoolKind::Max, {1 << 18, 1 << 18}};
    return g.node("pool", pool, {expanded(g, x, {1, 1, (1 << 18) + 767, (1 << 18) + 767})});
  };
  CHECK_FAILS(run_under_limit({1}, wide), kAtTheLimit);
  const auto spread = [](Sketch& g, ValueId x) {
    return g.node("spread", op::ConvTranspose{{.strides = {1 << 18, 1 << 18}}}, {x, x});
  };
  CHECK_FAILS(run_under_limit({1, 1, 2, 2}, spread), kAtTheLimit);
}

TEST_CASE("a step of too many terms is refused by name") {
  const auto pooled = [](Sketch& g, ValueId x) {
    const op::Pool pool{op::PoolKind::Max, {1 << 18, 1 << 18}};
    return g.node("vast", pool, {expanded(g, x, {1, 1, 1 << 19, 1 << 19})});
  };
  const auto multiplied = [](Sketch& g, ValueId x) {
    const ValueId matrix = expanded(g, x, {1 << 20, 1 << 20});
    return g.node("vast", op::MatMul{}, {matrix, matrix});
  };
  for (const char* part : {"node 'vast'", "the limit for one step"}) {
    CHECK_FAILS(run_under_limit({1}, pooled), part);
    CHECK_FAILS(run_under_limit({1}, multiplied), part);
  }
}

TEST_CASE("a number added to a huge product does not become a huge bias") {
  const auto shifted = [](Sketch& g, ValueId x) {
    const ValueId product =
        g.node("product", op::MatMul{}, {expanded(g, x, {2, 2}), expanded(g, x, {2, kHuge})});
    return g.math("add", ScalarOp::Add, {product, g.number(2)});
  };
  CHECK_FAILS(run_under_limit({1}, shifted), kAtTheLimit);
}

TEST_CASE("a huge list of sizes is refused") {
  const auto reshaped = [](Sketch& g, ValueId x) {
    return g.node("reshape", op::Reshape{}, {x, expanded(g, g.integer(1), {kHuge})});
  };
  CHECK_FAILS(run_under_limit({1}, reshaped), "expected a few sizes or axes");
}

TEST_CASE("strings count towards the memory limit") {
  const auto many = [](Sketch& g, ValueId /*x*/) {
    return expanded(g, g.constant(Tensor::scalar(std::string("a"))), {kHuge});
  };
  CHECK_FAILS(run_under_limit({1}, many), kAtTheLimit);
}

}  // namespace
}  // namespace tickgraph::test
