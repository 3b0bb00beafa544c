#include <ranges>
#include <utility>

#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/half.h>
#include <tickgraph/graph/ops/layers/sampling.h>
#include <tickgraph/graph/ops/layers/window.h>
#include <tickgraph/graph/ops/math/block_quantized.h>
#include <tickgraph/graph/ops/math/cumulative.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/math/fourier.h>
#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/graph/ops/math/reduction.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/graph/passes/widen_composites.h>
#include <tickgraph/graph/value_facts.h>

namespace tickgraph {
namespace {

template <class... Ops>
bool is_one_of(const Op& op) {
  return (op.is<Ops>() || ...);
}

/// Whether its result depends on the precision of its inputs.
bool computes(const Op& any) {
  using namespace op;
  if (const auto* scatter = any.as<ScatterElements>()) return scatter->mode != ScatterMode::Replace;
  if (const auto* scatter = any.as<ScatterND>()) return scatter->mode != ScatterMode::Replace;
  return is_one_of<Elementwise, Cast, Reduce, ArgReduce, Softmax, Normalize, Cumulative, MatMul, BlockMatMul,
                   Conv, ConvTranspose, Pool, GridSample, Dft>(any);
}

/// Whether a wide value may pass through it. A scatter is left out, since it is how a cache is updated.
bool only_moves(const Op& any) {
  using namespace op;
  return is_one_of<Identity, Reshape, Squeeze, Unsqueeze, Transpose, Expand, Tile, Slice, Split, Concat, Pad,
                   Gather, GatherElements, GatherND>(any);
}

/// Whether that input may stay in 16 bits when the op computes in Float32.
bool takes_half(const Op& any, size_t input) {
  using namespace op;
  return any.is<MatMul>() || (is_one_of<Conv, ConvTranspose>(any) && input == 1);
}

/// A Cast takes only a type from its second input.
std::span<const ValueId> data_inputs(const Node& node) {
  return std::span(node.inputs).first(node.op.is<op::Cast>() ? 1 : node.inputs.size());
}

/// A widened node defines a Float32 twin of each 16-bit output, which its own composite then reads. The
/// output itself becomes a rounding of the twin, and is dead unless something else needs it.
class CompositeWidener {
 public:
  CompositeWidener(Graph& graph, std::span<const int32_t> composites)
      : graph_(graph), composites_(composites), values_(graph.values.size()) {}

  void run() && {
    ValueFacts facts(graph_);
    for (size_t value = 0; value < values_.size(); ++value)
      values_[value].type = facts.type(static_cast<ValueId>(value));
    if (std::ranges::none_of(values_, is_half, &Use::type)) return;
    for (size_t id = 0; id < graph_.nodes.size(); ++id) {
      for (const ValueId output : graph_.nodes[id].outputs) values_[output].composite = composites_[id];
    }
    for (const GraphOutput& output : graph_.outputs) values_[output.value].is_handed_on = true;
    find_uses(kMainRegion);
    widen_region(kMainRegion);
    verify(graph_);
  }

 private:
  struct Use {
    DataType type = DataType::Undefined;
    int32_t composite = kNone;
    bool is_handed_on = false;
    /// Its own composite computes with it, perhaps after moving it.
    bool is_intermediate = false;
    ValueId twin = kNone;
  };

  bool is_own(ValueId value, NodeId reader) const {
    return value != kNone && composites_[reader] != kNone && values_[value].composite == composites_[reader];
  }
  ValueId twin_of(ValueId value, NodeId reader) const {
    return is_own(value, reader) ? values_[value].twin : kNone;
  }

  bool gives_intermediate(const Node& node) const {
    return std::ranges::any_of(node.outputs, [&](ValueId output) {
      return is_half(values_[output].type) && values_[output].is_intermediate;
    });
  }

  /// What is handed on is moved in its own type, so that appending to a cache does not widen the cache.
  bool may_move_wide(const Node& node) const {
    return only_moves(node.op) && gives_intermediate(node) &&
           std::ranges::none_of(node.outputs, [&](ValueId output) {
             return values_[output].is_handed_on || !graph_.values[output].name.empty();
           });
  }

