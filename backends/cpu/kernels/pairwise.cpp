#include <tickgraph/backends/cpu/kernels/idioms.h>
#include <tickgraph/backends/cpu/kernels/pairwise.h>

namespace tickgraph::cpu {
namespace {

/// With fewer, laying the columns' vectors side by side takes longer than it saves.
constexpr int64_t kLeastPairwiseRows = 4;
constexpr int64_t kLeastPairwiseColumns = 8;

/// The term that is summed, with its operands in either order.
std::optional<Pairwise> match_term(const Kernel& kernel, const Expr& term) {
  const bool is_product = applies(term, ScalarOp::Mul);
  if (is_product && term.args[0] != term.args[1])
    return Pairwise{PairTerm::Product, term.args[0], term.args[1]};
  if (!is_product && !applies(term, ScalarOp::Abs)) return std::nullopt;
  const Expr& difference = kernel.exprs[term.args[0]];
  if (!applies(difference, ScalarOp::Sub)) return std::nullopt;
  return Pairwise{is_product ? PairTerm::SquaredDifference : PairTerm::AbsoluteDifference, difference.args[0],
                  difference.args[1]};
}

}  // namespace

std::optional<Pairwise> find_pairwise(const Kernel& kernel, const Sizes& sizes) {
  if (kernel.inner_rank != 1 || kernel.outer_rank() < 2) return std::nullopt;
  size_t columns = kernel.outer_rank() - 1;
  size_t rows = columns - 1;
  const bool is_transposed = sizes(kernel.extents[columns]) < kLeastPairwiseColumns;
  if (is_transposed) std::swap(rows, columns);
  if (sizes(kernel.extents[rows]) < kLeastPairwiseRows ||
      sizes(kernel.extents[columns]) < kLeastPairwiseColumns ||
      std::ranges::count(kernel.exprs, ExprKind::Reduce, &Expr::kind) != 1 || kernel.can_fail())
    return std::nullopt;
  const Expr& sum = *std::ranges::find(kernel.exprs, ExprKind::Reduce, &Expr::kind);
  if (sum.function != ScalarOp::Add || !is_float(sum.type)) return std::nullopt;
  std::optional<Pairwise> found = match_term(kernel, kernel.exprs[sum.args[0]]);
  if (!found) return std::nullopt;
  found->is_transposed = is_transposed;

  const auto is_load_without = [&](ExprId id, size_t axis) {
    const Expr& load = kernel.exprs[id];
    return load.kind == ExprKind::Load && load.args[0] == kNone && load.args[1] == kNone &&
           load.at.strides[axis].same(0);
  };
  if (!is_load_without(found->by_row, columns)) std::swap(found->by_row, found->by_column);
  const bool is_per_row =
      std::ranges::none_of(kernel.stores, [&](const Store& store) { return kernel.moves_in_row(store.at); });
  return is_per_row && is_load_without(found->by_row, columns) && is_load_without(found->by_column, rows)
             ? found
             : std::nullopt;
}

}  // namespace tickgraph::cpu
