#include <tickgraph/graph/ops/dataflow.h>
#include <tickgraph/graph/passes/flow.h>
#include <tickgraph/graph/passes/raise_switches.h>

namespace tickgraph {
namespace {

bool routes_values(const Node& node) { return node.op.is<op::Switch>() || node.op.is<op::Merge>(); }

Flow describe_flow(Graph& graph, RegionId region) {
  Flow flow{region};
  OriginId running = kNone;
  for (const NodeId id : graph.regions[region].nodes) {
    const Node& node = graph.nodes[id];
    if (routes_values(node) || node.origin == kNone || node.origin != running) {
      const bool is_local = node.origin != kNone && graph.origins[node.origin].region == region;
      flow.units.push_back({.origin = is_local ? node.origin : kNone});
    }
    running = routes_values(node) ? kNone : node.origin;
    const auto index = static_cast<int32_t>(flow.units.size() - 1);
    FlowUnit& unit = flow.units.back();
    unit.nodes.push_back(id);
    for_each_use(graph, id, [&](ValueId value) {
      const auto found = flow.producers.find(value);
      if (found != flow.producers.end() && found->second != index) unit.reads.push_back(value);
    });
    for (const ValueId output : node.outputs) flow.producers[output] = index;
  }
  for (FlowUnit& unit : flow.units) {
    std::ranges::sort(unit.reads);
    unit.reads.erase(std::ranges::unique(unit.reads).begin(), unit.reads.end());
  }
  return flow;
}

}  // namespace

void for_each_use(Graph& graph, NodeId node, const std::function<void(ValueId&)>& visit) {
  std::ranges::for_each(graph.nodes[node].inputs, std::cref(visit));
  for (const RegionId region : graph.nodes[node].regions) {
    for (const NodeId inner : graph.regions[region].nodes) for_each_use(graph, inner, visit);
    std::ranges::for_each(graph.regions[region].results, std::cref(visit));
  }
}

void report_sides(Graph& graph, OriginId origin, RegionId if_false, RegionId if_true) {
  if (origin == kNone) return;
  Origin& source = graph.origins[origin];
  if (source.control == ControlKind::Loop) {
    source.arms.front().region = if_true;
    return;
  }
  source.control = ControlKind::Branch;
  source.arms = {{"false", if_false}, {"true", if_true}};
}

bool raise_switches(Graph& graph) {
  bool raised = false;
  for (RegionId region = 0, count = std::ssize(graph.regions); region < count; ++region) {
    const auto routes = [&](NodeId node) { return routes_values(graph.nodes[node]); };
    if (std::ranges::none_of(graph.regions[region].nodes, routes)) continue;
    const Flow flow = describe_flow(graph, region);
    if (!nest_conditionals(graph, flow)) guard_units(graph, flow);
    raised = true;
  }
  return raised;
}

}  // namespace tickgraph
