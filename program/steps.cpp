#include <algorithm>

#include <tickgraph/base/overloaded.h>
#include <tickgraph/program/kernel/simplify.h>
#include <tickgraph/program/steps.h>

namespace tickgraph {
namespace {

void visit_operands(const ViewVisitor& visit, std::initializer_list<View*> read,
                    std::initializer_list<View*> written) {
  for (View* view : read) visit(*view, false);
  for (View* view : written) visit(*view, true);
}

StepCost multiply_adds(Dims results, std::span<const Dim> terms) {
  results.insert(results.end(), terms.begin(), terms.end());
  return {std::move(results), 2};
}

double count_points(std::span<const Dim> axes, const Sizes& sizes) {
  double points = 1;
  for (const Dim& axis : axes) points *= static_cast<double>(sizes(axis));
  return points;
}

double count_kernel_flops(const Kernel& kernel, const Sizes& sizes) {
  const std::vector<bool> varies = kernel.varies_in_row();
  double total = 0;
  for (size_t id = 0; id < kernel.exprs.size(); ++id) {
    const ExprKind kind = kernel.exprs[id].kind;
    if ((kind != ExprKind::Apply && kind != ExprKind::Reduce) || !is_float(kernel.exprs[id].type)) continue;
    const size_t rank = varies[id] || kind == ExprKind::Reduce ? kernel.extents.size() : kernel.outer_rank();
    total += count_points(std::span(kernel.extents).first(rank), sizes);
  }
  return total;
}

}  // namespace

void MatMulStep::visit_views(const ViewVisitor& visit) {
  visit_operands(visit,
                 {&a, &b, &epilogue.bias, &epilogue.addend, &a_zero, &b_zero, &requantization.sum_bias,
                  &requantization.factor},
                 {&out});
}

StepCost MatMulStep::cost() const { return multiply_adds(out.shape, std::span(a.shape).last(1)); }

void BlockMatMulStep::visit_views(const ViewVisitor& visit) {
  visit_operands(visit, {&a, &codes, &scales, &zeros, &epilogue.bias, &epilogue.addend}, {&out});
}

StepCost BlockMatMulStep::cost() const { return multiply_adds(out.shape, std::span(a.shape).last(1)); }

void ConvStep::visit_views(const ViewVisitor& visit) {
  visit_operands(visit,
                 {&x, &weights, &epilogue.bias, &epilogue.addend, &x_zero, &weight_zero,
                  &requantization.sum_bias, &requantization.factor},
                 {&out});
}

StepCost ConvStep::cost() const {
  return multiply_adds((transposed ? x : out).shape, std::span(weights.shape).subspan(1));
}

void PoolStep::visit_views(const ViewVisitor& visit) { visit_operands(visit, {&x}, {&out}); }

StepCost PoolStep::cost() const {
  StepCost cost{out.shape};
  for (const op::WindowAxis& axis : axes) cost.term_axes.emplace_back(axis.kernel);
  return cost;
}

void RecurrentStep::visit_views(const ViewVisitor& visit) {
  visit_operands(visit, {&gates, &weights, &hidden_bias, &first_h, &first_c}, {&y, &last_c});
}

StepCost RecurrentStep::cost() const { return multiply_adds(gates.shape, std::span(y.shape).last(1)); }

void AttentionStep::visit_views(const ViewVisitor& visit) {
  visit_operands(visit, {&queries, &keys, &values}, {&out});
  for (View& operand : bias.operands) visit(operand, false);
}

StepCost AttentionStep::cost() const {
  // Each pair of a query and a key takes a multiply-add for every feature of the key, and of the value.
  Dims pairs = queries.shape;
  pairs.back() = keys.shape.end()[-2];
  pairs.emplace_back(queries.shape.back().hint() + values.shape.back().hint());
  return {std::move(pairs), 2};
}

void ScanStep::visit_views(const ViewVisitor& visit) { visit_operands(visit, {&x}, {&out}); }

StepCost ScanStep::cost() const { return {x.shape, 1}; }

void TopKStep::visit_views(const ViewVisitor& visit) { visit_operands(visit, {&x}, {&values, &positions}); }

StepCost TopKStep::cost() const { return {x.shape}; }

void HostStep::visit_views(const ViewVisitor& visit) {
  for (View& view : inputs) visit(view, false);
  for (View& view : outputs) visit(view, true);
}

void BranchStep::visit_views(const ViewVisitor& visit) { visit_operands(visit, {&selector}, {}); }

void LoopStep::visit_views(const ViewVisitor& visit) { visit_operands(visit, {&limit, &condition}, {&trip}); }

void for_each_view(Work& work, const ViewVisitor& visit) {
  std::visit(Overloaded{[](Kernel&) {}, [&](auto& step) { step.visit_views(visit); }}, work);
}

void for_each_view(const Work& work, const std::function<void(const View&, bool)>& visit) {
  for_each_view(const_cast<Work&>(work), ViewVisitor(std::cref(visit)));
}

void for_each_address(Work& work, const std::function<void(BufferId&, Dim&, bool)>& visit) {
  for_each_view(work, [&](View& view, bool writes) {
    if (view) visit(view.buffer, view.offset, writes);
  });
  if (auto* kernel = std::get_if<Kernel>(&work)) {
    for (Expr& expr : kernel->exprs) {
      if (expr.kind == ExprKind::Load) visit(expr.buffer, expr.at.offset, false);
    }
    for (Store& store : kernel->stores) visit(store.buffer, store.at.offset, true);
  }
}

void for_each_buffer(const Work& work, const std::function<void(BufferId, bool)>& visit) {
  for_each_address(const_cast<Work&>(work),
                   [&](BufferId buffer, const Dim&, bool writes) { visit(buffer, writes); });
  for (const Length& length : lengths_of(work)) visit(length.buffer, false);
}

void for_each_dim(const Work& work, const std::function<void(const Dim&)>& visit) {
  const auto all = [&](const Dims& dims) {
    for (const Dim& dim : dims) {
      if (!dim.is_constant()) visit(dim);
    }
  };
  const auto map = [&](const auto& at) {
    if (!at.offset.is_constant()) visit(at.offset);
    all(at.strides);
  };
  for_each_view(work, [&](const View& view, bool) {
    all(view.shape);
    map(view);
  });
  if (const auto* kernel = std::get_if<Kernel>(&work)) {
    all(kernel->extents);
    for_each_affine(*kernel, map);
  }
}

std::vector<Length> lengths_of(const Work& work) {
  SymbolSet used = 0;
  const SymbolTable* table = nullptr;
  for_each_dim(work, [&](const Dim& dim) {
    used |= dim.lengths();
    table = dim.table();
  });
  std::vector<Length> lengths;
  if (used == 0) return lengths;
  for (const Length& length : table->lengths()) {
    if ((used >> length.symbol & 1) != 0) lengths.push_back(length);
  }
  return lengths;
}

std::vector<BlockId> blocks_of(const Work& work) {
  if (const auto* branch = std::get_if<BranchStep>(&work)) return branch->branches;
  if (const auto* loop = std::get_if<LoopStep>(&work)) return {loop->body};
  return {};
}

bool can_fail(const Work& work) {
  return std::visit(Overloaded{[](const Kernel& kernel) { return kernel.can_fail(); },
                               []<class Kind>(const Kind&) { return Kind::kTraits.can_fail; }},
                    work);
}

Dims term_axes(const Work& work) {
  return std::visit(Overloaded{[](const Kernel& kernel) { return kernel.extents; },
                               [](const auto& step) { return step.cost().term_axes; }},
                    work);
}

double count_flops(const Work& work, const Sizes& sizes) {
  const auto of_step = [&](const auto& step) {
    const StepCost cost = step.cost();
    return cost.flops_per_term * count_points(cost.term_axes, sizes);
  };
  return std::visit(
      Overloaded{[&](const Kernel& kernel) { return count_kernel_flops(kernel, sizes); }, of_step}, work);
}

std::string_view kind_name(const Work& work) {
  return std::visit(Overloaded{[](const Kernel&) { return std::string_view("kernel"); },
                               []<class Kind>(const Kind&) { return Kind::kTraits.name; }},
                    work);
}

std::string to_string(const Work& work) {
  if (const auto* kernel = std::get_if<Kernel>(&work)) return to_string(*kernel);
  if (const auto* invalid = std::get_if<FailStep>(&work)) return "fail: " + invalid->message;
  std::string result(kind_name(work));
  for_each_view(work, [&](const View& view, bool writes) {
    if (view)
      result +=
          text(writes ? " -> b" : " b", view.buffer, view.shape, " at ", view.offset, " + ", view.strides);
  });
  const std::vector<BlockId> blocks = blocks_of(work);
  return blocks.empty() ? result : text(result, " runs blocks ", blocks);
}

}  // namespace tickgraph
