#pragma once

#include <tickgraph/backends/cuda/task.h>

/// An AttentionStep on CUDA: the parts that all kernels share, and the tiled kernel for many queries.
namespace tickgraph::cuda {

/// Whether all rows of the queries, keys and values are whole, aligned vectors of 16 bytes.
bool has_vector_operands(const Program& program, const AttentionStep& step);
/// Stores the bias of each query and key in `variable`, which passes for a buffer of one element.
Kernel bias_kernel(const AttentionStep& step, BufferId variable);
/// An expression in `product` and `bias`.
std::string logit_source(const AttentionStep& step);

/// Whether it is attention of many queries in 16 bits that the matrix units can do. The scores stay in
/// float32.
bool is_tiled_attention(const Program& program, const Work& work, const DeviceTraits& device);
TaskPointer tiled_attention_task(KernelStore& store, const Plan& plan, StepId step);

}  // namespace tickgraph::cuda
