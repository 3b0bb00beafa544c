#include <cmath>

#include <tickgraph/backends/cpu/routines.h>
#include <tickgraph/graph/ops/layers/recurrent.h>
#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/tests/backends/cpu/trial.h>

namespace tickgraph::test {
namespace {

using Sizes3 = std::array<int64_t, 3>;

ValueId matrix(Trial& trial, int64_t rows, int64_t columns, bool transposed, bool is_constant) {
  if (!transposed) return trial.random({rows, columns}, is_constant);
  return trial.node("flip", op::Transpose{{1, 0}}, {trial.random({columns, rows}, is_constant)});
}

TEST_CASE("products of every shape of tile match the reference") {
  for (int64_t rows = 1; rows <= 9; ++rows) {
    for (const int64_t columns : {3, 16, 29, 48, 63, 70}) {
      INFO(rows << " x " << columns);
      Trial trial;
      const ValueId product =
          trial.node("product", op::MatMul{}, {trial.random({rows, 7}), trial.random({7, columns}, true)});
      trial.check({trial.with_epilogue(product, columns, 0)}, "product");
    }
  }
}

TEST_CASE("products take either layout, constant or not, with a bias and a residual") {
  for (const auto [rows, depth, columns] : {Sizes3{1, 1, 1},
                                            {1, 77, 130},
                                            {37, 41, 1},
                                            {13, 1100, 67},
                                            {300, 33, 131},
                                            {1, 600, 1500},
                                            {3, 260, 512}}) {
    for (unsigned form = 0; form < 8; ++form) {
      INFO(rows << " x " << depth << " x " << columns << ", form " << form);
      Trial trial;
      ValueId value = trial.node("product", op::MatMul{},
                                 {matrix(trial, rows, depth, (form & 1U) != 0, false),
                                  matrix(trial, depth, columns, (form & 2U) != 0, (form & 4U) != 0)});
      value = trial.math("scale", ScalarOp::Mul, {value, trial.random({columns}, true)});
      value = trial.math("bias", ScalarOp::Add, {value, trial.random({columns})});
      value = trial.math("residual", ScalarOp::Add, {value, trial.random({rows, columns})});
      trial.check({trial.math("relu", ScalarOp::Max, {value, trial.number(0)})}, "product");
    }
  }
}

TEST_CASE("a few rows read a computed matrix of any width where it lies, and nothing beside it counts") {
  for (const auto [rows, depth, columns] : {Sizes3{1, 70, 2}, {2, 64, 50}, {12, 600, 131}, {3, 500, 277}}) {
    CAPTURE(rows, depth, columns);
    Trial trial;
    trial.thread_counts = {1, 3};
    const Tensor wider = random_tensor(DataType::Float32, {depth, columns + 1}, 1);
    for (int64_t row = 0; row < depth; ++row) wider.data<float>()[row * (columns + 1) + columns] = NAN;
    const ValueId part = trial.node(
        "part", op::Slice{},
        {trial.operand(wider), trial.integers({0}), trial.integers({columns}), trial.integers({1})});
    Trial::Values outputs;
    for (const ValueId b : {trial.random({depth, columns}), part}) {
      ValueId value = trial.node("product", op::MatMul{}, {trial.random({rows, depth}), b});
      value = trial.math("bias", ScalarOp::Add, {value, trial.random({columns})});
      value = trial.math("residual", ScalarOp::Add, {value, trial.random({rows, columns})});
      outputs.push_back(trial.math("relu", ScalarOp::Max, {value, trial.number(0)}));
    }
    trial.check(outputs, "product");
  }
}

TEST_CASE("products of many panels and passes match the reference on any number of threads") {
  for (const auto [rows, depth, columns] : {Sizes3{49, 530, 300}, {70, 35, 1100}}) {
    for (const bool is_constant : {false, true}) {
      CAPTURE(rows, is_constant);
      Trial trial;
      trial.thread_counts = {1, 2, 7, 16};
      const ValueId product =
          trial.node("product", op::MatMul{},
                     {trial.random({rows, depth}), trial.random({depth, columns}, is_constant)});
      trial.check({trial.math("residual", ScalarOp::Add, {product, trial.random({rows, columns})})},
                  "product");
    }
  }
}

TEST_CASE("a few rows times more weights than a cache holds match the reference") {
  Trial trial;
  Trial::Values products{
      trial.node("large", op::MatMul{}, {trial.random({1, 103}), trial.random({103, 82'000}, true)})};
  for (int64_t rows = 1; rows <= 4; ++rows)
    products.push_back(
        trial.node("product", op::MatMul{},
                   {trial.random({rows, 4 * rows + 3}), trial.random({4 * rows + 3, 70}, true)}));
  trial.check(products, "packed weights");

  Trial in_bf16;
  const ValueId product =
      in_bf16.node("large", op::MatMul{}, {in_bf16.digits({2, 103}), in_bf16.digits({103, 82'000}, true)});
  in_bf16.check({product}, "product", 0, 0, Precision::Bf16);
}

TEST_CASE("batches of products broadcast") {
  for (const int64_t rows : {1, 5, 40}) {
    Trial trial;
    const ValueId keys = trial.node("heads", op::Transpose{{1, 2, 0}}, {trial.random({35, 3, 24})});
    const ValueId scores = trial.node("scores", op::MatMul{}, {trial.random({2, 1, rows, 24}), keys});
    const ValueId mixed = trial.node("mixed", op::MatMul{}, {scores, trial.random({3, 35, 20}, true)});
    trial.check({trial.with_epilogue(mixed, 20, 0)}, "product");
  }
}

TEST_CASE("products pass NaN and infinities on, and keep denormals") {
  Trial special;
  const ValueId product =
      special.node("product", op::MatMul{},
                   {special.operand(with_special_values({11, 19})), special.random({19, 21}, true)});
  special.check({product, special.math("relu", ScalarOp::Max, {product, special.number(0)})}, "product");

  Trial tiny;
  const Tensor small = Tensor::of<float>({2, 2}, {1e-20F, 2e-20F, 3e-20F, 4e-20F});
  tiny.check({tiny.node("product", op::MatMul{}, {tiny.operand(small), tiny.constant(small)})}, "product",
             1e-4, 0);
}

TEST_CASE("a few rows read weights that are too many for the caches in streams") {
  Trial trial;
  trial.thread_counts = {2};
  const ValueId weights = trial.digits({2051, 4130}, true);
  trial.check({trial.node("one", op::MatMul{}, {trial.digits({1, 2051}), weights}),
               trial.node("three", op::MatMul{}, {trial.digits({3, 2051}), weights})},
              "product, packed weights", 0, 0);
}

TEST_CASE("denormal weights count as zero only beside ordinary ones") {
  for (const float neighbour : {0x1p-100F, 1.0F}) {
    const Tensor weights = Tensor::zeros(DataType::Float32, {2, 20});
    weights.data<float>()[0] = -0x1p-130F;
    weights.data<float>()[21] = neighbour;
    Sketch sketch;
    const ValueId x = sketch.input("x", tensor_type(DataType::Float32, {1, 2}));
    const ValueId y = sketch.node("layer", op::MatMul{}, {x, sketch.constant(weights)});
    Model model(std::move(sketch).finish_with({y}));
    Session session(model, {});
    const Tensor result =
        run(session, {Tensor::vector(std::vector{0x1p120F, 1.0F}).reshaped({1, 2})})[0].tensor();
    CHECK(result.data<float>()[0] == (neighbour == 1 ? 0 : -0x1p-10F));
    CHECK(result.data<float>()[1] == neighbour);
  }
}

TEST_CASE("products of doubles and of wrapping integers take either layout") {
  for (const DataType type : {DataType::Float64, DataType::Int32, DataType::Int64}) {
    for (const auto [rows, depth, columns] : {Sizes3{4, 1, 4},
                                              {9, 300, 2},
                                              {7, 20, 11},
                                              {13, 600, 67},
                                              {300, 33, 35},
                                              {5, 9, 53},
                                              {2, 300, 45},
                                              {20, 70, 230}}) {
      INFO(text(type) << ", " << rows << " x " << depth << " x " << columns);
      Trial trial;
      uint32_t seed = 0;
      const auto values = [&](const Shape& shape, bool is_constant = false) {
        return trial.operand((is_float(type) ? random_tensor : edge_values)(type, shape, ++seed),
                             is_constant);
      };
      const auto flipped = [&](int64_t down, int64_t across) {
        return trial.node("flip", op::Transpose{{0, 2, 1}}, {values({2, across, down})});
      };
      ValueId layer =
          trial.node("layer", op::MatMul{}, {values({rows, depth}), values({depth, columns}, true)});
      layer = trial.math("scale", ScalarOp::Mul, {layer, values({columns}, true)});
      layer = trial.math("bias", ScalarOp::Add, {layer, values({columns})});
      layer = trial.math("residual", ScalarOp::Add, {layer, values({rows, columns})});
      trial.check({trial.math("bound", ScalarOp::Max, {layer, values({}, true)}),
                   trial.node("batch", op::MatMul{}, {flipped(rows, depth), flipped(depth, columns)})},
                  "typed product", 1e-12, 1e-12);
    }
  }
}

TEST_CASE("bf16 products of numbers that it holds are exact, for every shape of tile") {
  for (const auto [rows, depth, columns] : {Sizes3{3, 40, 20},
                                            {4, 1, 2},
                                            {16, 32, 16},
                                            {17, 33, 17},
                                            {33, 70, 48},
                                            {49, 1100, 97},
                                            {300, 64, 130}}) {
    INFO(rows << " x " << depth << " x " << columns);
    Trial trial;
    ValueId value = trial.node("product", op::MatMul{},
                               {trial.digits({rows, depth}), trial.digits({depth, columns}, true)});
    value = trial.math("bias", ScalarOp::Add, {value, trial.digits({columns})});
    value = trial.math("residual", ScalarOp::Add, {value, trial.digits({rows, columns})});
    trial.check(
        {trial.math("bound", ScalarOp::Max, {value, trial.number(20.0F * static_cast<float>(depth))})},
        "product", 0, 0, Precision::Bf16);
  }
}

TEST_CASE("bf16 is used only when asked for, and is close") {
  for (const auto [rows, depth, columns] : {Sizes3{1, 3, 5}, {7, 64, 67}, {50, 1101, 200}}) {
    for (const Precision precision : {Precision::Fp32, Precision::Bf16}) {
      INFO(rows << " x " << depth << " x " << columns);
      Trial trial;
      const ValueId product = trial.node("product", op::MatMul{},
                                         {trial.random({rows, depth}), trial.random({depth, columns}, true)});
      // Each term is off by up to 2^-8 of itself, and the errors add like a random walk.
      const double atol = precision == Precision::Bf16 ? std::sqrt(depth) / 128 : 1e-4;
      trial.check({trial.with_epilogue(product, columns, 0)}, "product", 1e-4, atol, precision);
      CHECK((trial.threaded_kernels().find("bf16") != std::string::npos) ==
            (precision == Precision::Bf16 && cpu::routines().multiply_pairs != nullptr));
    }
  }
}

TEST_CASE("products of bytes are exact") {
  for (const auto [rows, depth, columns] : {Sizes3{1, 3, 5}, {7, 130, 67}, {50, 257, 200}}) {
    for (unsigned form = 0; form < 16; ++form) {
      INFO(rows << " x " << depth << " x " << columns << ", form " << form);
      const DataType a = (form & 1U) != 0 ? DataType::Int8 : DataType::UInt8;
      const DataType b = (form & 2U) != 0 ? DataType::Int8 : DataType::UInt8;
      Trial trial;
      Trial::Values inputs{trial.operand(random_bytes(a, {rows, depth})),
                           trial.operand(random_bytes(b, {depth, columns}), (form & 4U) != 0)};
      if ((form & 8U) != 0)
        inputs.insert(inputs.end(),
                      {trial.operand(random_bytes(a, {})), trial.operand(random_bytes(b, {columns}))});
      trial.check({trial.node("product", op::QuantizedMatMul{}, inputs)}, "8-bit");
    }
  }
}

TEST_CASE("products of bytes are exact on both sides of what 16 bits hold") {
  for (const int weight : {-65, -64, 64, 65}) {
    CAPTURE(weight);
    const Tensor a = Tensor::allocate(DataType::UInt8, {5, 40});
    const Tensor b = Tensor::allocate(DataType::Int8, {40, 70});
    std::ranges::fill(a.span<uint8_t>(), 255);
    std::ranges::fill(b.span<int8_t>(), weight);
    Trial trial;
    trial.check({trial.node("product", op::QuantizedMatMul{}, {trial.operand(a), trial.operand(b, true)})},
                "8-bit", 0, 0);
  }
}

TEST_CASE("recurrent cells match the reference") {
  for (const op::Cell cell : {op::Cell::Rnn, op::Cell::Gru, op::Cell::Lstm}) {
    for (const auto [times, batch, hidden] : {Sizes3{1, 1, 16}, {5, 3, 4}, {4, 13, 37}, {2, 2, 300}}) {
      INFO(op::gate_count(cell) << " gates, " << times << " x " << batch << " x " << hidden);
      const int64_t width = hidden * op::gate_count(cell);
      Trial trial;
      const ValueId spread = trial.math("tame", ScalarOp::Mul,
                                        {trial.random({2, width, hidden}, batch != 3), trial.number(0.2F)});
      Trial::Values inputs{trial.random({times, batch, 5}),
                           trial.random({2, width, 5}, true),
                           spread,
                           trial.random({2, 2 * width}, true),
                           kNone,
                           trial.random({2, batch, hidden})};
      if (cell == op::Cell::Lstm) inputs.push_back(trial.random({2, batch, hidden}));
      trial.begin_origin("layer", "Recurrent", "layer");
      const op::Recurrent layer{
          .cell = cell, .direction = op::Direction::Both, .linear_before_reset = cell == op::Cell::Gru};
      trial.check(trial.add(layer, inputs, cell == op::Cell::Lstm ? 3 : 2), "recurrent");
    }
  }
}

}  // namespace
}  // namespace tickgraph::test
