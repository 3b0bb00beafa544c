#pragma once

#include <list>
#include <map>

#include <tickgraph/backends/cuda/contractions/attention.h>
#include <tickgraph/backends/cuda/megakernel/megakernel.h>

namespace tickgraph::cuda {

/// How each step of a plan runs.
struct Tasks {
  /// By StepId. Null for a step that the host runs or drives, and for one that another step's task runs.
  std::vector<TaskPointer> by_step;
  /// For each step of a task that runs several, the step that has the task; else kNone. That is the first of
  /// a persistent kernel, and the last of a fused attention.
  std::vector<StepId> launched_at;
  size_t workspace_bytes = 0;
  bool uses_exchange_buffer = false;
  /// Whether any loop lies outside persistent kernels.
  bool has_outer_loop = false;
  /// Whether they were fitted to these very sizes.
  bool specialised = false;
  /// Whether the weights do not fit under the memory limit, so that the host fetches each task's in turn.
  bool pages_weights = false;
  /// Under a limit, by StepId: the weights that its task reads.
  std::vector<std::vector<BufferId>> weights;

  bool is_joined(StepId step) const { return launched_at[step] != kNone; }
  void join(StepId first, StepId last, TaskPointer task);
};

/// A program's weights on the device, and its generated code.
///
/// Ordinary kernels and the libraries' own guesses serve any sizes. Persistent kernels and timed algorithms
/// serve one set, so only the first plan gets them at once, and any other when it has run often.
class CudaProgram final : public DeviceProgram {
 public:
  CudaProgram(Context& context, const Program& program, ConstantCache& cache);

  std::unique_ptr<DevicePlan> bind(const Plan& plan) override;
  std::shared_ptr<const Tasks> make_tasks(const Plan& plan, bool specialise);

  Context& context() const { return context_; }
  /// By BufferId, with packed weights after the program's buffers. Null for any that is no weight.
  std::span<const WeightRef> constants() const { return constants_; }
  bool has_host_steps() const { return has_host_steps_; }
  /// On the device: the status word that counts each branch of a BranchStep.
  const std::byte* branch_words(StepId branch) const;

 private:
  void add_contractions(const Plan& plan, const std::map<StepId, Contraction>& contractions, Tasks& tasks);
  void add_megakernels(const Plan& plan, BlockId block, Tasks& tasks);
  void add_megakernel(const Plan& plan, std::span<const StepId> steps, Tasks& tasks);
  void add_block(const Plan& plan, BlockId block, Tasks& tasks);
  void add_step(const Plan& plan, StepId step, Tasks& tasks);
  bool add_persistent(const Plan& plan, std::span<const StepId> steps, Tasks& tasks);
  void upload_branch_words(const Program& program);
  bool must_page(const Plan& plan) const;
  void list_weights(Tasks& tasks) const;

  Context& context_;
  std::vector<WeightRef> constants_;
  /// By StepId.
  std::vector<std::vector<BufferId>> step_weights_;
  bool has_host_steps_ = false;
  bool bound_before_ = false;
  Buffer branch_words_;
  std::map<StepId, size_t> first_branch_word_;
  LibraryHandles libraries_;
  std::map<StepId, ContractionStep> contractions_;
  std::vector<FusedAttention> attention_;
  std::map<StepId, KernelForms> ordinary_;
  /// By first and last step.
  std::map<std::pair<StepId, StepId>, std::list<gpu::PersistentKernel>> persistent_;
  std::map<std::pair<StepId, StepId>, std::list<Megakernel>> megakernels_;
};

}  // namespace tickgraph::cuda
