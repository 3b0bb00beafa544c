#include <algorithm>
#include <array>
#include <deque>

#include <tickgraph/base/checked.h>
#include <tickgraph/backends/cuda/driver/capture.h>
#include <tickgraph/backends/cuda/execution/run.h>
#include <tickgraph/backends/gpu/status.h>

namespace tickgraph::cuda {
namespace {

/// A step looks this far back for ones that it need not wait for.
constexpr size_t kParallelWindow = 64;
constexpr size_t kLargestSharedWorkspace = 8 << 20;

using Nodes = std::vector<cudaGraphNode_t>;

struct Access {
  uintptr_t begin = 0;
  uintptr_t end = 0;
  bool writes = false;
};

/// Work in a graph, and the nodes that end it.
struct Added {
  std::vector<Access> accesses;
  Nodes ends;
  /// Bit i is set if it comes after the work added i + 1 places before it.
  uint64_t follows = 0;
};

const std::vector<Access> kEverything{{0, UINTPTR_MAX, true}};

bool conflict(std::span<const Access> earlier, std::span<const Access> later) {
  return std::ranges::any_of(earlier, [&](const Access& a) {
    return std::ranges::any_of(
        later, [&](const Access& b) { return (a.writes || b.writes) && a.begin < b.end && b.begin < a.end; });
  });
}

bool is_kernel(cudaGraphNode_t node) {
  cudaGraphNodeType type{};
  check(cudaGraphNodeGetType(node, &type), "capturing a CUDA graph");
  return type == cudaGraphNodeTypeKernel;
}

/// Captures one block at a time on one stream, telling it before each step which nodes that step follows.
class GraphBuilder {
 public:
  explicit GraphBuilder(const PlacedPlan& placed)
      : placed_(placed),
        program_(*placed.plan.program),
        context_(placed.program.context()),
        lane_{placed.queue.capture_stream()} {}

  GraphExecHandle build() {
    const GraphHandle graph = create_graph();
    for (bodies_.push_back({kMainBlock, graph.get()}); !bodies_.empty(); bodies_.pop_front()) {
      added_.clear();
      capture_into(bodies_.front().graph, lane_.stream, [&] { add_body(bodies_.front()); });
    }
    return instantiate(graph);
  }

 private:
  struct Body {
    BlockId block = kNone;
    cudaGraph_t graph = nullptr;
    /// Of the loop that repeats it.
    cudaGraphConditionalHandle handle = 0;
  };

  void add_body(const Body& body) {
    const Block& block = program_.blocks[body.block];
    if (body.block == kMainBlock)
      add(kEverything, [&] { placed_.staging.launch_opening(lane_, placed_.timed()); });
    for (const StepId step : block.steps) add_step(step, body.graph);
    if (body.block == kMainBlock) {
      add(kEverything, [&] { placed_.staging.launch_closing(lane_, placed_.timed()); });
    } else if (std::holds_alternative<LoopStep>(program_.steps[block.owner].work)) {
      add(kEverything, [&] { launch_loop_test(block.owner, body.handle, false); });
    }
  }

  Nodes stream_ends() const {
    cudaStreamCaptureStatus status{};
    const cudaGraphNode_t* nodes = nullptr;
    const cudaGraphEdgeData* edges = nullptr;
    size_t count = 0;
    check(cudaStreamGetCaptureInfo(lane_.stream, &status, nullptr, nullptr, &nodes, &edges, &count),
          "capturing a CUDA graph");
    return {nodes, nodes + count};
  }

  void continue_from(Nodes nodes) const {
    std::ranges::sort(nodes);
    nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
    check(cudaStreamUpdateCaptureDependencies(lane_.stream, nodes.data(), nullptr, nodes.size(),
                                              cudaStreamSetCaptureDependencies),
          "capturing a CUDA graph");
  }

  /// Work follows what it conflicts with, and once a window is full it follows all.
  void add(std::vector<Access> accesses, const std::function<void()>& queue_work) {
    if (added_.size() >= kParallelWindow || placed_.timed()) accesses = kEverything;
    Added work{std::move(accesses)};
    Nodes before;
    for (size_t distance = 0; distance < added_.size(); ++distance) {
      const Added& earlier = added_[added_.size() - 1 - distance];
      if ((work.follows >> distance & 1) != 0 || !conflict(earlier.accesses, work.accesses)) continue;
      before.insert(before.end(), earlier.ends.begin(), earlier.ends.end());
      work.follows |= (earlier.follows << 1 | 1) << distance;
    }
    lane_.starts_early = context_.kernels.device().has_clusters() && !placed_.timed() && !before.empty() &&
                         std::ranges::all_of(before, is_kernel);
    if (!before.empty() || !added_.empty()) continue_from(std::move(before));
    queue_work();
    work.ends = stream_ends();
    if (work.accesses.size() == 1 && work.accesses[0].end == UINTPTR_MAX) added_.clear();
    added_.push_back(std::move(work));
  }

