#pragma once

#include <functional>

#include <tickgraph/backends/cuda/driver/driver.h>

namespace tickgraph::cuda {

/// Adds to `graph` the work that `body` queues on `stream`.
void capture_into(cudaGraph_t graph, cudaStream_t stream, const std::function<void()>& body);

GraphHandle create_graph();
GraphExecHandle instantiate(const GraphHandle& graph);

}  // namespace tickgraph::cuda
