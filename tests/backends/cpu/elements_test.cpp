#include <cmath>
#include <limits>

#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/math/reduction.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/memory/convert.h>
#include <tickgraph/tests/backends/cpu/trial.h>

namespace tickgraph::test {
namespace {

constexpr std::array kVectorTypes{DataType::Bool,   DataType::Int8,   DataType::UInt8,   DataType::Int16,
                                  DataType::Int32,  DataType::Int64,  DataType::Float32, DataType::Float64,
                                  DataType::UInt16, DataType::UInt32, DataType::UInt64};

Tensor without_zeros(const Tensor& tensor) {
  for (int64_t i = 0; i < tensor.elements(); ++i)
    if (read_integer(tensor, i) == 0) write_integer(tensor, i, -1);
  return tensor;
}

TEST_CASE("exact functions match the reference in every type, at the ends of its range") {
  using enum ScalarOp;
  for (const DataType type : kVectorTypes) {
    for (const ScalarOp function :
         {Neg, Abs, Sign, Floor, Ceil,  Round, Not, IsNan, IsInf,     Add, Sub,       Mul,        Div,
          Mod, Rem, Min,  Max,   Equal, Less,  And, Or,    LessEqual, Xor, ShiftLeft, ShiftRight, Select}) {
      if (!accepts(function, type)) continue;
      INFO(to_string(function) << " of " << text(type));
      Trial trial;
      Trial::Values outputs;
      for (const Shape& other : {Shape{5, 77}, Shape{5, 1}, Shape{77}}) {
        const Tensor second = edge_values(type, other, 2);
        Trial::Values operands{trial.operand(edge_values(type, {5, 77}, 1))};
        if (scalar_info(function).arity > 1)
          operands.push_back(
              trial.operand(divides(function) && !is_float(type) ? without_zeros(second) : second));
        if (function == Select)
          operands.insert(operands.begin(), trial.operand(edge_values(DataType::Bool, {5, 77}, 3)));
        outputs.push_back(trial.math("f", function, operands));
      }
      trial.check(outputs, "", is_float(type) && divides(function) ? 1e-6 : 0, 0);
    }
  }
}

TEST_CASE("casts match the reference at the ends of each range") {
  for (const DataType from : kVectorTypes) {
    INFO("from " << text(from));
    Trial trial;
    const ValueId x = trial.operand(edge_values(from, {301}, 1));
    Trial::Values outputs;
    outputs.push_back(trial.node("halve", op::Cast{DataType::Float16}, {x}));
    for (const DataType to : kVectorTypes) outputs.push_back(trial.node("cast", op::Cast{to}, {x}));
    trial.check(outputs, "map", 0, 0);
  }
}

TEST_CASE("a double is rounded once on its way to Float16") {
  std::vector<double> near_ties;
  for (const double tie : {1 + 0x1p-11, 1 + 0x3p-11, 0x1p-25, 0x3p-25, 65520.0})
    for (const double factor : {1.0, 1 + 0x1p-50, 1 - 0x1p-50, -1.0, -1 - 0x1p-30})
      near_ties.push_back(tie * factor);
  Trial trial;
  trial.check({trial.node("halve", op::Cast{DataType::Float16}, {trial.operand(Tensor::vector(near_ties))})},
              "map", 0, 0);
}

TEST_CASE("unsigned words are shifted, divided and compared in kernels") {
  using enum ScalarOp;
  for (const DataType type : {DataType::UInt32, DataType::UInt64}) {
    for (const int64_t count : {0, 1, 31, 32, 63, 64}) {
      INFO(text(type) << " by " << count);
      Trial trial;
      const ValueId x = trial.operand(edge_values(type, {301}, 1));
      const ValueId shifted =
          trial.math("shift", ShiftRight, {x, trial.constant(converted(Tensor::scalar(count), type))});
      const ValueId divisor = trial.operand(without_zeros(edge_values(type, {301}, 2)));
      const ValueId real = trial.operand(edge_values(DataType::Float32, {301}, 3));
      trial.check(
          {shifted, trial.math("less", Less, {shifted, x}), trial.math("quotient", Div, {shifted, divisor}),
           trial.node("cast", op::Cast{type}, {real})},
          "map", 0, 0);
      CHECK(trial.threaded_kernels().find("reference") == std::string::npos);
    }
  }
}

TEST_CASE("bytes are dequantised by one scale, or one for each row or column") {
  for (const DataType type : {DataType::Int8, DataType::UInt8}) {
    for (const int64_t columns : {3, 9, 77}) {
      Trial trial;
      Trial::Values outputs;
      for (const Shape& shape : {Shape{1}, Shape{5, 1}, Shape{columns}}) {
        const ValueId x = trial.node("real", op::Cast{DataType::Float32},
                                     {trial.operand(random_bytes(type, {5, columns}))});
        const ValueId centered = trial.math("center", ScalarOp::Sub, {x, trial.digits(shape)});
        outputs.push_back(trial.math("scale", ScalarOp::Mul, {centered, trial.random(shape)}));
        outputs.push_back(trial.math("only scale", ScalarOp::Mul, {x, trial.random(shape)}));
      }
      trial.check(outputs, "map", 0, 0);
    }
  }
}

TEST_CASE("chains of functions on narrow integers wrap after each one") {
  using enum ScalarOp;
  for (const DataType type : {DataType::Int8, DataType::UInt8, DataType::Int16, DataType::UInt16}) {
    Trial trial;
    const ValueId a = trial.operand(edge_values(type, {1000}, 1));
    const ValueId b = trial.operand(edge_values(type, {1000}, 2));
    const ValueId bound = trial.constant(converted(Tensor::scalar(int64_t{100}), type));
    const ValueId wrapped = trial.math("product", Mul, {trial.math("sum", Add, {a, b}), bound});
    const auto widened = [&](ValueId x) { return trial.node("widen", op::Cast{DataType::Int32}, {x}); };
    const ValueId beyond = trial.constant(Tensor::scalar(int32_t{element_size(type) == 1 ? 300 : 70'000}));
    trial.check({trial.math("least", Min, {trial.math("size", Abs, {wrapped}), bound}),
                 trial.math("wide", Less, {trial.math("wide sum", Add, {widened(a), widened(b)}), beyond}),
                 trial.math("wide bound", Max, {widened(a), beyond})},
                "map", 0, 0);
  }
}

TEST_CASE("rounding to bytes saturates, with or without a zero point") {
  for (const DataType type : {DataType::Int8, DataType::UInt8}) {
    Trial trial;
    const ValueId rounded =
        trial.math("round", ScalarOp::Round, {trial.operand(edge_values(DataType::Float32, {4, 45}, 1))});
    const ValueId again =
        trial.math("round", ScalarOp::Round, {trial.operand(edge_values(DataType::Float32, {4, 45}, 2))});
    const ValueId zeros = trial.operand(Tensor::of<float>({4, 1}, {0, -128, 3, 255}));
    // Whole vectors of bytes are packed only where there is no NaN.
    const Tensor numbers = edge_values(DataType::Float32, {4, 333}, 3);
    std::ranges::replace_if(numbers.span<float>(), [](float value) { return std::isnan(value); }, -2.5F);
    const ValueId packed = trial.math("zero", ScalarOp::Add,
                                      {trial.math("round", ScalarOp::Round, {trial.operand(numbers)}),
                                       trial.operand(Tensor::of<float>({4, 1}, {-7, 0.5F, 128, 1e6F}))});
    trial.check(
        {trial.node("plain", op::Cast{type}, {rounded}), trial.node("packed", op::Cast{type}, {packed}),
         trial.node("shifted", op::Cast{type}, {trial.math("zero", ScalarOp::Add, {again, zeros})})},
        "map", 0, 0);
  }
}

TEST_CASE("a sum of dequantised bytes is rounded to bytes on the way") {
  for (const int64_t count : {7, 5003}) {
    Trial trial;
    const auto dequantized = [&](DataType type, float scale) {
      const ValueId real =
          trial.node("real", op::Cast{DataType::Float32}, {trial.operand(random_bytes(type, {count}))});
      return trial.math(
          "scaled", ScalarOp::Mul,
          {trial.math("centered", ScalarOp::Sub, {real, trial.number(3)}), trial.number(scale)});
    };
    const ValueId sum = trial.math(
        "sum", ScalarOp::Add, {dequantized(DataType::UInt8, 0.75F), dequantized(DataType::Int8, -1.25F)});
    const ValueId steps =
        trial.math("zero", ScalarOp::Add, {trial.math("round", ScalarOp::Round, {sum}), trial.number(9)});
    trial.check({trial.node("bytes", op::Cast{DataType::UInt8}, {steps})}, "map, 3 operations", 0, 0);
  }
}

TEST_CASE("the rarer functions are accurate over the whole range, in both precisions") {
  using enum ScalarOp;
  for (const DataType type : {DataType::Float32, DataType::Float64}) {
    for (const ScalarOp function : {Sqrt, Exp, Expm1, Log, Log1p, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh,
                                    Tanh, Asinh, Acosh, Atanh, Sigmoid}) {
      INFO(to_string(function) << " of " << text(type));
      const bool is_single = type == DataType::Float32;
      // A vector is computed whole only if all its values are usual ones, so neighbours are alike.
      std::vector<double> values;
      for (const double sign : {-1, 1}) {
        for (int step = -3000; step <= 3000; ++step)
          values.push_back(sign * std::exp2(step * (is_single ? 0.05 : 0.36)));
        for (int step = 0; step <= 3000; ++step) values.push_back(sign * step * 0.25);
        for (int step = 0; step <= 3000; ++step) values.push_back(sign * step / 1500);
        for (int step = -999; step <= 999; ++step) values.push_back(sign + std::pow(step * 1e-3, 5));
      }
      Trial trial;
      const bool is_periodic = function == Sin || function == Cos;
      trial.check({trial.math("usual", function, {trial.operand(converted(Tensor::vector(values), type))}),
                   trial.math("edges", function, {trial.operand(edge_values(type, {200}, 1))})},
                  "map", is_single ? 2e-6 : 4e-15,
                  is_single ? (is_periodic ? 3e-7 : 1e-44) : (is_periodic ? 1e-15 : 1e-307));
    }
  }
}

TEST_CASE("powers follow the C library, for negative bases and special values too") {
  std::vector<float> bases;
  for (int step = -400; step <= 400; ++step) bases.push_back(static_cast<float>(step) * 0.037F);
  Trial trial;
  const ValueId exponents =
      trial.operand(Tensor::of<float>({10, 1}, {0, 1, -1, 2, -3, 0.5F, -2.7F, 31, 200, 3e9F}));
  trial.check({trial.math("usual", ScalarOp::Pow, {trial.operand(Tensor::vector(bases)), exponents}),
               trial.math("edges", ScalarOp::Pow,
                          {trial.operand(edge_values(DataType::Float32, {99, 1}, 1)),
                           trial.operand(edge_values(DataType::Float32, {99}, 2))}),
               trial.math("edge bases", ScalarOp::Pow,
                          {trial.operand(edge_values(DataType::Float32, {99}, 1)), exponents})},
              "map", 2e-7, 2e-45);
}

TEST_CASE("reductions of every type match the reference along either axis") {
  for (const DataType type : kVectorTypes) {
    for (const Shape& shape :
         {Shape{3, 5}, Shape{33, 21}, Shape{70, 131}, Shape{3, 9001}, Shape{1, 70'001}}) {
      INFO(text(type, ' ', shape));
      Trial trial;
      Trial::Values outputs;
      const Tensor plain = random_tensor(type, shape, 1);
      if (is_float(type)) write_real(plain, plain.elements() / 2, NAN);
      for (const int64_t axis : {0, 1}) {
        const ValueId axes = trial.constant(Tensor::vector(std::vector{axis}));
        for (const op::ReduceKind kind :
             {op::ReduceKind::Sum, op::ReduceKind::Mean, op::ReduceKind::Min, op::ReduceKind::Max}) {
          if (type == DataType::Bool && (kind == op::ReduceKind::Sum || kind == op::ReduceKind::Mean))
            continue;
          const ValueId x = trial.operand(is_float(type) ? plain : edge_values(type, shape, 1));
          outputs.push_back(trial.node("reduce", op::Reduce{kind}, {x, axes}));
        }
        for (const bool last : {false, true}) {
          if (type == DataType::Bool) continue;
          outputs.push_back(trial.node("largest", op::ArgReduce{axis, true, last}, {trial.operand(plain)}));
          outputs.push_back(trial.node("least", op::ArgReduce{axis, false, last},
                                       {trial.operand(edge_values(type, shape, 2))}));
        }
      }
      trial.check(outputs, type == DataType::UInt64 ? "" : "reduction");
    }
  }
}

TEST_CASE("elements of every size are transposed, interleaved, skipped and repeated") {
  for (const DataType type : {DataType::UInt8, DataType::Int16, DataType::Float32, DataType::Int64}) {
    for (const int64_t side : {2, 3, 4, 5, 7, 11, 16, 37}) {
      INFO(text(type) << ", " << side);
      Trial trial;
      const auto values = [&](const Shape& shape) { return trial.operand(edge_values(type, shape, 1)); };
      const auto list = [&](const std::vector<int64_t>& items) { return trial.integers(items); };
      trial.check(
          {trial.node("join", op::Transpose{{1, 0}}, {values({side, 131})}),
           trial.node("part", op::Transpose{{1, 0}}, {values({131, side})}),
           trial.node("swap", op::Transpose{{0, 2, 1}}, {values({99, side, 3})}),
           trial.node("runs", op::Transpose{{1, 0, 2}}, {values({19, 23, side})}),
           trial.node("skip", op::Slice{},
                      {values({3, 130 * side + 1}), list({0}), list({INT64_MAX}), list({1}), list({side})}),
           trial.node("double", op::Expand{}, {values({9, 1, 41, 1}), list({9, 2, 41, side})}),
           trial.node("again", op::Expand{}, {values({5, 1, side}), list({5, 1301, side})}),
           trial.node("repeat", op::Expand{}, {values({41, 1}), list({41, side})})},
          "map", 0, 0);
    }
  }
}

TEST_CASE("gathers take near, far and negative indices") {
  for (const int64_t size : {3, 12, 500}) {
    INFO("among " << size);
    std::vector<int64_t> indices(77);
    for (int64_t i = 0; i < 77; ++i) indices[i] = i < 40 ? i / 2 % size : i * 37 % (2 * size) - size;
    Trial trial;
    const ValueId x = trial.random({9, size});
    const Tensor list = Tensor::vector(indices);
    const Tensor few = Tensor::vector(std::vector<int64_t>{2, -1, 0, 0, 1});
    trial.check({trial.node("columns", op::Gather{1}, {x, trial.operand(list)}),
                 trial.node("fixed columns", op::Gather{1}, {x, trial.constant(list)}),
                 trial.node("few columns", op::Gather{1}, {trial.random({701, size}), trial.operand(few)}),
                 trial.node("elements", op::GatherElements{1}, {x, trial.operand(list.reshaped({7, 11}))})},
                "map", 0, 0);
  }
}

TEST_CASE("bytes index tables of any element") {
  for (const DataType type : {DataType::UInt8, DataType::Int16, DataType::Float32, DataType::Int64}) {
    for (const int64_t size : {256, 300}) {
      Trial trial;
      const ValueId table = trial.operand(edge_values(type, {size}, 1));
      const auto look_up = [&](DataType byte) {
        const ValueId index =
            trial.node("widen", op::Cast{DataType::Int32}, {trial.operand(random_bytes(byte, {7, 400}))});
        return trial.node("look up", op::Gather{0}, {table, index});
      };
      trial.check({look_up(DataType::Int8), look_up(DataType::UInt8)}, "map", 0, 0);
    }
  }
}

TEST_CASE("a bad index or divisor is found in any lane") {
  for (const int64_t place : {0, 5, 31, 36}) {
    INFO("at " << place);
    std::vector<int64_t> numbers(37, 1);
    const auto run_with = [&](int64_t bad, const Op& op, DataType type = DataType::Int64) {
      numbers[place] = bad;
      Sketch sketch;
      const ValueId x = sketch.input("x", tensor_type(type, {37}));
      const ValueId y = sketch.node("y", op, {x, x});
      Model model(std::move(sketch).finish_with({y}));
      Session session(model, {});
      run(session, {converted(Tensor::vector(numbers), type)});
    };
    CHECK_FAILS(run_with(37, op::Gather{0}), "index 37 is out of range");
    CHECK_FAILS(run_with(-38, op::Gather{0}), "index -38 is out of range");
    CHECK_FAILS(run_with(0, op::Elementwise{ScalarOp::Div}), "by zero");
    CHECK_FAILS(run_with(0, op::Elementwise{ScalarOp::Mod}, DataType::UInt64), "by zero");
  }
}

}  // namespace
}  // namespace tickgraph::test
