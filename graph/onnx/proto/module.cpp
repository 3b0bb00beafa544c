#include <onnx/defs/schema.h>

#include <tickgraph/base/module.h>
#include <tickgraph/graph/onnx/proto/reader.h>

namespace tickgraph::onnx_import {
namespace {

/// Only plain attributes: the ops that take tensors or graphs have lowerings of their own.
void write_attribute(const std::string& name, const ForeignAttribute& value, onnx::AttributeProto& proto) {
  proto.set_name(name);
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    proto.set_type(onnx::AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* real = std::get_if<double>(&value)) {
    proto.set_type(onnx::AttributeProto::FLOAT);
    proto.set_f(static_cast<float>(*real));
  } else if (const auto* word = std::get_if<std::string>(&value)) {
    proto.set_type(onnx::AttributeProto::STRING);
    proto.set_s(*word);
  } else if (const auto* integers = std::get_if<std::vector<int64_t>>(&value)) {
    proto.set_type(onnx::AttributeProto::INTS);
    proto.mutable_ints()->Add(integers->begin(), integers->end());
  }
}

onnx::NodeProto write_node(const Call& call) {
  onnx::NodeProto node;
  node.set_domain(call.source().domain);
  node.set_op_type(call.source().op);
  for (size_t i = 0; i < call.inputs().size(); ++i)
    node.add_input(call.optional(i) ? call.source().inputs[i] : "");
  for (const std::string& name : call.source().outputs) node.add_output(name);
  for (const auto& [name, value] : call.attributes()) write_attribute(name, value, *node.add_attribute());
  return node;
}

std::vector<onnx::TypeProto> input_types(const Call& call) {
  std::vector<onnx::TypeProto> types(call.inputs().size());
  for (size_t i = 0; i < types.size(); ++i) {
    if (call.optional(i))
      types[i].mutable_tensor_type()->set_elem_type(static_cast<int>(call.known_type(call.input(i))));
  }
  return types;
}

/// An op may be older than its body, which is then written in a later opset.
int body_version(const std::vector<int>& versions, int64_t opset) {
  const auto later = std::ranges::upper_bound(versions, opset);
  return later == versions.begin() ? versions.front() : *(later - 1);
}

onnx::FunctionProto build_body(const onnx::OpSchema& schema, const Call& call) {
  const onnx::NodeProto node = write_node(call);
  schema.Verify(node);
  if (!schema.HasContextDependentFunction()) {
    return *schema.GetFunction(body_version(schema.function_opset_versions(), call.opset()));
  }
  onnx::FunctionProto body;
  const onnx::FunctionBodyBuildContextImpl context(node, input_types(call));
  const int version = body_version(schema.context_dependent_function_opset_versions(), call.opset());
  if (!schema.BuildContextDependentFunction(context, body, version)) {
    fail(ErrorCode::InvalidModel, "ONNX does not define it for these attributes and input types");
  }
  return body;
}

std::optional<SourceFunction> standard_function(const Call& call) {
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(
      call.source().op, static_cast<int>(std::min(call.opset(), kNewestOpset)), call.source().domain);
  if (schema == nullptr || !(schema->HasFunction() || schema->HasContextDependentFunction()))
    return std::nullopt;
  onnx::FunctionProto body;
  try {
    body = build_body(*schema, call);
  } catch (const Error&) {
    throw;
  } catch (const std::runtime_error& error) {
    fail(ErrorCode::InvalidModel, error.what());
  }
  for (const auto& [name, attribute] : schema->attributes()) {
    if (attribute.default_value.has_type()) *body.add_attribute_proto() = attribute.default_value;
  }
  ExternalData none;
  return read_function(body, none);
}

Graph import_model(const Buffer& bytes, const std::optional<std::filesystem::path>& path,
                   const LoadOptions& options) {
  ExternalData external(path, options.copy_weights);
  external.budget().add_file(bytes.size);
  const SourceModel model = read_model(bytes, external);
  return lower_model(model, options, standard_function, external.budget());
}

}  // namespace
}  // namespace tickgraph::onnx_import

const tickgraph::ModuleEntry* tickgraph_module() {
  using namespace tickgraph;
  static constexpr OnnxModule kFunctions{onnx_import::import_model, onnx_import::read_value};
  static const ModuleEntry entry{.functions = &kFunctions};
  return &entry;
}
