#include <algorithm>
#include <cmath>

#include <tickgraph/backends/cuda/contractions/tuner.h>
#include <tickgraph/backends/cuda/driver/capture.h>
#include <tickgraph/base/log.h>
#include <tickgraph/base/stop.h>

namespace tickgraph::cuda {
namespace {

constexpr int kLaunchesPerTrial = 4;
constexpr int kTrials = 3;
/// Multiplications above which the libraries are the better guess.
constexpr double kHugeContraction = 1e9;

/// A convolution that looks at one position is a matmul.
std::optional<Contraction> as_matmul(Contraction conv) {
  const int64_t depth = conv.a.shape.back();
  const int64_t channels = conv.out.shape.back();
  const bool pointwise = Shape(conv.b.shape).elements() == depth * channels && conv.groups == 1 &&
                         std::ranges::all_of(conv.window, [](const WindowSizes& axis) {
                           return axis.stride == 1 && axis.padding == 0;
                         });
  if (!pointwise || (conv.addend && conv.addend.strides != conv.out.strides)) return std::nullopt;
  const int64_t rows = Shape(conv.out.shape).elements() / channels;
  const auto reshape = [](BoundView& operand, std::vector<int64_t> shape, std::vector<int64_t> strides) {
    operand.shape = std::move(shape);
    operand.strides = std::move(strides);
  };
  reshape(conv.a, {rows, depth}, {depth, 1});
  reshape(conv.b, {depth, channels}, {1, depth});
  reshape(conv.out, {rows, channels}, {channels, 1});
  if (conv.addend) reshape(conv.addend, {rows, channels}, {channels, 1});
  conv.window.clear();
  return conv;
}

double multiplications(const Contraction& contraction) {
  const Shape weights(contraction.b.shape);
  const int64_t depth =
      contraction.window.empty() ? contraction.a.shape.back() : weights.elements() / weights[0];
  return static_cast<double>(Shape(contraction.out.shape).elements()) * static_cast<double>(depth);
}

/// Inside a graph, as it will run, so that the host's time to launch it does not count.
float microseconds(const Task& task, Launch launch, const DeviceTraits& device) {
  task.launch(launch);
  const GraphHandle graph = create_graph();
  capture_into(graph.get(), launch.site.stream, [&] {
    for (int i = 0; i < kLaunchesPerTrial; ++i) {
      task.launch(launch);
      launch.site.starts_early = device.has_clusters();
    }
  });
  const GraphExecHandle executable = instantiate(graph);
  EventHandle events[2];
  for (EventHandle& event : events) check(cudaEventCreate(event.out()), "creating a CUDA event");
  float best = INFINITY;
  for (int trial = 0; trial < kTrials; ++trial) {
    float milliseconds = 0;
    cudaEventRecord(events[0].get(), launch.site.stream);
    check(cudaGraphLaunch(executable.get(), launch.site.stream), "timing a kernel");
    cudaEventRecord(events[1].get(), launch.site.stream);
    check(cudaEventSynchronize(events[1].get()), "timing a kernel");
    cudaEventElapsedTime(&milliseconds, events[0].get(), events[1].get());
    best = std::min(best, milliseconds * 1000 / kLaunchesPerTrial);
  }
  return best;
}

size_t fastest(Context& context, const Plan& plan, const Contraction& contraction,
               std::span<const TaskPointer> candidates, std::span<const WeightRef> constants,
               LibraryHandles& libraries) {
  context.kernels.load();
  std::vector<Buffer> held;
  const auto scratch = [&](size_t bytes) {
    std::byte* address =
        held.emplace_back(context.memory.allocate(AllocationShape::bytes(bytes), nullptr, {"workspace"}))
            .data();
    check(cudaMemsetAsync(address, 0, bytes, context.stream.get()), "clearing GPU memory");
    check(cudaStreamSynchronize(context.stream.get()), "clearing GPU memory");
    return address;
  };
  std::vector<std::byte*> buffers(constants.size());
  for (const BoundView* operand :
       {&contraction.a, &contraction.b, &contraction.out, &contraction.bias, &contraction.addend}) {
    const BufferId buffer = operand->buffer;
    if (buffer != kNone)
      buffers[buffer] = constants[buffer]
                            ? held.emplace_back(context.residency.use(**constants[buffer])).data()
                            : scratch(plan.bytes_of(buffer));
  }
  size_t workspace = 1;
  for (const TaskPointer& task : candidates) workspace = std::max(workspace, task->workspace_bytes());
  const Launch launch{.site = {context.stream.get()},
                      .buffers = buffers,
                      .workspace = scratch(workspace),
                      .libraries = &libraries};

  std::vector<float> times;
  std::string report;
  for (const TaskPointer& task : candidates) {
    poll_stop();
    try {
      times.push_back(microseconds(*task, launch, context.kernels.device()));
      report += text("; ", task->name(), ' ', std::lround(times.back() * 1000), " ns");
    } catch (const Error& error) {
      times.push_back(INFINITY);
      report += text("; ", error.what());
    }
  }
  check(cudaStreamSynchronize(context.stream.get()), "timing a kernel");
  log(LogLevel::Debug, "timed ", contraction.a.shape, " by ", contraction.b.shape, report);
  return std::ranges::min_element(times) - times.begin();
}

}  // namespace

std::vector<TaskPointer> candidates_for(const Contraction& contraction, KernelStore& store,
                                        LibraryHandles& libraries, bool all) {
  if (!contraction.window.empty()) {
    if (const std::optional<Contraction> matmul = as_matmul(contraction))
      return candidates_for(*matmul, store, libraries, all);
  }
  const bool is_huge = multiplications(contraction) > kHugeContraction;
  std::vector<TaskPointer> candidates;
  if (all || !is_huge) candidates = tiled_candidates(contraction, store, all);
  if (!all && !candidates.empty()) return candidates;
  std::ranges::move(contraction.window.empty() ? blas_candidates(contraction, libraries, all)
                                               : dnn_candidates(contraction, libraries, all),
                    std::back_inserter(candidates));
  return candidates;
}

TaskPointer fastest_task(Context& context, const Plan& plan, const Contraction& contraction,
                         std::span<const TaskPointer> candidates, std::span<const WeightRef> constants,
                         LibraryHandles& libraries) {
  if (candidates.size() == 1) return candidates.front();
  std::string key = text("fastest of ", contraction.key());
  for (const TaskPointer& task : candidates) key += text(", ", task->name(), ' ', task->workspace_bytes());
  if (const auto known = context.choices.find(key); known != context.choices.end())
    return candidates[known->second];
  if (const std::optional<std::string> stored = context.cache.find(key))
    return candidates[context.choices[key] = std::stoul(*stored)];
  try {
    const size_t choice = context.choices[key] =
        fastest(context, plan, contraction, candidates, constants, libraries);
    context.cache.store(key, text(choice));
    return candidates[choice];
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory) throw;
    return candidates.front();
  }
}

}  // namespace tickgraph::cuda
