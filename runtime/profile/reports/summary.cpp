#include <map>

#include <tickgraph/runtime/profile/reports/format.h>
#include <tickgraph/runtime/profile/reports/summary.h>

namespace tickgraph {
namespace {

using Groups = std::map<std::string, CostGroup>;

/// The outer time must leave out the node's children, so that no time is counted twice.
void add_node(CostGroup& group, const Cost& cost, const Histogram& inner) {
  ++group.nodes;
  group.inner.merge(inner);
  group.cost.inner_ns += cost.inner_ns;
  group.cost.outer_ns += cost.outer_ns;
  group.cost.calls += cost.calls;
  group.cost.flops += cost.flops;
  group.cost.bytes += cost.bytes;
}

std::vector<CostGroup> costliest_first(const Groups& groups) {
  std::vector<CostGroup> sorted;
  for (const auto& [name, group] : groups) {
    sorted.push_back(group);
    sorted.back().name = name;
  }
  std::ranges::stable_sort(sorted, std::greater(),
                           [](const CostGroup& group) { return group.cost.inner_ns; });
  return sorted;
}

/// The groups directly inside each scope, by its name.
using ScopeTree = std::map<std::string, Groups>;

void add_to_scopes(ScopeTree& tree, const std::string& name, const Cost& cost, const Histogram& inner) {
  constexpr size_t kDeepest = 16;
  std::string outer;
  size_t end = name.find('/', 1);
  if (end == std::string::npos) add_node(tree[outer]["(no scope)"], cost, inner);
  for (size_t depth = 0; end != std::string::npos && depth < kDeepest; ++depth) {
    std::string scope = name.substr(0, end + 1);
    add_node(tree[outer][scope], cost, inner);
    outer = std::move(scope);
    end = name.find('/', end + 1);
  }
}

void flatten(const ScopeTree& tree, const std::string& scope, size_t depth, std::vector<CostGroup>& out) {
  const auto inside = tree.find(scope);
  if (inside == tree.end()) return;
  for (CostGroup& group : costliest_first(inside->second)) {
    group.depth = depth;
    out.push_back(group);
    flatten(tree, group.name, depth + 1, out);
  }
}

}  // namespace

Summary summarize(const RunRecord& record) {
  const RunTotals& totals = record.measured;
  const double runs = std::max<double>(1, static_cast<double>(totals.wall.count()));
  Summary summary;
  TimeBudget& budget = summary.budget;
  budget = {.wall_ns = totals.wall.sum / runs,
            .inner_ns = totals.unowned_ns / runs,
            .plan_ns = totals.plan_ns / runs,
            .transfer_ns = totals.transfer_ns / runs,
            .transfer_bytes = totals.transfer_bytes / runs,
            .unowned_ns = totals.unowned_ns / runs};
  summary.members.resize(record.nodes.size());

  Groups ops;
  ScopeTree scopes;
  for (OriginId id = 0; id < std::ssize(record.nodes); ++id) {
    const auto& [counts, times, kernel] = record.nodes[id];
    const Cost cost{times.inner.sum / runs, (times.inner.sum + times.dispatch_ns) / runs,
                    static_cast<double>(times.calls) / runs, times.flops / runs, times.bytes / runs};
    summary.costs.push_back(cost);
    budget.inner_ns += cost.inner_ns;
    budget.dispatch_ns += times.dispatch_ns / runs;
    if (kernel.group != kNone && kernel.group != id) summary.members[kernel.group].push_back(id);
    if (counts.executions == 0) continue;
    add_node(ops[record.outline.nodes[id].op], cost, times.inner);
    add_to_scopes(scopes, record.outline.nodes[id].name, cost, times.inner);
  }
  for (size_t id = record.nodes.size(); id-- > 0;)
    if (const OriginId parent = record.outline.nodes[id].parent; parent != kNone)
      summary.costs[parent].outer_ns += summary.costs[id].outer_ns;

  budget.overhead_ns = std::max(0.0, budget.wall_ns - budget.inner_ns);
  budget.overlap_ns = std::max(0.0, budget.inner_ns - budget.wall_ns);
  summary.ops = costliest_first(ops);
  flatten(scopes, "", 0, summary.scopes);
  return summary;
}

std::string control_text(const Outline::Node& node, const NodeCounts& counts) {
  if (counts.executions == 0) return {};
  std::vector<std::string> parts;
  for (size_t arm = 0; arm < node.arms.size(); ++arm) {
    const double each = static_cast<double>(counts.arm_entries[arm]) / static_cast<double>(counts.executions);
    parts.push_back(node.is_loop ? figure_text(each) + " trips"
                                 : text(node.arms[arm], ' ', each > 0 ? percent_text(each) : "never"));
  }
  return list_text(parts, 8);
}

}  // namespace tickgraph
