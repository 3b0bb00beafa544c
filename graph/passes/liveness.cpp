#include <unordered_set>
#include <utility>

#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/control.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/movement/cache_update.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/graph/passes/liveness.h>

namespace tickgraph {

size_t carried_count(const Node& loop) { return loop.inputs.size() - op::Loop::kFirstCarried; }

Liveness::Liveness(std::shared_ptr<const Graph> graph, std::vector<ValueId> outputs,
                   const std::vector<bool>& overridden)
    : graph_(std::move(graph)),
      outputs_(std::move(outputs)),
      nodes_(graph_->nodes.size()),
      values_(graph_->values.size()),
      regions_(graph_->regions.size()) {
  for (size_t i = 0; i < graph_->inputs.size(); ++i) {
    const GraphInput& input = graph_->inputs[i];
    if (input.default_value.defined() && !overridden[i]) values_[input.value].stored = &input.default_value;
  }
  int32_t next_position = 0;
  index_region(kMainRegion, next_position);
  mark_needed();
  mark_shape_sources();
  find_caches();

  std::vector<size_t> cursors(regions_.size());
  find_last_uses(kMainRegion, cursors);
  for (const ValueId output : outputs_) values_[output].last_use = order(kMainRegion).size();
  for (ValueId value = 0; value < std::ssize(values_); ++value) {
    const ValueUse& facts = values_[value];
    const std::vector<NodeId>& nodes = order(facts.region);
    if (facts.needed && facts.stored == nullptr && facts.last_use < nodes.size())
      nodes_[nodes[facts.last_use]].dying.push_back(value);
  }
}

ValueId Liveness::source_of(ValueId value) const {
  while (values_[value].producer != kNone && graph_->nodes[values_[value].producer].op.is<op::Identity>()) {
    value = graph_->nodes[values_[value].producer].inputs.front();
  }
  return value;
}

std::vector<ValueId> Liveness::stacks_behind(ValueId value) const {
  std::vector<ValueId> stacks;
  std::unordered_set<ValueId> visited;
  for (std::vector<ValueId> pending{value}; !pending.empty();) {
    value = source_of(pending.back());
    pending.pop_back();
    if (producer(value) == kNone || !visited.insert(value).second) continue;
    const Node& node = graph_->nodes[producer(value)];
    const Op& op = node.op;
    if (op.is<op::Branch>()) {
      std::ranges::copy(passed_into(value), std::back_inserter(pending));
    } else if (op.is<op::Loop>()) {
      if (std::cmp_greater_equal(values_[value].index, carried_count(node))) stacks.push_back(value);
    } else if (op.is<op::Transpose>() || op.is<op::Reshape>() || op.is<op::Squeeze>() ||
               op.is<op::Unsqueeze>()) {
      pending.push_back(node.inputs.front());
    }
  }
  return stacks;
}

void Liveness::index_region(RegionId region, int32_t& next_position) {
  const Region& source = graph_->regions[region];
  for (int32_t i = 0; i < std::ssize(source.parameters); ++i) {
    values_[source.parameters[i]] = {.region = region, .producer = owner(region), .index = i - 1};
  }
  for (const NodeId id : source.nodes) {
    const Node& node = graph_->nodes[id];
    nodes_[id] = {.region = region, .position = next_position++};
    for (int32_t i = 0; i < std::ssize(node.outputs); ++i)
      values_[node.outputs[i]] = {.region = region, .producer = id, .index = i};
    if (const auto* constant = node.op.as<op::Constant>())
      values_[node.outputs.front()].stored = &constant->value;
    for (const RegionId inner : node.regions) {
      regions_[inner].owner = id;
      index_region(inner, next_position);
    }
    nodes_[id].last_inside = next_position - 1;
  }
}

std::vector<ValueId> Liveness::passed_into(ValueId value) const {
  const ValueUse& facts = values_[value];
  const Node& node = graph_->nodes[facts.producer];
  std::vector<ValueId> sources;
  if (node.op.is<op::Branch>()) {
    for (const RegionId branch : node.regions)
      sources.push_back(graph_->regions[branch].results[facts.index]);
  } else if (node.op.is<op::Loop>() && facts.index != kNone) {
    const Region& body = graph_->regions[node.regions.front()];
    const auto index = static_cast<size_t>(facts.index);
    sources.push_back(body.results[1 + index]);
    if (index < carried_count(node)) {
      sources.insert(sources.end(), {node.inputs[op::Loop::kFirstCarried + index], body.parameters[1 + index],
                                     node.outputs[index]});
    }
  }
  return sources;
}

std::vector<ValueId> Liveness::read_by(NodeId id) const {
  const Node& node = graph_->nodes[id];
  if (!node.op.is<op::Loop>()) return node.inputs;
  return {node.inputs[op::Loop::kLimit], node.inputs[op::Loop::kCondition],
          graph_->regions[node.regions.front()].results.front()};
}

void Liveness::mark_needed() {
  std::vector<ValueId> pending = outputs_;
  while (!pending.empty()) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (value == kNone || std::exchange(values_[value].needed, true)) continue;
    const NodeId producer = values_[value].producer;
    if (producer == kNone) continue;
    std::ranges::copy(passed_into(value), std::back_inserter(pending));
    if (!std::exchange(nodes_[producer].needed, true))
      std::ranges::copy(read_by(producer), std::back_inserter(pending));
  }
  for (size_t region = 0; region < regions_.size(); ++region) {
    for (const NodeId node : graph_->regions[region].nodes) {
      if (needs_node(node) && !graph_->nodes[node].op.is<op::Constant>())
        regions_[region].order.push_back(node);
    }
  }
}

