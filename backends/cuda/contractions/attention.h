#pragma once

#include <tickgraph/backends/cuda/contractions/tiles.h>

namespace tickgraph::cuda {

/// A product, a kernel over its rows such as a masked softmax, and a product of that kernel's result, where
/// nothing else reads what they hand each other. They can run as one kernel, in the place of the last.
struct Attention {
  StepId scoring = kNone;
  StepId weighing = kNone;
  StepId mixing = kNone;
};

std::vector<Attention> find_attention(const Program& program);

/// Keeps what the first two steps of each read in the arena until the third.
void hold_attention_operands(Program& program);

/// The sizeless part of that one kernel.
class FusedAttention {
 public:
  FusedAttention(const Program& program, const Attention& steps);

  const Attention& steps() const { return steps_; }
  /// Null if it cannot run at these sizes.
  TaskPointer bind(KernelStore& store, const Plan& plan, const Contraction& scoring,
                   const Contraction& mixing, bool specialise) const;

 private:
  TaskPointer bind_softmax(KernelStore& store, const Plan& plan, const TiledProblem& first,
                           const TiledProblem& second, BufferId scores) const;

  Attention steps_;
  /// Elements from one row of the scores or weights on the chip to the next.
  Dim pitch_;
  gpu::Function weigh_;
  gpu::Function packed_weigh_;
  std::optional<gpu::Function> logit_;
};

}  // namespace tickgraph::cuda
