#include <tickgraph/graph/ops/math/cumulative.h>
#include <tickgraph/graph/ops/math/ordering.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/tests/backends/cpu/trial.h>

namespace tickgraph::test {
namespace {

constexpr std::array kOrderedTypes{DataType::Float32, DataType::Float64, DataType::Int32, DataType::Int64};

TEST_CASE("running totals match the reference along any axis and in either direction") {
  for (const DataType type : kOrderedTypes) {
    for (const Shape& shape : {Shape{3, 5, 7}, Shape{2, 19, 1031}, Shape{1, 6, 50}}) {
      INFO(text(type, ' ', shape));
      Trial trial;
      const ValueId x =
          trial.operand(is_float(type) ? random_tensor(type, shape, 1) : edge_values(type, shape, 1));
      const ValueId turned = trial.node("turn", op::Transpose{{1, 0, 2}}, {x});
      Trial::Values outputs;
      for (int64_t form = 0; form < 24; ++form) {
        const op::Cumulative scan{(form & 1) != 0, (form & 2) != 0, (form & 4) != 0};
        outputs.push_back(
            trial.node("scan", scan, {form % 3 == 0 ? turned : x, trial.constant(Tensor::scalar(form / 8))}));
      }
      trial.check(outputs, "running totals");
    }
  }
}

TEST_CASE("TopK keeps ties in order and takes NaN as the largest, for few and for many") {
  for (const DataType type : kOrderedTypes) {
    for (const int64_t count : {1, 2, 16, 17, 40, 150}) {
      INFO(text(type) << ", the best " << count);
      Trial trial;
      Trial::Values outputs;
      const ValueId k = trial.constant(Tensor::vector(std::vector{count}));
      for (const Tensor& x : {random_tensor(type, {150, 211}, 1), edge_values(type, {150, 211}, 1)}) {
        for (int64_t form = 0; form < 4; ++form) {
          trial.begin_origin(text("best", outputs.size()), "TopK", "best");
          for (const ValueId result : trial.add(op::TopK{form / 2, form % 2 == 0}, {trial.operand(x), k}, 2))
            outputs.push_back(result);
        }
      }
      trial.check(outputs, "", 0, 0);
    }
  }
}

TEST_CASE("the one best entry of many short rows is found by a kernel") {
  for (const DataType type : kOrderedTypes) {
    for (const int64_t length : {1, 3, 13}) {
      INFO(text(type) << ", rows of " << length);
      Trial trial;
      Trial::Values outputs;
      const ValueId k = trial.integers({1});
      for (int64_t form = 0; form < 4; ++form) {
        const Tensor x = edge_values(type, form < 2 ? Shape{length, 150} : Shape{150, length}, 1);
        trial.begin_origin(text("best", form), "TopK", "best");
        for (const ValueId result : trial.add(op::TopK{form / 2, form % 2 == 0}, {trial.operand(x), k}, 2))
          outputs.push_back(result);
      }
      trial.check(outputs, "", 0, 0);
      CHECK(trial.threaded_kernels().find("selection") == std::string::npos);
    }
  }
}

}  // namespace
}  // namespace tickgraph::test
