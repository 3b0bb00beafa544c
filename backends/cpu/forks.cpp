
#include <tickgraph/backends/cpu/forks.h>
#include <tickgraph/backends/cpu/routines.h>
#include <tickgraph/backends/cpu/thread_pool.h>
#include <tickgraph/base/checked.h>
#include <tickgraph/program/dependence.h>

namespace tickgraph::cpu {
namespace {

/// A bit for each step of a stretch, from the last one backwards.
using StepSet = uint64_t;
constexpr StepId kLongestFork = DependenceWindow::kLongest;

/// The cycles that one core takes over a step. Nothing if it can fail, steers, or is split among the threads.
class CycleEstimator {
 public:
  /// With no sizes, it goes by the hints.
  CycleEstimator(const Machine& machine, const Sizes* sizes) : machine_(machine), sizes_(sizes) {}

  std::optional<double> operator()(const Kernel& kernel) const {
    if (kernel.can_fail()) return std::nullopt;
    return unless_split(Machine::kernel_cycles(size(kernel.extents), kernel.exprs.size()));
  }
  std::optional<double> operator()(const MatMulStep& step) const {
    const std::span<const Dim> out = step.out.shape;
    return unless_split(machine_.matmul_cycles(size(out.first(out.size() - 2)), size(out.end()[-2]),
                                               size(step.a.shape.back()), size(out.back())));
  }
  std::optional<double> operator()(const BlockMatMulStep& step) const {
    return unless_split(
        machine_.matmul_cycles(1, size(step.out.shape[0]), size(step.a.shape[1]), size(step.out.shape[1])));
  }
  std::optional<double> operator()(const ConvStep& step) const {
    const std::span<const Dim> out = step.out.shape;
    return unless_split(machine_.matmul_cycles(
        1, size(out.first(out.size() - 1)), size(step.weights.shape) / size(out.back()), size(out.back())));
  }
  std::optional<double> operator()(const PoolStep& step) const {
    return unless_split(Machine::kernel_cycles(size(step.x.shape), 2));
  }
  std::optional<double> operator()(const RecurrentStep& step) const {
    const int64_t rows = size(step.y.shape[1]);
    const std::optional<double> each =
        unless_split(machine_.matmul_cycles(1, rows, size(step.y.shape[2]), size(step.gates.shape[2])));
    if (!each) return std::nullopt;
    const double all = *each * static_cast<double>(size(step.y.shape[0]));
    return rows < 2 * kRecurrentRowsPerThread ? all : unless_split(all);
  }
  std::optional<double> operator()(const auto& /*other*/) const { return std::nullopt; }

 private:
  std::optional<double> unless_split(double cycles) const {
    return machine_.threads_for(cycles) > 1 ? std::nullopt : std::optional(cycles);
  }
  int64_t size(const Dim& dim) const { return sizes_ != nullptr ? (*sizes_)(dim) : dim.hint(); }
  int64_t size(std::span<const Dim> dims) const {
    int64_t elements = 1;
    for (const Dim& dim : dims) elements = checked_mul(elements, size(dim));
    return elements;
  }

  const Machine& machine_;
  const Sizes* sizes_;
};

Effects effects_in_fork(const Step& step) {
  Effects effects = effects_of(step.work);
  // The two directions of a layer write different parts of its outputs.
  if (std::holds_alternative<RecurrentStep>(step.work) && !step.nodes.empty()) {
    for (Access& access : effects.accesses) access.unordered_tag = step.nodes.front();
  }
  return effects;
}

struct Chain {
  StepSet steps = 0;
  double cycles = 0;
};

/// What running the chains side by side saves at best, in cycles.
double saving(std::span<const Chain> chains, int threads) {
  double total = 0;
  double longest = 0;
  for (const Chain& chain : chains) {
    total += chain.cycles;
    longest = std::max(longest, chain.cycles);
  }
  return total - std::max(longest, total / threads);
}

class ForkFinder {
 public:
  ForkFinder(const Program& program, const Machine& machine) : program_(program), machine_(machine) {
    DependenceWindow window;
    for (const Step& step : program.steps)
      facts_.push_back({lengths_of(step.work).empty()
                            ? std::visit(CycleEstimator(machine, nullptr), step.work)
                            : std::nullopt,
                        window.add(effects_in_fork(step)).all});
  }

  std::vector<Fork> find() const {
    std::vector<Fork> forks;
    for (StepId first = 0; first < std::ssize(facts_); ++first) {
      const Candidate here = best_from(first);
      if (here.saving < kCyclesPerThread || best_from(first + 1).saving > here.saving) continue;
      forks.push_back(assign_to_threads(first, here));
      first = here.last;
    }
    return forks;
  }

 private:
  struct StepFacts {
    std::optional<double> cycles;
    /// The lowest bit stands for the step before this one.
    StepSet follows = 0;
  };
  struct Candidate {
    StepId last = kNone;
    std::vector<Chain> chains;
    double saving = 0;
  };

