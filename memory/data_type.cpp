#include <array>

#include <tickgraph/memory/data_type.h>

namespace tickgraph {

const TypeInfo& type_info(DataType type) {
  using enum TypeClass;
  static constexpr TypeInfo kUndefined{"undefined"};
  static constexpr std::array<TypeInfo, 27> kTypes{{
      kUndefined,
      {"float32", Float, 4, 32},
      {"uint8", Unsigned, 1, 8},
      {"int8", Signed, 1, 8},
      {"uint16", Unsigned, 2, 16},
      {"int16", Signed, 2, 16},
      {"int32", Signed, 4, 32},
      {"int64", Signed, 8, 64},
      {"string", String, sizeof(std::string), 0},
      {"bool", Bool, 1, 1},
      {"float16", Float, 2, 16},
      {"float64", Float, 8, 64},
      {"uint32", Unsigned, 4, 32},
      {"uint64", Unsigned, 8, 64},
      kUndefined,
      kUndefined,
      {"bfloat16", Float, 2, 16},
      {"float8_e4m3fn", Float, 1, 8},
      {"float8_e4m3fnuz", Float, 1, 8},
      {"float8_e5m2", Float, 1, 8},
      {"float8_e5m2fnuz", Float, 1, 8},
      {"uint4", Unsigned, 1, 4},
      {"int4", Signed, 1, 4},
      {"float4_e2m1fn", Float, 1, 4},
      {"float8_e8m0fnu", Float, 1, 8},
      {"uint2", Unsigned, 1, 2},
      {"int2", Signed, 1, 2},
  }};
  const auto index = static_cast<size_t>(type);
  return index < kTypes.size() ? kTypes[index] : kUndefined;
}

}  // namespace tickgraph
