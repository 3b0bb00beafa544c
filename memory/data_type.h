#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace tickgraph {

/// Element types, numbered as in ONNX. Files and the C interface carry the numbers, so they never change.
/// A type narrower than a byte takes one byte per element, in the low bits, as in `ml_dtypes`. A Bool is
/// the byte 0 or 1. A String element is a std::string, and exists only on the host.
enum class DataType : uint8_t {
  Undefined = 0,
  Float32 = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  String = 8,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  UInt32 = 12,
  UInt64 = 13,
  BFloat16 = 16,
  Float8E4M3FN = 17,
  Float8E4M3FNUZ = 18,
  Float8E5M2 = 19,
  Float8E5M2FNUZ = 20,
  UInt4 = 21,
  Int4 = 22,
  Float4E2M1 = 23,
  Float8E8M0 = 24,
  UInt2 = 25,
  Int2 = 26,
};

enum class TypeClass : uint8_t { None, Float, Signed, Unsigned, Bool, String };

struct TypeInfo {
  /// As NumPy or `ml_dtypes` spells it.
  std::string_view name;
  TypeClass type_class = TypeClass::None;
  uint8_t size = 0;
  uint8_t bits = 0;
};

/// A number that names no type gives class None.
const TypeInfo& type_info(DataType type);

inline std::string_view to_string(DataType type) { return type_info(type).name; }
inline size_t element_size(DataType type) { return type_info(type).size; }
inline bool is_float(DataType type) { return type_info(type).type_class == TypeClass::Float; }
inline bool is_signed(DataType type) { return type_info(type).type_class == TypeClass::Signed; }
inline bool is_unsigned(DataType type) { return type_info(type).type_class == TypeClass::Unsigned; }
inline bool is_integer(DataType type) { return is_signed(type) || is_unsigned(type); }

template <class T>
consteval DataType data_type_of() {
  if constexpr (std::is_same_v<T, float>) return DataType::Float32;
  if constexpr (std::is_same_v<T, double>) return DataType::Float64;
  if constexpr (std::is_same_v<T, bool>) return DataType::Bool;
  if constexpr (std::is_same_v<T, int8_t>) return DataType::Int8;
  if constexpr (std::is_same_v<T, int16_t>) return DataType::Int16;
  if constexpr (std::is_same_v<T, int32_t>) return DataType::Int32;
  if constexpr (std::is_same_v<T, int64_t>) return DataType::Int64;
  if constexpr (std::is_same_v<T, uint8_t>) return DataType::UInt8;
  if constexpr (std::is_same_v<T, uint16_t>) return DataType::UInt16;
  if constexpr (std::is_same_v<T, uint32_t>) return DataType::UInt32;
  if constexpr (std::is_same_v<T, uint64_t>) return DataType::UInt64;
  if constexpr (std::is_same_v<T, std::string>) return DataType::String;
  return DataType::Undefined;
}

}  // namespace tickgraph
