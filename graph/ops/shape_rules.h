#pragma once

#include <tickgraph/graph/op.h>

/// Pieces that many shape rules share. Each throws RunFailed, saying what it expected and what came.
namespace tickgraph {

/// A negative axis counts from the end.
size_t resolve_axis(int64_t axis, size_t rank);
/// Also refuses an axis that is named twice. The order is kept.
std::vector<size_t> resolve_axes(std::span<const int64_t> axes, size_t rank);
/// NumPy's broadcasting. Of two equal sizes it keeps the constant one.
Dims broadcast_shapes(const Dims& a, const Dims& b);
/// The size that `a` and `b` share, the constant one if there is one. `what` names them in the message.
Dim equal_size(const Dim& a, const Dim& b, std::string_view what);

/// `role` names the operand in the message, as "the bias" does.
void expect_float(const Operand& operand, std::string_view role);
void expect_integer(const Operand& operand, std::string_view role);
/// A float or an integer.
void expect_number(const Operand& operand, std::string_view role);
void expect_type(const Operand& operand, DataType type, std::string_view role);
void expect_shape(const Operand& operand, const Dims& shape, std::string_view role);
void expect_rank_at_least(const Operand& operand, size_t rank, std::string_view role);
void expect_one_element(const Operand& operand, std::string_view role);

}  // namespace tickgraph