  void add_task(StepId step, const Task& task) {
    Launch launch = placed_.launch;
    std::vector<Access> accesses;
    const auto touch = [&](const std::byte* address, size_t bytes, bool writes) {
      accesses.push_back({argument(address), argument(address) + bytes, writes});
    };
    const Work& work = program_.steps[step].work;
    const auto use = [&](BufferId buffer, bool writes) {
      if (program_.buffers[buffer].role != BufferRole::Constant)
        touch(launch.buffers[buffer], placed_.plan.bytes_of(buffer), writes);
    };
    for_each_buffer(work, use);
    if (placed_.tasks.is_joined(step)) {
      for (const BufferId buffer : program_.steps[step].holds) use(buffer, false);
    }
    // Steps that can fail keep their order, so that the same one is always blamed.
    const auto* kernel = std::get_if<Kernel>(&work);
    if (kernel != nullptr && kernel->can_fail()) touch(launch.status, 1, true);
    if (task.workspace_bytes() > 0) {
      launch.workspace +=
          next_workspace_++ % workspace_count(placed_.tasks) * workspace_stride(placed_.tasks);
      touch(launch.workspace, 1, true);
    }
    const bool is_persistent = placed_.tasks.is_joined(step) && !is_contraction(work);
    add(is_persistent ? kEverything : accesses, [&] {
      launch.lane = lane_;
      launch_step(context_, program_, step, task, launch);
    });
  }

  void launch_loop_test(StepId step, cudaGraphConditionalHandle handle, bool first) const {
    const auto& loop = std::get<LoopStep>(program_.steps[step].work);
    const std::array<uint64_t, 9> arguments{handle,
                                            first ? 1U : 0U,
                                            argument(placed_.address(loop.limit)),
                                            argument(placed_.address(loop.condition)),
                                            argument(placed_.address(loop.trip)),
                                            static_cast<uint64_t>(step),
                                            gpu::entries_word(loop.body),
                                            argument(placed_.launch.status),
                                            argument(placed_.launch.stop)};
    launch_kernel(context_.builtins.loop, {}, lane_, arguments);
  }

  void launch_branch_test(StepId step, cudaGraphConditionalHandle handle) const {
    const View& selector = std::get<BranchStep>(program_.steps[step].work).selector;
    const std::array<uint64_t, 5> arguments{
        handle, argument(placed_.address(selector)), element_size(program_.type_of(selector)),
        argument(placed_.program.arm_words(step)), argument(placed_.launch.status)};
    launch_kernel(context_.builtins.branch, {}, lane_, arguments);
  }

  /// A branch is always a switch, which can take no arm after a failure.
  void add_conditional(StepId step, cudaGraph_t graph) {
    const Work& work = program_.steps[step].work;
    const bool loops = std::holds_alternative<LoopStep>(work);
    const std::vector<BlockId> blocks = blocks_of(work);
    cudaGraphNodeParams node_parameters{};
    node_parameters.type = cudaGraphNodeTypeConditional;
    cudaConditionalNodeParams& conditional = node_parameters.conditional;
    check(cudaGraphConditionalHandleCreate(&conditional.handle, graph), "creating a conditional node");
    conditional.type = loops ? cudaGraphCondTypeWhile : cudaGraphCondTypeSwitch;
    conditional.size = blocks.size();
    if (loops) {
      launch_loop_test(step, conditional.handle, true);
    } else {
      launch_branch_test(step, conditional.handle);
    }
    const Nodes test = stream_ends();
    cudaGraphNode_t node = nullptr;
    check(cudaGraphAddNode(&node, graph, test.data(), nullptr, test.size(), &node_parameters),
          "adding a conditional node");
    continue_from({node});
    for (size_t i = 0; i < blocks.size(); ++i)
      bodies_.push_back({blocks[i], conditional.phGraph_out[i], conditional.handle});
  }

  void add_step(StepId step, cudaGraph_t graph) {
    if (const TaskPointer& task = placed_.tasks.by_step[step]) {
      add_task(step, *task);
    } else if (std::holds_alternative<FailStep>(program_.steps[step].work)) {
      const std::array arguments{argument(placed_.launch.status), static_cast<uint64_t>(step)};
      add(kEverything, [&] { launch_kernel(context_.builtins.fail_step, {}, {lane_.stream}, arguments); });
    } else if (!placed_.tasks.is_joined(step)) {
      add(kEverything, [&] { add_conditional(step, graph); });
    }
  }

  const PlacedPlan& placed_;
  const Program& program_;
  const Context& context_;
  Lane lane_;
  std::deque<Body> bodies_;
  /// Since the last work that follows everything, that work included.
  std::vector<Added> added_;
  size_t next_workspace_ = 0;
};

}  // namespace

size_t workspace_count(const Tasks& tasks) {
  return tasks.workspace_bytes <= kLargestSharedWorkspace ? 3 : 1;
}

size_t workspace_stride(const Tasks& tasks) { return round_up(tasks.workspace_bytes, kDeviceAlignment); }

GraphExecHandle build_graph(const PlacedPlan& placed) { return GraphBuilder(placed).build(); }

}  // namespace tickgraph::cuda
