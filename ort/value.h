#pragma once

#include "memory.h"
#include "type_info.h"

/// Copies share the elements.
struct OrtValue {
  /// Unknown for an empty optional.
  ONNXType kind = ONNX_TYPE_UNKNOWN;
  OrtTensorTypeAndShapeInfo tensor;
  OrtMemoryInfo memory;
  /// A numeric tensor. ONNX Runtime packs the types that are narrower than a byte: for those, it is the
  /// bytes.
  tickgraph::Value elements;
  std::shared_ptr<std::vector<std::string>> strings;
  /// A sequence's items, or a map's keys and its values.
  std::vector<OrtValue> items;
};

namespace tickgraph::ort {

/// Whether a run can read and write its memory as it is.
bool is_plain_tensor(const OrtValue& value);
Value to_input(const OrtValue& value);
/// `session` made the result, and copies what ONNX Runtime would not leave on a device.
OrtValue from_result(const Value& result, Session& session);
/// A sequence with a map for each row of a host tensor.
OrtValue maps_from_rows(const Value& rows, const Value& keys, Session& session);

}  // namespace tickgraph::ort
