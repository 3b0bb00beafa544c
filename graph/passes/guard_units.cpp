#include <utility>

#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/control.h>
#include <tickgraph/graph/ops/dataflow.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/movement/sequence.h>
#include <tickgraph/graph/passes/editing.h>
#include <tickgraph/graph/passes/flow.h>

namespace tickgraph {
namespace {

/// The Switches on which a value's life depends.
struct LifeCondition {
  /// How many it lies behind, which is 0 if it is always live.
  size_t depth = 0;
  /// A few of the nearest, for the error.
  std::vector<NodeId> switches;

  void add(const LifeCondition& other) {
    constexpr size_t kMostNamed = 4;
    depth = std::max(depth, other.depth);
    for (const NodeId node : other.switches) {
      if (switches.size() < kMostNamed && std::ranges::count(switches, node) == 0) switches.push_back(node);
    }
  }
};

class UnitGuard {
 public:
  UnitGuard(Graph& graph, RegionId region) : graph_(graph), region_(region) {
    graph_.regions[region].nodes.clear();
    nothing_ = append_op(graph_, region, op::OptionalNone{}, {});
  }

  void append(FlowUnit unit) {
    const NodeId head = unit.nodes.front();
    if (graph_.nodes[head].op.is<op::Merge>()) unit.reads.assign(1, rewrite_merge(head));
    std::erase_if(unit.reads, [&](ValueId value) { return !guarded_values_.contains(value); });
    const bool is_switch = graph_.nodes[head].op.is<op::Switch>();
    const RegionId home = unit.reads.empty() ? region_ : add_region(graph_);
    if (unit.origin != kNone) graph_.origins[unit.origin].region = home;
    if (unit.reads.empty() && !is_switch) {
      std::ranges::copy(unit.nodes, std::back_inserter(graph_.regions[region_].nodes));
      return;
    }

    LifeCondition condition{.switches = std::vector<NodeId>(is_switch ? 1 : 0, head)};
    Renaming inside;
    for (const ValueId value : unit.reads) {
      condition.add(guarded_values_.at(value).condition);
      inside[value] = append_op(graph_, home, op::OptionalGet{}, {guarded_values_.at(value).optional});
    }
    condition.depth += is_switch ? 1 : 0;
    std::vector<ValueId> outputs;
    std::vector<ValueId> optionals;
    for (const NodeId id : unit.nodes) {
      for_each_use(graph_, id, [&](ValueId& value) {
        if (const auto found = inside.find(value); found != inside.end()) value = found->second;
      });
      for (ValueId& output : graph_.nodes[id].outputs) {
        const ValueId renamed = optionals.emplace_back(add_value(graph_));
        inside[outputs.emplace_back(std::exchange(output, renamed))] = renamed;
      }
      if (is_switch) rewrite_switch(id, home);
      graph_.regions[home].nodes.push_back(id);
    }
    if (home != region_) optionals = append_guard(unit.reads, home, optionals);
    for (size_t i = 0; i < outputs.size(); ++i) define(outputs[i], {optionals[i], condition});
  }

 private:
  using Renaming = std::unordered_map<ValueId, ValueId>;
  /// A value that may be dead.
  struct GuardedValue {
    ValueId optional;
    LifeCondition condition;
  };

  GuardedValue guarded(ValueId value) const {
    const auto found = guarded_values_.find(value);
    return found == guarded_values_.end() ? GuardedValue{value} : found->second;
  }
  ValueId is_live(ValueId value) {
    return append_op(graph_, region_, op::OptionalHas{}, {guarded(value).optional});
  }

  /// Units read the optional. The value itself, which fails when dead, is for results and for the user.
  void define(ValueId value, const GuardedValue& guarded) {
    const std::string& name = graph_.values[value].name;
    std::string message = (name.empty() ? "a result" : text("'", name, "'")) +
                          " has no value in this run: it lies on the dead side of ";
    for (const NodeId node : guarded.condition.switches)
      message += text(node == guarded.condition.switches.front() ? "" : " or ", describe_node(graph_, node));
    append_node(graph_, region_, {op::OptionalGet{message}, {guarded.optional}, {value}});
    guarded_values_[value] = guarded;
  }

  /// Runs `body` if all that it reads is live, and gives its results as optionals.
  std::vector<ValueId> append_guard(std::span<const ValueId> reads, RegionId body,
                                    const std::vector<ValueId>& results) {
    ValueId live = is_live(reads.front());
    for (const ValueId value : reads.subspan(1))
      live = append_op(graph_, region_, op::Elementwise{ScalarOp::And}, {live, is_live(value)});
    graph_.regions[body].results = results;
    std::vector<ValueId> outputs(results.size());
    for (ValueId& output : outputs) output = add_value(graph_);
    const RegionId skip = add_region(graph_, std::vector<ValueId>(results.size(), nothing_));
    append_node(graph_, region_, {op::Branch{}, {live}, outputs, {skip, body}});
    return outputs;
  }

  void rewrite_switch(NodeId id, RegionId home) {
    const ValueId value = graph_.nodes[id].inputs[0];
    const ValueId selector = append_op(graph_, home, op::Cast{DataType::Bool}, {graph_.nodes[id].inputs[1]});
    Node& node = graph_.nodes[id];
    node.op = op::Branch{};
    node.inputs = {selector};
    node.regions = {add_region(graph_, {value, nothing_}), add_region(graph_, {nothing_, value})};
    report_sides(graph_, node.origin, node.regions[0], node.regions[1]);
  }

  /// Makes it an Identity of the value that it returns.
  ValueId rewrite_merge(NodeId id) {
    GuardedValue preferred = guarded(graph_.nodes[id].inputs[0]);
    GuardedValue fallback = guarded(graph_.nodes[id].inputs[1]);
    if (preferred.condition.depth < fallback.condition.depth) std::swap(preferred, fallback);
    const ValueId chosen =
        append_op(graph_, region_, op::Branch{}, {is_live(preferred.optional)},
                  {add_region(graph_, {fallback.optional}), add_region(graph_, {preferred.optional})});
    if (const size_t depth = fallback.condition.depth; depth > 0) {
      preferred.condition.add(fallback.condition);
      preferred.condition.depth = std::clamp<size_t>(preferred.condition.depth - 1, 1, depth);
      guarded_values_[chosen] = {chosen, preferred.condition};
    }
    graph_.nodes[id].op = op::Identity{};
    graph_.nodes[id].inputs = {chosen};
    return chosen;
  }

  Graph& graph_;
  RegionId region_;
  ValueId nothing_ = kNone;
  std::unordered_map<ValueId, GuardedValue> guarded_values_;
};

}  // namespace

void guard_units(Graph& graph, const Flow& flow) {
  UnitGuard guard(graph, flow.region);
  for (const FlowUnit& unit : flow.units) guard.append(unit);
}

}  // namespace tickgraph
