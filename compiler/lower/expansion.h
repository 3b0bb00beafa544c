#pragma once

#include <tickgraph/compiler/emitter.h>

/// Each coarse step as plain kernels, for a back end that refuses it whole. An epilogue holds at most a bias
/// at this point, and a requantisation does not round: the rest is folded only into steps that were taken.
namespace tickgraph {

void expand(Emitter& emit, const MatMulStep& step);
void expand(Emitter& emit, const BlockMatMulStep& step);
void expand(Emitter& emit, const ConvStep& step);
void expand(Emitter& emit, const PoolStep& step);
void expand(Emitter& emit, const AttentionStep& step);
/// Whether its scores are too many to keep at once, so that the expansion loops over blocks of queries.
bool needs_query_blocks(const AttentionStep& step);
void expand(Emitter& emit, const ScanStep& step);
void expand(Emitter& emit, const TopKStep& step);
// A RecurrentStep is expanded together with what only its layer knows: see expand_recurrent.h.

/// Emits the step if the back end takes it, and otherwise its expansion.
template <class CoarseStep>
void emit_or_expand(Emitter& emit, const CoarseStep& step) {
  Work work = step;
  emit.takes(work) ? emit.emit(std::move(work)) : expand(emit, step);
}

}  // namespace tickgraph
