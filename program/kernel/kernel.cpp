#include <algorithm>

#include <tickgraph/program/kernel/simplify.h>

namespace tickgraph {
namespace {

std::string affine_text(const Affine& at) { return text(at.offset, " + ", at.strides); }

std::string expr_text(const Expr& expr) {
  std::string args;
  for (const ExprId arg : expr.args) {
    if (arg != kNone) args += text(" %", arg);
  }
  switch (expr.kind) {
    case ExprKind::Constant: return is_float(expr.type) ? text(expr.real) : text(expr.integer);
    case ExprKind::Index: return text("index ", affine_text(expr.at));
    case ExprKind::Load: return text("load b", expr.buffer, " at ", affine_text(expr.at), args);
    case ExprKind::Apply: return text(expr.function, args);
    case ExprKind::Cast: return text("cast", args);
    case ExprKind::Check: return text("check", args);
    case ExprKind::Reduce: return text("reduce ", expr.function, args);
  }
  return {};
}

}  // namespace

bool Kernel::moves_in_row(const Affine& at) const {
  return !at.strides.empty() && std::any_of(at.strides.begin() + outer_rank(), at.strides.end(),
                                            [](const Dim& stride) { return !stride.same(0); });
}

std::vector<bool> Kernel::varies_in_row() const {
  std::vector<bool> varies;
  varies.reserve(exprs.size());
  for (const Expr& expr : exprs) {
    const bool inherits =
        std::ranges::any_of(expr.args, [&](ExprId arg) { return arg != kNone && varies[arg]; });
    varies.push_back(expr.kind != ExprKind::Reduce && (inherits || moves_in_row(expr.at)));
  }
  return varies;
}

bool Kernel::can_fail() const {
  return std::ranges::any_of(exprs, [&](const Expr& expr) { return tickgraph::can_fail(*this, expr); });
}

bool is_arithmetic_type(DataType type) {
  using enum DataType;
  return type == Bool || type == Int32 || type == Int64 || type == Float32 || type == Float64;
}

std::string to_string(const Kernel& kernel) {
  std::string result = text("kernel ", kernel.extents);
  if (kernel.inner_rank > 0) result += text(", the last ", kernel.inner_rank, " reduced");
  for (size_t id = 0; id < kernel.exprs.size(); ++id) {
    result += text("\n    %", id, " ", kernel.exprs[id].type, " = ", expr_text(kernel.exprs[id]));
  }
  for (const Store& store : kernel.stores) {
    result += text("\n    store %", store.value, " to b", store.buffer, " at ", affine_text(store.at));
    if (store.offset != kNone) result += text(" %", store.offset);
  }
  return result;
}

}  // namespace tickgraph
