#include <tickgraph/graph/ops/shape_rules.h>

namespace tickgraph {
namespace {

Dim simpler(const Dim& a, const Dim& b) { return b.is_constant() ? b : a; }

// The hints choose the one comparison to make, so that it records no needless guard.
std::optional<Dim> broadcast_size(const Dim& a, const Dim& b) {
  if (a.same(b) || b.same(1)) return a;
  if (a.same(1)) return b;
  if (a.hint() == b.hint() && a == b) return simpler(a, b);
  if (a.hint() == 1 && a == 1) return b;
  if (b.hint() == 1 && b == 1) return a;
  // The failure, too, holds only for inputs that compare alike.
  static_cast<void>(a == b || a == 1 || b == 1);
  return std::nullopt;
}

void expect(bool holds, const Operand& operand, std::string_view role, std::string_view expected) {
  if (!holds) fail(ErrorCode::RunFailed, "expected ", role, " to ", expected, ", got ", operand);
}

}  // namespace

size_t resolve_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) {
    fail(ErrorCode::RunFailed, "axis ", axis, " is out of range for a tensor of rank ", rank);
  }
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

std::vector<size_t> resolve_axes(std::span<const int64_t> axes, size_t rank) {
  std::vector<size_t> resolved;
  std::vector<bool> seen(rank);
  for (const int64_t axis : axes) {
    resolved.push_back(resolve_axis(axis, rank));
    if (seen[resolved.back()]) fail(ErrorCode::RunFailed, "axis ", resolved.back(), " is named twice");
    seen[resolved.back()] = true;
  }
  return resolved;
}

Dims broadcast_shapes(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const std::optional<Dim> size = broadcast_size(a[a.size() - back], b[b.size() - back]);
    if (!size) fail(ErrorCode::RunFailed, "the shapes ", a, " and ", b, " do not broadcast");
    result[result.size() - back] = *size;
  }
  return result;
}

Dim equal_size(const Dim& a, const Dim& b, std::string_view what) {
  if (a != b) fail(ErrorCode::RunFailed, "expected ", what, " to be equal, got ", a, " and ", b);
  return simpler(a, b);
}

void expect_float(const Operand& operand, std::string_view role) {
  expect(is_float(operand.type), operand, role, "hold floats");
}

void expect_integer(const Operand& operand, std::string_view role) {
  expect(is_integer(operand.type), operand, role, "hold integers");
}

void expect_number(const Operand& operand, std::string_view role) {
  expect(is_float(operand.type) || is_integer(operand.type), operand, role, "hold numbers");
}

void expect_type(const Operand& operand, DataType type, std::string_view role) {
  if (operand.type != type) expect(false, operand, role, text("be of type ", type));
}

void expect_shape(const Operand& operand, const Dims& shape, std::string_view role) {
  if (operand.shape != shape) expect(false, operand, role, text("have the shape ", shape));
}

void expect_rank_at_least(const Operand& operand, size_t rank, std::string_view role) {
  if (operand.rank() < rank) expect(false, operand, role, text("have a rank of at least ", rank));
}

void expect_one_element(const Operand& operand, std::string_view role) {
  const bool one = std::ranges::all_of(operand.shape, [](const Dim& size) { return size == 1; });
  expect(one, operand, role, "have one element");
}

}  // namespace tickgraph
