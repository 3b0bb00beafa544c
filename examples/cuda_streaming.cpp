// Runs on the application's own CUDA stream and device buffers, with a custom op's CUDA launcher and a state
// that stays on the GPU. Nothing waits between the upload, the run and the download.
#include <array>
#include <cstdio>

#include <cuda_runtime_api.h>

#include <tickgraph/runtime/api/builder.hpp>

#include "roll.hpp"

namespace tg = tickgraph;

static void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

static int launches = 0;

static void launch_roll(const tg::OpCall& call) {
  const float* x = tg::elements<float>(call.input(0));
  float* y = tg::elements<float>(call.output(0));
  const size_t head = roll::shift(call);
  const size_t tail = tg::element_count(call.input(0)) - head;
  auto* stream = static_cast<cudaStream_t>(call.stream());
  check(cudaMemcpyAsync(y, x + head, tail * sizeof(float), cudaMemcpyDeviceToDevice, stream));
  check(cudaMemcpyAsync(y + tail, x, head * sizeof(float), cudaMemcpyDeviceToDevice, stream));
  ++launches;
}

static void stream_three(cudaStream_t stream, float* x, float* y) {
  tg::Builder graph;
  const tg::CustomOp op("example", "Roll", roll::infer, roll::compute, launch_roll);
  const tg::Edge total =
      graph.input("total", TG_FLOAT32, {4}) + graph.add(op, {graph.input("x", TG_FLOAT32, {4})});
  graph.output("next_total", total);
  graph.output("y", total * 10);

  tg::Session session(graph.finish(), {.device = "cuda", .stream = stream});
  session.bind_input("x", tg::Value::view(x, {4}, TG_MEMORY_CUDA));
  session.bind_output("y", tg::Value::view(y, {4}, TG_MEMORY_CUDA));
  session.feed_back("next_total", "total", tg::Value::zeros(TG_FLOAT32, {4}));

  const std::array<float, 4> sample{1, 2, 3, 4};
  std::array<float, 4> result{};
  for (int run = 0; run < 3; ++run) {
    check(cudaMemcpyAsync(x, sample.data(), sizeof(sample), cudaMemcpyHostToDevice, stream));
    session.start();
    check(cudaMemcpyAsync(result.data(), y, sizeof(result), cudaMemcpyDeviceToHost, stream));
    session.wait();
    check(cudaStreamSynchronize(stream));
  }
  std::printf("%g %g %g %g after %d launches\n", result[0], result[1], result[2], result[3], launches);
}

int main() {
  if (int count = 0; cudaGetDeviceCount(&count) != cudaSuccess || count == 0) {
    std::puts("SKIPPED [1] cuda_streaming no CUDA device");
    return 0;
  }
  cudaStream_t stream = nullptr;
  void* memory = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  check(cudaMalloc(&memory, 8 * sizeof(float)));
  stream_three(stream, static_cast<float*>(memory), static_cast<float*>(memory) + 4);
  check(cudaFree(memory));
  check(cudaStreamDestroy(stream));
}
