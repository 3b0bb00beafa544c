#pragma once

#include "entry.h"

struct OrtTensorTypeAndShapeInfo {
  tg_type type = TG_UNDEFINED;
  /// -1 is a dynamic size.
  tickgraph::Sizes shape;
  /// It may be shorter than the shape.
  std::vector<std::string> labels;
  bool has_shape = true;
};

/// The three kinds of container differ only in their names.
struct OrtSequenceTypeInfo {
  std::shared_ptr<const OrtTypeInfo> content;
};
struct OrtOptionalTypeInfo : OrtSequenceTypeInfo {};
struct OrtMapTypeInfo : OrtSequenceTypeInfo {
  tg_type key = TG_UNDEFINED;
};

/// Only the member for its kind is used.
struct OrtTypeInfo {
  ONNXType kind = ONNX_TYPE_UNKNOWN;
  OrtTensorTypeAndShapeInfo tensor;
  OrtSequenceTypeInfo sequence;
  OrtOptionalTypeInfo optional;
  OrtMapTypeInfo map;
};

namespace tickgraph::ort {

tg_type from_element_type(ONNXTensorElementDataType type);
ONNXTensorElementDataType to_element_type(tg_type type);
/// As ONNX Runtime stores an element. 0 for a string.
int bits_of(tg_type type);
/// -1 if a size is negative. Throws if it overflows.
int64_t count_elements(const Sizes& shape);

OrtTypeInfo tensor_type(OrtTensorTypeAndShapeInfo tensor);
OrtTypeInfo sequence_type(OrtTypeInfo item);
OrtTypeInfo map_type(tg_type key, tg_type value);
OrtTypeInfo port_type(const Port& port);

}  // namespace tickgraph::ort
