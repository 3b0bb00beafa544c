#include <charconv>
#include <unordered_map>

#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/control.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/movement/sequence.h>
#include <tickgraph/graph/passes/editing.h>
#include <tickgraph/graph/passes/expose.h>

namespace tickgraph {
namespace {

struct Request {
  /// Every value of that name. Sibling regions may each have one.
  std::vector<ValueId> values;
  /// The trip wanted of each loop around it, outermost first.
  std::vector<int64_t> trips;
};

/// The numbers of `N,M,...`, or none if that is not what the text is.
std::vector<int64_t> parse_trips(std::string_view list) {
  std::vector<int64_t> trips;
  for (const auto part : std::views::split(list, ',')) {
    const auto [end, error] = std::from_chars(part.begin(), part.end(), trips.emplace_back());
    if (error != std::errc() || end != part.end() || trips.back() < 0) return {};
  }
  return trips;
}

/// Carries values out of branches and loops as optionals, which are empty if control never reached them.
class Exposer {
 public:
  explicit Exposer(const Graph& source)
      : source_(source),
        graph_(source),
        home_(source.values.size(), kMainRegion),
        owner_(source.regions.size(), kNone),
        parent_(source.regions.size(), kNone) {
    graph_.outputs.clear();
    for (RegionId id = 0; id < std::ssize(source.regions); ++id) {
      for (const ValueId parameter : source.regions[id].parameters) home_[parameter] = id;
      for (const NodeId node : source.regions[id].nodes) {
        for (const ValueId output : source.nodes[node].outputs) home_[output] = id;
        for (const RegionId inner : source.nodes[node].regions)
          std::tie(owner_[inner], parent_[inner]) = std::pair(node, id);
      }
    }
    for (const GraphOutput& output : source.outputs) named_[output.name].push_back(output.value);
    for (ValueId id = 0; id < std::ssize(source.values); ++id) {
      if (!source.values[id].name.empty()) named_[source.values[id].name].push_back(id);
    }
  }

  void expose(const std::string& name) {
    const Request request = parse(name);
    const auto top =
        std::ranges::find(request.values, kMainRegion, [&](ValueId value) { return home_[value]; });
    if (top != request.values.end() && request.trips.empty()) return graph_.outputs.push_back({name, *top});

    on_the_way_.assign(source_.regions.size(), false);
    size_t most_loops = 0;
    for (const ValueId value : request.values) most_loops = std::max(most_loops, mark_way_to(value));
    if (request.trips.size() > most_loops) {
      fail(ErrorCode::InvalidArgument, "'", name, "' names trips of ", request.trips.size(),
           " loop(s), but the value lies in ", most_loops);
    }
    const ValueId optional = route(kMainRegion, request, 0);
    const std::string message =
        text("'", name, "' has no value in this run: ", why_missing(request.values[0]));
    graph_.outputs.push_back({name, append_op(graph_, kMainRegion, op::OptionalGet{message}, {optional})});
  }

  Graph finish() && { return std::move(graph_); }

 private:
  Request parse(std::string_view name) const {
    if (const auto found = named_.find(name); found != named_.end()) return {found->second};
    const size_t at = name.rfind('@');
    if (const auto found = named_.find(name.substr(0, at)); found != named_.end()) {
      Request request{found->second, parse_trips(name.substr(at + 1))};
      if (!request.trips.empty()) return request;
    }
    std::vector<std::string> outputs;
    for (const GraphOutput& output : source_.outputs | std::views::take(16)) outputs.push_back(output.name);
    fail(ErrorCode::InvalidArgument, "the graph has no value named '", name, "'; its outputs include ",
         outputs);
  }

  bool is_body(RegionId region) const { return source_.nodes[owner_[region]].op.is<op::Loop>(); }

  /// Gives the number of loops around the value.
  size_t mark_way_to(ValueId value) {
    size_t loops = 0;
    for (RegionId region = home_[value]; region != kMainRegion; region = parent_[region]) {
      on_the_way_[region] = true;
      loops += is_body(region) ? 1 : 0;
    }
    return loops;
  }

