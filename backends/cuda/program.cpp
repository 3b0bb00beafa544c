#include <algorithm>
#include <cmath>
#include <utility>

#include <tickgraph/backends/cuda/contractions/attention_step.h>
#include <tickgraph/backends/cuda/contractions/packing.h>
#include <tickgraph/backends/cuda/contractions/tuner.h>
#include <tickgraph/backends/cuda/execution/executor.h>
#include <tickgraph/backends/cuda/megakernel/launch.h>
#include <tickgraph/backends/cuda/megakernel/selection.h>
#include <tickgraph/backends/gpu/status.h>
#include <tickgraph/base/log.h>
#include <tickgraph/base/stop.h>

namespace tickgraph::cuda {
namespace {

/// A kernel with more work than this, on one processor, fills the device better with a launch of its own.
constexpr double kLargestPersistentStepNs = 400e3;
/// What a persistent kernel must save in each run to be worth compiling.
constexpr double kLeastGainNs = 3e3;

}  // namespace

void Tasks::join(StepId first, StepId last, TaskPointer task) {
  by_step[first] = std::move(task);
  std::fill(launched_at.begin() + first, launched_at.begin() + last + 1, first);
}

CudaProgram::CudaProgram(Context& context, const Program& program, ConstantCache& cache)
    : context_(context), constants_(program.buffers.size()), step_weights_(program.steps.size()) {
  const auto lock = context.mutex.lock_or_stop();
  for (StepId step = 0; step < std::ssize(program.steps); ++step) {
    poll_stop();
    const auto upload = [&](BufferId buffer, bool /*writes*/ = false) {
      if (!constants_[buffer] && program.buffers[buffer].role == BufferRole::Constant)
        constants_[buffer] = plain_weight(context, cache, program.buffers[buffer].constant);
      if (constants_[buffer]) step_weights_[step].push_back(buffer);
    };
    const Work& work = program.steps[step].work;
    if (const auto* host = std::get_if<HostStep>(&work)) {
      has_host_steps_ = true;
      if (has_cuda_launcher(program, *host)) for_each_buffer(work, upload);
    } else if (is_contraction(work)) {
      const auto added = contractions_.try_emplace(step, context, program, step, cache, constants_).first;
      for (const BufferId buffer : added->second.buffers()) upload(buffer);
    } else {
      for_each_buffer(work, upload);
    }
  }
  for (const AttentionSteps& steps : find_attention(program)) attention_.emplace_back(program, steps);
  upload_branch_words(program);
}

void CudaProgram::upload_branch_words(const Program& program) {
  std::vector<int64_t> words;
  for (StepId step = 0; step < std::ssize(program.steps); ++step) {
    const auto* branch = std::get_if<BranchStep>(&program.steps[step].work);
    if (branch == nullptr) continue;
    first_branch_word_[step] = words.size();
    for (const BlockId body : branch->branches)
      words.push_back(static_cast<int64_t>(gpu::entries_word(body)));
  }
  if (!words.empty()) branch_words_ = context_.upload(Tensor::vector(words), {"workspace"});
}

const std::byte* CudaProgram::branch_words(StepId branch) const {
  return branch_words_.data() + first_branch_word_.at(branch) * sizeof(int64_t);
}

std::unique_ptr<DevicePlan> CudaProgram::bind(const Plan& plan) {
  const DeviceScope scope(context_.device);
  auto tasks = make_tasks(plan, !bound_before_ || context_.options.control == ControlMode::PersistentKernel);
  bound_before_ = true;
  return bind_plan(*this, plan, std::move(tasks));
}

std::shared_ptr<const Tasks> CudaProgram::make_tasks(const Plan& plan, bool specialise) {
  const auto lock = context_.mutex.lock_or_stop();
  const size_t count = plan.program->steps.size();
  Tasks tasks{std::vector<TaskPointer>(count), std::vector<StepId>(count, kNone)};
  tasks.specialised = specialise;
  tasks.pages_weights = must_page(plan);
  if (uses_megakernels(*plan.program, context_.options)) add_megakernels(plan, kMainBlock, tasks);
  std::map<StepId, Contraction> contractions;
  for (auto& [step, contraction] : contractions_) {
    if (!tasks.is_joined(step)) contractions[step] = contraction.bind(context_, plan);
  }
  for (const FusedAttention& attention : attention_) {
    const auto [query_key, row_kernel, weight_value] = attention.steps();
    if (tasks.is_joined(query_key) || tasks.is_joined(row_kernel) || tasks.is_joined(weight_value)) continue;
    tasks.by_step[weight_value] = attention.bind(context_.kernels, plan, contractions[query_key],
                                                 contractions[weight_value], specialise);
    if (!tasks.by_step[weight_value]) continue;
    for (const StepId step : {query_key, row_kernel, weight_value}) {
      tasks.launched_at[step] = weight_value;
      contractions.erase(step);
    }
  }
  add_block(plan, kMainBlock, tasks);
  add_contractions(plan, contractions, tasks);
  if (context_.options.memory_limit) list_weights(tasks);
  context_.kernels.load();
  return std::make_shared<const Tasks>(std::move(tasks));
}

bool CudaProgram::must_page(const Plan& plan) const {
  const std::optional<size_t> limit = context_.options.memory_limit;
  if (!limit) return false;
  size_t bytes = plan.arena_bytes;
  for (const WeightRef& weight : constants_) bytes += weight ? (*weight)->bytes() : 0;
  // The rest is left for inputs, outputs and workspaces.
  return bytes > *limit - *limit / 8;
}

void CudaProgram::list_weights(Tasks& tasks) const {
  tasks.weights.resize(step_weights_.size());
  for (StepId step = 0; step < std::ssize(step_weights_); ++step) {
    const StepId owner = tasks.is_joined(step) ? tasks.launched_at[step] : step;
    std::ranges::copy(step_weights_[step], std::back_inserter(tasks.weights[owner]));
  }
}

/// All candidates are made before any is timed, so that their kernels compile together.
void CudaProgram::add_contractions(const Plan& plan, const std::map<StepId, Contraction>& contractions,
                                   Tasks& tasks) {
  std::map<StepId, std::vector<TaskPointer>> candidates;
  for (const auto& [step, contraction] : contractions) {
    poll_stop();
    candidates[step] = candidates_for(contraction, context_.kernels, libraries_, tasks.specialised);
  }
  for (const auto& [step, contraction] : contractions) {
    tasks.by_step[step] = fastest_task(context_, plan, contraction, candidates[step], constants_, libraries_);
    tasks.workspace_bytes = std::max(tasks.workspace_bytes, tasks.by_step[step]->workspace_bytes());
  }
}

void CudaProgram::add_megakernels(const Plan& plan, BlockId block, Tasks& tasks) {
  const Program& program = *plan.program;
  for (const std::span<const StepId> run : find_megakernels(plan, block, context_.traits))
    add_megakernel(plan, run, tasks);
  for (const StepId step : program.blocks[block].steps) {
    if (tasks.is_joined(step)) continue;
    for (const BlockId inner : blocks_of(program.steps[step].work)) add_megakernels(plan, inner, tasks);
  }
}

void CudaProgram::add_megakernel(const Plan& plan, std::span<const StepId> steps, Tasks& tasks) {
  const StepId first = steps.front();
  const StepId last = gpu::last_nested_step(*plan.program, steps.back());
  std::list<Megakernel>& known = megakernels_[{first, last}];
  auto code = std::ranges::find_if(known, [&](const Megakernel& each) { return each.serves(plan.sizes); });
  if (code == known.end()) {
    const auto packed_weights = [&](StepId step) { return contractions_.at(step).weights(); };
    code = known.insert(code, generate_megakernel(plan, steps, packed_weights, context_.traits));
  }
  if (code->can_launch()) {
    tasks.join(first, last, megakernel_task(context_.kernels, *code, plan.sizes));
    tasks.uses_exchange_buffer = true;
  } else if (steps.size() > 1) {
    add_megakernel(plan, steps.first(steps.size() / 2), tasks);
    add_megakernel(plan, steps.subspan(steps.size() / 2), tasks);
  }
}

void CudaProgram::add_block(const Plan& plan, BlockId block, Tasks& tasks) {
  const ControlMode mode = context_.options.control;
  const auto can_persist = [&](StepId step) {
    return mode != ControlMode::Host && mode != ControlMode::ConditionalNodes && !tasks.pages_weights &&
           !tasks.is_joined(step) &&
           gpu::can_persist(plan, step,
                            mode == ControlMode::PersistentKernel ? INFINITY : kLargestPersistentStepNs);
  };
  for (const gpu::StepRun& run : gpu::split_into_runs(*plan.program, block, can_persist)) {
    if (run.can_persist && add_persistent(plan, run.steps, tasks)) continue;
    for (const StepId step : run.steps) add_step(plan, step, tasks);
  }
}

bool CudaProgram::add_persistent(const Plan& plan, std::span<const StepId> steps, Tasks& tasks) {
  const StepId first = steps.front();
  const StepId last = gpu::last_nested_step(*plan.program, steps.back());
  if (first == last && blocks_of(plan.program->steps[first].work).empty()) return false;
  std::list<gpu::PersistentKernel>& known = persistent_[{first, last}];
  auto code =
      std::ranges::find_if(known, [&](const gpu::PersistentKernel& each) { return each.serves(plan.sizes); });
  if (code == known.end()) {
    if (!tasks.specialised) return false;
    code = known.insert(code, gpu::generate_persistent_kernel(plan, steps, context_.target));
    log(LogLevel::Debug, "steps ", first, " to ", last, " should take ", std::lround(code->persistent_ns),
        " ns as one kernel (", code->description(), "), and ", std::lround(code->separate_ns), " ns apart");
  }
  if (context_.options.control == ControlMode::Automatic &&
      code->persistent_ns + kLeastGainNs > code->separate_ns)
    return false;
  tasks.join(first, last, persistent_task(context_.kernels, *code));
  tasks.uses_exchange_buffer = tasks.uses_exchange_buffer || (code->thread_blocks > 1 && !code->clustered);
  return true;
}

void CudaProgram::add_step(const Plan& plan, StepId step, Tasks& tasks) {
  poll_stop();
  if (tasks.is_joined(step)) return;
  const Work& work = plan.program->steps[step].work;
  if (const auto* kernel = std::get_if<Kernel>(&work))
    tasks.by_step[step] = ordinary_[step].bind(context_, plan, *kernel, step);
  if (std::holds_alternative<AttentionStep>(work))
    tasks.by_step[step] = tiled_attention_task(context_.kernels, plan, step);
  if (const auto* host = std::get_if<HostStep>(&work))
    tasks.by_step[step] = custom_task(plan, *host, context_.device);
  tasks.has_outer_loop = tasks.has_outer_loop || std::holds_alternative<LoopStep>(work);
  for (const BlockId block : blocks_of(work)) add_block(plan, block, tasks);
}

}  // namespace tickgraph::cuda
