#include <algorithm>
#include <array>
#include <cmath>

#include <tickgraph/base/error.h>
#include <tickgraph/graph/ops/math/scalar.h>

namespace tickgraph {
namespace {

using Real = double;
using Int = int64_t;

uint64_t bits(Int value) { return static_cast<uint64_t>(value); }
Int wrap(uint64_t value) { return static_cast<Int>(value); }

Int divisor(Int value) {
  if (value == 0) fail(ErrorCode::RunFailed, "integer division by zero");
  return value;
}

Int remainder_of(Int a, Int b) { return b == -1 ? 0 : a % divisor(b); }

template <class T>
T with_sign_of_divisor(T remainder, T b) {
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

Real floored_remainder(Real a, Real b) { return std::copysign(with_sign_of_divisor(std::fmod(a, b), b), b); }

Int unsigned_power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) result *= base;
  }
  return wrap(result);
}

// A negative power truncates to 0, but for those of 1 and -1.
Int power(Int a, Int b) { return b < 0 && a != 1 && a != -1 ? 0 : unsigned_power(bits(a), bits(b)); }

constexpr std::string_view kHelperSource = R"($F long integer_power(long a, long b) {
  if (b < 0 && a != 1 && a != -1) return 0;
  unsigned long base = (unsigned long)a, result = 1;
  for (unsigned long exponent = (unsigned long)b; exponent != 0; exponent >>= 1, base *= base) {
    if (exponent & 1) result *= base;
  }
  return (long)result;
}
// A device's pow may miss by a few last digits, which a cast would turn from 3 into 2. Below 2^64, only an
// exponent in steps of 1/32 can lead from one whole number to another.
#define TG_POWER(T, error) $F T power_of_##T(T a, T b) { \
  const T rough = pow(a, b), whole = rint(rough); \
  return a == rint(a) && 32 * b == rint(32 * b) && fabs(rough - whole) <= error * fabs(whole) ? whole : rough; \
}
TG_POWER(float, 4.8e-7f)
#if defined(__CUDACC__) || defined(cl_khr_fp64)
TG_POWER(double, 8.9e-16)
#endif
)";

template <Real (*Function)(Real)>
constexpr ScalarInfo real_function(ScalarOp op, std::string_view name, std::string_view source) {
  return {op, name, 1, false, [](Real a, Real) { return Function(a); }, nullptr, source};
}

template <Real (*Function)(Real)>
constexpr ScalarInfo rounding(ScalarOp op, std::string_view name, std::string_view source) {
  ScalarInfo info = real_function<Function>(op, name, source);
  info.integer = [](Int a, Int) { return a; };
  info.integer_source = "$0";
  return info;
}

Real sigmoid(Real a) { return 1 / (1 + std::exp(-a)); }
Real softplus(Real a) { return std::fmax(a, 0) + std::log1p(std::exp(-std::fabs(a))); }

using enum ScalarOp;

