#include <numeric>
#include <utility>

#include <tickgraph/runtime/session/step_info.h>

namespace tickgraph {
namespace {

/// The shapes and bytes that a step reads, or those that it writes.
class OperandSummary {
 public:
  void add(DataType type, const std::vector<int64_t>& shape) {
    auto size = static_cast<double>(element_size(type));
    for (const int64_t extent : shape) size *= static_cast<double>(extent);
    bytes_ += size;
    if (count_++ >= kMostListed) return;
    if (count_ > 1) list_ += ", ";
    if (std::exchange(type_, type) != type) append_text(list_, type);
    append_text(list_, shape);
  }

  double bytes() const { return bytes_; }
  /// A type is spelled only where it changes.
  std::string str() const {
    return count_ > kMostListed ? text(list_, ", ", count_ - kMostListed, " more") : list_;
  }

 private:
  static constexpr size_t kMostListed = 3;

  std::string list_;
  DataType type_ = DataType::Undefined;
  size_t count_ = 0;
  double bytes_ = 0;
};

struct StepTraffic {
  OperandSummary read;
  OperandSummary written;

  void add(DataType type, const std::vector<int64_t>& shape, bool writes) {
    (writes ? written : read).add(type, shape);
  }
};

StepTraffic traffic_of(const Plan& plan, const Work& work) {
  StepTraffic traffic;
  for_each_view(work, [&](const View& view, bool writes) {
    if (view) traffic.add(plan.program->type_of(view), plan.sizes(view.shape), writes);
  });
  if (const auto* kernel = std::get_if<Kernel>(&work)) {
    const auto add = [&](BufferId buffer, const Affine& at, bool writes) {
      std::vector<int64_t> shape;
      for (size_t axis = 0; axis < at.strides.size(); ++axis) {
        if (!at.strides[axis].same(0)) shape.push_back(plan.sizes(kernel->extents[axis]));
      }
      traffic.add(plan.program->buffers[buffer].type, shape, writes);
    };
    for (const Expr& expr : kernel->exprs) {
      if (expr.kind == ExprKind::Load) add(expr.buffer, expr.at, false);
    }
    for (const Store& store : kernel->stores) add(store.buffer, store.at, true);
  }
  return traffic;
}

/// For each step, the bytes of the temporaries that are live during it.
std::vector<size_t> live_bytes(const Plan& plan) {
  const Program& program = *plan.program;
  const std::vector<Lifetime> ranges = live_ranges(program);
  std::vector<size_t> changes(program.steps.size() + 1);
  for (BufferId buffer = 0; buffer < std::ssize(ranges); ++buffer) {
    if (program.buffers[buffer].role != BufferRole::Temporary || ranges[buffer].first == kNone) continue;
    changes[ranges[buffer].first] += plan.bytes_of(buffer);
    changes[ranges[buffer].last + 1] -= plan.bytes_of(buffer);
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return changes;
}

}  // namespace

std::vector<OriginId> origins_of(const Graph& graph, std::span<const NodeId> nodes) {
  std::vector<OriginId> origins;
  for (const NodeId node : nodes) {
    const OriginId origin = graph.nodes[node].origin;
    if (origin != kNone && std::ranges::find(origins, origin) == origins.end()) origins.push_back(origin);
  }
  return origins;
}

StepInfos describe_steps(const BoundPlan& bound) {
  const Plan& plan = *bound.plan;
  const Graph& graph = *plan.program->graph;
  const std::vector<size_t> live = live_bytes(plan);
  StepInfos infos;
  for (StepId id = 0; id < std::ssize(plan.program->steps); ++id) {
    const Step& step = plan.program->steps[id];
    const StepTraffic traffic = traffic_of(plan, step.work);
    infos.push_back({.origins = origins_of(graph, step.nodes),
                     .kernel = bound.device->kernel_name(id),
                     .shapes = text(traffic.read.str(), " -> ", traffic.written.str()),
                     .flops = count_flops(step.work, plan.sizes),
                     .bytes = traffic.read.bytes() + traffic.written.bytes(),
                     .on_host = std::holds_alternative<HostStep>(step.work),
                     .arena_bytes = live[id]});
  }
  return infos;
}

StepInfos describe_evaluation(const Graph& graph, NodeId node, std::span<const Value> outputs) {
  const Op& op = graph.nodes[node].op;
  std::string shapes = "->";
  for (const Value& output : outputs) shapes += text(&output == outputs.data() ? " " : ", ", output);
  return {{.origins = origins_of(graph, {&node, 1}),
           .kernel = text("reference ", op.name()),
           .shapes = shapes,
           .on_host = !op.traits().moves_handles}};
}

}  // namespace tickgraph
