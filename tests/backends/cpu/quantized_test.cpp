// Weights that stay as they are stored: blocks, 16-bit floats and 8-bit integers.
#include <cmath>
#include <random>

#include <tickgraph/graph/ops/layers/quantized_conv.h>
#include <tickgraph/graph/ops/math/block_quantized.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/memory/convert.h>
#include <tickgraph/tests/backends/cpu/trial.h>

namespace tickgraph::test {
namespace {

using enum DataType;

/// Rows that rounding to 8 bits leaves as they are: each 16 neighbours are steps from -127 to 127, and the
/// size of a step changes every 64.
Tensor rows_of_whole_steps(int64_t rows, int64_t depth) {
  Tensor tensor = Tensor::allocate(Float32, {rows, depth});
  std::mt19937 generator(depth);
  for (int64_t i = 0; i < tensor.elements(); ++i) {
    const int64_t k = i % depth;
    const int step = k % 16 == 0 ? (k % 96 == 0 ? -127 : 127) : static_cast<int>(generator() % 255) - 127;
    tensor.data<float>()[i] =
        std::ldexp(static_cast<float>(step), -7 - static_cast<int>((k / 64 + i / depth) % 3));
  }
  return tensor;
}

struct BlockCase {
  op::BlockMatMul matmul;
  int64_t columns = 1;
  /// Undefined for none.
  DataType zero_type = Undefined;
  bool is_constant = true;

