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

/// Where a value is live: on one side of a fork or, with none, throughout the region.
struct Place {
  int32_t fork = kNone;
  int32_t side = 0;
};

/// A future Branch. Forks that turn out to be one conditional are united under a leader.
struct Fork {
  ValueId predicate;
  Place parent;
  size_t depth;
  int32_t leader;
  OriginId origin;
  std::array<RegionId, 2> arms{};
  std::vector<ValueId> outputs;
};

/// What becomes of a unit.
struct Placement {
  Place place;
  /// The fork that a Switch opens or a Merge closes.
  int32_t fork = kNone;
  /// What a Merge takes from each side.
  std::array<ValueId, 2> choices{};
};

class Nester {
 public:
  /// With `by_predicate`, all Switches on one predicate make one Branch. Otherwise only those do whose values
  /// meet, which lets a conditional use the result of another on the same predicate.
  Nester(Graph& graph, const Flow& flow, bool by_predicate)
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
  int32_t leader(int32_t fork) {
    while (forks_[fork].leader != fork) fork = forks_[fork].leader = forks_[forks_[fork].leader].leader;
    return fork;
  }
  size_t depth(Place place) const { return place.fork == kNone ? 0 : forks_[place.fork].depth; }
  Place parent(Place place) const { return forks_[place.fork].parent; }

  Place place_of(ValueId value) const {
    const auto found = places_.find(value);
    return found == places_.end() ? Place{} : found->second;
  }
  ValueId source_of(ValueId value) const {
    const auto found = copies_.find(value);
    return found == copies_.end() ? value : found->second;
  }

  /// The inner of two places, uniting forks so that the other encloses it. Nothing if it cannot.
  std::optional<Place> join(Place a, Place b) {
    if (depth(a) < depth(b)) std::swap(a, b);
    const Place inner = a;
    while (depth(a) > depth(b)) a = parent(a);
    for (; a.fork != kNone; a = parent(a), b = parent(b)) {
      if (a.side != b.side || forks_[a.fork].predicate != forks_[b.fork].predicate) return std::nullopt;
      const int32_t first = leader(a.fork);
      const int32_t second = leader(b.fork);
      if (first == second) break;
      forks_[std::max(first, second)].leader = std::min(first, second);
    }
    return inner;
  }

