#include <tickgraph/graph/onnx/proto/reader.h>

namespace tickgraph::onnx_import {
namespace {

template <class T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

std::string read_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

Opsets read_opsets(const Repeated<onnx::OperatorSetIdProto>& imports) {
  Opsets opsets;
  for (const auto& entry : imports) {
    int64_t& version = opsets[read_domain(entry.domain())];
    version = std::max(version, entry.version());
  }
  return opsets;
}

Properties read_properties(const Repeated<onnx::StringStringEntryProto>& entries) {
  Properties properties;
  for (const auto& entry : entries) properties.emplace_back(entry.key(), entry.value());
  return properties;
}

ModelMetadata read_metadata(const onnx::ModelProto& proto) {
  return {proto.producer_name(),
          proto.producer_version(),
          proto.domain(),
          proto.doc_string(),
          proto.graph().doc_string(),
          proto.has_model_version() ? std::optional(proto.model_version()) : std::nullopt,
          read_properties(proto.metadata_props())};
}

/// Maps and nested sequences stay undeclared.
DeclaredType read_type(const onnx::TypeProto& proto) {
  DeclaredType declared;
  const onnx::TypeProto* type = &proto;
  declared.optional = type->has_optional_type();
  if (declared.optional) type = &type->optional_type().elem_type();
  declared.sequence = type->has_sequence_type();
  if (declared.sequence) type = &type->sequence_type().elem_type();
  if (!type->has_tensor_type()) return {};

  declared.type = read_data_type(type->tensor_type().elem_type());
  if (!type->tensor_type().has_shape()) return declared;
  declared.shape.emplace();
  for (const auto& dim : type->tensor_type().shape().dim()) {
    const bool fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    declared.shape->push_back({fixed ? dim.dim_value() : kDynamicSize, dim.dim_param()});
  }
  return declared;
}

std::vector<ValueInfo> read_values(const Repeated<onnx::ValueInfoProto>& protos) {
  std::vector<ValueInfo> values;
  for (const auto& proto : protos) {
    with_context([&] { return text("value '", proto.name(), "'"); },
                 [&] { values.push_back({proto.name(), read_type(proto.type())}); });
  }
  return values;
}

SourceGraph read_graph(onnx::GraphProto& proto, ExternalData& external);

/// Goes by the field that is set, since old files state no type and some writers leave out a zero.
Attribute read_attribute(onnx::AttributeProto& proto, ExternalData& external) {
  using Proto = onnx::AttributeProto;
  Attribute result{.name = proto.name(), .reference = proto.ref_attr_name()};
  if (proto.has_g()) {
    result.graph = std::make_shared<SourceGraph>(read_graph(*proto.mutable_g(), external));
  } else if (proto.has_t()) {
    result.value = read_tensor(*proto.mutable_t(), external);
  } else if (proto.has_sparse_tensor()) {
    result.value = read_sparse_tensor(*proto.mutable_sparse_tensor(), external);
  } else if (proto.type() == Proto::INTS || proto.ints_size() > 0) {
    result.value = std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
  } else if (proto.type() == Proto::FLOATS || proto.floats_size() > 0) {
    result.value = std::vector<double>(proto.floats().begin(), proto.floats().end());
  } else if (proto.type() == Proto::STRINGS || proto.strings_size() > 0) {
    result.value = std::vector<std::string>(proto.strings().begin(), proto.strings().end());
  } else if (proto.type() == Proto::FLOAT || (proto.type() != Proto::INT && proto.has_f())) {
    result.value = double{proto.f()};
  } else if (proto.type() == Proto::STRING || (proto.type() != Proto::INT && proto.has_s())) {
    result.value = proto.s();
  } else {
    result.value = proto.i();
  }
  return result;
}

std::vector<Attribute> read_attributes(Repeated<onnx::AttributeProto>& protos, ExternalData& external) {
  std::vector<Attribute> attributes;
  for (auto& proto : protos) attributes.push_back(read_attribute(proto, external));
  return attributes;
}

void read_nodes(Repeated<onnx::NodeProto>& protos, ExternalData& external, SourceGraph& graph) {
  graph.nodes.reserve(protos.size());
  for (onnx::NodeProto& proto : protos) {
    graph.nodes.push_back({.index = graph.nodes.size(),
                           .name = proto.name(),
                           .domain = read_domain(proto.domain()),
                           .op = proto.op_type(),
                           .overload = proto.overload(),
                           .inputs = {proto.input().begin(), proto.input().end()},
                           .outputs = {proto.output().begin(), proto.output().end()},
                           .attributes = read_attributes(*proto.mutable_attribute(), external),
                           .properties = read_properties(proto.metadata_props())});
  }
  sort_nodes(graph);
}

SourceGraph read_graph(onnx::GraphProto& proto, ExternalData& external) {
  SourceGraph graph{.name = proto.name(),
                    .inputs = read_values(proto.input()),
                    .outputs = read_values(proto.output()),
                    .declarations = read_values(proto.value_info())};
  for (auto& tensor : *proto.mutable_initializer()) {
    graph.initializers.emplace_back(tensor.name(), read_tensor(tensor, external));
  }
  for (auto& tensor : *proto.mutable_sparse_initializer()) {
    graph.initializers.emplace_back(tensor.values().name(), read_sparse_tensor(tensor, external));
  }
  read_nodes(*proto.mutable_node(), external, graph);
  return graph;
}

SourceFunction read_function(onnx::FunctionProto& proto, ExternalData& external) {
  SourceFunction function{.opsets = read_opsets(proto.opset_import()),
                          .attributes = {proto.attribute().begin(), proto.attribute().end()},
                          .defaults = read_attributes(*proto.mutable_attribute_proto(), external),
                          .body = {.name = proto.name()}};
  for (const std::string& name : proto.input()) function.body.inputs.push_back({name});
  for (const std::string& name : proto.output()) function.body.outputs.push_back({name});
  read_nodes(*proto.mutable_node(), external, function.body);
  return function;
}

}  // namespace

SourceModel read_model(const Buffer& bytes, ExternalData& external) {
  google::protobuf::Arena arena;
  auto& proto = *google::protobuf::Arena::Create<onnx::ModelProto>(&arena);
  parse_message(bytes, proto, "an ONNX model");
  if (!proto.has_graph()) fail(ErrorCode::InvalidModel, "it is not an ONNX model: it holds no graph");
  for (const auto& input : proto.graph().input()) {
    if (input.type().has_map_type())
      fail(ErrorCode::Unsupported, "input '", input.name(), "' is a map, which is not supported");
  }

  SourceModel model{read_opsets(proto.opset_import()), read_graph(*proto.mutable_graph(), external)};
  model.metadata = read_metadata(proto);
  for (onnx::FunctionProto& function : *proto.mutable_functions()) {
    model.functions[function_key(read_domain(function.domain()), function.name(), function.overload())] =
        read_function(function, external);
  }
  return model;
}

}  // namespace tickgraph::onnx_import
