#include <array>
#include <map>
#include <utility>

#include <tickgraph/base/log.h>
#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/control.h>
#include <tickgraph/graph/ops/dataflow.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/passes/editing.h>
#include <tickgraph/graph/passes/flow.h>
#include <tickgraph/graph/passes/topological_order.h>

namespace tickgraph {
namespace {

/// Where a value is live: on one side of a conditional or, with none, throughout the region.
struct BranchScope {
  int32_t conditional = kNone;
  int32_t side = 0;
};

/// A future Branch. Those that turn out to be the same one are united under a representative.
struct Conditional {
  ValueId predicate;
  BranchScope parent;
  size_t depth;
  int32_t representative;
  OriginId origin;
  std::array<RegionId, 2> branches{};
  std::vector<ValueId> outputs;
};

/// What becomes of a unit.
struct UnitPlacement {
  BranchScope place;
  /// The conditional that a Switch opens or a Merge closes.
  int32_t conditional = kNone;
  /// What a Merge takes from each side.
  std::array<ValueId, 2> choices{};
};

class ConditionalNester {
 public:
  /// With `by_predicate`, all Switches on one predicate make one Branch. Otherwise only those do whose values
  /// meet, which lets a conditional use the result of another on the same predicate.
  ConditionalNester(Graph& graph, const Flow& flow, bool by_predicate)
      : graph_(graph), flow_(flow), by_predicate_(by_predicate) {}

  bool run() {
    if (!std::ranges::all_of(flow_.units, [&](const FlowUnit& unit) { return place_unit(unit); }))
      return false;
    if (!results_are_live()) return false;
    const TopologicalOrder order = topological_order(dependencies());
    if (order.on_cycle != kNone) return false;
    rebuild(order.vertices);
    return true;
  }

 private:
  int32_t representative(int32_t conditional) {
    while (conditionals_[conditional].representative != conditional)
      conditional = conditionals_[conditional].representative =
          conditionals_[conditionals_[conditional].representative].representative;
    return conditional;
  }
  size_t depth(BranchScope place) const {
    return place.conditional == kNone ? 0 : conditionals_[place.conditional].depth;
  }
  BranchScope parent(BranchScope place) const { return conditionals_[place.conditional].parent; }

  BranchScope place_of(ValueId value) const {
    const auto found = places_.find(value);
    return found == places_.end() ? BranchScope{} : found->second;
  }
  ValueId source_of(ValueId value) const {
    const auto found = copies_.find(value);
    return found == copies_.end() ? value : found->second;
  }

  /// The inner of two places, uniting conditionals so that the other encloses it. Nothing if it cannot.
  std::optional<BranchScope> join(BranchScope a, BranchScope b) {
    if (depth(a) < depth(b)) std::swap(a, b);
    const BranchScope inner = a;
    while (depth(a) > depth(b)) a = parent(a);
    for (; a.conditional != kNone; a = parent(a), b = parent(b)) {
      if (a.side != b.side ||
          conditionals_[a.conditional].predicate != conditionals_[b.conditional].predicate)
        return std::nullopt;
      const int32_t first = representative(a.conditional);
      const int32_t second = representative(b.conditional);
      if (first == second) break;
      conditionals_[std::max(first, second)].representative = std::min(first, second);
    }
    return inner;
  }

  bool place_unit(const FlowUnit& unit) {
    const Node& head = graph_.nodes[unit.nodes.front()];
    UnitPlacement& placement = placements_.emplace_back();
    if (head.op.is<op::Merge>()) {
      if (!place_merge(head, placement)) return false;
    } else {
      for (const ValueId value : unit.reads) {
        const std::optional<BranchScope> inner = join(placement.place, place_of(value));
        if (!inner) return false;
        placement.place = *inner;
      }
    }
    if (head.op.is<op::Switch>()) return place_switch(head, placement);
    for (const NodeId id : unit.nodes) {
      const Node& node = graph_.nodes[id];
      for (const ValueId output : node.outputs) places_[output] = placement.place;
      if (node.op.is<op::Identity>()) copies_[node.outputs.front()] = source_of(node.inputs.front());
    }
    return true;
  }

  bool place_switch(const Node& node, UnitPlacement& placement) {
    const BranchScope place = placement.place;
    const ValueId predicate = source_of(node.inputs[1]);
    const auto fresh = static_cast<int32_t>(conditionals_.size());
    placement.conditional =
        by_predicate_ ? shared_.try_emplace({place.conditional, place.side, predicate}, fresh).first->second
                      : fresh;
    if (placement.conditional == fresh)
      conditionals_.push_back({predicate, place, depth(place) + 1, fresh, node.origin});
    for (const int32_t side : {0, 1}) places_[node.outputs[side]] = {placement.conditional, side};
    return depth(place) < kMaxNesting;
  }

  bool place_merge(const Node& node, UnitPlacement& placement) {
    ValueId preferred = node.inputs[0];
    ValueId fallback = node.inputs[1];
    if (depth(place_of(preferred)) < depth(place_of(fallback))) std::swap(preferred, fallback);
    const BranchScope inner = place_of(preferred);
    const BranchScope other = place_of(fallback);
    const size_t gap = depth(inner) - depth(other);
    if (gap == 0 && inner.side == other.side) {
      placement.place = inner;
      return join(inner, other).has_value();
    }
    placement = {parent(inner), inner.conditional, {fallback, fallback}};
    placement.choices[inner.side] = preferred;
    return gap <= 1 && join({inner.conditional, 1 - inner.side}, other);
  }