  bool place_unit(const FlowUnit& unit) {
    const Node& head = graph_.nodes[unit.nodes.front()];
    Placement& placement = placements_.emplace_back();
    if (head.op.is<op::Merge>()) {
      if (!place_merge(head, placement)) return false;
    } else {
      for (const ValueId value : unit.reads) {
        const std::optional<Place> inner = join(placement.place, place_of(value));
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

  bool place_switch(const Node& node, Placement& placement) {
    const Place place = placement.place;
    const ValueId predicate = source_of(node.inputs[1]);
    const auto fresh = static_cast<int32_t>(forks_.size());
    placement.fork =
        by_predicate_ ? shared_.try_emplace({place.fork, place.side, predicate}, fresh).first->second : fresh;
    if (placement.fork == fresh) forks_.push_back({predicate, place, depth(place) + 1, fresh, node.origin});
    for (const int32_t side : {0, 1}) places_[node.outputs[side]] = {placement.fork, side};
    return depth(place) < kMaxNesting;
  }

  bool place_merge(const Node& node, Placement& placement) {
    ValueId preferred = node.inputs[0];
    ValueId fallback = node.inputs[1];
    if (depth(place_of(preferred)) < depth(place_of(fallback))) std::swap(preferred, fallback);
    const Place inner = place_of(preferred);
    const Place other = place_of(fallback);
    const size_t gap = depth(inner) - depth(other);
    if (gap == 0 && inner.side == other.side) {
      placement.place = inner;
      return join(inner, other).has_value();
    }
    placement = {parent(inner), inner.fork, {fallback, fallback}};
    placement.choices[inner.side] = preferred;
    return gap <= 1 && join({inner.fork, 1 - inner.side}, other);
  }

  bool results_are_live() const {
    const auto is_live = [&](ValueId value) { return place_of(value).fork == kNone; };
    return std::ranges::all_of(graph_.regions[flow_.region].results, is_live) &&
           std::ranges::all_of(graph_.outputs, is_live, &GraphOutput::value);
  }

  /// Between the units and then the forks. A fork follows all that it holds, and precedes its Merges.
  Predecessors dependencies() {
    const auto units = static_cast<int32_t>(flow_.units.size());
    Predecessors before(units + forks_.size());
    const auto put_inside = [&](int32_t vertex, int32_t fork) {
      if (fork != kNone) before[units + leader(fork)].push_back(vertex);
    };
    for (int32_t unit = 0; unit < units; ++unit) {
      const Placement& placement = placements_[unit];
      for (const ValueId value : flow_.units[unit].reads) before[unit].push_back(flow_.producers.at(value));
      put_inside(unit, placement.place.fork);
      if (graph_.nodes[flow_.units[unit].nodes.front()].op.is<op::Switch>()) {
        put_inside(unit, placement.fork);
      } else if (placement.fork != kNone) {
        for (const int32_t producer : before[unit]) put_inside(producer, placement.fork);
        before[unit].push_back(units + leader(placement.fork));
      }
    }
    for (int32_t fork = 0; fork < std::ssize(forks_); ++fork)
      put_inside(units + fork, forks_[fork].parent.fork);
    return before;
  }

  RegionId region_of(Place place) {
    return place.fork == kNone ? flow_.region : forks_[leader(place.fork)].arms[place.side];
  }

  void rebuild(const std::vector<int32_t>& order) {
    const auto units = static_cast<int32_t>(flow_.units.size());
    graph_.regions[flow_.region].nodes.clear();
    for (int32_t fork = 0; fork < std::ssize(forks_); ++fork) {
      if (leader(fork) == fork) forks_[fork].arms = {add_region(graph_), add_region(graph_)};
    }
    for (int32_t unit = 0; unit < units; ++unit) {
      const NodeId head = flow_.units[unit].nodes.front();
      if (graph_.nodes[head].op.is<op::Merge>()) rewrite_merge(head, placements_[unit]);
    }
    for (const int32_t vertex : order) {
      if (vertex < units) {
        append_unit(flow_.units[vertex], placements_[vertex]);
      } else if (leader(vertex - units) == vertex - units) {
        append_branch(forks_[vertex - units]);
      }
    }
  }

  void rewrite_merge(NodeId id, const Placement& placement) {
    Node& node = graph_.nodes[id];
    node.op = op::Identity{};
    if (placement.fork == kNone) {
      return log(LogLevel::Warning, describe_node(graph_, id),
                 ": no Switch decides between its inputs, so it always takes the first");
    }
    Fork& fork = forks_[leader(placement.fork)];
    for (const int32_t side : {0, 1})
      graph_.regions[fork.arms[side]].results.push_back(placement.choices[side]);
    node.inputs = {fork.outputs.emplace_back(add_value(graph_))};
  }

  void append_unit(const FlowUnit& unit, const Placement& placement) {
    const RegionId region = region_of(placement.place);
    if (unit.origin != kNone) graph_.origins[unit.origin].region = region;
    std::ranges::copy(unit.nodes, std::back_inserter(graph_.regions[region].nodes));
    Node& head = graph_.nodes[unit.nodes.front()];
    if (!head.op.is<op::Switch>()) return;

    const std::array<RegionId, 2> arms = forks_[leader(placement.fork)].arms;
    report_sides(graph_, head.origin, arms[0], arms[1]);
    const ValueId passed = add_value(graph_);
    const std::vector<ValueId> sides = std::exchange(head.outputs, {passed});
    head.op = op::Identity{};
    for (const int32_t side : {0, 1})
      append_node(graph_, arms[side], {op::Identity{}, {passed}, {sides[side]}});
  }

  void append_branch(const Fork& fork) {
    const RegionId region = region_of(fork.parent);
    const ValueId selector = add_value(graph_);
    append_node(graph_, region, {op::Cast{DataType::Bool}, {fork.predicate}, {selector}, {}, fork.origin});
    append_node(graph_, region,
                {op::Branch{}, {selector}, fork.outputs, {fork.arms[0], fork.arms[1]}, fork.origin});
  }

  Graph& graph_;
  const Flow& flow_;
  bool by_predicate_;
  std::vector<Fork> forks_;
  std::vector<Placement> placements_;
  std::unordered_map<ValueId, Place> places_;
  /// What each Identity's output is a copy of.
  std::unordered_map<ValueId, ValueId> copies_;
  /// The fork of each place and predicate.
  std::map<std::array<int32_t, 3>, int32_t> shared_;
};

}  // namespace

bool nest_conditionals(Graph& graph, const Flow& flow) {
  return Nester(graph, flow, true).run() || Nester(graph, flow, false).run();
}

}  // namespace tickgraph
