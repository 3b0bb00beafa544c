#include <bit>
#include <cmath>
#include <limits>

#include <tickgraph/backends/gpu/dialect.h>
#include <tickgraph/base/error.h>

namespace tickgraph::gpu {
namespace {

using enum DataType;

bool is_half(DataType type) { return type == Float16 || type == BFloat16; }

int64_t highest(DataType type) {
  return static_cast<int64_t>((uint64_t{1} << (type_info(type).bits - (is_signed(type) ? 1 : 0))) - 1);
}

int64_t lowest(DataType type) { return is_signed(type) ? -highest(type) - 1 : 0; }

std::string integer_source(DataType type, int64_t value) {
  if (type == Bool) return value != 0 ? "true" : "false";
  const bool has_literal = value != std::numeric_limits<int64_t>::min();
  return text("((", value_type(type), ")(", has_literal ? value : value + 1, has_literal ? "L))" : "L - 1))");
}

std::string real_source(DataType type, double value) {
  const auto narrow = static_cast<float>(value);
  if (!std::isfinite(type == Float64 ? value : narrow))
    return text("((", value_type(type), ")TG_FLOAT(", std::bit_cast<uint32_t>(narrow), "u))");
  std::string digits = real_text(type == Float64 ? value : narrow);
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  return text('(', digits, type == Float64 ? ")" : "f)");
}

std::string saturated(DataType from, DataType to, const std::string& x) {
  const auto bound = [&](int64_t limit) {
    return text(real_source(from, static_cast<double>(limit)), " ? ", integer_source(to, limit), " : ");
  };
  return text('(', x, " != ", x, " ? 0 : ", x, " <= ", bound(lowest(to)), x, " >= ", bound(highest(to)), '(',
              value_type(to), ')', x, ')');
}

}  // namespace

std::string_view value_type(DataType type) { return type == Bool ? "bool" : storage_type(type); }

std::string_view storage_type(DataType type) {
  switch (type) {
    case Float32: return "float";
    case Float64: return "double";
    case Int8: return "tg_int8";
    case Int16: return "short";
    case Int32: return "int";
    case Int64: return "long";
    default: break;
  }
  switch (element_size(type)) {
    case 1: return "uchar";
    case 2: return "ushort";
    case 4: return "uint";
    case 8: return "ulong";
    default: fail(ErrorCode::Internal, "a GPU kernel cannot hold ", type);
  }
}

std::string constant_source(const Expr& constant) {
  if (!is_float(constant.type)) return integer_source(constant.type, constant.integer);
  if (constant.type == Float64) return real_source(Float64, constant.real);
  return cast_source(Float32, constant.type, real_source(Float32, constant.real));
}

std::string apply_source(ScalarOp function, DataType type, std::span<const std::string> operands) {
  if (function == ScalarOp::Select)
    return text('(', operands[0], " ? ", operands[1], " : ", operands[2], ')');
  if (function == ScalarOp::Not && type == Bool) return text('!', operands[0]);
  const ScalarInfo& info = scalar_info(function);
  const std::string_view pattern = is_float(type) ? info.real_source : info.integer_source;
  if (pattern.empty()) fail(ErrorCode::Internal, function, " has no GPU form for ", type);
  std::string result = "(";
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '$') {
      result += pattern[i];
    } else if (const char name = pattern[++i]; name == 'T') {
      result += type == Bool ? "int" : value_type(type);
    } else if (name == 'U') {
      result += element_size(type) == 8 ? "ulong" : "uint";
    } else {
      result += type == Bool ? text("((int)", operands[name - '0'], ')') : operands[name - '0'];
    }
  }
  return result + ')';
}

std::string cast_source(DataType from, DataType to, const std::string& operand) {
  if (from == to) return operand;
  if (is_half(from)) return cast_source(Float32, to, text("tg_from_", from, '(', operand, ')'));
  if (is_half(to)) return text("tg_to_", to, '(', cast_source(from, Float32, operand), ')');
  if (to == Bool) return text('(', operand, " != 0)");
  if (is_float(from) && !is_float(to)) return saturated(from, to, operand);
  return text("((", value_type(to), ')', operand, ')');
}

std::string identity_source(ScalarOp function, DataType type) {
  const bool least = function == ScalarOp::Max;
  if (function == ScalarOp::Add || function == ScalarOp::Mul)
    return text("((", value_type(type), function == ScalarOp::Add ? ")0)" : ")1)");
  if (is_float(type)) return real_source(type, least ? -INFINITY : INFINITY);
  return integer_source(type, least ? lowest(type) : highest(type));
}

}  // namespace tickgraph::gpu
