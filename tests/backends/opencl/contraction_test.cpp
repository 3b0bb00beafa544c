#include <tickgraph/graph/ops/layers/window.h>
#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/tests/backends/opencl/driver_shim.h>
#include <tickgraph/tests/support/harness/harness.h>

namespace tickgraph::test {
namespace {

class Case : public Sketch {
 public:
  ValueId variable(const Shape& shape) {
    inputs_.emplace_back(random_tensor(DataType::Float32, shape, ++seed_));
    return input(text('x', seed_), tensor_type(DataType::Float32, {shape.begin(), shape.end()}));
  }
  ValueId weights(const Shape& shape) { return constant(random_tensor(DataType::Float32, shape, ++seed_)); }

  /// Checks `result` against the reference kernels, and that a kernel of that name made it.
  void check(ValueId result, const std::string& kernel) {
    Model model(std::move(*this).finish_with({result}));
    Session reference(model, {.reference = true});
    Session session(model, on_opencl());
    CHECK_CLOSE(run(session, inputs_)[0].tensor(), run(reference, inputs_)[0].tensor(), 1e-4, 1e-4);
    std::string kernels;
    const PlanReport plan = session.plans().at(0);
    for (const StepInfo& step : *plan.steps) kernels += step.kernel + "; ";
    CAPTURE(kernels);
    CHECK(kernels.find(kernel) != std::string::npos);
  }

 private:
  uint32_t seed_ = 0;
  std::vector<Value> inputs_;
};

TEST_CASE("tiled products match the reference") {
  Case g;
  const auto product = [&](ValueId a, ValueId b) { return g.add(op::MatMul{}, {a, b}); };
  SECTION("ragged edges, with a scale, a bias, an addend and a clamp") {
    ValueId y = product(g.variable({131, 77}), g.weights({77, 139}));
    y = g.apply(ScalarOp::Add, {g.apply(ScalarOp::Mul, {y, g.weights({139})}), g.weights({139})});
    y = g.apply(ScalarOp::Add, {y, g.variable({131, 139})});
    g.check(g.apply(ScalarOp::Max, {y, g.number(0)}), "tiled product");
  }
  SECTION("a long sum is split") {
    g.check(product(g.variable({17, 2001}), g.weights({2001, 33})), "splits");
  }
  SECTION("broadcast batches of transposed operands") {
    const op::Transpose swap{{0, 1, 3, 2}};
    g.check(product(g.add(swap, {g.variable({2, 1, 45, 70})}), g.add(swap, {g.variable({1, 3, 66, 45})})),
            "tiled product");
  }
  SECTION("many tiles") { g.check(product(g.variable({2100, 8}), g.weights({8, 2200})), "tiled product"); }
}

TEST_CASE("tiled convolutions match the reference") {
  Case g;
  const auto convolve = [&](const op::Conv& op, const Shape& image, const Shape& filters) {
    return g.add(op, {g.variable(image), g.weights(filters), g.weights({filters[0]})});
  };
  SECTION("strides, dilations and uneven padding") {
    const op::Conv op{{.strides = {2, 1}, .dilations = {1, 2}, .pads = {2, 1, 0, 3}}};
    g.check(convolve(op, {2, 5, 29, 23}, {37, 5, 3, 4}), "tiled convolution");
  }
  SECTION("groups, and a residual") {
    const ValueId y = convolve({{.pads = {1, 1, 1, 1}}, 2}, {2, 48, 9, 7}, {48, 24, 3, 3});
    g.check(g.apply(ScalarOp::Add, {y, g.variable({2, 48, 9, 7})}), "tiled convolution");
  }
  SECTION("one axis") {
    g.check(convolve({{.strides = {3}, .pads = {2, 2}}}, {1, 130, 200}, {33, 130, 5}), "tiled convolution");
  }
}

}  // namespace
}  // namespace tickgraph::test
