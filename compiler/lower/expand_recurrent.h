#pragma once

#include <tickgraph/compiler/lower/lowering.h>

namespace tickgraph {

/// What a layer may ask of one direction beyond a RecurrentStep.
struct CellOptions {
  const op::Recurrent& layer;
  int64_t direction = 0;
  bool backwards = false;
  /// Int64 [B] and in range, or none.
  View lengths;
  /// [3 * H], or none.
  View peepholes;
};

/// Emits the step as a loop around kernels and matmuls, and gives the last hidden state.
View expand_recurrent(Emitter& emit, const RecurrentStep& step, const CellOptions& options);

/// The step for `rows` [B, K] times the transpose of `weights` [N, K].
MatMulStep plan_linear(Emitter& emit, const View& rows, const View& weights);
/// Emits the step and gives its result.
View emit_matmul(Emitter& emit, const MatMulStep& step);

}  // namespace tickgraph
