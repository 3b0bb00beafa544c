#pragma once

#include <tickgraph/backends/cuda/execution/queue.h>
#include <tickgraph/backends/cuda/program.h>

namespace tickgraph::cuda {

/// Keeps the weights in one executor's table of addresses current. Under a memory limit they come and go, and
/// each that it has placed stays where it is until the work queued so far has finished.
class WeightTable {
 public:
  /// `addresses` is by BufferId.
  WeightTable(const CudaProgram& program, CudaQueue& queue, std::vector<std::byte*>& addresses);

  /// Begins a run, with all weights on the device unless the tasks page them or they do not fit. Tells
  /// whether any has moved.
  bool begin(const Tasks& tasks, StopSignal& stop);
  /// Whether each task of this run must `place` its own weights.
  bool is_paging() const { return is_paging_; }
  /// Throws OutOfMemory.
  void place(const Tasks& tasks, StepId step);
  /// To be called when all queued work has finished.
  void end(Tally& tally);

 private:
  bool place(std::span<const BufferId> buffers);

  const CudaProgram& program_;
  std::vector<std::byte*>& addresses_;
  Leases leases_;
  StopSignal* stop_ = nullptr;
  std::vector<BufferId> all_;
  std::vector<Residency::Weight*> wanted_;
  bool is_paging_ = false;
  bool is_fixed_ = false;
};

}  // namespace tickgraph::cuda
