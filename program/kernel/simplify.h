#pragma once

#include <tickgraph/program/kernel/kernel.h>

namespace tickgraph {

/// Calls `visit` with each Affine of a kernel, which may be const.
template <class AnyKernel, class Visit>
void for_each_affine(AnyKernel& kernel, const Visit& visit) {
  for (auto& store : kernel.stores) visit(store.at);
  for (auto& expr : kernel.exprs) {
    if (expr.kind == ExprKind::Load || expr.kind == ExprKind::Index) visit(expr.at);
  }
}

bool same(const Affine& a, const Affine& b);
/// Whichever nodes their failures would be blamed on.
bool same(const Expr& a, const Expr& b);
/// Whether the expression is a Check, or an integer division by something that may be 0.
bool can_fail(const Kernel& kernel, const Expr& expr);
/// Those that can fail and that nothing uses. A back end must still evaluate them.
std::vector<ExprId> unused_checks(const Kernel& kernel);

/// A new axis, one step along which is `scale` steps along an old axis, or none if that is kNone.
struct AxisSource {
  int32_t axis = kNone;
  Dim scale = 1;
};

/// Gives the kernel other axes over the same points, or over more if one has no source.
void remap_axes(Kernel& kernel, std::span<const AxisSource> sources, Dims extents, size_t inner_rank);

/// Drops axes of size 1, puts the fastest-moving axis of each kind last, and merges axes that step evenly.
void simplify_axes(Kernel& kernel);

/// Merges equal expressions, and removes those that change nothing, or that no store needs and cannot fail.
void simplify_exprs(Kernel& kernel);

/// The Load that a kernel merely copies to its one store, or null.
const Expr* copied_load(const Kernel& kernel);

}  // namespace tickgraph
