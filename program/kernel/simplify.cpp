#include <algorithm>
#include <bit>
#include <cstdlib>

#include <tickgraph/program/kernel/simplify.h>

namespace tickgraph {
namespace {

/// The other operand if `expr` adds or subtracts a constant +0, and otherwise kNone.
ExprId without_zero(const Kernel& kernel, const Expr& expr, ScalarOp function) {
  if (expr.kind != ExprKind::Apply || expr.function != function || !is_float(expr.type)) return kNone;
  const Expr& term = kernel.exprs[expr.args[1]];
  return term.kind == ExprKind::Constant && std::bit_cast<uint64_t>(term.real) == 0 ? expr.args[0] : kNone;
}

/// Keeps the expressions for which `replacement(id, expr)` is kNone. It sees `expr` with its arguments
/// renumbered, and may instead name a kept expression, or kDrop.
constexpr ExprId kDrop = -2;
template <class Replacement>
void rewrite_exprs(Kernel& kernel, const Replacement& replacement) {
  std::vector<Expr> old = std::move(kernel.exprs);
  kernel.exprs.clear();
  std::vector<ExprId> renumbered(old.size());
  const auto renumber = [&](ExprId& id) { id = id == kNone ? kNone : renumbered[id]; };
  for (size_t id = 0; id < old.size(); ++id) {
    std::ranges::for_each(old[id].args, renumber);
    renumbered[id] = replacement(id, old[id]);
    if (renumbered[id] != kNone) continue;
    renumbered[id] = static_cast<ExprId>(kernel.exprs.size());
    kernel.exprs.push_back(std::move(old[id]));
  }
  for (Store& store : kernel.stores) {
    renumber(store.value);
    renumber(store.offset);
  }
}

/// How far apart in memory neighbours along an axis are, by the first access that moves along it.
int64_t spacing(const Kernel& kernel, size_t axis) {
  int64_t found = 0;
  for_each_affine(kernel, [&](const Affine& at) {
    if (found == 0) found = std::abs(at.strides[axis].hint());
  });
  return found;
}

}  // namespace

bool same(const Affine& a, const Affine& b) { return a.offset.same(b.offset) && same(a.strides, b.strides); }

bool same(const Expr& a, const Expr& b) {
  return a.kind == b.kind && a.args == b.args && a.function == b.function && a.type == b.type &&
         a.buffer == b.buffer && a.integer == b.integer &&
         std::bit_cast<uint64_t>(a.real) == std::bit_cast<uint64_t>(b.real) && same(a.at, b.at);
}

bool can_fail(const Kernel& kernel, const Expr& expr) {
  if (expr.kind != ExprKind::Apply || !divides(expr.function) || is_float(expr.type))
    return expr.kind == ExprKind::Check;
  const Expr& divisor = kernel.exprs[expr.args[1]];
  return divisor.kind != ExprKind::Constant || divisor.integer == 0;
}

std::vector<ExprId> unused_checks(const Kernel& kernel) {
  std::vector<ExprId> checks;
  for (ExprId id = 0; id < std::ssize(kernel.exprs); ++id) {
    const Expr& expr = kernel.exprs[id];
    for (const ExprId arg : expr.args) std::erase(checks, arg);
    if (can_fail(kernel, expr)) checks.push_back(id);
  }
  for (const Store& store : kernel.stores) {
    std::erase(checks, store.value);
    std::erase(checks, store.offset);
  }
  return checks;
}

void remap_axes(Kernel& kernel, std::span<const AxisSource> sources, Dims extents, size_t inner_rank) {
  Dims strides;
  for_each_affine(kernel, [&](Affine& at) {
    strides.clear();
    for (const AxisSource& source : sources)
      strides.push_back(source.axis == kNone ? 0 : at.strides[source.axis] * source.scale);
    at.strides = strides;
  });
  kernel.extents = std::move(extents);
  kernel.inner_rank = inner_rank;
}

void simplify_axes(Kernel& kernel) {
  const auto is_inner = [&](size_t axis) { return axis >= kernel.outer_rank(); };
  std::vector<size_t> order;
  for (size_t axis = 0; axis < kernel.extents.size(); ++axis) {
    if (!kernel.extents[axis].same(1)) order.push_back(axis);
  }
  std::ranges::sort(order, {},
                    [&](size_t axis) { return std::tuple(is_inner(axis), -spacing(kernel, axis), axis); });

  std::vector<AxisSource> sources;
  Dims extents;
  size_t inner_rank = 0;
  for (const size_t axis : order) {
    bool merges = !sources.empty() && is_inner(sources.back().axis) == is_inner(axis);
    for_each_affine(kernel, [&](const Affine& at) {
      merges = merges && at.strides[sources.back().axis].same(at.strides[axis] * kernel.extents[axis]);
    });
    if (merges) {
      sources.back().axis = static_cast<int32_t>(axis);
      extents.back() *= kernel.extents[axis];
    } else {
      sources.push_back({static_cast<int32_t>(axis)});
      extents.push_back(kernel.extents[axis]);
      inner_rank += is_inner(axis) ? 1 : 0;
    }
  }
  const bool loses_rows = inner_rank == 0 && kernel.inner_rank > 0;
  remap_axes(kernel, sources, std::move(extents), inner_rank);
  if (loses_rows)
    rewrite_exprs(kernel, [](size_t, const Expr& expr) {
      return expr.kind == ExprKind::Reduce ? expr.args[0] : kNone;
    });
}

void simplify_exprs(Kernel& kernel) {
  rewrite_exprs(kernel, [&](size_t, Expr& expr) {
    // Zero points are often 0. Adding one changes only the sign of a zero, which an integer lacks.
    if (const ExprId rest = without_zero(kernel, expr, ScalarOp::Sub); rest != kNone) return rest;
    if (expr.kind == ExprKind::Cast && is_integer(expr.type)) {
      const ExprId rest = without_zero(kernel, kernel.exprs[expr.args[0]], ScalarOp::Add);
      if (rest != kNone) expr.args[0] = rest;
    }
    const auto twin = std::ranges::find_if(kernel.exprs, [&](const Expr& kept) { return same(kept, expr); });
    return twin == kernel.exprs.end() ? kNone : static_cast<ExprId>(twin - kernel.exprs.begin());
  });

  std::vector<bool> used(kernel.exprs.size());
  const auto use = [&](ExprId id) {
    if (id != kNone) used[id] = true;
  };
  for (const Store& store : kernel.stores) {
    use(store.value);
    use(store.offset);
  }
  bool reduces = false;
  for (size_t id = used.size(); id-- > 0;) {
    const Expr& expr = kernel.exprs[id];
    used[id] = used[id] || can_fail(kernel, expr);
    if (used[id]) std::ranges::for_each(expr.args, use);
    reduces = reduces || (used[id] && expr.kind == ExprKind::Reduce);
  }
  // A row's stores would race without the row, so a Reduce stays, unused, if it is the last one.
  if (kernel.inner_rank > 0 && !reduces) return;
  rewrite_exprs(kernel, [&](size_t id, const Expr&) { return used[id] ? kNone : kDrop; });
}

const Expr* copied_load(const Kernel& kernel) {
  const bool copies =
      kernel.exprs.size() == 1 && kernel.exprs.front().kind == ExprKind::Load && kernel.stores.size() == 1;
  return copies ? &kernel.exprs.front() : nullptr;
}

}  // namespace tickgraph