  std::string why_missing(ValueId value) const {
    constexpr size_t kMostNamed = 8;
    std::string places;
    for (RegionId region = home_[value]; region != kMainRegion; region = parent_[region]) {
      size_t named = 0;
      for (OriginId id = 0; id < std::ssize(source_.origins) && named < kMostNamed; ++id) {
        const std::vector<Arm>& arms = source_.origins[id].arms;
        const auto arm = std::ranges::find(arms, region, &Arm::region);
        if (arm == arms.end()) continue;
        places += named++ != 0 ? " and " : text(places.empty() ? "" : ", inside ", "'", arm->name, "' of ");
        places += describe_origin(source_, id);
      }
    }
    return text("control did not reach it in ", places.empty() ? "its branch or loop" : places);
  }

  ValueId nothing() {
    if (nothing_ == kNone) {
      nothing_ = append_op(graph_, kMainRegion, op::OptionalNone{}, {});
      std::vector<NodeId>& nodes = graph_.regions[kMainRegion].nodes;
      std::ranges::rotate(nodes, nodes.end() - 1);
    }
    return nothing_;
  }

  ValueId choose(RegionId region, ValueId condition, ValueId if_true, ValueId if_false) {
    return append_op(graph_, region, op::Branch{}, {condition},
                     {add_region(graph_, {if_false}), add_region(graph_, {if_true})});
  }

  ValueId later_of(RegionId region, ValueId earlier, ValueId later) {
    if (earlier == kNone) return later;
    return choose(region, append_op(graph_, region, op::OptionalHas{}, {later}), later, earlier);
  }

  /// The optional that holds the value at the end of `region`, which `loops` loops enclose.
  ValueId route(RegionId region, const Request& request, size_t loops) {
    ValueId found = kNone;
    for (const NodeId id : source_.regions[region].nodes) {
      const Node& node = source_.nodes[id];
      if (std::ranges::none_of(node.regions, [&](RegionId inner) { return on_the_way_[inner]; })) continue;
      const bool loop = node.op.is<op::Loop>();
      found =
          later_of(region, found, loop ? route_loop(id, request, loops) : route_branch(id, request, loops));
    }
    for (const ValueId value : request.values) {
      if (home_[value] == region && loops >= request.trips.size()) found = value;
    }
    return found == kNone ? nothing() : found;
  }

  ValueId route_branch(NodeId id, const Request& request, size_t loops) {
    for (const RegionId branch : source_.nodes[id].regions) {
      const ValueId result = route(branch, request, loops);
      graph_.regions[branch].results.push_back(result);
    }
    return graph_.nodes[id].outputs.emplace_back(add_value(graph_));
  }

  ValueId route_loop(NodeId id, const Request& request, size_t loops) {
    const RegionId body = source_.nodes[id].regions[0];
    const ValueId kept = add_value(graph_);
    const ValueId made = route(body, request, loops + 1);
    ValueId next = kNone;
    if (loops < request.trips.size()) {
      const ValueId trip = append_op(graph_, body, op::Constant{Tensor::scalar(request.trips[loops])}, {});
      const ValueId now = append_op(graph_, body, op::Elementwise{ScalarOp::Equal},
                                    {graph_.regions[body].parameters[0], trip});
      next = choose(body, now, made, kept);
    } else {
      next = later_of(body, kept, made);
    }
    const ValueId first = nothing();
    const ValueId last = add_value(graph_);
    Node& loop = graph_.nodes[id];
    Region& region = graph_.regions[body];
    const auto carried = static_cast<ptrdiff_t>(loop.inputs.size() - op::Loop::kFirstCarried);
    loop.inputs.push_back(first);
    region.parameters.push_back(kept);
    region.results.insert(region.results.begin() + 1 + carried, next);
    loop.outputs.insert(loop.outputs.begin() + carried, last);
    return last;
  }

  const Graph& source_;
  Graph graph_;
  /// The region that defines each value; the node that owns each region, and the region around that.
  std::vector<RegionId> home_;
  std::vector<NodeId> owner_;
  std::vector<RegionId> parent_;
  std::unordered_map<std::string_view, std::vector<ValueId>> named_;
  std::vector<bool> on_the_way_;
  ValueId nothing_ = kNone;
};

}  // namespace

Graph expose_values(const Graph& graph, std::span<const std::string> names) {
  Exposer exposer(graph);
  for (const std::string& name : names) exposer.expose(name);
  return std::move(exposer).finish();
}

}  // namespace tickgraph
