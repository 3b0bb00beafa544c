#include <algorithm>

#include <tickgraph/backends/cpu/kernels/pass_schedule.h>
#include <tickgraph/program/kernel/simplify.h>

namespace tickgraph::cpu {
namespace {

/// About what it costs to write a value beyond the nearest cache and to read it back.
constexpr int kCostOfKeeping = 4;

int own_cost(const Expr& expr) {
  using enum ScalarOp;
  if (expr.kind != ExprKind::Apply) return expr.kind == ExprKind::Cast ? 1 : 0;
  return std::ranges::count(std::array{Add, Sub, Mul, Neg, Abs, Min, Max}, expr.function) > 0
             ? 1
             : kCostOfKeeping;
}

}  // namespace

PassSchedule::PassSchedule(const Kernel& kernel, const std::function<bool(const Store&)>& moves_in_row)
    : facts_(kernel.exprs.size()) {
  const std::vector<bool> varies = kernel.varies_in_row();
  for (size_t id = 0; id < facts_.size(); ++id) {
    const Expr& expr = kernel.exprs[id];
    Facts& facts = facts_[id];
    facts.cost = own_cost(expr);
    for (const ExprId arg : expr.args) {
      if (arg == kNone) continue;
      facts.ready = std::max(facts.ready, facts_[arg].ready + (expr.kind == ExprKind::Reduce ? 1 : 0));
      facts.cost += facts_[arg].cost;
    }
    facts.cost = varies[id] ? std::min(facts.cost, kCostOfKeeping) : 0;
  }
  for (const Store& store : kernel.stores) {
    if (!moves_in_row(store)) continue;
    for (const ExprId id : {store.value, store.offset}) need(id, ready(store.value, store.offset));
  }
  for (const ExprId id : unused_checks(kernel)) need(id, ready(id));
  for (size_t id = facts_.size(); id-- > 0;) {
    const Expr& expr = kernel.exprs[id];
    const int pass = expr.kind == ExprKind::Reduce ? ready(expr.args[0]) : facts_[id].first_needed;
    for (const ExprId arg : expr.args) need(arg, pass);
  }
}

void PassSchedule::need(ExprId id, int pass) {
  if (id == kNone || pass == Facts().first_needed) return;
  Facts& facts = facts_[id];
  facts.needed_again |= facts.first_needed != Facts().first_needed && facts.first_needed != pass;
  facts.first_needed = std::min(facts.first_needed, pass);
  passes_ = std::max(passes_, pass + 1);
}

int PassSchedule::ready(ExprId id, ExprId other) const {
  return std::max(id != kNone ? facts_[id].ready : 0, other != kNone ? facts_[other].ready : 0);
}

bool PassSchedule::is_worth_keeping(ExprId id, int pass) const {
  const Facts& facts = facts_[id];
  return facts.first_needed == pass && facts.needed_again && facts.cost >= kCostOfKeeping;
}

}  // namespace tickgraph::cpu
