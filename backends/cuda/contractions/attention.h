#pragma once

#include <tickgraph/backends/cuda/contractions/tiles.h>

namespace tickgraph::cuda {

/// A matmul, a kernel over its rows such as a masked softmax, and a matmul of that kernel's result, where
/// nothing else reads what they hand each other. They can run as one kernel, in the place of the last.
struct AttentionSteps {
  StepId query_key = kNone;
  StepId row_kernel = kNone;
  StepId weight_value = kNone;
};

std::vector<AttentionSteps> find_attention(const Program& program);

/// Keeps what the first two steps of each read in the arena until the third.
void hold_attention_operands(Program& program);

/// The sizeless part of that one kernel.
class FusedAttention {
 public:
  FusedAttention(const Program& program, const AttentionSteps& steps);

  const AttentionSteps& steps() const { return steps_; }
  /// Null if it cannot run at these sizes.
  TaskPointer bind(KernelStore& store, const Plan& plan, const Contraction& query_key,
                   const Contraction& weight_value, bool specialise) const;

 private:
  TaskPointer bind_softmax(KernelStore& store, const Plan& plan, const TiledProblem& first,
                           const TiledProblem& second, BufferId scores) const;

  AttentionSteps steps_;
  /// Elements from one row of the scores or weights on the chip to the next.
  Dim pitch_;
  gpu::Function row_function_;
  gpu::Function packed_row_function_;
  std::optional<gpu::Function> logit_;
};

}  // namespace tickgraph::cuda
