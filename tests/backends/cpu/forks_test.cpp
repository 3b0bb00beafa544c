#include <tickgraph/graph/ops/layers/recurrent.h>
#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/tests/backends/cpu/trial.h>

namespace tickgraph::test {
namespace {

/// Layers that are each too small to be split among threads.
ValueId tower(Trial& trial, ValueId x, int64_t width) {
  for (int layer = 0; layer < 6; ++layer) {
    x = trial.node("layer", op::MatMul{}, {x, trial.random({width, width}, layer != 2)});
    x = trial.math("squash", ScalarOp::Tanh, {trial.math("tame", ScalarOp::Mul, {x, trial.number(0.1F)})});
  }
  return x;
}

TEST_CASE("independent chains of small steps run side by side") {
  Trial trial;
  const ValueId x = trial.math("shared", ScalarOp::Neg, {trial.random({12, 80})});
  const ValueId left = tower(trial, x, 80);
  const ValueId right = tower(trial, x, 80);
  const ValueId both = trial.math("join", ScalarOp::Sub, {left, right});
  trial.check({tower(trial, both, 80), tower(trial, left, 80)}, "product");
  CHECK(trial.threaded_kernels().find("chains") != std::string::npos);
}

TEST_CASE("a single chain is left alone") {
  Trial trial;
  trial.check({tower(trial, tower(trial, trial.random({12, 80}), 80), 80)}, "product");
  CHECK(trial.threaded_kernels().find("chain") == std::string::npos);
}

TEST_CASE("the two directions of a recurrent layer run side by side") {
  constexpr int64_t kHidden = 32;
  Trial trial;
  const ValueId spread =
      trial.math("tame", ScalarOp::Mul, {trial.random({2, 4 * kHidden, kHidden}, true), trial.number(0.2F)});
  const Trial::Values inputs{trial.random({100, 1, 5}), trial.random({2, 4 * kHidden, 5}, true), spread};
  trial.begin_origin("layer", "Recurrent", "layer");
  trial.check(trial.add(op::Recurrent{.cell = op::Cell::Lstm, .direction = op::Direction::Both}, inputs, 3),
              "recurrent");
  CHECK(trial.threaded_kernels().find("chains") != std::string::npos);
}

}  // namespace
}  // namespace tickgraph::test
