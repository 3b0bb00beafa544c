#include <numeric>
#include <random>

#include <tickgraph/backends/cpu/routines.h>
#include <tickgraph/graph/ops/layers/window.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/tests/backends/cpu/trial.h>

namespace tickgraph::test {
namespace {

/// A seeded window that fits its input.
struct RandomWindow {
  explicit RandomWindow(uint32_t seed) : generator(seed), rank(1 + seed % 3) {
    std::vector<int64_t> trailing;
    for (size_t axis = 0; axis < rank; ++axis) {
      kernel.push_back(from(1, 4));
      window.strides.push_back(from(1, 3));
      window.dilations.push_back(from(1, 2));
      window.pads.push_back(from(0, kernel.back() - 1));
      trailing.push_back(from(0, kernel.back() - 1));
      sizes.push_back(kernel.back() * window.dilations.back() +
                      from(0, std::array{600, 24, 3}[rank - 1] >> from(0, 1) * 6));
    }
    window.pads.insert(window.pads.end(), trailing.begin(), trailing.end());
  }

  int64_t from(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(generator() % (high - low + 1));
  }
  /// Adds taps along the last axis, and room for them. A window of one pixel would run as a matmul.
  void lengthen(int64_t taps) {
    kernel.back() += taps;
    sizes.back() += 2 * taps;
  }
  static Shape led_by(int64_t first, int64_t second, std::vector<int64_t> rest) {
    rest.insert(rest.begin(), {first, second});
    return Shape(rest);
  }