// clang-format off
constexpr std::array kScalarOps = std::to_array<ScalarInfo>({
    {Neg, "Neg", 1, false, [](Real a, Real) { return -a; }, [](Int a, Int) { return wrap(0 - bits(a)); },
     "(-$0)", "($T)(($U)0 - ($U)$0)"},
    {Abs, "Abs", 1, false, [](Real a, Real) { return std::fabs(a); },
     [](Int a, Int) { return a < 0 ? wrap(0 - bits(a)) : a; },
     "fabs($0)", "($0 < 0 ? ($T)(($U)0 - ($U)$0) : $0)"},
    {Sign, "Sign", 1, false, [](Real a, Real) { return a > 0 ? 1 : a < 0 ? -1 : a; },
     [](Int a, Int) -> Int { return a > 0 ? 1 : a < 0 ? -1 : 0; },
     "($0 > 0 ? ($T)1 : $0 < 0 ? ($T)-1 : $0)", "($T)($0 > 0 ? 1 : $0 < 0 ? -1 : 0)"},
    rounding<std::floor>(Floor, "Floor", "floor($0)"),
    rounding<std::ceil>(Ceil, "Ceil", "ceil($0)"),
    rounding<std::rint>(Round, "Round", "rint($0)"),
    real_function<std::sqrt>(Sqrt, "Sqrt", "sqrt($0)"),
    real_function<std::exp>(Exp, "Exp", "exp($0)"),
    real_function<std::expm1>(Expm1, "Expm1", "expm1($0)"),
    real_function<std::log>(Log, "Log", "log($0)"),
    real_function<std::log1p>(Log1p, "Log1p", "log1p($0)"),
    real_function<std::sin>(Sin, "Sin", "sin($0)"),
    real_function<std::cos>(Cos, "Cos", "cos($0)"),
    real_function<std::tan>(Tan, "Tan", "tan($0)"),
    real_function<std::asin>(Asin, "Asin", "asin($0)"),
    real_function<std::acos>(Acos, "Acos", "acos($0)"),
    real_function<std::atan>(Atan, "Atan", "atan($0)"),
    real_function<std::sinh>(Sinh, "Sinh", "sinh($0)"),
    real_function<std::cosh>(Cosh, "Cosh", "cosh($0)"),
    real_function<std::tanh>(Tanh, "Tanh", "tanh($0)"),
    real_function<std::asinh>(Asinh, "Asinh", "asinh($0)"),
    real_function<std::acosh>(Acosh, "Acosh", "acosh($0)"),
    real_function<std::atanh>(Atanh, "Atanh", "atanh($0)"),
    real_function<std::erf>(Erf, "Erf", "erf($0)"),
    real_function<std::erfc>(Erfc, "Erfc", "erfc($0)"),
    real_function<sigmoid>(Sigmoid, "Sigmoid", "(($T)1 / (($T)1 + exp(-$0)))"),
    real_function<softplus>(Softplus, "Softplus", "(fmax($0, ($T)0) + log1p(exp(-fabs($0))))"),
    {Not, "Not", 1, false, nullptr, [](Int a, Int) { return ~a; }, "", "($T)($0 ^ ($T)-1)"},
    {IsNan, "IsNan", 1, true, [](Real a, Real) -> Real { return std::isnan(a); },
     [](Int, Int) -> Int { return 0; }, "(isnan($0) != 0)", "false"},
    {IsInf, "IsInf", 1, true, [](Real a, Real) -> Real { return std::isinf(a); },
     [](Int, Int) -> Int { return 0; }, "(isinf($0) != 0)", "false"},
    {Add, "Add", 2, false, [](Real a, Real b) { return a + b; },
     [](Int a, Int b) { return wrap(bits(a) + bits(b)); }, "($0 + $1)", "($T)(($U)$0 + ($U)$1)"},
    {Sub, "Sub", 2, false, [](Real a, Real b) { return a - b; },
     [](Int a, Int b) { return wrap(bits(a) - bits(b)); }, "($0 - $1)", "($T)(($U)$0 - ($U)$1)"},
    {Mul, "Mul", 2, false, [](Real a, Real b) { return a * b; },
     [](Int a, Int b) { return wrap(bits(a) * bits(b)); }, "($0 * $1)", "($T)(($U)$0 * ($U)$1)"},
    {Div, "Div", 2, false, [](Real a, Real b) { return a / b; },
     [](Int a, Int b) { return b == -1 ? wrap(0 - bits(a)) : a / divisor(b); },
     "($0 / $1)", "($1 == -1 ? ($T)(($U)0 - ($U)$0) : $0 / $1)"},
    {Mod, "Mod", 2, false, floored_remainder,
     [](Int a, Int b) { return with_sign_of_divisor(remainder_of(a, b), b); },
     "copysign(fmod($0, $1) != 0 && (fmod($0, $1) < 0) != ($1 < 0) ? fmod($0, $1) + $1 : fmod($0, $1), $1)",
     "($1 == -1 ? ($T)0 : $0 % $1 != 0 && ($0 < 0) != ($1 < 0) ? $0 % $1 + $1 : $0 % $1)"},
    {Rem, "Rem", 2, false, [](Real a, Real b) { return std::fmod(a, b); }, remainder_of,
     "fmod($0, $1)", "($1 == -1 ? ($T)0 : $0 % $1)"},
    {Pow, "Pow", 2, false, [](Real a, Real b) { return std::pow(a, b); }, power,
     "power_of_$T($0, $1)", "($T)integer_power($0, $1)"},
    {Atan2, "Atan2", 2, false, [](Real a, Real b) { return std::atan2(a, b); }, nullptr, "atan2($0, $1)"},
    {Min, "Min", 2, false, [](Real a, Real b) { return a < b || std::isnan(a) ? a : b; },
     [](Int a, Int b) { return std::min(a, b); }, "($0 < $1 || $0 != $0 ? $0 : $1)", "($0 < $1 ? $0 : $1)"},
    {Max, "Max", 2, false, [](Real a, Real b) { return a > b || std::isnan(a) ? a : b; },
     [](Int a, Int b) { return std::max(a, b); }, "($0 > $1 || $0 != $0 ? $0 : $1)", "($0 > $1 ? $0 : $1)"},
    {Equal, "Equal", 2, true, [](Real a, Real b) -> Real { return a == b; },
     [](Int a, Int b) -> Int { return a == b; }, "($0 == $1)", "($0 == $1)"},
    {Less, "Less", 2, true, [](Real a, Real b) -> Real { return a < b; },
     [](Int a, Int b) -> Int { return a < b; }, "($0 < $1)", "($0 < $1)"},
    {LessEqual, "LessEqual", 2, true, [](Real a, Real b) -> Real { return a <= b; },
     [](Int a, Int b) -> Int { return a <= b; }, "($0 <= $1)", "($0 <= $1)"},
    {And, "And", 2, false, nullptr, [](Int a, Int b) { return a & b; }, "", "($T)($0 & $1)"},
    {Or, "Or", 2, false, nullptr, [](Int a, Int b) { return a | b; }, "", "($T)($0 | $1)"},
    {Xor, "Xor", 2, false, nullptr, [](Int a, Int b) { return a ^ b; }, "", "($T)($0 ^ $1)"},
    {ShiftLeft, "ShiftLeft", 2, false, nullptr, [](Int a, Int b) { return bits(b) < 64 ? wrap(bits(a) << b) : 0; },
     "", "(($U)$1 < 8 * sizeof($T) ? ($T)(($U)$0 << $1) : ($T)0)"},
    {ShiftRight, "ShiftRight", 2, false, nullptr, [](Int a, Int b) { return a >> (bits(b) < 64 ? b : 63); },
     "", "($0 >> (($U)$1 < 8 * sizeof($T) ? $1 : ($T)(8 * sizeof($T) - 1)))"},
    {Select, "Select", 3, false, nullptr, nullptr, "($0 ? $1 : $2)", "($0 ? $1 : $2)"},
});
// clang-format on

