// Models larger than a memory limit on a CUDA device, and the allocator's cache there beside cudaMallocAsync.
//
//     gpu_memory [WIDTH]
//
// Every matrix is WIDTH by WIDTH floats. The default of 4096 makes 8 GiB of experts under a limit of 2 GiB.

#include <cmath>
#include <cstdio>
#include <numeric>
#include <random>

#include <cuda_runtime_api.h>

#include <tickgraph/graph/builder.h>
#include <tickgraph/graph/ops/control.h>
#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/runtime/session/session.h>

namespace tickgraph {
namespace {

constexpr int kExperts = 32;
constexpr int kLayersOfAnExpert = 4;
constexpr int kHotExperts = 6;
constexpr int kDenseLayers = 64;
/// In matrices.
constexpr size_t kLimit = 32;

using Layers = std::vector<Tensor>;

void check(cudaError_t status) {
  if (status != cudaSuccess) fail(ErrorCode::Device, cudaGetErrorString(status));
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

template <class Body>
double microseconds(const Body& body) {
  const int64_t start = steady_ns();
  body();
  return static_cast<double>(steady_ns() - start) / 1e3;
}

/// Uniform, and scaled to keep the size of what it multiplies.
Tensor noise(int64_t rows, int64_t columns, uint32_t seed) {
  Tensor tensor = Tensor::allocate(DataType::Float32, {rows, columns});
  const float scale = std::sqrt(3.0F / static_cast<float>(columns)) / 0x1p31F;
  uint32_t counter = seed * 0x9E3779B9;
  for (float& value : tensor.span<float>()) {
    uint32_t bits = ++counter * 0x85EBCA6B;
    bits = (bits ^ bits >> 15) * 0xC2B2AE35;
    value = static_cast<float>(static_cast<int32_t>((bits ^ bits >> 13) * 0x27D4EB2F)) * scale;
  }
  return tensor;
}

ValueId apply_layers(GraphBuilder& graph, std::span<const Tensor> layers, ValueId x) {
  for (const Tensor& layer : layers)
    x = graph.apply(ScalarOp::Tanh, {graph.add(op::MatMul{}, {graph.constant(layer), x})});
  return x;
}

std::vector<float> expected_of(std::span<const Tensor> layers, const Tensor& input) {
  std::vector<float> x(input.span<float>().begin(), input.span<float>().end());
  for (const Tensor& layer : layers) {
    std::vector<float> y(x.size());
    for (size_t row = 0; row < y.size(); ++row) {
      const float* weights = layer.data<float>() + row * x.size();
      y[row] = std::tanh(std::transform_reduce(x.begin(), x.end(), weights, 0.0F));
    }
    x = std::move(y);
  }
  return x;
}

class Runner {
 public:
  Runner(Model& model, std::optional<size_t> limit)
      : session_(model, {.backend = {.device = {DeviceKind::Cuda}, .memory_limit = limit}}) {}

  /// Gives the time, after checking the result.
  double run(const std::vector<Value>& inputs, std::span<const float> expected, bool timed = false) {
    const double time = microseconds([&] { session_.run(inputs, output_, {.timed = timed}); });
    const auto is_close = [](float a, float b) { return std::abs(a - b) <= 1e-4 + 1e-3 * std::abs(b); };
    if (!std::ranges::equal(output_[0].tensor().span<float>(), expected, is_close))
      fail(ErrorCode::RunFailed, "the result is wrong");
    return time;
  }
  double peak_mib() { return static_cast<double>(session_.backend().allocator().peak_bytes()) / (1 << 20); }
  size_t transfer_bytes() const { return session_.trace().transfer_bytes; }

 private:
  Session session_;
  std::array<Value, 1> output_;
};

void time_experts(const Layers& layers, const Tensor& x) {
  GraphBuilder graph;
  const ValueId input = graph.input("x", tensor_type(DataType::Float32, {x.elements(), 1}));
  const ValueId choice = graph.input("expert", tensor_type(DataType::Int64, {}));
  std::vector<RegionId> arms;
  std::vector<std::vector<float>> expected;
  for (size_t expert = 0; expert < kExperts; ++expert) {
    const auto own = std::span(layers).subspan(expert * kLayersOfAnExpert, kLayersOfAnExpert);
    arms.push_back(
        graph.region(0, [&](const auto&) { return std::vector{apply_layers(graph, own, input)}; }));
    expected.push_back(expected_of(own, x));
  }
  graph.output("y", graph.add(op::Branch{}, {choice}, 1, arms)[0]);
  Model model(std::move(graph).finish());
  Runner unlimited(model, std::nullopt);
  Runner limited(model, kLimit * layers[0].bytes());
  const auto run = [&](Runner& runner, int64_t expert) {
    return runner.run({x, Tensor::scalar(expert)}, expected[expert]);
  };
  for (int64_t expert = 0; expert <= kExperts; ++expert) {
    for (Runner* runner : {&unlimited, &limited}) run(*runner, expert % kExperts);
  }

  std::mt19937 random(1);
  std::vector<double> free_us;
  std::vector<double> hot_us;
  std::vector<double> cold_us;
  for (int i = 0; i < 3000; ++i) {
    const bool is_hot = random() % 50 != 0;
    const auto expert = static_cast<int64_t>(is_hot ? random() % kHotExperts
                                                    : kHotExperts + random() % (kExperts - kHotExperts));
    free_us.push_back(run(unlimited, expert));
    (is_hot ? hot_us : cold_us).push_back(run(limited, expert));
  }
  std::printf("experts: %.0f MiB at the peak, and %.0f with no limit\n", limited.peak_mib(),
              unlimited.peak_mib());
  std::printf("  a hot one takes %.1f us, and %.1f with no limit: %.2f times; a cold one takes %.0f us\n",
              median(hot_us), median(free_us), median(hot_us) / median(free_us), median(cold_us));
}

double upload_us(size_t bytes) {
  void* host = nullptr;
  void* device = nullptr;
  check(cudaMallocHost(&host, bytes));
  check(cudaMalloc(&device, bytes));
  std::vector<double> times(21);
  for (double& time : times)
    time = microseconds([&] { check(cudaMemcpy(device, host, bytes, cudaMemcpyHostToDevice)); });
  check(cudaFree(device));
  check(cudaFreeHost(host));
  return median(times);
}

void time_dense(std::span<const Tensor> layers, const Tensor& x) {
  GraphBuilder graph;
  graph.output(
      "y", apply_layers(graph, layers, graph.input("x", tensor_type(DataType::Float32, {x.elements(), 1}))));
  Model model(std::move(graph).finish());
  const size_t layer_bytes = layers[0].bytes();
  Runner limited(model, kLimit * layer_bytes);
  const std::vector<float> expected = expected_of(layers, x);
  std::vector<double> times(30);
  for (double& time : times) time = limited.run({x}, expected);
  limited.run({x}, expected, true);
  const double floor_us = upload_us(layer_bytes) * static_cast<double>(layers.size() - kLimit);
  std::printf("dense: %.0f MiB at the peak; a run uploads %zu of %zu matrices\n", limited.peak_mib(),
              limited.transfer_bytes() / layer_bytes, layers.size());
  std::printf("  it takes %.0f us, and uploading only what exceeds the limit %.0f: %.2f times\n",
              median(times), floor_us, median(times) / floor_us);
}

void time_cache() {
  constexpr size_t kBytes = size_t{4} << 20;
  constexpr int kCalls = 1000;
  const std::unique_ptr<Backend> backend = create_backend({.device = {DeviceKind::Cuda}});
  const std::unique_ptr<Queue> queue = backend->create_queue(nullptr);
  auto* const stream = static_cast<cudaStream_t>(queue->stream());
  const auto median_ns = [](const auto& body) {
    std::vector<double> bursts(21);
    for (double& burst : bursts) {
      burst = microseconds([&] {
        for (int call = 0; call < kCalls; ++call) body();
      });
    }
    return median(bursts) * 1e3 / kCalls;
  };
  Allocator& allocator = backend->allocator();
  const double hit = median_ns([&] { allocator.allocate(AllocationShape::bytes(kBytes), stream); });
  const double driver = median_ns([&] {
    void* memory = nullptr;
    check(cudaMallocAsync(&memory, kBytes, stream));
    check(cudaFreeAsync(memory, stream));
  });
  std::printf("taking and freeing 4 MiB: %.0f ns from the cache, %.0f with cudaMallocAsync\n", hit, driver);
}

}  // namespace
}  // namespace tickgraph

int main(int count, char** words) try {
  using namespace tickgraph;
  const int64_t width = count > 1 ? std::stol(words[1]) : 4096;
  time_cache();
  Layers layers;
  for (uint32_t i = 1; i <= kExperts * kLayersOfAnExpert; ++i) layers.push_back(noise(width, width, i));
  const Tensor x = noise(width, 1, 0);
  time_experts(layers, x);
  time_dense(std::span(layers).first(kDenseLayers), x);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
