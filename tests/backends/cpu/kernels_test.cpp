#include <cmath>

#include <tickgraph/graph/ops/math/reduction.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/memory/convert.h>
#include <tickgraph/tests/backends/cpu/trial.h>

namespace tickgraph::test {
namespace {

/// Magnitudes from denormal to huge with either sign, and then the values that are not numbers.
Tensor whole_range() {
  std::vector<float> values{0.0F, -0.0F, NAN, INFINITY, -INFINITY};
  for (int step = -1400; step <= 1200; ++step) {
    const float value = std::exp2(static_cast<float>(step) * 0.1F);
    values.insert(values.end(), {value, -value, static_cast<float>(step) * 0.073F});
  }
  return Tensor::vector(values);
}

TEST_CASE("vector functions are accurate over the whole range of floats") {
  using enum ScalarOp;
  for (const ScalarOp function :
       {Neg, Abs, Floor, Ceil, Round, Sqrt, Exp, Log, Sin, Cos, Tanh, Erf, Erfc, Sigmoid, Softplus}) {
    INFO(to_string(function));
    Trial trial;
    const bool is_periodic = function == Sin || function == Cos;
    trial.check({trial.math("f", function, {trial.operand(whole_range())})}, "map", 2e-6,
                is_periodic ? 3e-7 : 1e-44);
  }
}

TEST_CASE("GELU in plain ops is one operation, in any order of its factors") {
  using enum ScalarOp;
  for (int form = 0; form < 5; ++form) {
    INFO("form " << form);
    Trial trial;
    const ValueId x = trial.operand(whole_range());
    const ValueId scaled = form == 1
                               ? trial.math("scaled", Mul, {trial.number(0.70710678F), x})
                               : trial.math("scaled", Div, {x, trial.number(form == 3 ? 1.5F : 1.41421356F)});
    const ValueId gate = trial.math("gate", Add, {trial.math("erf", Erf, {scaled}), trial.number(1)});
    // The last two forms only look like it.
    std::array factors{form == 4 ? scaled : x, gate, trial.number(0.5F)};
    std::ranges::rotate(factors, factors.begin() + form % 3);
    const ValueId gelu =
        trial.math("all", Mul, {trial.math("two", Mul, {factors[0], factors[1]}), factors[2]});
    trial.check({gelu}, form < 3 ? "map, 1 operation" : "operations", 2e-6, 2e-6);
  }
}

TEST_CASE("vector arithmetic broadcasts, and passes NaN on") {
  using enum ScalarOp;
  for (const ScalarOp function : {Add, Sub, Mul, Div, Min, Max, Equal, Less, LessEqual}) {
    for (const int64_t columns : {3, 16, 2101}) {
      INFO(to_string(function) << ", " << columns << " columns");
      Trial trial;
      const ValueId x = trial.operand(with_special_values({7, columns}));
      trial.check({trial.math("rows", function, {x, trial.operand(with_special_values({7, 1}))}),
                   trial.math("columns", function, {trial.random({columns}), x})},
                  "map", 1e-6, 0);
    }
  }
}

TEST_CASE("two bounds in a row act as they do one by one") {
  using enum ScalarOp;
  for (const auto& [first, second] : {std::pair(-0.5F, 0.25F), {0.25F, -0.5F}, {NAN, 1.0F}}) {
    for (const DataType type : {DataType::Float32, DataType::Float64}) {
      Trial trial;
      const ValueId x = trial.operand(converted(with_special_values({5, 77}), type));
      const auto bound = [&](float value) { return trial.constant(converted(Tensor::scalar(value), type)); };
      const auto bounded = [&](ScalarOp inner, ScalarOp outer) {
        return trial.math("outer", outer, {trial.math("inner", inner, {x, bound(first)}), bound(second)});
      };
      trial.check({bounded(Max, Min), bounded(Min, Max)}, "map", 0, 0);
    }
  }
}

TEST_CASE("a difference is scaled, shifted again or raised, by row or by column") {
  using enum ScalarOp;
  for (const int64_t columns : {3, 9, 2101}) {
    for (const Shape& shape : {Shape{1}, Shape{7, 1}, Shape{columns}}) {
      Trial trial;
      const auto difference = [&] {
        return trial.math("center", Sub,
                          {trial.operand(with_special_values({7, columns})), trial.random(shape)});
      };
      trial.check({trial.math("scale", Mul, {difference(), trial.random({7, 1})}),
                   trial.math("shift", Sub, {difference(), trial.random(shape)}),
                   trial.math("raise", Exp, {difference()})},
                  "map", 2e-6, 1e-6);
    }
  }
}

TEST_CASE("a few planes are interleaved, and parted again") {
  for (int64_t planes = 2; planes <= 5; ++planes) {
    for (const int64_t length : {9, 37, 2500}) {
      Trial trial;
      trial.check({trial.node("join", op::Transpose{{0, 2, 1}}, {trial.random({2, planes, length})}),
                   trial.node("join one", op::Transpose{{1, 0}}, {trial.random({planes, length})}),
                   trial.node("part", op::Transpose{{0, 2, 1}}, {trial.random({2, length, planes})})},
                  "map", 0, 0);
    }
  }
}

TEST_CASE("reductions longer than a tile take several passes, on any number of threads") {
  for (const auto& [shape, axis] : {std::pair(Shape{1, 70'001}, 1),
                                    {Shape{5, 20'003}, 1},
                                    {Shape{3001, 37}, 0},
                                    {Shape{150, 700}, 0},
                                    {Shape{2, 20'001, 3}, 1}}) {
    INFO(text(shape) << " along " << axis);
    Trial trial;
    const ValueId costly = trial.math("costly", ScalarOp::Erf, {trial.random(shape)});
    const ValueId axes = trial.constant(Tensor::vector(std::vector<int64_t>{axis}));
    const ValueId least = trial.node("least", op::Reduce{op::ReduceKind::Min, true}, {costly, axes});
    const ValueId shifted = trial.math("shifted", ScalarOp::Sub, {costly, least});
    trial.check({trial.node("softmax", op::Softmax{axis}, {shifted}), least, shifted}, "reduction", 1e-4,
                1e-6);
  }
}

TEST_CASE("a few adjacent columns are reduced where they lie") {
  for (const int64_t columns : {2, 3, 4, 7}) {
    INFO(columns);
    Trial trial;
    const auto reduced = [&](op::ReduceKind kind) {
      return trial.node("reduce", op::Reduce{kind},
                        {trial.operand(with_special_values({9, 1501, columns})), trial.integers({1})});
    };
    trial.check({reduced(op::ReduceKind::Max), reduced(op::ReduceKind::Sum)}, "reduction, 2 operations", 1e-4,
                1e-3);
  }
}

TEST_CASE("axes that lie apart are reduced together, whatever the length of the last") {
  for (const int64_t last : {5, 31, 33, 197, 300}) {
    INFO(last);
    Trial trial;
    const ValueId x = trial.random({7, 11, last});
    trial.check({trial.node("mean", op::Reduce{op::ReduceKind::Mean, true}, {x, trial.integers({0, 2})})},
                "reduction", 1e-4, 1e-6);
  }
}

}  // namespace
}  // namespace tickgraph::test
