#include <numbers>

#include <tickgraph/backends/cpu/kernels/idioms.h>

namespace tickgraph::cpu {
namespace {

bool is_integer_constant(const Expr& expr, int64_t value) {
  return expr.kind == ExprKind::Constant && expr.integer == value;
}

bool is_float32_constant(const Expr& expr, double value) {
  return expr.kind == ExprKind::Constant && expr.type == DataType::Float32 &&
         static_cast<float>(expr.real) == static_cast<float>(value);
}

/// What a Cast to that type converts. kNone for any other expression, and for kNone.
ExprId cast_operand(const Kernel& kernel, ExprId id, DataType type) {
  const bool is_cast =
      id != kNone && kernel.exprs[id].kind == ExprKind::Cast && kernel.exprs[id].type == type;
  return is_cast ? kernel.exprs[id].args[0] : kNone;
}

}  // namespace

ExprId match_logical_shift(const Kernel& kernel, const Expr& expr) {
  using enum ScalarOp;
  const auto arg = [&](const Expr& of, size_t index) -> const Expr& { return kernel.exprs[of.args[index]]; };
  const bool is_word = expr.type == DataType::Int32 || expr.type == DataType::Int64;
  if (!is_word || !applies(expr, And) || !applies(arg(expr, 0), ShiftRight)) return kNone;
  const int64_t sign = expr.type == DataType::Int32 ? 31 : 63;
  const int64_t largest = INT64_MAX >> (63 - sign);
  const ExprId count = arg(expr, 0).args[1];
  const Expr& mask = arg(expr, 1);
  if (const Expr& fixed = kernel.exprs[count];
      fixed.kind == ExprKind::Constant && mask.kind == ExprKind::Constant) {
    const bool fits =
        fixed.integer >= 1 && fixed.integer <= sign && mask.integer == largest >> (fixed.integer - 1);
    return fits ? expr.args[0] : kNone;
  }
  // The mask is (1 << (sign - count)) | (largest >> count).
  if (!applies(mask, Or)) return kNone;
  const auto takes = [&](const Expr& call, ScalarOp function, int64_t first) {
    return applies(call, function) && is_integer_constant(arg(call, 0), first);
  };
  const Expr& top = arg(mask, 0);
  const Expr& rest = arg(mask, 1);
  const bool fits = takes(top, ShiftLeft, 1) && takes(arg(top, 1), Sub, sign) &&
                    arg(top, 1).args[1] == count && takes(rest, ShiftRight, largest) && rest.args[1] == count;
  return fits ? expr.args[0] : kNone;
}

ExprId match_unsigned_widening(const Kernel& kernel, const Expr& expr) {
  if (!applies(expr, ScalarOp::And) || !is_integer_constant(kernel.exprs[expr.args[1]], UINT32_MAX))
    return kNone;
  const ExprId word = cast_operand(kernel, expr.args[0], DataType::Int64);
  return word != kNone && kernel.exprs[word].type == DataType::Int32 ? word : kNone;
}

ExprId match_float_to_unsigned(const Kernel& kernel, const Expr& expr) {
  using enum ScalarOp;
  const auto arg = [&](const Expr& of, size_t index) -> const Expr& { return kernel.exprs[of.args[index]]; };
  const bool is_word = expr.type == DataType::Int32 || expr.type == DataType::Int64;
  if (!is_word || !applies(expr, Select) || !applies(arg(expr, 0), LessEqual) || !applies(arg(expr, 1), Xor))
    return kNone;
  // It is `half <= x ? word(x - half) ^ sign : word(max(x, 0))`.
  const int64_t sign = expr.type == DataType::Int32 ? INT32_MIN : INT64_MIN;
  const double half = -static_cast<double>(sign);
  const ExprId x = arg(expr, 0).args[1];
  const auto is_real = [](const Expr& number, double value) {
    return number.kind == ExprKind::Constant && is_float(number.type) && number.real == value;
  };
  const auto truncates = [&](const Expr& word, ScalarOp function, double second) {
    return word.kind == ExprKind::Cast && applies(arg(word, 0), function) && arg(word, 0).args[0] == x &&
           is_real(arg(arg(word, 0), 1), second);
  };
  const bool fits = is_real(arg(arg(expr, 0), 0), half) && truncates(arg(arg(expr, 1), 0), Sub, half) &&
                    is_integer_constant(arg(arg(expr, 1), 1), sign) && truncates(arg(expr, 2), Max, 0);
  return fits ? x : kNone;
}

std::optional<Expr> match_unsigned_division(const Kernel& kernel, const Expr& expr) {
  using enum ScalarOp;
  // An argument of a call of that function, and otherwise kNone.
  const auto arg = [&](ExprId id, ScalarOp function, size_t index) {
    return id != kNone && applies(kernel.exprs[id], function) ? kernel.exprs[id].args[index] : kNone;
  };
  const auto is = [&](ExprId id, int64_t value) {
    return id != kNone && is_integer_constant(kernel.exprs[id], value);
  };
  const auto unflipped = [&](ExprId id) { return is(arg(id, Xor, 1), INT64_MIN) ? arg(id, Xor, 0) : kNone; };
  if (expr.type != DataType::Int64 || !applies(expr, Select)) return std::nullopt;
  // It corrects `quotient = b < 0 ? 0 : half + half`, or its rest, if the rest is at least b.
  const ExprId b = unflipped(arg(expr.args[0], LessEqual, 0));
  const ExprId rest = unflipped(arg(expr.args[0], LessEqual, 1));
  const ExprId a = arg(rest, Sub, 0);
  const ExprId product = arg(rest, Sub, 1);
  const ExprId quotient = arg(product, Mul, 0);
  const ExprId is_large = arg(quotient, Select, 0);
  const ExprId twice = arg(quotient, Select, 2);
  const ExprId half = arg(twice, Add, 0);
  if (b == kNone || arg(half, Div, 1) != b) return std::nullopt;
  const ExprId shift = match_logical_shift(kernel, kernel.exprs[arg(half, Div, 0)]);
  const bool estimates = arg(shift, ShiftRight, 0) == a && is(arg(shift, ShiftRight, 1), 1) &&
                         arg(twice, Add, 1) == half && arg(is_large, Less, 0) == b &&
                         is(arg(is_large, Less, 1), 0) && is(arg(quotient, Select, 1), 0) &&
                         arg(product, Mul, 1) == b;
  const ExprId corrected = expr.args[1];
  const bool is_quotient =
      expr.args[2] == quotient && arg(corrected, Add, 0) == quotient && is(arg(corrected, Add, 1), 1);
  const bool is_rest = expr.args[2] == rest && arg(corrected, Sub, 0) == rest && arg(corrected, Sub, 1) == b;
  if (!estimates || (!is_quotient && !is_rest)) return std::nullopt;
  Expr division = kernel.exprs[half];
  division.function = is_quotient ? Div : Rem;
  division.args[0] = a;
  return division;
}

ExprId match_byte_index(const Kernel& kernel, const Expr& expr) {
  if (expr.kind != ExprKind::Check) return kNone;
  const ExprId byte =
      cast_operand(kernel, cast_operand(kernel, expr.args[0], DataType::Int64), DataType::Int32);
  const Expr& size = kernel.exprs[expr.args[1]];
  if (byte == kNone || size.kind != ExprKind::Constant) return kNone;
  // A negative byte counts from the end.
  const DataType type = kernel.exprs[byte].type;
  return (type == DataType::UInt8 && size.integer >= 256) || (type == DataType::Int8 && size.integer == 256)
             ? byte
             : kNone;
}

ExprId match_byte_to_float(const Kernel& kernel, ExprId id) {
  const ExprId byte = cast_operand(kernel, cast_operand(kernel, id, DataType::Float32), DataType::Int32);
  const DataType type = byte != kNone ? kernel.exprs[byte].type : DataType::Undefined;
  return type == DataType::Int8 || type == DataType::UInt8 ? byte : kNone;
}

ExprId match_gelu(const Kernel& kernel, const Expr& expr) {
  using enum ScalarOp;
  // What a call of that function combines with that constant, and otherwise kNone.
  const auto operand = [&](ExprId id, ScalarOp function, double value) {
    if (id == kNone || !applies(kernel.exprs[id], function)) return kNone;
    const auto& args = kernel.exprs[id].args;
    if (is_float32_constant(kernel.exprs[args[1]], value)) return args[0];
    return function != Div && is_float32_constant(kernel.exprs[args[0]], value) ? args[1] : kNone;
  };
  const auto gated = [&](ExprId gate) {
    const ExprId erf = operand(gate, Add, 1);
    if (erf == kNone || !applies(kernel.exprs[erf], Erf)) return kNone;
    const ExprId scaled = kernel.exprs[erf].args[0];
    const ExprId x = operand(scaled, Div, std::numbers::sqrt2);
    return x != kNone ? x : operand(scaled, Mul, std::numbers::sqrt2 / 2);
  };
  for (int side = 0; side < 2 && applies(expr, Mul); ++side) {
    const Expr& inner = kernel.exprs[expr.args[side]];
    if (!applies(inner, Mul)) continue;
    std::array factors{inner.args[0], inner.args[1], expr.args[1 - side]};
    std::ranges::sort(factors);
    do {
      if (gated(factors[0]) == factors[1] && is_float32_constant(kernel.exprs[factors[2]], 0.5))
        return factors[1];
    } while (std::ranges::next_permutation(factors).found);
  }
  return kNone;
}

std::optional<RowSearch> match_row_search(const Kernel& kernel, const Sizes& sizes, const Expr& reduce) {
  using enum ScalarOp;
  const auto arg = [&](const Expr& of, size_t index) -> const Expr& { return kernel.exprs[of.args[index]]; };
  const auto selects_if_equal = [&](const Expr& expr) {
    return applies(expr, Select) && applies(arg(expr, 0), Equal);
  };
  const Expr& candidate = arg(reduce, 0);
  if (reduce.type != DataType::Int32 || (reduce.function != Min && reduce.function != Max) ||
      kernel.inner_rank != 1 || sizes(kernel.extents.back()) >= INT32_MAX || !selects_if_equal(candidate) ||
      arg(candidate, 1).kind != ExprKind::Cast)
    return std::nullopt;
  const RowSearch search{arg(candidate, 0).args[0], arg(candidate, 0).args[1], arg(candidate, 1).args[0]};
  const Expr& index = kernel.exprs[search.position];
  const auto is_zero = [](const Dim& stride) { return stride.same(0); };
  if (index.kind != ExprKind::Index || !index.at.offset.same(0) || !index.at.strides.back().same(1) ||
      !std::ranges::all_of(std::span(index.at.strides).first(kernel.outer_rank()), is_zero))
    return std::nullopt;

  const Expr* otherwise = &arg(candidate, 2);
  if (is_float(kernel.exprs[search.element].type)) {
    const bool takes_nan = selects_if_equal(*otherwise) && arg(*otherwise, 0).args[0] == search.element &&
                           arg(*otherwise, 0).args[1] == search.element &&
                           otherwise->args[2] == candidate.args[1];
    if (!takes_nan) return std::nullopt;
    otherwise = &arg(*otherwise, 1);
  }
  return is_integer_constant(*otherwise, reduce.function == Min ? INT32_MAX : -1) ? std::optional(search)
                                                                                  : std::nullopt;
}

}  // namespace tickgraph::cpu
