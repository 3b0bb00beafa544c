#include <tickgraph/graph/onnx/facts.h>
#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/math/bit_cast.h>
#include <tickgraph/graph/ops/control.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/math/random.h>

namespace tickgraph::onnx_import {
namespace {

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

/// Whether the first output has the element type of the first input.
bool keeps_type(std::string_view op) {
  return is_one_of(
      op, {"Identity",      "Range",          "Reshape",    "Squeeze",         "Unsqueeze",     "Transpose",
           "Expand",        "Tile",           "Slice",      "Concat",          "Split",         "Pad",
           "Gather",        "GatherElements", "GatherND",   "ScatterElements", "ScatterND",     "MatMul",
           "Recurrent",     "Reduce",         "Softmax",    "Normalize",       "Resize",        "Conv",
           "ConvTranspose", "Pool",           "TopK",       "Cumulative",      "Unique",        "Dft",
           "Determinant",   "GridSample",     "RoiAlign",   "SequenceMake",    "SequenceErase", "SequenceAt",
           "SequenceSplit", "SequenceConcat", "OptionalGet"});
}

}  // namespace

DataType Facts::type(ValueId value) {
  catch_up();
  return recorded_type(value);
}

bool Facts::is_sequence(ValueId value) {
  catch_up();
  while (value != kNone && !graph_.values[value].declared.sequence && entries_[value].producer != kNone) {
    const Node& node = graph_.nodes[entries_[value].producer];
    if (is_one_of(node.op.name(), {"SequenceMake", "SequenceInsert", "SequenceErase", "SequenceSplit"}))
      return true;
    if (node.regions.empty()) {
      value = is_one_of(node.op.name(), {"Identity", "OptionalGet"}) && !node.inputs.empty() ? node.inputs[0]
                                                                                             : kNone;
    } else {
      const size_t output = value - node.outputs.front();
      value = graph_.regions[node.regions.back()].results[node.op.is<op::Loop>() ? output + 1 : output];
    }
  }
  return value != kNone && graph_.values[value].declared.sequence;
}

Tensor Facts::constant(ValueId value) {
  catch_up();
  if (value == kNone || entries_[value].producer == kNone) return {};
  const auto* stored = graph_.nodes[entries_[value].producer].op.as<op::Constant>();
  return stored != nullptr ? stored->value : Tensor();
}

void Facts::catch_up() {
  entries_.resize(graph_.values.size());
  for (; nodes_seen_ < graph_.nodes.size(); ++nodes_seen_) {
    const Node& node = graph_.nodes[nodes_seen_];
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      entries_[node.outputs[i]] = {output_type(node, i), static_cast<NodeId>(nodes_seen_)};
    }
  }
}

DataType Facts::recorded_type(ValueId value) const {
  if (value == kNone) return DataType::Undefined;
  return entries_[value].type != DataType::Undefined ? entries_[value].type
                                                     : graph_.values[value].declared.type;
}

DataType Facts::output_type(const Node& node, size_t output) const {
  const auto type_of = [&](const std::vector<ValueId>& values, size_t index) {
    return recorded_type(index < values.size() ? values[index] : kNone);
  };
  const std::string_view name = node.op.name();
  if (const auto* stored = node.op.as<op::Constant>()) return stored->value.type();
  if (const auto* cast = node.op.as<op::Cast>())
    return node.inputs.size() > 1 ? type_of(node.inputs, 1) : cast->to;
  if (const auto* function = node.op.as<op::Elementwise>()) {
    if (scalar_info(function->function).gives_bool) return DataType::Bool;
    return type_of(node.inputs, function->function == ScalarOp::Select ? 1 : 0);
  }
  if (node.op.is<op::Branch>()) return type_of(graph_.regions[node.regions.back()].results, output);
  if (node.op.is<op::Loop>()) return type_of(graph_.regions[node.regions.back()].results, output + 1);
  if (output > 0 && is_one_of(name, {"Pool", "TopK", "Unique", "StringSplit"})) return DataType::Int64;
  if (keeps_type(name)) return type_of(node.inputs, 0);
  if (name == "SequenceInsert") return type_of(node.inputs, 1);
  if (const auto* bits = node.op.as<op::BitCast>()) return bits->to;
  if (const auto* random = node.op.as<op::Random>()) return random->type;
  if (is_one_of(name, {"StringConcat", "StringSplit", "StringCase"})) return DataType::String;
  if (name == "OptionalHas") return DataType::Bool;
  if (name == "CountNGrams") return DataType::Float32;
  if (name == "QuantizedMatMul") return DataType::Int32;
  if (is_one_of(name, {"ShapeOf", "ArgReduce", "NonZero", "NonMaxSuppression", "SequenceLength", "Lookup"})) {
    return DataType::Int64;
  }
  return DataType::Undefined;
}

}  // namespace tickgraph::onnx_import
