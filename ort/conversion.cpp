#include <numeric>

#include "value.h"

namespace tickgraph::ort {
namespace {

Value unpacked(const OrtValue& value, int bits) {
  if (value.memory.is_cuda()) not_implemented("tensors on a device whose type is narrower than a byte");
  Value result = Value::zeros(value.tensor.type, value.tensor.shape);
  const auto* from = value.elements.data<uint8_t>();
  auto* to = static_cast<uint8_t*>(result.tensor().data);
  for (size_t i = 0, count = result.size(); i < count; ++i)
    to[i] = from[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1);
  return result;
}

Value packed(const Value& tensor, int bits) {
  const size_t count = tensor.size();
  Value result = Value::zeros(TG_UINT8, {static_cast<int64_t>((count * bits + 7) / 8)});
  const auto* from = static_cast<const uint8_t*>(tensor.tensor().data);
  auto* to = result.data<uint8_t>();
  for (size_t i = 0; i < count; ++i) to[i * bits / 8] |= (from[i] & ((1 << bits) - 1)) << (i * bits % 8);
  return result;
}

template <class T>
std::vector<T> in_order(const T* values, const std::vector<size_t>& order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const size_t index : order) result.push_back(values[index]);
  return result;
}

template <class Key>
std::vector<size_t> rising_order(const std::vector<Key>& keys) {
  std::vector<size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) -> const Key& { return keys[index]; });
  return order;
}

}  // namespace

bool is_plain_tensor(const OrtValue& value) {
  return value.kind == ONNX_TYPE_TENSOR && bits_of(value.tensor.type) >= 8;
}

Value to_input(const OrtValue& value) {
  if (is_plain_tensor(value)) return value.elements;
  if (value.kind == ONNX_TYPE_UNKNOWN) return Value::none();
  if (value.kind == ONNX_TYPE_MAP) not_implemented("maps as inputs");
  if (value.strings) return Value::strings(value.tensor.shape, *value.strings);
  if (value.kind == ONNX_TYPE_TENSOR) return unpacked(value, bits_of(value.tensor.type));
  std::vector<Value> items;
  items.reserve(value.items.size());
  for (const OrtValue& item : value.items) items.push_back(to_input(item));
  return Value::sequence(items);
}

OrtValue from_result(const Value& result, Session& session) {
  const tg_value_kind kind = result.kind();
  if (kind == TG_VALUE_NONE) return {};
  if (kind == TG_VALUE_SEQUENCE) {
    OrtValue sequence{ONNX_TYPE_SEQUENCE};
    for (size_t i = 0, count = result.size(); i < count; ++i)
      sequence.items.push_back(from_result(session.to_host(result.item(i)), session));
    return sequence;
  }
  const tg_tensor tensor = result.tensor();
  OrtValue value{ONNX_TYPE_TENSOR, {tensor.type, shape_of(tensor)}};
  if (tensor.type == TG_STRING) {
    value.strings = std::make_shared<std::vector<std::string>>();
    for (size_t i = 0, count = result.size(); i < count; ++i) value.strings->emplace_back(result.string(i));
  } else if (const int bits = bits_of(tensor.type); bits < 8) {
    value.elements = packed(session.to_host(result), bits);
  } else {
    value.elements = result;
    if (tensor.memory == TG_MEMORY_CUDA) value.memory = {"Cuda", OrtArenaAllocator, tensor.device_index};
  }
  return value;
}

OrtValue maps_from_rows(const Value& rows, const Value& keys, Session& session) {
  const size_t width = keys.size();
  const Sizes shape{static_cast<int64_t>(width)};
  // ONNX Runtime's maps are sorted.
  std::vector<size_t> order;
  Value sorted_keys;
  if (keys.type() == TG_STRING) {
    const std::vector<std::string> strings = *from_result(keys, session).strings;
    order = rising_order(strings);
    sorted_keys = Value::strings(shape, in_order(strings.data(), order));
  } else {
    order = rising_order(keys.to_vector<int64_t>());
    sorted_keys = Value::of(shape, in_order(keys.data<int64_t>(), order));
  }
  const OrtValue shared_keys = from_result(sorted_keys, session);
  OrtValue maps{ONNX_TYPE_SEQUENCE};
  for (size_t start = 0; start + width <= rows.size(); start += width) {
    const Value row = Value::of(shape, in_order(rows.data<float>() + start, order));
    maps.items.push_back({.kind = ONNX_TYPE_MAP, .items = {shared_keys, from_result(row, session)}});
  }
  return maps;
}

}  // namespace tickgraph::ort