static_assert(
    [] {
      size_t index = 0;
      for (const ScalarInfo& info : kScalarOps) {
        if (static_cast<size_t>(info.op) != index++) return false;
      }
      return kScalarOps.back().op == Select;
    }(),
    "the rows must follow the enumerators");

// Int64 holds every other integer type's values, so only UInt64 needs functions of its own.
Int apply_unsigned(ScalarOp op, Int a, Int b) {
  switch (op) {
    case Abs: return a;
    case Sign: return a != 0;
    case Div: return wrap(bits(a) / bits(divisor(b)));
    case Mod:
    case Rem: return wrap(bits(a) % bits(divisor(b)));
    case Pow: return unsigned_power(bits(a), bits(b));
    case Min: return bits(a) < bits(b) ? a : b;
    case Max: return bits(a) > bits(b) ? a : b;
    case Less: return bits(a) < bits(b);
    case LessEqual: return bits(a) <= bits(b);
    case ShiftRight: return bits(b) < 64 ? wrap(bits(a) >> b) : 0;
    default: return scalar_info(op).integer(a, b);
  }
}

}  // namespace

std::span<const ScalarInfo> scalar_ops() { return kScalarOps; }

std::string_view scalar_helper_source() { return kHelperSource; }

bool accepts(ScalarOp op, DataType type) {
  if (op == Select || op == Equal) return true;
  if (is_float(type)) return scalar_info(op).real != nullptr;
  if (is_integer(type)) return scalar_info(op).integer != nullptr;
  constexpr std::array kOnBool{Not, And, Or, Xor, Min, Max, Less, LessEqual};
  return type == DataType::Bool && std::ranges::find(kOnBool, op) != kOnBool.end();
}

int64_t apply_integer(ScalarOp op, DataType type, int64_t a, int64_t b) {
  if (type == DataType::UInt64) return apply_unsigned(op, a, b);
  if (type == DataType::Bool && op == Not) return a == 0;
  return scalar_info(op).integer(a, b);
}

}  // namespace tickgraph
