#pragma once

#include <tickgraph/backends/cuda/megakernel/operands.h>

namespace tickgraph::cuda {

/// The most vectors of weights that a thread keeps in flight.
inline constexpr int64_t kMostVectors = 8;

/// Whether it is a MatMulStep or a BlockMatMulStep.
bool is_matvec_kind(const Work& work);
/// What one row of the left operand takes on the chip.
size_t staged_row_bytes(const BlockMatMulStep& step);

/// Either kind of step, with at most `rows` rows, as device/matvec.cuh runs it.
class MatVec {
 public:
  MatVec(const Program& program, const Work& work, const std::function<int64_t(const Dim&)>& most_of);

  /// Estimates for the whole device, of which the larger is about the step's time.
  double memory_ns(const DeviceTraits& device) const;
  double arithmetic_ns(const DeviceTraits& device) const;
  size_t scratch_bytes() const;

  struct Source {
    /// Statements that ask for the first weights, and that do all the rest.
    std::string start;
    std::string run;
  };
  /// A MatMulStep's weights are `packed`, a column at a time.
  Source source(BufferId packed, const Slices& slices, int threads, MegaOperands& operands,
                MegaSizes& sizes) const;
  /// Statements that bring a thread block's first weights nearer. They take what they ask for from
  /// `bytes_left`.
  std::string prefetch_source(BufferId packed, const Slices& slices, MegaOperands& operands,
                              int64_t& bytes_left) const;

  View a;
  View out;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;

 private:
  int64_t column_bytes() const;
  int64_t rows_at_once() const;
  std::string weights_type() const;
  std::string finish_source(MegaOperands& operands) const;
  bool loads_bias() const { return epilogue_->bias && program_.is_constant(epilogue_->bias); }

  const Program& program_;
  const Epilogue* epilogue_ = nullptr;
  /// Null for a MatMulStep.
  const BlockMatMulStep* blocks_ = nullptr;
  DataType weight_type_ = DataType::Undefined;
};

}  // namespace tickgraph::cuda
