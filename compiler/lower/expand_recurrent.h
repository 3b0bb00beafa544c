#pragma once

#include <tickgraph/compiler/lower/lowering.h>

namespace tickgraph {

/// What a layer may ask of one direction beyond a RecurrentStep.
struct CellVariant {
  const op::Recurrent& layer;
  int64_t direction = 0;
  bool backwards = false;
  /// Int64 [B] and in range, or none.
  View lengths;
  /// [3 * H], or none.
  View peepholes;
};

/// Emits the step as a loop around kernels and products, and gives the last hidden state.
View expand_recurrent(Emitter& emit, const RecurrentStep& step, const CellVariant& variant);

/// The step for `rows` [B, K] times the transpose of `weights` [N, K].
MatMulStep plan_product(Emitter& emit, const View& rows, const View& weights);
/// Emits the step and gives its result.
View run_product(Emitter& emit, const MatMulStep& step);

}  // namespace tickgraph
