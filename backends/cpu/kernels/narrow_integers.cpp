#include <algorithm>
#include <utility>

#include <tickgraph/backends/cpu/kernels/narrow_integers.h>
#include <tickgraph/program/kernel/simplify.h>

namespace tickgraph::cpu {
namespace {

using enum ScalarOp;

/// On narrow integers, these give one of the same type or a Bool.
constexpr std::array kClosedFunctions{Min,        Max,    And,   Or,   Xor,      Sign,
                                      ShiftRight, Select, Equal, Less, LessEqual};
/// These may leave a narrow type's range, so they are narrowed only if their result is then wrapped to it.
constexpr std::array kWrappingFunctions{Add, Sub, Mul, Neg, Abs, Not, ShiftLeft};

bool is_narrow_type(DataType type) {
  using enum DataType;
  return type == Int8 || type == UInt8 || type == Int16 || type == UInt16;
}

bool holds(DataType type, int64_t value) {
  const int64_t range = int64_t{1} << type_info(type).bits;
  const int64_t least = is_signed(type) ? -range / 2 : 0;
  return value >= least && value < least + range;
}

class IntegerNarrower {
 public:
  explicit IntegerNarrower(const Kernel& kernel) : kernel_(kernel) {}

  Kernel narrow() && {
    std::vector<ExprId> renumbered;
    const auto renumber = [&](ExprId& id) { id = id == kNone ? kNone : renumbered[id]; };
    for (Expr& expr : std::exchange(kernel_.exprs, {})) {
      std::ranges::for_each(expr.args, renumber);
      renumbered.push_back(rewrite(expr));
    }
    for (Store& store : kernel_.stores) {
      renumber(store.value);
      renumber(store.offset);
    }
    simplify_exprs(kernel_);
    return std::move(kernel_);
  }

 private:
  ExprId add(Expr expr) {
    kernel_.exprs.push_back(std::move(expr));
    return static_cast<ExprId>(kernel_.exprs.size() - 1);
  }

  ExprId rewrite(const Expr& expr) {
    const bool computes = expr.kind == ExprKind::Apply || expr.kind == ExprKind::Reduce;
    if (computes && std::ranges::count(kClosedFunctions, expr.function) > 0) {
      if (const ExprId result = on_narrow(expr); result != kNone) {
        return expr.type == DataType::Bool
                   ? result
                   : add({.kind = ExprKind::Cast, .type = expr.type, .args = {result, kNone, kNone}});
      }
    }
    if (expr.kind == ExprKind::Cast && is_narrow_type(expr.type)) {
      const Expr wide = kernel_.exprs[expr.args[0]];
      const bool wraps =
          wide.kind == ExprKind::Apply && std::ranges::count(kWrappingFunctions, wide.function) > 0;
      const ExprId result = wraps ? on_narrow(wide) : narrow_source(expr.args[0]);
      if (result != kNone && kernel_.exprs[result].type == expr.type) return result;
    }
    return add(expr);
  }

  /// The narrow integer that the expression widens to Int32, or kNone.
  ExprId narrow_source(ExprId id) const {
    const Expr& expr = kernel_.exprs[id];
    const bool widens = expr.kind == ExprKind::Cast && expr.type == DataType::Int32 &&
                        is_narrow_type(kernel_.exprs[expr.args[0]].type);
    return widens ? expr.args[0] : kNone;
  }

  /// The same value in a narrow type, or kNone.
  ExprId as_narrow(ExprId id, DataType type) {
    if (const ExprId source = narrow_source(id); source != kNone)
      return kernel_.exprs[source].type == type ? source : kNone;
    const int64_t value = kernel_.exprs[id].integer;
    return kernel_.exprs[id].kind == ExprKind::Constant && holds(type, value)
               ? add({.type = type, .integer = value})
               : kNone;
  }

  /// The same function of narrow integers, or kNone unless all its operands are of one such type.
  ExprId on_narrow(Expr expr) {
    const auto operands = std::span(expr.args).subspan(expr.function == Select ? 1 : 0);
    const auto first =
        std::ranges::find_if(operands, [&](ExprId id) { return id != kNone && narrow_source(id) != kNone; });
    if (first == operands.end()) return kNone;
    const DataType type = kernel_.exprs[narrow_source(*first)].type;
    for (ExprId& operand : operands) {
      if (operand == kNone) continue;
      operand = as_narrow(operand, type);
      if (operand == kNone) return kNone;
    }
    if (expr.type != DataType::Bool) expr.type = type;
    return add(std::move(expr));
  }

  Kernel kernel_;
};

}  // namespace

std::optional<Kernel> narrow_integers(const Kernel& kernel) {
  if (std::ranges::none_of(kernel.exprs, is_narrow_type, &Expr::type)) return std::nullopt;
  return IntegerNarrower(kernel).narrow();
}

}  // namespace tickgraph::cpu
