#pragma once

#include <optional>

#include <tickgraph/program/plan.h>

/// What the kernel IR spells with several expressions, and one instruction can do.
namespace tickgraph::cpu {

inline bool applies(const Expr& expr, ScalarOp function) {
  return expr.kind == ExprKind::Apply && expr.function == function;
}

/// For an And that clears just the copies of the sign that a ShiftRight brought in: that ShiftRight.
/// Otherwise kNone.
ExprId match_logical_shift(const Kernel& kernel, const Expr& expr);

/// For an And that widens the bits of an Int32 as a UInt32: that Int32. Otherwise kNone.
ExprId match_unsigned_widening(const Kernel& kernel, const Expr& expr);

/// For a Select that converts a float to the bits of an unsigned word: that float. Otherwise kNone.
ExprId match_float_to_unsigned(const Kernel& kernel, const Expr& expr);

/// For a Select that ends a division of UInt64s: a Div or a Rem of those two words.
std::optional<Expr> match_unsigned_division(const Kernel& kernel, const Expr& expr);

/// For a Check of a byte that is sure to give the byte's bits, as an index into a table: that byte. Otherwise
/// kNone.
ExprId match_byte_index(const Kernel& kernel, const Expr& expr);

/// The byte that the expression converts to Float32 by way of Int32, or kNone.
ExprId match_byte_to_float(const Kernel& kernel, ExprId id);

/// For a Mul that ends `x * (erf(x / sqrt(2)) + 1) / 2` in Float32, in any order of its factors: that x.
/// Otherwise kNone.
ExprId match_gelu(const Kernel& kernel, const Expr& expr);

/// The first or the last position in a row whose element equals `wanted` or is NaN.
struct RowSearch {
  ExprId element = kNone;
  ExprId wanted = kNone;
  /// The Index that counts along the row from 0.
  ExprId position = kNone;
};

/// For a Reduce as ArgReduce makes it: the least or greatest Int32 position, where those that are not
/// wanted give INT32_MAX or -1.
std::optional<RowSearch> match_row_search(const Kernel& kernel, const Sizes& sizes, const Expr& reduce);

}  // namespace tickgraph::cpu
