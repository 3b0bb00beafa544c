#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/graph/ops/math/reduction.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/memory/convert.h>
#include <tickgraph/tests/backends/cpu/trial.h>

namespace tickgraph::test {
namespace {

ValueId sum_of_last_axis(Trial& trial, ValueId terms) {
  return trial.node("sum", op::Reduce{}, {terms, trial.integers({-1})});
}

TEST_CASE("distances and products of all pairs are summed a tile at a time") {
  using enum ScalarOp;
  for (const DataType type : {DataType::Float32, DataType::Float64}) {
    for (const Shape& sizes : {Shape{4, 8, 2}, Shape{7, 37, 33}, Shape{150, 5, 9}, Shape{70, 131, 300}}) {
      for (const ScalarOp term : {Mul, Abs, Sqrt}) {
        INFO(text(type, ' ', sizes, ' ', term));
        Trial trial;
        const ValueId a = trial.operand(random_tensor(type, {2, sizes[0], 1, sizes[2]}, 1));
        const ValueId b = trial.operand(random_tensor(type, {2, 1, sizes[1], sizes[2]}, 2));
        ValueId terms = trial.math("pair", term == Mul ? Mul : Sub, {b, a});
        if (term == Abs) terms = trial.math("size", Abs, {terms});
        if (term == Sqrt) terms = trial.math("square", Mul, {terms, terms});
        const ValueId sums = sum_of_last_axis(trial, terms);
        trial.check({term == Sqrt ? trial.math("root", Sqrt, {sums}) : sums}, "pairwise sums");
      }
    }
  }
}

TEST_CASE("a point far from the origin has no distance from itself") {
  const Tensor points = random_tensor(DataType::Float32, {20, 9}, 1);
  for (float& value : points.span<float>()) value += 1000;
  Trial trial;
  const ValueId by_column =
      trial.node("turn", op::Transpose{{1, 0}}, {trial.operand(points.reshaped({9, 20}))});
  Trial::Values outputs;
  for (const ValueId others : {trial.operand(points), by_column}) {
    const ValueId apart =
        trial.math("apart", ScalarOp::Sub, {trial.operand(points.reshaped({20, 1, 9})), others});
    outputs.push_back(sum_of_last_axis(trial, trial.math("square", ScalarOp::Mul, {apart, apart})));
  }
  trial.check(outputs, "pairwise sums", 1e-5, 0);
}

TEST_CASE("many tiny matrices are multiplied across the batch") {
  for (const Shape& sizes : {Shape{4, 4, 4}, Shape{3, 3, 1}, Shape{2, 1, 7}}) {
    INFO(text(sizes));
    Trial trial;
    const ValueId a = trial.random({5, 67, sizes[0], sizes[1]});
    trial.check({trial.node("product", op::MatMul{}, {a, trial.random({67, sizes[1], sizes[2]})})},
                sizes[1] > 1 ? "reduction" : "map");
  }
}

}  // namespace
}  // namespace tickgraph::test
