#pragma once

#include <tickgraph/compiler/emitter.h>
#include <tickgraph/program/dependence.h>

/// Rewrites of a program's draft blocks. None changes a result, a failure or a block's entry count.
namespace tickgraph {

/// Removes dead steps and, if `optimize`, runs all the others in order.
void run_passes(Emitter& emit, bool optimize);

/// Moves small steps that cannot fail and do the same on every trip to before their loop.
void hoist_invariants(Emitter& emit);
/// Folds scales, biases, residuals, clamps, transposes and requantisation into the matmuls and convolutions
/// before them.
void fold_epilogues(Emitter& emit);
/// Merges kernels with those that produce what they read.
void fuse_kernels(Emitter& emit);
/// Drops each small kernel that would give what an earlier one of its block gave.
void share_results(Emitter& emit);
/// Makes one matmul of those that multiply the same operand by constants.
void join_matmuls(Emitter& emit);
/// Lets a scatter change a loop's carried value where it lies, so that a trip costs only what it writes.
void update_in_place(Emitter& emit);
/// Lets a step write straight to where its result would be copied.
void forward_copies(Emitter& emit);
/// Lets a kernel overwrite an operand that nothing reads afterwards.
void reuse_operands(Emitter& emit);

/// Of a step of a draft block, the steps inside it included. Two writes of one buffer conflict only where
/// they may reach the same element.
Effects effects_of(Emitter& emit, const Work& work);

/// How many places in the whole program use each buffer. The caller counts as a reader of an output.
struct UseCounts {
  explicit UseCounts(Emitter& emit);
  std::vector<int32_t> reads;
  std::vector<int32_t> writes;
};

void drop_steps(std::vector<Step>& steps, const std::vector<bool>& dropped);
/// The blocks that can be reached, each after those inside it.
std::vector<BlockId> blocks_inside_out(Emitter& emit);

}  // namespace tickgraph
