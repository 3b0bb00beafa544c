#include <cmath>
#include <random>

#include <tickgraph/backends/cpu/routines.h>
#include <tickgraph/tests/backends/cpu/trial.h>

namespace tickgraph::test {

ValueId Trial::operand(const Tensor& value, bool is_constant) {
  if (is_constant) return constant(value);
  inputs_.emplace_back(value);
  return input(text("input", inputs_.size()),
               tensor_type(value.type(), {value.shape().begin(), value.shape().end()}));
}

ValueId Trial::random(const Shape& shape, bool is_constant) {
  return operand(random_tensor(DataType::Float32, shape, ++seed_), is_constant);
}

ValueId Trial::with_epilogue(ValueId value, int64_t channels, size_t trailing) {
  std::vector<int64_t> shape(1 + trailing, 1);
  shape[0] = channels;
  value = math("scale", ScalarOp::Mul, {value, random(Shape(shape), true)});
  value = math("bias", ScalarOp::Add, {value, random(Shape(shape), true)});
  return math("high", ScalarOp::Min, {math("low", ScalarOp::Max, {value, number(-2)}), number(3)});
}

void Trial::check(const Values& outputs, const std::string& kernel, double rtol, double atol,
                  Precision precision) {
  Model model(std::move(*this).finish_with(outputs));
  Session reference(model, {.reference = true});
  const std::vector<Value> expected = run(reference, inputs_);
  // The best target comes last, and so stays chosen.
  for (const cpu::SimdTarget target : cpu::simd_targets()) {
    cpu::choose_simd_target(target);
    for (const int threads : {1, 3}) {
      INFO(cpu::routines().name << ", " << threads << " threads");
      Session session(model, {.backend = {.threads = threads, .precision = precision}});
      const std::vector<Value> actual = run(session, inputs_);
      for (size_t i = 0; i < actual.size(); ++i)
        CHECK_CLOSE(actual[i].tensor(), expected[i].tensor(), rtol, atol);
      kernels_.clear();
      for (const PlanReport& report : session.plans())
        for (const auto& step : *report.steps) kernels_ += step.kernel + "; ";
      INFO("expected " << kernel << " among " << kernels_);
      CHECK(kernels_.find(kernel) != std::string::npos);
    }
  }
}

Tensor random_bytes(DataType type, const Shape& shape) {
  Tensor tensor = Tensor::allocate(type, shape);
  std::mt19937 generator(tensor.elements());
  for (uint8_t& byte : tensor.span<uint8_t>()) byte = static_cast<uint8_t>(generator());
  return tensor;
}

Tensor with_special_values(const Shape& shape) {
  Tensor tensor = random_tensor(DataType::Float32, shape, 7);
  const std::array special{NAN, INFINITY, -INFINITY, 1e-40F, -0.0F};
  for (size_t i = 0; i < special.size(); ++i)
    tensor.data<float>()[tensor.elements() * (i + 1) / (special.size() + 1)] = special[i];
  return tensor;
}

}  // namespace tickgraph::test
