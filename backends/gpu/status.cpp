#include <tickgraph/backends/gpu/status.h>

namespace tickgraph::gpu {

std::optional<Failure> read_failure(const Program& program, std::span<const uint64_t> status) {
  if (status[kFailedStep] == 0) return std::nullopt;
  const auto step = static_cast<StepId>(status[kFailedStep] - 1);
  const auto site = static_cast<int64_t>(status[kFailedExpr]);
  if (site == kStopped) return Failure::stopped(step);
  const Work& work = program.steps[step].work;
  if (const auto* invalid = std::get_if<FailStep>(&work))
    return Failure{step, kNone, invalid->code, invalid->message};
  const Expr& expr = std::get<Kernel>(work).exprs[site];
  if (expr.kind != ExprKind::Check) return Failure::division_by_zero(step, expr.node);
  return Failure::bad_index(step, expr.node, static_cast<int64_t>(status[kBadIndex]),
                            static_cast<int64_t>(status[kAxisSize]));
}

void add_counts(const Program& program, std::span<const uint64_t> status, Tally& tally) {
  for (BlockId block = kMainBlock + 1; block < std::ssize(program.blocks); ++block) {
    const uint64_t entries = status[entries_word(block)];
    if (entries == 0) continue;
    tally.block_entries[block] += entries;
    const StepId owner = program.blocks[block].owner;
    if (const auto* branch = std::get_if<BranchStep>(&program.steps[owner].work))
      tally.last_branch[owner] = static_cast<int32_t>(status[last_branch_word(*branch)]);
  }
}

}  // namespace tickgraph::gpu