void Liveness::mark_shape_sources() {
  std::vector<ValueId> pending;
  for (NodeId id = 0; id < std::ssize(nodes_); ++id) {
    const Node& node = graph_->nodes[id];
    if (!needs_node(id)) continue;
    if (node.op.is<op::Loop>()) {
      const auto stacked = std::span(node.outputs).subspan(carried_count(node));
      if (std::ranges::any_of(stacked, [&](ValueId value) { return needs_value(value); }))
        pending.push_back(node.inputs[op::Loop::kLimit]);
    }
    if (node.op.traits().dynamic) continue;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (is_shape_input(node.op, i)) pending.push_back(node.inputs[i]);
    }
  }
  while (!pending.empty()) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (value == kNone || std::exchange(values_[value].feeds_shape, true) || values_[value].producer == kNone)
      continue;
    const Node& node = graph_->nodes[values_[value].producer];
    if (!node.regions.empty()) {
      std::ranges::copy(passed_into(value), std::back_inserter(pending));
    } else if (node.op.is<op::Identity>() || node.op.is<op::Cast>()) {
      pending.push_back(node.inputs.front());
    } else if (!node.op.is<op::ShapeOf>() && !node.op.traits().dynamic) {
      std::ranges::copy(node.inputs, std::back_inserter(pending));
    }
  }
}

const CacheUse* Liveness::cache_use(ValueId value) const {
  const auto found = caches_.find(value);
  return found == caches_.end() ? nullptr : &found->second;
}

std::vector<int32_t> Liveness::count_readers() const {
  std::vector<int32_t> readers(values_.size());
  const auto read = [&](ValueId value) {
    if (needs_value(value)) ++readers[source_of(value)];
  };
  for (NodeId id = 0; id < std::ssize(nodes_); ++id) {
    const Node& node = graph_->nodes[id];
    if (!needs_node(id) || node.op.is<op::ShapeOf>() || node.op.is<op::Identity>()) continue;
    std::ranges::for_each(std::span(node.inputs).first(node.op.is<op::Cast>() ? 1 : node.inputs.size()),
                          read);
    for (const RegionId region : node.regions) std::ranges::for_each(graph_->regions[region].results, read);
  }
  std::ranges::for_each(outputs_, read);
  return readers;
}

void Liveness::find_cache_nodes(ValueId value, ValueId result, ValueId parameter,
                                std::span<const int32_t> readers) {
  value = source_of(value);
  const NodeId id = values_[value].producer;
  if (id == kNone) return;
  const Node& node = graph_->nodes[id];
  if (node.op.is<op::Branch>()) {
    // Only values made inside it are followed, so that the nodes found exclude each other.
    for (const ValueId inner : passed_into(value)) {
      const NodeId producer = values_[source_of(inner)].producer;
      if (producer != kNone && encloses(id, producer)) find_cache_nodes(inner, result, parameter, readers);
    }
    return;
  }
  CacheUse use{result};
  if (const auto* concat = node.op.as<op::Concat>(); concat != nullptr && node.inputs.size() > 1) {
    use = {result, concat->axis, true, false};
  } else if (const auto* update = node.op.as<op::CacheUpdate>()) {
    use = {result, update->axis, node.inputs.size() > op::CacheUpdate::kLength, true};
  } else {
    return;
  }
  const ValueId cache = source_of(node.inputs.front());
  const bool is_the_cache = parameter == kNone ? values_[cache].producer == kNone : cache == parameter;
  if (!is_the_cache || (use.overwrites && readers[cache] > 1)) return;
  const CacheUse& known = caches_.try_emplace(cache, use).first->second;
  nodes_[id].extends_cache |= known.result == result && known.axis == use.axis && known.grows == use.grows &&
                              known.overwrites == use.overwrites;
}

void Liveness::find_caches() {
  const std::vector<int32_t> readers = count_readers();
  for (const ValueId output : outputs_) find_cache_nodes(output, output, kNone, readers);
  for (NodeId id = 0; id < std::ssize(nodes_); ++id) {
    const Node& node = graph_->nodes[id];
    if (!needs_node(id) || !node.op.is<op::Loop>()) continue;
    const Region& body = graph_->regions[node.regions.front()];
    for (size_t i = 1; i <= carried_count(node); ++i) {
      if (needs_value(node.outputs[i - 1]))
        find_cache_nodes(body.results[i], body.results[i], body.parameters[i], readers);
    }
  }
}

void Liveness::find_last_uses(RegionId region, std::vector<size_t>& cursors) {
  const auto use = [&](ValueId value) {
    if (needs_value(value)) values_[value].last_use = cursors[values_[value].region];
  };
  for (const NodeId id : order(region)) {
    const Node& node = graph_->nodes[id];
    std::ranges::for_each(node.inputs, use);
    std::ranges::for_each(node.outputs, use);
    for (const RegionId inner : node.regions) find_last_uses(inner, cursors);
    ++cursors[region];
  }
  // A loop in a branch may need a result for its own trips, though nothing after the branch does.
  const Node* branch = region != kMainRegion && graph_->nodes[owner(region)].op.is<op::Branch>()
                           ? &graph_->nodes[owner(region)]
                           : nullptr;
  const std::vector<ValueId>& results = graph_->regions[region].results;
  for (size_t i = 0; i < results.size(); ++i) {
    if (branch == nullptr || needs_value(branch->outputs[i])) use(results[i]);
  }
}

}  // namespace tickgraph
