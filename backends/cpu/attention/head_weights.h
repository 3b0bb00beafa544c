#pragma once

#include <optional>

#include <tickgraph/backends/cpu/contractions/bf16_gemm.h>
#include <tickgraph/base/checked.h>

namespace tickgraph::cpu {

/// A head's transposed keys, or its values, as the weights of matmuls in the machine's precision.
class HeadWeights {
 public:
  /// `shape` has no elements.
  HeadWeights(const Machine& machine, const Matrix& shape) : routines_(machine.routines), shape_(shape) {
    if (!rounds_to_bf16(machine)) return;
    pairs_.emplace(routines_, WeightLayout{.depth = shape.rows,
                                           .depth_stride = shape.row_stride,
                                           .columns = shape.columns,
                                           .column_stride = shape.column_stride});
  }

  bool is_rounded() const { return pairs_.has_value(); }
  int64_t packed_floats() const {
    return pairs_ ? pairs_->packed_floats() : shape_.rows * round_up(shape_.columns, routines_.lanes);
  }
  /// For packing, and for multiplying that many rows.
  size_t scratch_bytes(int64_t rows) const {
    if (!pairs_) return 0;
    return std::max(pairs_->scratch_floats() * sizeof(float), bf16_row_bytes(routines_, rows, shape_.rows));
  }

  void pack(const float* from, float* to, float* scratch) const {
    if (pairs_) return pairs_->pack(from, nullptr, to, scratch);
    copy_to_panels(routines_, {from, shape_.rows, shape_.columns, shape_.row_stride, shape_.column_stride},
                   nullptr, to);
  }

  /// Multiplies by those rows of the packed matrix, from the panel that starts at `column` on.
  void multiply(Rows<const float> in, const float* packed, Range rows, int64_t column, const Results& results,
                float* scratch) const {
    const DepthRun run{.weight_row = rows.first, .depth = rows.size()};
    Gemm gemm{.in = in, .depth_runs = {&run, 1}, .depth = shape_.rows, .results = results};
    if (pairs_) {
      round_rows(routines_, gemm, scratch);
      return multiply_rounded(routines_, gemm, scratch, packed, column);
    }
    gemm.weights = packed + column * shape_.rows;
    routines_.multiply(gemm);
  }

 private:
  const Routines& routines_;
  Matrix shape_;
  std::optional<PairPacker> pairs_;
};

}  // namespace tickgraph::cpu
