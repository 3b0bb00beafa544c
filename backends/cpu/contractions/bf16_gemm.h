#pragma once

#include <tickgraph/backends/cpu/contractions/weights.h>
#include <tickgraph/backends/cpu/routines.h>

/// Matmuls for `Precision::Bf16`: both operands are rounded to bf16, and the sums stay Float32.
namespace tickgraph::cpu {

/// Whether that precision is asked for, and the processor has it.
bool rounds_to_bf16(const Machine& machine);
/// The same, and these weights can be rounded beforehand.
bool rounds_to_bf16(const Preparation& with, const View& weights);

/// Rounds a matrix, whose layout has one group, to panels of bf16 pairs.
class PairPacker {
 public:
  PairPacker(const Routines& routines, WeightLayout layout);

  /// A pair takes the room of a float.
  int64_t packed_floats() const;
  int64_t scratch_floats() const;
  /// `factors` has one for each column, or is null.
  void pack(const float* from, const float* factors, float* to, float* scratch) const;

 private:
  const Routines& routines_;
  WeightLayout layout_;
  int64_t pairs_;
};

/// Stored weights, as a PairPacker leaves them.
Weights pack_pairs(const Preparation& with, const View& view, const WeightLayout& layout,
                   const Tensor& scale);

/// The depth that takes as long in Float32.
int64_t bf16_cost_depth(const Routines& routines, int64_t depth);
/// The room that `round_rows` needs.
size_t bf16_row_bytes(const Routines& routines, int64_t rows, int64_t depth);

/// Copies the rows of `gemm`. They have adjacent columns, and its depth runs follow each other with no gap.
void round_rows(const Routines& routines, const Gemm& gemm, float* rounded);
/// Runs `gemm` on that copy, and on the panels from that column on of what a PairPacker made.
void multiply_rounded(const Routines& routines, const Gemm& gemm, const float* rounded, const float* packed,
                      int64_t column);

}  // namespace tickgraph::cpu