  /// Goes backwards, so that all readers of a value come before its node.
  void find_uses(RegionId region) {
    for (const ValueId result : graph_.regions[region].results) {
      if (result != kNone) values_[result].is_handed_on = true;
    }
    for (const NodeId id : graph_.regions[region].nodes | std::views::reverse) {
      const Node& node = graph_.nodes[id];
      for (const RegionId inner : node.regions) find_uses(inner);
      const bool needs_digits = computes(node.op) || may_move_wide(node);
      for (const ValueId input : data_inputs(node)) {
        if (input == kNone) continue;
        values_[input].is_handed_on |= !is_own(input, id);
        values_[input].is_intermediate |= is_own(input, id) && needs_digits;
      }
    }
  }

  bool should_widen(NodeId id) const {
    const Node& node = graph_.nodes[id];
    bool reads_twin = false;
    for (const ValueId input : data_inputs(node)) {
      if (input == kNone) continue;
      // Beside a 16-bit input, either of these might turn out to be 16 bits too.
      if (values_[input].type == DataType::Undefined || values_[input].type == DataType::Float32)
        return false;
      reads_twin = reads_twin || twin_of(input, id) != kNone;
    }
    return computes(node.op) ? reads_twin || gives_intermediate(node) : reads_twin && may_move_wide(node);
  }

  void widen_region(RegionId region) {
    for (const NodeId id : std::exchange(graph_.regions[region].nodes, {})) {
      for (const RegionId inner : std::vector(graph_.nodes[id].regions)) widen_region(inner);
      Node node = graph_.nodes[id];
      bool has_wide_outputs = false;
      if (node.op.is<op::Cast>() || node.op.is<op::ShapeOf>()) {
        if (twin_of(node.inputs[0], id) != kNone) node.inputs[0] = twin_of(node.inputs[0], id);
        has_wide_outputs = node.inputs.size() > 1 && gives_intermediate(node);
        if (has_wide_outputs)
          node = {op::Cast{DataType::Float32}, {node.inputs[0]}, node.outputs, {}, node.origin};
      } else if (should_widen(id)) {
        widen_inputs(region, id, node);
        has_wide_outputs = true;
      }
      graph_.regions[region].nodes.push_back(id);
      for (ValueId& output : node.outputs) {
        if (!has_wide_outputs || !is_half(values_[output].type)) continue;
        values_[output].twin = add_value();
        add_cast(region, values_[output].twin, output, values_[output].type, node.origin);
        output = values_[output].twin;
      }
      graph_.nodes[id] = std::move(node);
    }
  }

  void widen_inputs(RegionId region, NodeId id, Node& node) {
    if (node.op.is<op::MatMul>()) node.op = op::MatMul{.widens = true};
    // The other inputs of a BlockMatMul are its weights.
    const size_t count = node.op.is<op::BlockMatMul>() ? 1 : node.inputs.size();
    for (size_t i = 0; i < count; ++i) {
      ValueId& input = node.inputs[i];
      if (twin_of(input, id) != kNone) {
        input = twin_of(input, id);
      } else if (input != kNone && is_half(values_[input].type) && !takes_half(node.op, i)) {
        const ValueId wide = add_value();
        add_cast(region, std::exchange(input, wide), wide, DataType::Float32, node.origin);
      }
    }
  }

  ValueId add_value() {
    graph_.values.emplace_back();
    return static_cast<ValueId>(graph_.values.size() - 1);
  }

  void add_cast(RegionId region, ValueId from, ValueId to, DataType type, OriginId origin) {
    graph_.regions[region].nodes.push_back(static_cast<NodeId>(graph_.nodes.size()));
    graph_.nodes.push_back({op::Cast{type}, {from}, {to}, {}, origin});
  }

  Graph& graph_;
  std::span<const int32_t> composites_;
  /// For the values that the graph had at first.
  std::vector<Use> values_;
};

}  // namespace

void widen_composites(Graph& graph, std::span<const int32_t> composites) {
  CompositeWidener(graph, composites).run();
}

}  // namespace tickgraph
