#include <atomic>
#include <cmath>

#include <tickgraph/runtime/cpu/thread_pool.h>
#include <tickgraph/tests/runtime/cpu/trial.h>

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
       {Neg, Abs, Floor, Ceil, Round, Sqrt, Exp, Log, Sin, Cos, Tanh, Erf, Sigmoid, Softplus}) {
    INFO(to_string(function));
    Trial trial;
    const bool is_periodic = function == Sin || function == Cos;
    trial.check({trial.math("f", function, {trial.operand(whole_range())})}, "map", 2e-6,
                is_periodic ? 3e-7 : 1e-44);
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

TEST_CASE("a pool runs each item once, whoever else is using it") {
  constexpr int kThreads = 4;
  cpu::ThreadPool pool(kThreads);
  std::atomic<int> faults = 0;
  const auto use = [&] {
    for (int64_t round = 0; round < 300; ++round) {
      std::vector<std::atomic<int>> runs(round % 23);
      std::array<std::atomic<bool>, kThreads> busy{};
      pool.for_each(std::ssize(runs), true, [&](int64_t item, int thread) {
        faults += busy.at(thread).exchange(true) ? 1 : 0;
        ++runs[item];
        busy.at(thread) = false;
      });
      for (const std::atomic<int>& count : runs) faults += count == 1 ? 0 : 1;
    }
  };
  std::thread other(use);
  use();
  other.join();
  CHECK(faults == 0);
}

}  // namespace
}  // namespace tickgraph::test
