#pragma once

#include <onnx/onnx_pb.h>

#include <tickgraph/graph/onnx/external_data.h>
#include <tickgraph/graph/onnx/importer.h>

namespace tickgraph::onnx_import {

/// Throws InvalidModel, saying that the bytes are not `what`.
void parse_message(const Buffer& bytes, google::protobuf::MessageLite& message, std::string_view what);

DataType read_data_type(int32_t number);
/// These take large payloads out of the message, so that they are not copied.
Tensor read_tensor(onnx::TensorProto& proto, ExternalData& external);
Tensor read_sparse_tensor(onnx::SparseTensorProto& proto, ExternalData& external);

SourceModel read_model(const Buffer& bytes, ExternalData& external);
std::pair<std::string, Value> read_value(const Buffer& bytes, const DeclaredType& declared);

}  // namespace tickgraph::onnx_import
