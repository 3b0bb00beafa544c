#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include <tickgraph/memory/data_type.h>

namespace tickgraph {

/// The functions of element-wise ops and of kernel expressions. Files store their names.
///
/// Operands have one type, Select's Bool condition aside. Integers wrap. Div truncates; Mod takes the
/// divisor's sign and Rem the dividend's; the most negative integer over -1 wraps, and an integer divisor
/// of 0 is an error. Min and Max pass NaN on. Round goes to even. Not, And, Or and Xor are logical on Bool
/// and bitwise on integers. A shift by the type's width or more shifts everything out.
// clang-format off
enum class ScalarOp : uint8_t {
  Neg, Abs, Sign, Floor, Ceil, Round, Sqrt, Exp, Expm1, Log, Log1p,
  Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh,
  Erf, Erfc, Sigmoid, Softplus, Not, IsNan, IsInf,
  Add, Sub, Mul, Div, Mod, Rem, Pow, Atan2, Min, Max,
  Equal, Less, LessEqual, And, Or, Xor, ShiftLeft, ShiftRight,
  Select,
};
// clang-format on

/// All that is known of one function, so that a new one needs an enumerator and a row.
struct ScalarInfo {
  ScalarOp op;
  std::string_view name;
  int arity = 1;
  bool gives_bool = false;
  /// The reference on floats, and on Int64 (`apply_integer` serves the other widths and Bool). Null where it
  /// does not apply, and for Select.
  double (*real)(double, double) = nullptr;
  int64_t (*integer)(int64_t, int64_t) = nullptr;
  /// The same as an expression of `$0`, `$1` and `$2` that is valid in CUDA C++ and OpenCL C. `$T` is the
  /// operands' type (`bool` for Bool) and `$U` its unsigned twin. Operands are names or in parentheses, and
  /// may be used twice. An integer divisor is never 0 here.
  std::string_view real_source;
  std::string_view integer_source;
};

std::span<const ScalarInfo> scalar_ops();
inline const ScalarInfo& scalar_info(ScalarOp op) { return scalar_ops()[static_cast<size_t>(op)]; }
inline std::string_view to_string(ScalarOp op) { return scalar_info(op).name; }
inline bool divides(ScalarOp op) { return op == ScalarOp::Div || op == ScalarOp::Mod || op == ScalarOp::Rem; }

/// Whether the function takes operands of this type. For Select, that is the type of the two choices.
bool accepts(ScalarOp op, DataType type);
/// The reference on any integer type or Bool, for values as memory/convert.h reads and writes them.
int64_t apply_integer(ScalarOp op, DataType type, int64_t a, int64_t b);
/// The functions that the sources call. `$F` stands for whatever must precede a device function.
std::string_view scalar_helper_source();

}  // namespace tickgraph
