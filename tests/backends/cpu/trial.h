#pragma once

#include <tickgraph/tests/support/harness/harness.h>

namespace tickgraph::test {

/// Builds a small graph together with its inputs, and compares the CPU back end with the reference kernels.
class Trial : public Sketch {
 public:
  /// A graph input that is given this value, or a constant.
  ValueId operand(const Tensor& value, bool is_constant = false);
  ValueId random(const Shape& shape, bool is_constant = false);
  /// Whole numbers from 0 to 9 as floats, whose products and sums are exact in any precision.
  ValueId digits(const Shape& shape, bool is_constant = false);
  /// Adds all that an Epilogue can hold to a value whose channels are followed by `trailing` axes.
  ValueId with_epilogue(ValueId value, int64_t channels, size_t trailing);

  /// On each instruction set, alone and threaded. One of the steps must have a kernel whose name holds
  /// `kernel`.
  void check(const Values& outputs, const std::string& kernel, double rtol = 1e-4, double atol = 1e-4,
             Precision precision = Precision::Fp32);
  /// The names of the kernels that `check` last ran on several threads.
  const std::string& threaded_kernels() const { return kernels_; }

  /// Those that `check` runs on.
  std::vector<int> thread_counts{1, 3};

 private:
  std::string kernels_;
  std::vector<Value> inputs_;
  uint32_t seed_ = 0;
};

/// Integers of one byte, over their whole range.
Tensor random_bytes(DataType type, const Shape& shape);
/// Seeded values, among them the ends of the range of every type, and for floats NaN, infinities and halves.
Tensor edge_values(DataType type, const Shape& shape, uint32_t seed);
/// Random floats, of which a few are NaN, infinite or denormal.
Tensor with_special_values(const Shape& shape);

}  // namespace tickgraph::test
