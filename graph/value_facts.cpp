#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/control.h>
#include <tickgraph/graph/value_facts.h>

namespace tickgraph {

DataType ValueFacts::type(ValueId value) {
  catch_up();
  return recorded_type(value);
}

bool ValueFacts::is_sequence(ValueId value) {
  catch_up();
  while (value != kNone && !graph_.values[value].declared.sequence && entries_[value].producer != kNone) {
    const Node& node = graph_.nodes[entries_[value].producer];
    const OutputKind kind = node.op.traits().output_kind;
    if (kind == OutputKind::Sequence) return true;
    if (node.regions.empty()) {
      value = kind == OutputKind::LikeFirstInput && !node.inputs.empty() ? node.inputs[0] : kNone;
    } else {
      value = region_result(node, value - node.outputs.front());
    }
  }
  return value != kNone && graph_.values[value].declared.sequence;
}

const Node* ValueFacts::producer(ValueId value) {
  catch_up();
  return value == kNone || entries_[value].producer == kNone ? nullptr
                                                             : &graph_.nodes[entries_[value].producer];
}

Tensor ValueFacts::constant(ValueId value) {
  const Node* node = producer(value);
  const auto* stored = node != nullptr ? node->op.as<op::Constant>() : nullptr;
  return stored != nullptr ? stored->value : Tensor();
}

void ValueFacts::catch_up() {
  entries_.resize(graph_.values.size());
  for (; nodes_seen_ < graph_.nodes.size(); ++nodes_seen_) {
    const Node& node = graph_.nodes[nodes_seen_];
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      entries_[node.outputs[i]] = {output_type(node, i), static_cast<NodeId>(nodes_seen_)};
    }
  }
}

DataType ValueFacts::recorded_type(ValueId value) const {
  if (value == kNone) return DataType::Undefined;
  return entries_[value].type != DataType::Undefined ? entries_[value].type
                                                     : graph_.values[value].declared.type;
}

ValueId ValueFacts::region_result(const Node& node, size_t output) const {
  const std::vector<ValueId>& results = graph_.regions[node.regions.back()].results;
  const size_t index = node.op.is<op::Loop>() ? output + 1 : output;
  return index < results.size() ? results[index] : kNone;
}

DataType ValueFacts::output_type(const Node& node, size_t output) const {
  if (!node.regions.empty()) return recorded_type(region_result(node, output));
  std::vector<Operand> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) inputs.push_back({.type = recorded_type(input)});
  return node.op.output_type(inputs, output);
}

}  // namespace tickgraph