  Candidate best_from(StepId first) const {
    Candidate best;
    std::vector<Chain> chains;
    for (StepId step = first; step < std::min<int64_t>(first + kLongestFork, std::ssize(facts_)); ++step) {
      const StepFacts& facts = facts_[step];
      if (!facts.cycles || program_.steps[step].block != program_.steps[first].block) break;
      for (Chain& chain : chains) chain.steps <<= 1;
      Chain joined{1, *facts.cycles};
      std::erase_if(chains, [&](const Chain& chain) {
        const bool joins = (chain.steps & facts.follows << 1) != 0;
        if (joins) joined = {joined.steps | chain.steps, joined.cycles + chain.cycles};
        return joins;
      });
      chains.push_back(joined);
      if (const double saved = saving(chains, machine_.threads); saved > best.saving)
        best = {step, chains, saved};
    }
    return best;
  }

  /// The longest chain first, each to the thread with the least so far.
  Fork assign_to_threads(StepId first, Candidate candidate) const {
    std::ranges::sort(candidate.chains, std::greater(), &Chain::cycles);
    std::vector<Chain> per_thread(std::min<size_t>(machine_.threads, candidate.chains.size()));
    for (const Chain& chain : candidate.chains) {
      Chain& assigned = *std::ranges::min_element(per_thread, {}, &Chain::cycles);
      assigned = {assigned.steps | chain.steps, assigned.cycles + chain.cycles};
    }
    Fork fork{first, candidate.last};
    for (const Chain& assigned : per_thread) {
      std::vector<StepId>& steps = fork.chains.emplace_back();
      for (StepId step = first; step <= candidate.last; ++step) {
        if ((assigned.steps >> (candidate.last - step) & 1) != 0) steps.push_back(step);
      }
    }
    return fork;
  }

  const Program& program_;
  const Machine& machine_;
  std::vector<StepFacts> facts_;
};

/// Each chain has its own part of the scratch memory, which starts with its own table of bases.
class ForkTask final : public Task {
 public:
  ForkTask(const Fork& fork, const Plan& plan, ThreadPool& pool, std::span<const std::unique_ptr<Task>> tasks)
      : pool_(pool),
        base_count_(kFirstSlotBase + plan.slot_count()),
        table_bytes_(round_up(base_count_ * sizeof(uintptr_t), kBufferAlignment)) {
    for (const std::vector<StepId>& steps : fork.chains) {
      std::vector<const Task*>& chain = chains_.emplace_back();
      for (const StepId step : steps) {
        chain.push_back(tasks[step].get());
        chain_bytes_ =
            std::max(chain_bytes_, table_bytes_ + round_up(tasks[step]->scratch_bytes(), kBufferAlignment));
      }
    }
  }

  void run(Context& context) const override {
    pool_.for_each(std::ssize(chains_), true, [&](int64_t chain, int /*thread*/) {
      std::byte* scratch = context.scratch() + chain * chain_bytes_;
      auto* bases = reinterpret_cast<uintptr_t*>(scratch);
      std::copy_n(context.bases, base_count_, bases);
      bases[kScratchBase] = reinterpret_cast<uintptr_t>(scratch + table_bytes_);
      Context own{.bases = bases};
      for (const Task* task : chains_[chain]) task->run(own);
    });
  }
  std::string name() const override { return text("starts ", chains_.size(), " chains"); }
  size_t scratch_bytes() const override { return chains_.size() * chain_bytes_; }

 private:
  ThreadPool& pool_;
  size_t base_count_;
  size_t table_bytes_;
  size_t chain_bytes_ = 0;
  std::vector<std::vector<const Task*>> chains_;
};

}  // namespace

std::vector<Fork> find_forks(const Program& program, const Machine& machine) {
  return machine.threads > 1 ? ForkFinder(program, machine).find() : std::vector<Fork>();
}

void hold_buffers(Program& program, const Fork& fork) {
  std::vector<BufferId>& holds = program.steps[fork.last].holds;
  for (StepId step = fork.first; step < fork.last; ++step)
    for_each_buffer(program.steps[step].work, [&](BufferId buffer, bool) { holds.push_back(buffer); });
}

std::unique_ptr<Task> make_fork_task(const Fork& fork, const Plan& plan, const Machine& machine,
                                     std::span<const std::unique_ptr<Task>> tasks) {
  std::vector<Chain> chains;
  for (const std::vector<StepId>& steps : fork.chains) {
    Chain& chain = chains.emplace_back();
    for (const StepId step : steps) {
      const std::optional<double> cycles =
          std::visit(CycleEstimator(machine, &plan.sizes), plan.program->steps[step].work);
      if (!cycles) return nullptr;
      chain.cycles += *cycles;
    }
  }
  if (saving(chains, machine.threads) < kCyclesPerThread) return nullptr;
  return std::make_unique<ForkTask>(fork, plan, machine.pool, tasks);
}

}  // namespace tickgraph::cpu
