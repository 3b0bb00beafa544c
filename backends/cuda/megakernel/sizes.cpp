#include <algorithm>
#include <bit>

#include <tickgraph/backends/cuda/megakernel/selection.h>
#include <tickgraph/backends/cuda/megakernel/sizes.h>

namespace tickgraph::cuda {

MegaSizes::MegaSizes(const Plan& plan, StepId first, StepId last) : present_(plan.sizes), pins_(plan.sizes) {
  const Program& program = *plan.program;
  int64_t batch = 0;
  const auto fix = [&](const View& out, bool has_a_row_for_each) {
    for (const Dim& dim : out.shape) fixed_ |= dim.is_run_time() ? 0 : dim.symbols();
    const Dim& rows = out.shape.front();
    if (has_a_row_for_each && !rows.is_run_time() && std::has_single_bit(rows.symbols()) &&
        rows.same(program.symbols->symbol(std::countr_zero(rows.symbols()))))
      batch = present_(rows);
  };
  for (StepId id = first; id <= last; ++id) {
    const Work& work = program.steps[id].work;
    if (const auto* attention = std::get_if<AttentionStep>(&work)) fix(attention->out, false);
    if (const auto* matmul = std::get_if<MatMulStep>(&work)) fix(matmul->out, true);
    if (const auto* blocks = std::get_if<BlockMatMulStep>(&work)) fix(blocks->out, true);
  }
  // Several inputs may each have a symbol of their own for it.
  std::vector<int64_t> symbols = plan.symbols;
  for (SymbolSet left = batch > 1 && batch <= kMostMegakernelRows ? fixed_ : 0; left != 0; left &= left - 1) {
    const int symbol = std::countr_zero(left);
    if (symbols[symbol] != batch) continue;
    batch_ |= SymbolSet{1} << symbol;
    symbols[symbol] = kMostMegakernelRows;
  }
  fixed_ &= ~batch_;
  largest_ = program.symbols->upper_bounds(symbols);
}

bool MegaSizes::are_bounded(std::span<const Dim> dims) const {
  return std::ranges::all_of(dims, [&](const Dim& dim) { return is_bounded(dim); });
}

int64_t MegaSizes::most(const Dim& dim) {
  if (is_fixed(dim) || !is_bounded(dim)) return pins_(dim);
  const int64_t bound = std::max(largest_(dim), present_(dim));
  if (std::ranges::none_of(bounds_, [&](const auto& known) { return known.first.same(dim); }))
    bounds_.emplace_back(dim, bound);
  return bound;
}

int64_t MegaSizes::most_elements(std::span<const Dim> shape) {
  int64_t elements = 1;
  for (const Dim& dim : shape) elements *= most(dim);
  return elements;
}

Kernel MegaSizes::pinned(Kernel kernel) {
  return with_dims(std::move(kernel), [&](const Dim& dim) { return is_fixed(dim) ? Dim(pins_(dim)) : dim; });
}

Kernel MegaSizes::largest(Kernel kernel) const {
  return with_dims(std::move(kernel),
                   [&](const Dim& dim) { return is_bounded(dim) ? Dim(largest_(dim)) : dim; });
}

Kernel with_dims(Kernel kernel, const std::function<Dim(const Dim&)>& replacement) {
  const auto replace_in = [&](Affine& at) {
    at.offset = replacement(at.offset);
    std::ranges::transform(at.strides, at.strides.begin(), replacement);
  };
  std::ranges::transform(kernel.extents, kernel.extents.begin(), replacement);
  for (Expr& expr : kernel.exprs) replace_in(expr.at);
  for (Store& store : kernel.stores) replace_in(store.at);
  return kernel;
}

}  // namespace tickgraph::cuda