  std::mt19937 generator;
  size_t rank;
  op::Window window;
  std::vector<int64_t> kernel;
  std::vector<int64_t> sizes;
};

/// Images of that tensor's shape and elements, which lie with their channels last, as between two layers.
ValueId channels_last(Trial& trial, const Tensor& images) {
  std::vector<int64_t> stored(images.shape().begin(), images.shape().end());
  std::rotate(stored.begin() + 1, stored.begin() + 2, stored.end());
  std::vector<int64_t> order(stored.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return trial.node("images", op::Transpose{order}, {trial.operand(images.reshaped(Shape(stored)))});
}

ValueId channels_last(Trial& trial, const Shape& shape) {
  return channels_last(trial, random_tensor(DataType::Float32, shape, 100));
}

TEST_CASE("convolutions of any geometry match the reference") {
  for (uint32_t seed = 0; seed < 120; ++seed) {
    INFO("seed " << seed);
    RandomWindow random(seed);
    const bool transposed = random.from(0, 2) == 0;
    const bool depthwise = random.from(0, 2) == 0;
    const int64_t groups = depthwise ? std::array{1, 4, 16, 35}[random.from(0, 3)] : random.from(1, 2);
    const int64_t inputs = depthwise ? 1 : random.from(1, 5);
    const int64_t outputs = depthwise ? 1 : random.from(1, transposed ? 9 : 70);
    const Shape shape = RandomWindow::led_by(random.from(1, 2), groups * inputs, random.sizes);
    Trial trial;
    const Trial::Values operands{
        seed % 2 == 0 ? trial.random(shape) : channels_last(trial, shape),
        trial.random(transposed ? RandomWindow::led_by(groups * inputs, outputs, random.kernel)
                                : RandomWindow::led_by(groups * outputs, inputs, random.kernel),
                     random.from(0, 3) > 0),
        trial.random({groups * outputs}, true)};
    const ValueId value = transposed ? trial.node("conv", op::ConvTranspose{random.window, groups}, operands)
                                     : trial.node("conv", op::Conv{random.window, groups}, operands);
    trial.check({trial.with_epilogue(value, groups * outputs, random.rank)}, "");
  }
}

TEST_CASE("groups that turn one channel into a few run as a depthwise convolution") {
  for (uint32_t seed = 0; seed < 24; ++seed) {
    INFO("seed " << seed);
    RandomWindow random(seed);
    std::ranges::fill(random.window.strides, 1);
    random.lengthen(1);
    const bool transposed = seed % 4 == 0;
    const int64_t groups = random.from(2, 20);
    const int64_t repeats = random.from(2, 4);
    Trial trial;
    const Trial::Values operands{
        channels_last(trial, RandomWindow::led_by(random.from(1, 2), groups, random.sizes)),
        trial.random(transposed ? RandomWindow::led_by(groups, repeats, random.kernel)
                                : RandomWindow::led_by(groups * repeats, 1, random.kernel),
                     seed % 5 > 0),
        trial.random({groups * repeats}, true)};
    const ValueId value = transposed ? trial.node("conv", op::ConvTranspose{random.window, groups}, operands)
                                     : trial.node("conv", op::Conv{random.window, groups}, operands);
    trial.check({trial.with_epilogue(value, groups * repeats, random.rank)}, "depthwise convolution");
  }
}

TEST_CASE("planes are mixed into a few others without being transposed") {
  for (const int64_t images : {1, 3}) {
    for (const int64_t outputs : {1, 2, 7}) {
      INFO(images << " images, " << outputs << " outputs");
      Trial trial;
      const ValueId x = trial.random({images, 5, 9, 13});
      trial.check({trial.node("conv", op::Conv{}, {x, trial.random({outputs, 5, 1, 1}, true)}),
                   trial.node("transposed", op::ConvTranspose{}, {x, trial.random({5, outputs, 1, 1})})},
                  "product");
      CHECK(trial.threaded_kernels().find("map") == std::string::npos);
      Trial biased;
      const ValueId value =
          biased.node("conv", op::Conv{},
                      {biased.random({images, 5, 9, 13}), biased.random({outputs, 5, 1, 1}, true),
                       biased.random({outputs}, true)});
      biased.check({biased.with_epilogue(value, outputs, 2)}, "product");
    }
  }
}

TEST_CASE("groups of planes are mixed at any stride, and single planes are only scaled") {
  for (const int64_t inputs : {1, 3}) {
    for (const int64_t outputs : {1, 2}) {
      INFO(inputs << " inputs, " << outputs << " outputs");
      Trial trial;
      const ValueId x = trial.random({2, 5 * inputs, 19, 24});
      const ValueId bias = trial.random({5 * outputs}, true);
      trial.check({trial.node("conv", op::Conv{{.strides = {2, 3}}, 5},
                              {x, trial.random({5 * outputs, inputs, 1, 1}, true), bias}),
                   trial.node("transposed", op::ConvTranspose{{}, 5},
                              {x, trial.random({5 * inputs, outputs, 1, 1}, true), bias})},
                  inputs == 1 ? "map" : "");
      CHECK(trial.threaded_kernels().find("convolution") == std::string::npos);
    }
  }
}

TEST_CASE("groups of two or four channels share vectors, and keep their special values apart") {
  for (uint32_t seed = 0; seed < 18; ++seed) {
    INFO("seed " << seed);
    RandomWindow random(seed);
    random.lengthen(1);
    const int64_t size = 2 + 2 * (seed % 2);
    const int64_t groups = random.from(2, 9);
    Trial trial;
    const ValueId value = trial.node(
        "conv", op::Conv{random.window, groups},
        {channels_last(trial, with_special_values(RandomWindow::led_by(2, groups * size, random.sizes))),
         trial.random(RandomWindow::led_by(groups * size, size, random.kernel), seed % 5 > 0),
         trial.random({groups * size}, true)});
    trial.check({trial.with_epilogue(value, groups * size, random.rank)},
                size == 2 ? "small groups" : "convolution");
  }
}

TEST_CASE("depthwise convolutions read images of any width and padding in place") {
  for (uint32_t seed = 0; seed < 30; ++seed) {
    INFO("seed " << seed);
    RandomWindow random(seed / 2 * 3 + seed % 2);
    random.kernel.back() = 3 + 2 * random.from(0, 2);
    random.window.strides.back() = random.kernel.back() == 7 ? 1 : random.from(1, 2);
    random.window.dilations.back() = 1;
    random.sizes.back() = random.from(14, 45);
    const int64_t channels = std::array{16, 19, 35}[random.from(0, 2)];
    Trial trial;
    const ValueId value = trial.node(
        "conv", op::Conv{random.window, channels},
        {channels_last(trial, with_special_values(RandomWindow::led_by(2, channels, random.sizes))),
         trial.random(RandomWindow::led_by(channels, 1, random.kernel), random.from(0, 3) > 0)});
    trial.check({trial.with_epilogue(value, channels, random.rank)}, "in place");
  }
}

TEST_CASE("pools of any geometry match the reference") {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    INFO("seed " << seed);
    RandomWindow random(seed);
    const op::Pool pool{static_cast<op::PoolKind>(random.from(0, 2)), random.kernel, random.window,
                        random.from(0, 1) == 1};
    const Shape shape =
        RandomWindow::led_by(random.from(1, 2), std::array{3, 16, 37}[random.from(0, 2)], random.sizes);
    Trial trial;
    trial.check({trial.node("pool", pool, {trial.operand(with_special_values(shape))})}, "pool");
  }
}

TEST_CASE("pools over one or two channels run along lines of any length") {
  for (uint32_t seed = 0; seed < 45; ++seed) {
    INFO("seed " << seed);
    RandomWindow random(seed);
    random.sizes.back() = random.rank == 1 ? random.from(2000, 5000) : random.from(60, 90);
    random.window.strides.back() = random.from(1, 2);
    const op::Pool pool{static_cast<op::PoolKind>(random.from(0, 2)), random.kernel, random.window,
                        random.from(0, 1) == 1};
    const Shape shape = RandomWindow::led_by(random.from(1, 2), random.from(1, 2), random.sizes);
    Trial pools;
    Trial::Values outputs{pools.node("pool", pool, {pools.operand(with_special_values(shape))})};
    if (pool.kind == op::PoolKind::Max)
      outputs.push_back(pools.node("bytes", pool, {pools.operand(random_bytes(DataType::Int8, shape))}));
    pools.check(outputs, "pool along lines");
  }
}

TEST_CASE("small images are pooled along their short lines, or side by side if they are many") {
  for (uint32_t seed = 0; seed < 36; ++seed) {
    INFO("seed " << seed);
    RandomWindow random(seed);
    random.window.strides.back() = 2;
    random.sizes.back() = random.from(16, 22);
    const op::Pool pool{static_cast<op::PoolKind>(random.from(0, 2)), random.kernel, random.window,
                        random.from(0, 1) == 1};
    const bool are_many = seed % 2 == 0;
    const Shape shape = RandomWindow::led_by(are_many ? 19 : 2, random.from(1, 2), random.sizes);
    Trial trial;
    trial.check({trial.node("pool", pool, {trial.operand(with_special_values(shape))})}, "pool");
    CHECK((trial.threaded_kernels().find("along lines") == std::string::npos) == are_many);
  }
}

TEST_CASE("channels-first planes are convolved as they lie, with special values staying in their windows") {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    INFO("seed " << seed);
    RandomWindow random(seed);
    random.lengthen(1);
    for (int64_t& size : random.sizes) size += std::array{1000, 50, 22}[random.rank - 1];
    if (random.rank == 1) random.sizes.front() += random.from(0, 1) * 5000;
    if (random.rank == 3) random.window.strides.front() = 1;
    const bool transposed = seed % 4 == 0 && random.rank < 3;
    const int64_t groups = random.from(1, random.rank < 3 ? 3 : 1);
    const int64_t inputs = random.from(1, 3);
    const int64_t outputs = random.from(1, 8);
    Trial trial;
    const ValueId x = trial.operand(
        with_special_values(RandomWindow::led_by(random.from(1, 2), groups * inputs, random.sizes)));
    const auto convolve = [&](bool is_constant) {
      const Trial::Values operands{
          x,
          trial.random(transposed ? RandomWindow::led_by(groups * inputs, outputs, random.kernel)
                                  : RandomWindow::led_by(groups * outputs, inputs, random.kernel),
                       is_constant),
          trial.random({groups * outputs}, is_constant)};
      return transposed ? trial.node("conv", op::ConvTranspose{random.window, groups}, operands)
                        : trial.node("conv", op::Conv{random.window, groups}, operands);
    };
    const ValueId first = trial.with_epilogue(convolve(true), groups * outputs, random.rank);
    trial.check({trial.math("residual", ScalarOp::Add, {convolve(seed % 5 > 0), first})},
                "convolution of planes");
  }
}

TEST_CASE("so are planes one pixel wide, planes whose windows meet only padding, and a model's last layer") {
  const auto check = [](const Op& op, const Shape& images, const Shape& filters) {
    Trial trial;
    trial.check({trial.node("conv", op, {trial.random(images), trial.random(filters, true)})},
                "convolution of planes");
    CHECK(trial.threaded_kernels().find("map") == std::string::npos);
  };
  check(op::Conv{{.pads = {2, 0, 1, 0}}}, {2, 3, 700, 1}, {2, 3, 5, 1});
  check(op::ConvTranspose{{.strides = {3, 1}}}, {1, 3, 300, 1}, {3, 2, 2, 1});
  check(op::Conv{{.strides = {3, 1}, .pads = {1, 0, 0, 0}}}, {1, 2, 1, 300}, {3, 2, 1, 2});
  check(op::Conv{{.strides = {2, 2}, .pads = {1, 1, 1, 1}}}, {1, 3, 40, 70}, {70, 3, 3, 3});
}

TEST_CASE("transposed convolutions to few channels add up their windows") {
  for (uint32_t seed = 0; seed < 45; ++seed) {
    INFO("seed " << seed);
    RandomWindow random(seed);
    if (random.rank == 1) {
      random.kernel.back() = random.from(4, 300);
      random.window.strides.back() = random.from(1, 80);
    }
    const int64_t inputs = random.from(2, 20);
    const int64_t outputs = random.from(1, 4);
    Trial trial;
    const ValueId x = channels_last(trial, RandomWindow::led_by(random.from(1, 2), inputs, random.sizes));
    const auto convolve = [&](bool is_constant) {
      return trial.node("conv", op::ConvTranspose{random.window},
                        {x, trial.random(RandomWindow::led_by(inputs, outputs, random.kernel), is_constant)});
    };
    const ValueId first = trial.with_epilogue(convolve(true), outputs, random.rank);
    trial.check({trial.math("residual", ScalarOp::Add, {convolve(seed % 2 == 0), first})},
                outputs == 1 ? "product and overlap-add" : "");
  }
}

TEST_CASE("so does each of a few groups, also in an image that is one pixel wide") {
  for (const int64_t width : {1, 6}) {
    Trial trial;
    const op::ConvTranspose transposed{{.strides = {2, 2}, .pads = {1, 0, 2, 0}}, 3};
    trial.check({trial.node("conv", transposed,
                            {channels_last(trial, Shape{2, 15, 300, width}),
                             trial.random({15, 2, 5, 1}, true), trial.random({6}, true)})},
                "product and overlap-add");
  }
}

TEST_CASE("convolutions of stride 1 from many channels to few do so too") {
  for (uint32_t seed = 0; seed < 30; ++seed) {
    INFO("seed " << seed);
    RandomWindow random(seed);
    std::ranges::fill(random.window.strides, 1);
    random.lengthen(2);
    // Some windows then hold nothing but padding.
    if (seed % 4 == 0) random.window.pads.front() += 9;
    const int64_t inputs = random.from(30, 40);
    const int64_t outputs = random.from(1, 4);
    Trial trial;
    const ValueId x = channels_last(trial, RandomWindow::led_by(random.from(1, 2), inputs, random.sizes));
    const auto convolve = [&](bool is_constant) {
      return trial.node("conv", op::Conv{random.window},
                        {x, trial.random(RandomWindow::led_by(outputs, inputs, random.kernel), is_constant)});
    };
    const ValueId first = trial.with_epilogue(convolve(true), outputs, random.rank);
    trial.check({trial.math("residual", ScalarOp::Add, {convolve(seed % 2 == 0), first})},
                outputs == 1 ? "product and overlap-add" : "");
  }
}

TEST_CASE("a transposed convolution of many planes multiplies them, and overlays the blocks") {
  for (uint32_t seed = 0; seed < 30; ++seed) {
    INFO("seed " << seed);
    RandomWindow random(seed);
    const int64_t groups = random.from(1, 2);
    const int64_t inputs = random.from(50, 60);
    const int64_t outputs = random.from(1, 4);
    Trial trial;
    const ValueId value =
        trial.node("conv", op::ConvTranspose{random.window, groups},
                   {trial.digits(RandomWindow::led_by(random.from(1, 2), groups * inputs, random.sizes)),
                    trial.digits(RandomWindow::led_by(groups * inputs, outputs, random.kernel), seed % 4 > 0),
                    trial.digits({groups * outputs}, true)});
    trial.check({value}, "", 0, 0);
    CHECK(trial.threaded_kernels().find("convolution") == std::string::npos);
    CHECK(trial.threaded_kernels().find("overlap-add") == std::string::npos);
  }
}

TEST_CASE("a block of one cell is added to its bias once") {
  Trial trial;
  trial.check(
      {trial.node("conv", op::ConvTranspose{{.strides = {2}}, 2},
                  {trial.random({2, 260, 1}), trial.random({260, 1, 1}, true), trial.random({2}, true)})},
      "dot products");
}

TEST_CASE("Col2Im's blocks are overlaid with no product, and cut where they hang over the edge") {
  const Tensor unit = Tensor::allocate(DataType::Float32, {6, 1, 2, 3});
  for (int64_t i = 0; i < unit.elements(); ++i) unit.data<float>()[i] = i % 7 == 0 ? 1 : 0;
  Trial trial;
  trial.check({trial.node("fold", op::ConvTranspose{{.strides = {1, 2}, .pads = {1, 3, 0, 2}}},
                          {trial.random({2, 6, 70, 41}), trial.constant(unit)})},
              "map");
  CHECK(trial.threaded_kernels().find("product") == std::string::npos);
}

TEST_CASE("a transposed convolution by a unit matrix only adds") {
  const Tensor unit = Tensor::allocate(DataType::Float32, {6, 1, 2, 3});
  for (int64_t i = 0; i < unit.elements(); ++i) unit.data<float>()[i] = i % 7 == 0 ? 1 : 0;
  Trial trial;
  trial.check({trial.node("fold", op::ConvTranspose{{.strides = {1, 2}, .pads = {1, 0, 0, 2}}},
                          {channels_last(trial, Shape{2, 6, 70, 41}), trial.constant(unit)})},
              "overlap-add");
  CHECK(trial.threaded_kernels().find("product") == std::string::npos);
}

TEST_CASE("bf16 convolutions of numbers that it holds are exact") {
  for (uint32_t seed = 0; seed < 24; ++seed) {
    INFO("seed " << seed);
    RandomWindow random(seed);
    random.lengthen(1);
    const int64_t inputs = random.from(33, 37);
    const int64_t outputs = random.from(33, 70);
    Trial trial;
    const ValueId x = trial.digits(RandomWindow::led_by(random.from(1, 2), inputs, random.sizes));
    const auto convolve = [&] {
      return trial.node("conv", op::Conv{random.window},
                        {x, trial.digits(RandomWindow::led_by(outputs, inputs, random.kernel), true),
                         trial.digits({outputs}, true)});
    };
    trial.check({trial.math("residual", ScalarOp::Add, {convolve(), convolve()})}, "convolution", 0, 0,
                Precision::Bf16);
    CHECK((trial.threaded_kernels().find("bf16") != std::string::npos) == cpu::routines().has_bf16_tiles);
  }
}

/// Two padded 3 x 3 convolutions of `x`, one added to the other.
void check_residual_block(const Tensor& x, int64_t outputs, int64_t groups, const std::string& kernel) {
  Trial trial;
  trial.thread_counts = {1, 3, 16};
  const ValueId input = channels_last(trial, x);
  const auto convolve = [&](const std::string& name) {
    const ValueId weights =
        trial.math("tame", ScalarOp::Mul,
                   {trial.random({outputs, x.shape()[1] / groups, 3, 3}, true), trial.number(0.1F)});
    return trial.node(name, op::Conv{{.pads = {1, 0, 1, 2}}, groups}, {input, weights});
  };
  const ValueId first = trial.with_epilogue(convolve("first"), outputs, 2);
  trial.check({trial.math("residual", ScalarOp::Add, {convolve("second"), first})}, kernel);
}

TEST_CASE("residual blocks match the reference, with NaN and infinities staying in their windows") {
  for (const bool special : {false, true}) {
    const auto images = [&](const Shape& shape) {
      return special ? with_special_values(shape) : random_tensor(DataType::Float32, shape, 1);
    };
    check_residual_block(images({1, 32, 13, 15}), 80, 1, "Winograd");
    check_residual_block(images({2, 48, 18, 17}), 32, 1, "Winograd");
    check_residual_block(images({1, 64, 14, 12}), 27, 1, "Winograd");
    check_residual_block(images({1, 130, 5, 4}), 67, 1, "direct");
    check_residual_block(images({1, 40, 50, 70}), 40, 40, "depthwise");
  }
}

TEST_CASE("many threads divide the terms of a small image's Winograd convolution") {
  Trial trial;
  trial.thread_counts = {24};
  const ValueId weights =
      trial.math("tame", ScalarOp::Mul, {trial.random({90, 96, 3, 3}, true), trial.number(0.1F)});
  const ValueId value =
      trial.node("conv", op::Conv{{.pads = {1, 1, 1, 1}}}, {trial.random({1, 96, 11, 12}), weights});
  trial.check({trial.with_epilogue(value, 90, 2)}, "in stages");
}

TEST_CASE("Winograd's method along a line matches the reference for any filter, dilation and padding") {
  for (const auto [kernel, dilation, length, outputs, before, after] :
       {std::array<int64_t, 6>{3, 1, 100, 32, 1, 1},
        {3, 5, 203, 35, 10, 0},
        {4, 2, 77, 80, 0, 0},
        {5, 1, 41, 48, 9, 7},
        {7, 12, 170, 32, 36, 36},
        {11, 3, 95, 33, 15, 15}}) {
    for (const bool special : {false, true}) {
      CAPTURE(kernel, dilation, special);
      const Shape shape{2, 32, length};
      Trial trial;
      const ValueId x = special ? trial.operand(with_special_values(shape)) : trial.random(shape);
      const op::Conv conv{{.dilations = {dilation}, .pads = {before, after}}};
      const Shape filters{outputs, 32, kernel};
      const auto convolve = [&] {
        return trial.node(
            "conv", conv,
            {x, trial.math("tame", ScalarOp::Mul, {trial.random(filters, true), trial.number(0.1F)})});
      };
      const ValueId first = trial.with_epilogue(convolve(), outputs, 1);
      trial.check({trial.math("residual", ScalarOp::Add, {convolve(), first})}, "Winograd", 1e-5, 2e-5);
    }
  }
}

}  // namespace
}  // namespace tickgraph::test
