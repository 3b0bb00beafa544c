#pragma once

#include <tickgraph/backends/cuda/contractions/tiles.h>

/// The host's side of device/softmax.cuh.
namespace tickgraph::cuda {

/// If `row_kernel` is a softmax along its rows, the function of one point that turns a score into its logit.
/// It takes the address of one float for the buffer `scores`, and overwrites that.
std::optional<gpu::Function> logit_function(const Kernel& row_kernel, BufferId scores);

struct SoftmaxAttention {
  /// The name of the device function, with its template arguments.
  std::string call;
  Grid grid;
  /// How many thread blocks the compiler must leave registers for, or 0 to let it choose.
  int thread_blocks_per_processor = 0;
};

/// Nothing if the operands' sizes or layouts do not suit it.
std::optional<SoftmaxAttention> plan_softmax_attention(const TiledProblem& query_key,
                                                       const TiledProblem& weight_value,
                                                       const DeviceTraits& device);

}  // namespace tickgraph::cuda