  bool results_are_live() const {
    const auto is_live = [&](ValueId value) { return place_of(value).conditional == kNone; };
    return std::ranges::all_of(graph_.regions[flow_.region].results, is_live) &&
           std::ranges::all_of(graph_.outputs, is_live, &GraphOutput::value);
  }

  /// Between the units and then the conditionals. A conditional follows all that it holds, and precedes its
  /// Merges.
  Predecessors dependencies() {
    const auto units = static_cast<int32_t>(flow_.units.size());
    Predecessors before(units + conditionals_.size());
    const auto put_inside = [&](int32_t vertex, int32_t conditional) {
      if (conditional != kNone) before[units + representative(conditional)].push_back(vertex);
    };
    for (int32_t unit = 0; unit < units; ++unit) {
      const UnitPlacement& placement = placements_[unit];
      for (const ValueId value : flow_.units[unit].reads) before[unit].push_back(flow_.producers.at(value));
      put_inside(unit, placement.place.conditional);
      if (graph_.nodes[flow_.units[unit].nodes.front()].op.is<op::Switch>()) {
        put_inside(unit, placement.conditional);
      } else if (placement.conditional != kNone) {
        for (const int32_t producer : before[unit]) put_inside(producer, placement.conditional);
        before[unit].push_back(units + representative(placement.conditional));
      }
    }
    for (int32_t conditional = 0; conditional < std::ssize(conditionals_); ++conditional)
      put_inside(units + conditional, conditionals_[conditional].parent.conditional);
    return before;
  }

  RegionId region_of(BranchScope place) {
    return place.conditional == kNone ? flow_.region
                                      : conditionals_[representative(place.conditional)].branches[place.side];
  }

  void rebuild(const std::vector<int32_t>& order) {
    const auto units = static_cast<int32_t>(flow_.units.size());
    graph_.regions[flow_.region].nodes.clear();
    for (int32_t conditional = 0; conditional < std::ssize(conditionals_); ++conditional) {
      if (representative(conditional) == conditional)
        conditionals_[conditional].branches = {add_region(graph_), add_region(graph_)};
    }
    for (int32_t unit = 0; unit < units; ++unit) {
      const NodeId head = flow_.units[unit].nodes.front();
      if (graph_.nodes[head].op.is<op::Merge>()) rewrite_merge(head, placements_[unit]);
    }
    for (const int32_t vertex : order) {
      if (vertex < units) {
        append_unit(flow_.units[vertex], placements_[vertex]);
      } else if (representative(vertex - units) == vertex - units) {
        append_branch(conditionals_[vertex - units]);
      }
    }
  }

  void rewrite_merge(NodeId id, const UnitPlacement& placement) {
    Node& node = graph_.nodes[id];
    node.op = op::Identity{};
    if (placement.conditional == kNone) {
      return log(LogLevel::Warning, describe_node(graph_, id),
                 ": no Switch decides between its inputs, so it always takes the first");
    }
    Conditional& conditional = conditionals_[representative(placement.conditional)];
    for (const int32_t side : {0, 1})
      graph_.regions[conditional.branches[side]].results.push_back(placement.choices[side]);
    node.inputs = {conditional.outputs.emplace_back(add_value(graph_))};
  }

  void append_unit(const FlowUnit& unit, const UnitPlacement& placement) {
    const RegionId region = region_of(placement.place);
    if (unit.origin != kNone) graph_.origins[unit.origin].region = region;
    std::ranges::copy(unit.nodes, std::back_inserter(graph_.regions[region].nodes));
    Node& head = graph_.nodes[unit.nodes.front()];
    if (!head.op.is<op::Switch>()) return;

    const std::array<RegionId, 2> branches = conditionals_[representative(placement.conditional)].branches;
    report_sides(graph_, head.origin, branches[0], branches[1]);
    const ValueId passed = add_value(graph_);
    const std::vector<ValueId> sides = std::exchange(head.outputs, {passed});
    head.op = op::Identity{};
    for (const int32_t side : {0, 1})
      append_node(graph_, branches[side], {op::Identity{}, {passed}, {sides[side]}});
  }

  void append_branch(const Conditional& conditional) {
    const RegionId region = region_of(conditional.parent);
    const ValueId selector = add_value(graph_);
    append_node(graph_, region,
                {op::Cast{DataType::Bool}, {conditional.predicate}, {selector}, {}, conditional.origin});
    append_node(graph_, region,
                {op::Branch{},
                 {selector},
                 conditional.outputs,
                 {conditional.branches[0], conditional.branches[1]},
                 conditional.origin});
  }

  Graph& graph_;
  const Flow& flow_;
  bool by_predicate_;
  std::vector<Conditional> conditionals_;
  std::vector<UnitPlacement> placements_;
  std::unordered_map<ValueId, BranchScope> places_;
  /// What each Identity's output is a copy of.
  std::unordered_map<ValueId, ValueId> copies_;
  /// The conditional of each place and predicate.
  std::map<std::array<int32_t, 3>, int32_t> shared_;
};

}  // namespace

bool nest_conditionals(Graph& graph, const Flow& flow) {
  return ConditionalNester(graph, flow, true).run() || ConditionalNester(graph, flow, false).run();
}

}  // namespace tickgraph
