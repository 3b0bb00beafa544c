#include <cmath>

#include <tickgraph/graph/ops/layers/sampling.h>
#include <tickgraph/graph/ops/layers/window.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/memory/convert.h>
#include <tickgraph/tests/backends/cpu/trial.h>

namespace tickgraph::test {
namespace {

using op::ResizeMode;

void check_compiled(Trial& trial, const Trial::Values& outputs, double rtol, double atol) {
  trial.check(outputs, "map", rtol, atol);
  CHECK(trial.threaded_kernels().find("reference") == std::string::npos);
}

TEST_CASE("images of either layout are resized in kernels, with any number of taps") {
  for (const DataType type : {DataType::Float32, DataType::UInt8, DataType::Int32}) {
    for (const ResizeMode mode : {ResizeMode::Nearest, ResizeMode::Linear, ResizeMode::Cubic}) {
      INFO(text(type) << ", mode " << static_cast<int>(mode));
      Trial trial;
      const auto resized = [&](const Shape& from, const std::vector<int64_t>& to, bool antialias) {
        const Tensor image =
            type == DataType::UInt8 ? random_bytes(type, from) : random_tensor(type, from, 1);
        const ValueId y = trial.node("resize", op::Resize{.mode = mode, .antialias = antialias},
                                     {trial.operand(image), kNone, kNone, trial.integers(to)});
        return trial.node("real", op::Cast{DataType::Float64}, {y});
      };
      // A byte's sum is a Float32, which may round a near tie the other way.
      const double atol = is_float(type)                                           ? 1e-5
                          : type == DataType::UInt8 && mode != ResizeMode::Nearest ? 1
                                                                                   : 0;
      check_compiled(trial,
                     {resized({3, 17, 41}, {3, 29, 300}, false), resized({23, 47, 3}, {37, 20, 3}, false),
                      resized({23, 47, 9}, {11, 60, 9}, false), resized({2, 61, 90}, {2, 9, 13}, true),
                      resized({2, 1, 5}, {2, 7, 1}, false), resized({3, 14, 60}, {3, 7, 20}, false),
                      resized({12, 50, 3}, {4, 70, 3}, false)},
                     0, atol);
    }
  }
}

TEST_CASE("the nearest pixels are gathered along all axes in one kernel") {
  for (const auto& [from, to] : {std::pair(Shape{5, 70, 90}, std::vector<int64_t>{7, 43, 37}),
                                 {{12, 50, 3}, {17, 70, 5}},
                                 {{90, 20, 20}, {90, 7, 7}},
                                 {{90, 50, 3}, {37, 70, 3}}}) {
    Trial trial;
    const op::Resize nearest{.mode = ResizeMode::Nearest};
    trial.check({trial.node("resize", nearest, {trial.random(from), kNone, kNone, trial.integers(to)})},
                "map", 0, 0);
    CHECK(std::ranges::count(trial.threaded_kernels(), ';') == 1);
  }
}

TEST_CASE("crops are resized in kernels, and extrapolated past the image") {
  for (const DataType type : {DataType::Float32, DataType::Int32}) {
    for (const ResizeMode mode : {ResizeMode::Nearest, ResizeMode::Linear, ResizeMode::Cubic}) {
      Trial trial;
      const op::Resize crop{
          .mode = mode, .coordinates = op::ResizeCoordinates::TfCropAndResize, .extrapolation = 7.5};
      const auto cropped = [&](const std::vector<float>& region) {
        return trial.node("crop", crop,
                          {trial.operand(random_tensor(type, {3, 17, 41}, 1)),
                           trial.constant(Tensor::vector(region)), kNone, trial.integers({3, 17, 50})});
      };
      check_compiled(trial, {cropped({0, 0.1F, 0.2F, 1, 0.8F, 1}), cropped({0, -0.3F, 1.2F, 1, 1.1F, 0.1F})},
                     0, 1e-5);
    }
  }
}

TEST_CASE("a pool over whole axes is a reduction") {
  for (const op::PoolKind kind : {op::PoolKind::Max, op::PoolKind::Average}) {
    Trial trial;
    const ValueId x = trial.operand(with_special_values({2, 5, 7, 45}));
    trial.check(
        {trial.node("rows", op::Pool{kind, {1, 45}}, {x}), trial.node("columns", op::Pool{kind, {7, 1}}, {x}),
         trial.node("planes", op::Pool{kind, {7, 45}}, {x})},
        "reduction");
    CHECK(trial.threaded_kernels().find("pool") == std::string::npos);
  }
}

TEST_CASE("grids sample in one kernel, in every mode and padding") {
  using enum op::GridPadding;
  for (const ResizeMode mode : {ResizeMode::Nearest, ResizeMode::Linear, ResizeMode::Cubic}) {
    for (const op::GridPadding padding : {Zeros, Border, Reflection}) {
      for (const bool corners : {false, true}) {
        INFO("mode " << static_cast<int>(mode) << ", padding " << static_cast<int>(padding) << ", "
                     << corners);
        Trial trial;
        const auto sampled = [&](ValueId x, const Shape& shape) {
          const Tensor grid = random_tensor(DataType::Float32, shape, 3);
          for (int64_t i = 0; i < grid.elements(); i += 7) grid.data<float>()[i] *= 5;
          grid.data<float>()[1] = NAN;
          return trial.node("sample", op::GridSample{mode, padding, corners}, {x, trial.operand(grid)});
        };
        const ValueId channels_last =
            trial.node("turn", op::Transpose{{0, 3, 1, 2}}, {trial.random({2, 5, 6, 11})});
        Trial::Values outputs{sampled(trial.random({2, 9, 7, 12}), {2, 13, 31, 2}),
                              sampled(trial.random({1, 1, 1, 9}), {1, 3, 5, 2}),
                              sampled(channels_last, {2, 4, 9, 2}),
                              sampled(trial.random({1, 2, 10}), {1, 40, 1})};
        if (mode != ResizeMode::Cubic)
          outputs.push_back(sampled(trial.random({1, 2, 3, 4, 5}), {1, 2, 3, 9, 3}));
        check_compiled(trial, outputs, 1e-4, 1e-4);
      }
    }
  }
}

TEST_CASE("a grid's zero padding takes nothing from an infinite edge") {
  Trial trial;
  const ValueId x = trial.operand(Tensor::of<float>({1, 1, 3}, {INFINITY, 1, NAN}));
  const ValueId grid = trial.operand(Tensor::of<float>({1, 4, 1}, {-3, 3, INFINITY, -1e30F}));
  check_compiled(trial, {trial.node("sample", op::GridSample{}, {x, grid})}, 0, 0);
}

TEST_CASE("borders and corners are padded from the input, on any number of axes") {
  for (const op::PadMode mode : {op::PadMode::Edge, op::PadMode::Reflect, op::PadMode::Wrap}) {
    Trial trial;
    const auto padded = [&](const std::vector<int64_t>& amounts) {
      return trial.node("pad", op::Pad{mode}, {trial.random({3, 4, 5, 37}), trial.integers(amounts)});
    };
    check_compiled(trial,
                   {padded({0, 0, 2, 3, 0, 0, 1, 9}), padded({1, 0, 2, 3, 2, 3, 0, 1}),
                    padded({0, -1, 0, 2, 0, 2, 0, -5})},
                   0, 0);
  }
}

TEST_CASE("small blocks are laid over one another a cell at a time") {
  const Tensor unit = Tensor::allocate(DataType::Float32, {6, 1, 2, 3});
  for (int64_t i = 0; i < unit.elements(); ++i) unit.data<float>()[i] = i % 7 == 0 ? 1 : 0;
  for (const op::Window& window : {op::Window{}, op::Window{.strides = {3, 2}, .dilations = {1, 2}}}) {
    Trial trial;
    check_compiled(
        trial,
        {trial.node("fold", op::ConvTranspose{window}, {trial.random({2, 6, 70, 41}), trial.constant(unit)})},
        1e-5, 1e-5);
    CHECK(trial.threaded_kernels().find("overlap-add") == std::string::npos);
  }
}

TEST_CASE("planes with long lines are pooled one by one") {
  const op::Window window{.strides = {2, 1}, .pads = {1, 2, 1, 0}};
  for (const op::PoolKind kind :
       {op::PoolKind::Max, op::PoolKind::Average, op::PoolKind::AverageWithPadding}) {
    Trial trial;
    trial.check({trial.node("pool", op::Pool{kind, {3, 4}, window},
                            {trial.operand(with_special_values({2, 19, 9, 45}))})},
                "pool along lines");
  }
  for (const op::PoolKind kind : {op::PoolKind::Max, op::PoolKind::Average}) {
    Trial trial;
    const ValueId x = trial.operand(with_special_values({2, 5, 41, 85}));
    const auto pool = [&](int64_t stride) {
      return trial.node("pool", op::Pool{kind, {3, 3}, {.strides = {2, stride}, .pads = {1, 1, 1, 1}}}, {x});
    };
    trial.check({pool(2), pool(5)}, "pool along lines");
  }
}

TEST_CASE("a large window's maximum is found one way and then the other") {
  Trial trial;
  const op::Pool pool{
      op::PoolKind::Max, {5, 9}, {.strides = {2, 1}, .dilations = {1, 2}, .pads = {2, 4, 1, 8}}, true};
  trial.check({trial.node("pool", pool, {trial.operand(with_special_values({2, 19, 13, 20}))})}, "pool", 0,
              0);
}

}  // namespace
}  // namespace tickgraph::test
