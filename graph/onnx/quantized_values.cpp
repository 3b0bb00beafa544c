#include <unordered_set>

#include <tickgraph/graph/onnx/quantized_values.h>
#include <tickgraph/graph/ops/basic.h>

namespace tickgraph::onnx_import {
namespace {

bool dequantizes_only_initializers(const SourceGraph& graph, std::unordered_set<std::string_view>& stored) {
  for (const auto& [name, tensor] : graph.initializers) stored.insert(name);
  return std::ranges::all_of(graph.nodes, [&](const SourceNode& node) {
    if (node.op == "DequantizeLinear") return !node.inputs.empty() && stored.contains(node.inputs.front());
    return std::ranges::all_of(node.attributes, [&](const Attribute& attribute) {
      return !attribute.graph || dequantizes_only_initializers(*attribute.graph, stored);
    });
  });
}

}  // namespace

QuantizedValues::QuantizedValues(const SourceModel& model) {
  std::unordered_set<std::string_view> stored;
  only_weights_ = dequantizes_only_initializers(model.graph, stored);
}

terms::Term QuantizedValues::repacked(terms::Term stored, const std::string& recipe,
                                      const std::function<Tensor()>& make) {
  Tensor& tensor = repacked_[stored.id()][recipe];
  if (!tensor.defined()) tensor = make();
  return {stored.builder(), stored.builder().constant(tensor)};
}

void QuantizedValues::drop_originals(Graph& graph) const {
  if (repacked_.empty()) return;
  std::vector<bool> is_read(graph.values.size());
  const auto read = [&](ValueId value) {
    if (value != kNone) is_read[value] = true;
  };
  for (const Node& node : graph.nodes) std::ranges::for_each(node.inputs, read);
  for (const Region& region : graph.regions) std::ranges::for_each(region.results, read);
  for (const GraphOutput& output : graph.outputs) read(output.value);
  for (Node& node : graph.nodes) {
    const auto* constant = node.op.as<op::Constant>();
    // A Constant node of the model stays, since it has a node state and an output that can be asked for.
    if (constant == nullptr || node.origin != kNone) continue;
    const ValueId value = node.outputs.front();
    if (is_read[value] || !repacked_.contains(value)) continue;
    node.op = op::Constant{Tensor::allocate(constant->value.type(), {0})};
    graph.values[value] = {};
  }
}

}  // namespace tickgraph::onnx_import
