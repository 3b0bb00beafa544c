#include "type_info.h"

namespace tickgraph::ort {
namespace {

/// Up to these two, ONNX Runtime numbers the types as ONNX does.
constexpr std::pair<ONNXTensorElementDataType, tg_type> kRenumbered[] = {
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2, TG_UINT2}, {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2, TG_INT2}};

void add_tensor_info(OrtApi& api) {
  using Info = OrtTensorTypeAndShapeInfo;
  set(api.CreateTensorTypeAndShapeInfo, [](Info*& out) { out = new Info{.has_shape = false}; });
  set(api.SetTensorElementType,
      [](Info& info, ONNXTensorElementDataType type) { info.type = from_element_type(type); });
  set(api.SetDimensions, [](Info& info, const int64_t* sizes, size_t rank) {
    info.shape.assign(array(sizes, rank).begin(), array(sizes, rank).end());
    info.has_shape = true;
  });
  set(api.SetSymbolicDimensions, [](Info& info, const char** labels, size_t rank) {
    info.labels.clear();
    for (const char* label : array(labels, rank)) info.labels.emplace_back(label != nullptr ? label : "");
    info.shape.resize(std::max(rank, info.shape.size()), -1);
    info.has_shape = true;
  });
  set(api.GetTensorElementType,
      [](const Info& info, ONNXTensorElementDataType& out) { out = to_element_type(info.type); });
  set(api.GetDimensionsCount, [](const Info& info, size_t& out) { out = info.shape.size(); });
  set(api.GetDimensions, [](const Info& info, int64_t* sizes, size_t room) {
    std::copy_n(info.shape.begin(), std::min(room, info.shape.size()), array(sizes, room).begin());
  });
  set(api.GetSymbolicDimensions, [](const Info& info, const char** labels, size_t room) {
    for (size_t axis = 0; axis < std::min(room, info.shape.size()); ++axis)
      array(labels, room)[axis] = axis < info.labels.size() ? info.labels[axis].c_str() : "";
  });
  set(api.GetTensorShapeElementCount,
      [](const Info& info, size_t& out) { out = count_elements(info.shape); });
  api.TensorTypeAndShape_HasShape = [](const Info* info) noexcept { return info->has_shape; };
}

}  // namespace

tg_type from_element_type(ONNXTensorElementDataType type) {
  for (const auto& [theirs, ours] : kRenumbered) {
    if (type == theirs) return ours;
  }
  if (type > ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1 || *tg_type_name(type) == '\0')
    not_implemented("the element type " + std::to_string(type));
  return type;
}

ONNXTensorElementDataType to_element_type(tg_type type) {
  for (const auto& [theirs, ours] : kRenumbered) {
    if (type == ours) return theirs;
  }
  if (type > TG_FLOAT4_E2M1) not_implemented(std::string(tg_type_name(type)) + " in this interface");
  return static_cast<ONNXTensorElementDataType>(type);
}

int bits_of(tg_type type) {
  if (type == TG_UINT2 || type == TG_INT2) return 2;
  if (type == TG_UINT4 || type == TG_INT4 || type == TG_FLOAT4_E2M1) return 4;
  return static_cast<int>(8 * tg_type_size(type));
}

int64_t count_elements(const Sizes& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0) return -1;
    // The bits of the largest type must fit too.
    if (__builtin_mul_overflow(count, size, &count) || count > INT64_MAX / 64)
      refuse("the shape is too large");
  }
  return count;
}

OrtTypeInfo tensor_type(OrtTensorTypeAndShapeInfo tensor) { return {ONNX_TYPE_TENSOR, std::move(tensor)}; }

OrtTypeInfo sequence_type(OrtTypeInfo item) {
  return {.kind = ONNX_TYPE_SEQUENCE, .sequence = {std::make_shared<OrtTypeInfo>(std::move(item))}};
}

OrtTypeInfo map_type(tg_type key, tg_type value) {
  return {.kind = ONNX_TYPE_MAP, .map = {{std::make_shared<OrtTypeInfo>(tensor_type({value}))}, key}};
}

OrtTypeInfo port_type(const Port& port) {
  OrtTypeInfo info =
      tensor_type({port.type, port.shape.value_or(Sizes{}), port.labels, port.shape.has_value()});
  if (port.sequence) info = sequence_type(std::move(info));
  if (!port.optional) return info;
  return {.kind = ONNX_TYPE_OPTIONAL, .optional = {{std::make_shared<OrtTypeInfo>(std::move(info))}}};
}

void add_type_info(OrtApi& api) {
  using Info = OrtTypeInfo;
  add_tensor_info(api);
  set(api.GetOnnxTypeFromTypeInfo, [](const Info& info, ONNXType& out) { out = info.kind; });
  set(api.GetDenotationFromTypeInfo, [](const Info*, const char*& text, size_t& length) {
    text = "";
    length = 0;
  });
  set(api.CastTypeInfoToTensorInfo, [](const Info& info, const OrtTensorTypeAndShapeInfo*& out) {
    out = info.kind == ONNX_TYPE_TENSOR ? &info.tensor : nullptr;
  });
  set(api.CastTypeInfoToSequenceTypeInfo, [](const Info& info, const OrtSequenceTypeInfo*& out) {
    out = info.kind == ONNX_TYPE_SEQUENCE ? &info.sequence : nullptr;
  });
  set(api.CastTypeInfoToOptionalTypeInfo, [](const Info& info, const OrtOptionalTypeInfo*& out) {
    out = info.kind == ONNX_TYPE_OPTIONAL ? &info.optional : nullptr;
  });
  set(api.CastTypeInfoToMapTypeInfo, [](const Info& info, const OrtMapTypeInfo*& out) {
    out = info.kind == ONNX_TYPE_MAP ? &info.map : nullptr;
  });
  set(api.GetSequenceElementType,
      [](const OrtSequenceTypeInfo& info, Info*& out) { out = new Info(*info.content); });
  set(api.GetOptionalContainedTypeInfo,
      [](const OrtOptionalTypeInfo& info, Info*& out) { out = new Info(*info.content); });
  set(api.GetMapValueType, [](const OrtMapTypeInfo& info, Info*& out) { out = new Info(*info.content); });
  set(api.GetMapKeyType,
      [](const OrtMapTypeInfo& info, ONNXTensorElementDataType& out) { out = to_element_type(info.key); });
  set_releases(api.ReleaseTypeInfo, api.ReleaseTensorTypeAndShapeInfo, api.ReleaseSequenceTypeInfo,
               api.ReleaseMapTypeInfo);
}

}  // namespace tickgraph::ort
