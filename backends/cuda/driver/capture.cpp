#include <tickgraph/backends/cuda/driver/capture.h>

namespace tickgraph::cuda {

void capture_into(cudaGraph_t graph, cudaStream_t stream, const std::function<void()>& body) {
  check(cudaStreamBeginCaptureToGraph(stream, graph, nullptr, nullptr, 0, cudaStreamCaptureModeRelaxed),
        "starting to capture a CUDA graph");
  try {
    body();
  } catch (...) {
    cudaStreamEndCapture(stream, &graph);
    cudaGetLastError();
    throw;
  }
  check(cudaStreamEndCapture(stream, &graph), "capturing a CUDA graph");
}

GraphHandle create_graph() {
  GraphHandle graph;
  check(cudaGraphCreate(graph.out(), 0), "creating a CUDA graph");
  return graph;
}

GraphExecHandle instantiate(const GraphHandle& graph) {
  GraphExecHandle executable;
  check(cudaGraphInstantiate(executable.out(), graph.get(), 0), "instantiating a CUDA graph");
  return executable;
}

}  // namespace tickgraph::cuda