  ValueId add_to(Trial& trial, const Tensor& a) const {
    const op::BlockFormat& format = matmul.format;
    const int64_t blocks = (matmul.depth + format.block_size - 1) / format.block_size;
    const Tensor scales = random_tensor(Float32, {columns, blocks}, 1);
    for (float& scale : scales.span<float>()) scale /= static_cast<float>(format.middle_code());
    Trial::Values inputs{
        trial.operand(a),
        trial.operand(random_bytes(UInt8, {columns, blocks * format.block_bytes()}), is_constant),
        trial.operand(converted(scales, a.type()), is_constant)};
    if (zero_type == UInt8)
      inputs.push_back(trial.operand(random_bytes(UInt8, {columns, format.bytes_for(blocks)}), is_constant));
    if (is_float(zero_type))
      inputs.push_back(trial.operand(random_tensor(a.type(), {columns, blocks}, 2), is_constant));
    return trial.node("product", matmul, inputs);
  }
};

TEST_CASE("block matmuls of every format match the reference, for one row and for many") {
  struct Sizes {
    int64_t block_size, depth, columns;
  };
  for (const int64_t bits : {2, 4, 8}) {
    for (const auto [block_size, depth, columns] :
         {Sizes{16, 5, 3}, {32, 288, 70}, {48, 130, 33}, {256, 600, 97}}) {
      for (const DataType zero_type : {Undefined, UInt8, Float32}) {
        for (const bool may_round : {false, true}) {
          INFO(bits << " bits, blocks of " << block_size << ", zeros " << to_string(zero_type) << ", "
                    << may_round);
          const BlockCase blocks{
              {{bits, block_size}, depth, may_round}, columns, zero_type, zero_type != UInt8};
          Trial trial;
          Trial::Values products;
          for (const int64_t rows : {1, 2, 4, 5, 15})
            products.push_back(blocks.add_to(trial, rows_of_whole_steps(rows, depth)));
          trial.check(products, text(bits, "-bit blocks times ", may_round ? "8-bit rows" : "floats"));
        }
      }
    }
  }
}

TEST_CASE("block matmuls are divided among threads, and take a bias, a residual and a clamp") {
  for (const auto [rows, columns] : {std::pair{1, 2100}, {270, 75}}) {
    for (const bool may_round : {false, true}) {
      Trial trial;
      ValueId y = BlockCase{{{4, 32}, 256, may_round}, columns}.add_to(trial, rows_of_whole_steps(rows, 256));
      y = trial.math("bias", ScalarOp::Add, {y, trial.random({columns}, true)});
      y = trial.math("residual", ScalarOp::Add, {y, trial.random({rows, columns})});
      trial.check({trial.math("relu", ScalarOp::Max, {y, trial.number(0)})}, "4-bit blocks");
      CHECK(std::ranges::count(trial.threaded_kernels(), ';') == 1);
    }
  }
}

TEST_CASE("a block matmul rounds its rows only if it may, and then by half a step at most") {
  for (const int64_t rows : {1, 9}) {
    const Tensor a = random_tensor(Float32, {rows, 128}, 3);
    Trial exact;
    exact.check({BlockCase{{{4, 32}, 128, false}, 40}.add_to(exact, a)}, "floats", 1e-5, 1e-5);
    // Each of 128 terms is off by up to 1/254, and the errors add like a random walk.
    Trial rounded;
    rounded.check({BlockCase{{{4, 32}, 128, true}, 40}.add_to(rounded, a)}, "8-bit rows", 0,
                  std::sqrt(128) / 254);
  }
}

TEST_CASE("a block matmul passes NaN on to its own row alone, and takes rows of zeros") {
  for (const int64_t rows : {2, 7}) {
    for (const bool may_round : {false, true}) {
      const Tensor a = rows_of_whole_steps(rows, 96);
      a.data<float>()[40] = NAN;
      std::fill_n(a.data<float>() + 96, 64, 0);
      Trial trial;
      trial.check({BlockCase{{{4, 32}, 96, may_round}, 20}.add_to(trial, a)}, "blocks");
    }
  }
}

TEST_CASE("block matmuls take 16-bit scales and zero points") {
  for (const DataType type : {Float16, BFloat16}) {
    for (const int64_t rows : {1, 8}) {
      Trial trial;
      const ValueId y = BlockCase{{{4, 16}, 80}, 45, type}.add_to(trial, random_tensor(type, {rows, 80}, 3));
      trial.check({y}, "4-bit blocks", type == Float16 ? 1e-3 : 8e-3);
    }
  }
}

TEST_CASE("16-bit weights are packed as they are") {
  for (const DataType type : {Float16, BFloat16}) {
    // The sum is rounded once, and may land on the reference's neighbour.
    const double rtol = type == Float16 ? 1e-3 : 8e-3;
    for (const auto [depth, columns] : {std::pair{7, 1}, {33, 150}, {600, 70}}) {
      INFO(to_string(type) << ", " << depth << " x " << columns);
      Trial trial;
      const ValueId by_row = trial.operand(random_tensor(type, {depth, columns}, 1), true);
      const ValueId by_column = trial.node("flip", op::Transpose{{1, 0}},
                                           {trial.operand(random_tensor(type, {columns, depth}, 2), true)});
      Trial::Values products;
      for (const int64_t rows : {1, 3, 6, 7, 20}) {
        const ValueId a = trial.operand(random_tensor(type, {rows, depth}, rows));
        for (const ValueId b : {by_row, by_column})
          products.push_back(trial.node("product", op::MatMul{}, {a, b}));
      }
      trial.check(products, "16-bit weights", rtol);
    }
    for (const int64_t side : {3, 9}) {
      Trial trial;
      const ValueId x = trial.operand(random_tensor(type, {1, 6, side, side}, 1));
      const auto conv = [&](const op::Conv& attributes, const Shape& weights) {
        return trial.node("conv", attributes,
                          {x, trial.operand(random_tensor(type, weights, 2), true),
                           trial.operand(random_tensor(type, {weights[0]}, 3), true)});
      };
      trial.check({conv({}, {70, 6, 3, 3}), conv({{.pads = {1, 1, 1, 1}}, 2}, {10, 3, 3, 3}),
                   conv({}, {20, 6, 1, 1}), conv({{}, 6}, {6, 1, 3, 3})},
                  "16-bit weights", rtol);
    }
  }
}

TEST_CASE("kernels widen every 16-bit float exactly, and round to the nearest even one") {
  for (const DataType type : {Float16, BFloat16}) {
    const Tensor all = Tensor::allocate(type, {1 << 16});
    for (int bits = 0; bits < 1 << 16; ++bits) all.data<uint16_t>()[bits] = bits;
    // Each value, the tie between it and the next, and a float just above that tie.
    const Tensor wide = converted(all, Float32);
    const Tensor between = Tensor::allocate(Float32, {(1 << 16) - 1, 3});
    for (int64_t i = 0; i + 1 < wide.elements(); ++i) {
      const double value = wide.data<float>()[i];
      const auto tie = static_cast<float>((value + wide.data<float>()[i + 1]) / 2);
      std::ranges::copy(std::array{static_cast<float>(value), tie, std::nextafter(tie, INFINITY)},
                        between.data<float>() + 3 * i);
    }
    Trial trial;
    trial.check({trial.node("widen", op::Cast{Float32}, {trial.operand(all)}),
                 trial.node("narrow", op::Cast{type}, {trial.operand(between)})},
                "", 0, 0);
  }
}

TEST_CASE("functions of 16-bit floats round each result, and their transposes move every element") {
  for (const DataType type : {Float16, BFloat16}) {
    Trial trial;
    const ValueId x = trial.operand(converted(with_special_values({19, 45}), type));
    const ValueId row = trial.operand(random_tensor(type, {45}, 1));
    const ValueId column = trial.operand(random_tensor(type, {19, 1}, 2));
    const ValueId third = trial.constant(converted(Tensor::scalar(1.0F / 3), type));
    const ValueId sum =
        trial.math("add", ScalarOp::Add, {trial.math("scale", ScalarOp::Mul, {x, row}), third});
    const ValueId y =
        trial.math("max", ScalarOp::Max, {trial.math("subtract", ScalarOp::Sub, {column, sum}), third});
    trial.check({y, trial.node("flip", op::Transpose{{1, 0}}, {x})}, "", 0, 0);
  }
}

TEST_CASE("division by one number for each row is rounded correctly") {
  const Tensor x = with_special_values({9, 4000});
  // Exact ties, which a quantiser then rounds to even.
  for (int64_t i = 0; i < 500; ++i) x.data<float>()[i] = (static_cast<float>(i) + 0.5F) * 6;
  Trial trial;
  const Tensor divisors =
      Tensor::of<float>({9, 1}, {6, 0.1F, -3, 0.99999994F, 1e-39F, 0, INFINITY, 3e38F, 0.0123F});
  trial.check({trial.math("divide", ScalarOp::Div, {trial.operand(x), trial.operand(divisors)})}, "", 0,
              1e-42);
}

/// Powers of two, so that no order of the arithmetic rounds differently.
ValueId exact_scales(Trial& trial, const Shape& shape, bool is_constant) {
  const Tensor scales = Tensor::allocate(Float32, shape);
  for (int64_t i = 0; i < scales.elements(); ++i)
    scales.data<float>()[i] = std::ldexp(1.0F, -10 - static_cast<int>(i % 3));
  return trial.operand(scales, is_constant);
}

ValueId quantize(Trial& trial, ValueId y, DataType type) {
  y = trial.math("steps", ScalarOp::Round, {trial.math("divide", ScalarOp::Div, {y, trial.number(0.5F)})});
  return trial.node("narrow", op::Cast{type}, {trial.math("zero", ScalarOp::Add, {y, trial.number(3)})});
}

TEST_CASE("convolutions of bytes are exact") {
  struct Layer {
    Shape x;
    Shape weights;
    op::Conv conv;
    std::string kernel = "8-bit convolution";
  };
  const op::Window same{.pads = {1, 1, 1, 1}};
  for (const Layer& layer : std::vector<Layer>{
           {{2, 3, 11, 9}, {5, 3, 3, 3}, {{.strides = {2, 1}, .pads = {1, 0, 2, 1}}}},
           {{1, 16, 14, 14}, {70, 16, 3, 3}, {same}},
           {{1, 10, 6, 5}, {6, 5, 2, 2}, {{.dilations = {2, 1}}, 2}},
           {{1, 8, 300}, {33, 8, 5}, {{.dilations = {3}, .pads = {6, 6}}}},
           // The outer taps read nothing but padding.
           {{1, 4, 1, 2}, {3, 4, 3, 3}, {same}},
           {{1, 4, 3, 4, 5}, {8, 1, 2, 2, 2}, {{}, 4}},
           {{2, 22, 5, 5}, {67, 22, 1, 1}, {}, "8-bit product"},
           {{1, 80, 9, 10}, {80, 1, 3, 3}, {same, 80}, "8-bit depthwise"},
           {{2, 7, 9, 6}, {7, 1, 5, 2}, {{.strides = {2, 2}, .pads = {2, 1, 2, 0}}, 7}, "8-bit depthwise"}}) {
    for (unsigned form = 0; form < 4; ++form) {
      INFO(text(layer.x, " by ", layer.weights, ", form ", form));
      const DataType x_type = (form & 1U) != 0 ? Int8 : UInt8;
      const DataType weight_type = (form & 2U) != 0 ? Int8 : UInt8;
      const int64_t channels = layer.weights[0];
      Trial trial;
      const op::QuantizedConv conv{layer.conv};
      const ValueId x = trial.operand(random_bytes(x_type, layer.x));
      const ValueId weights = trial.operand(random_bytes(weight_type, layer.weights), form != 1);
      const ValueId x_zero = trial.operand(random_bytes(x_type, {}));
      const ValueId zeros = trial.operand(random_bytes(weight_type, {form < 2 ? channels : 1}), true);
      const ValueId bias = trial.operand(random_tensor(Int32, {channels}, 1), true);
      const ValueId scaled = trial.node(
          "scaled", conv, {x, weights, x_zero, kNone, bias, exact_scales(trial, {channels}, true)});
      trial.check(
          {trial.node("plain", conv, {x, weights}), trial.node("centered", conv, {x, weights, x_zero, zeros}),
           quantize(trial, trial.math("relu", ScalarOp::Max, {scaled, trial.number(-20)}), x_type)},
          layer.kernel, 0, 0);
    }
  }
}

TEST_CASE("what follows a product of bytes becomes part of its step") {
  for (const DataType result : {Float32, UInt8, Int8}) {
    for (const auto [rows, columns] : {std::pair{1, 200}, {29, 75}}) {
      INFO(to_string(result) << ", " << rows << " rows");
      Trial trial;
      ValueId y = trial.node("product", op::QuantizedMatMul{},
                             {trial.operand(random_bytes(UInt8, {rows, 44})),
                              trial.operand(random_bytes(Int8, {44, columns}), true),
                              trial.operand(random_bytes(UInt8, {rows}))});
      y = trial.math("sum_bias", ScalarOp::Add, {y, trial.operand(random_tensor(Int32, {columns}, 1))});
      y = trial.node("widen", op::Cast{Float32}, {y});
      y = trial.math("scale", ScalarOp::Mul,
                     {y, exact_scales(trial, {rows == 1 ? 1 : columns}, result != Float32)});
      y = trial.math("bias", ScalarOp::Add,
                     {y, trial.constant(converted(random_tensor(Int32, {columns}, 2), Float32))});
      if (result == Float32) y = trial.math("residual", ScalarOp::Add, {y, trial.random({rows, columns})});
      y = trial.math("low", ScalarOp::Max, {y, trial.number(-70)});
      trial.check({result == Float32 ? y : quantize(trial, y, result)}, "8-bit product", 0, 0);
      CHECK(std::ranges::count(trial.threaded_kernels(), ';') == 1);
    }
  }
}

TEST_CASE("a scaled product of bytes does not wrap") {
  const Tensor a = Tensor::allocate(UInt8, {2, 40'000});
  const Tensor b = Tensor::allocate(UInt8, {40'000, 3});
  for (const Tensor& operand : {a, b}) std::ranges::fill(operand.span<uint8_t>(), 255);
  Trial trial;
  trial.check({trial.node("product", op::QuantizedMatMul{},
                          {trial.operand(a), trial.operand(b, true), kNone, kNone, trial.number(1)})},
              "product", 1e-3);
}

}  // namespace
}  // namespace tickgraph::test
