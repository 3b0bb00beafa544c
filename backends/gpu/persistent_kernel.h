#pragma once

#include <string>
#include <vector>

#include <tickgraph/backends/gpu/persistent_layout.h>
#include <tickgraph/program/plan.h>

namespace tickgraph::gpu {

/// The buffer through which thread blocks exchange results: the number of the next exchange, then two boxes
/// that take turns. Kernels that share it must not overlap. It starts as zeros, and again after a failure.
inline constexpr size_t kExchangeBoxWords = kMaxResidentThreadBlocks + kExchangeValues;
inline constexpr size_t kExchangeHeaderWords = 16;
inline constexpr size_t kExchangeBufferWords = kExchangeHeaderWords + 2 * kExchangeBoxWords;

/// An entry point that runs consecutive steps of one block, branches and loops included, at one set of
/// sizes. It adds to the counts of the status words, and does nothing if another step has failed. All its
/// thread blocks must be resident at once. Its source follows the dialect's prelude, and its arguments are:
///
/// - `buffers`, as for an OrdinaryKernel;
/// - the status words, the exchange buffer (unused by one thread block), and an int that the host sets to
/// stop its loops;
/// - on CUDA, the stamp words, or null.
struct PersistentKernel {
  std::string name;
  std::string source;
  std::vector<BufferId> buffers;
  int thread_blocks = 1;
  int threads = 1;
  /// Whether its thread blocks must be launched as one cluster, and then need no exchange buffer in device
  /// memory.
  bool clustered = false;
  /// On CUDA, the dynamic shared memory to launch it with.
  size_t shared_bytes = 0;
  /// See PersistentLayout.
  double persistent_ns = 0;
  double separate_ns = 0;
  std::vector<std::pair<Dim, int64_t>> pinned;

  /// Whether it serves another plan of the same program.
  bool serves(const Sizes& sizes) const;
  std::string description() const;
};

/// Whether the step and all in it are generated kernels with 32-bit indices and no run-time Dims, or control
/// flow, and no kernel has a `serial_ns` above `limit_ns`.
bool can_persist(const Plan& plan, StepId step, double limit_ns);

/// Cuts a block into runs of steps that each `can_persist`, and the single steps between them that cannot.
struct StepRun {
  std::span<const StepId> steps;
  bool can_persist = false;
};
std::vector<StepRun> split_into_runs(const Program& program, BlockId block,
                                     const std::function<bool(StepId)>& can_persist);

PersistentKernel generate_persistent_kernel(const Plan& plan, std::span<const StepId> steps,
                                            const Target& target);

}  // namespace tickgraph::gpu
