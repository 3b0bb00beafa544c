#include <cmath>
#include <random>

#include <tickgraph/backends/cpu/routines.h>
#include <tickgraph/memory/convert.h>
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

ValueId Trial::digits(const Shape& shape, bool is_constant) {
  return operand(converted(random_tensor(DataType::Int32, shape, ++seed_), DataType::Float32), is_constant);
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
  // The best comes last, and so stays chosen.
  for (const cpu::InstructionSet& set : cpu::instruction_sets()) {
    cpu::choose_instruction_set(set);
    for (const int threads : thread_counts) {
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

Tensor edge_values(DataType type, const Shape& shape, uint32_t seed) {
  constexpr std::array kBits{0, 1, 3, 5, 6, 7, 8, 15, 16, 24, 31, 32, 52, 53, 63};
  constexpr std::array<double, 8> kSpecial{NAN, INFINITY, -INFINITY, 0.0, -0.0, 1e-40, 1e30, -1e300};
  Tensor tensor = Tensor::allocate(type, shape);
  std::mt19937 generator(seed);
  for (int64_t i = 0; i < tensor.elements(); ++i) {
    // Within 2 of a power of two, or any small number.
    uint64_t bits = (uint64_t{1} << kBits[generator() % kBits.size()]) + generator() % 5 - 2;
    if (generator() % 2 == 0) bits = generator() % 70;
    const auto value = static_cast<int64_t>(generator() % 3 == 0 ? 0 - bits : bits);
    if (!is_float(type)) {
      write_integer(tensor, i, type == DataType::Bool ? value & 1 : value);
    } else if (generator() % 12 == 0) {
      write_real(tensor, i, kSpecial[generator() % kSpecial.size()]);
    } else {
      write_real(tensor, i, static_cast<double>(value) + static_cast<double>(generator() % 4) / 4);
    }
  }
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
