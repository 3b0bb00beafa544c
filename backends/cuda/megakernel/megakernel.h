#pragma once

#include <tickgraph/backends/cuda/megakernel/operands.h>

namespace tickgraph::cuda {

/// The buffer through which thread blocks exchange results: 128 bytes for the number of the last exchange,
/// then two boxes. It starts as zeros, and again after a failure.
inline constexpr size_t kMegaExchangeBytes = 128 + 2 * kBoxWords * 16;
inline constexpr int kMegakernelThreads = 512;

/// A persistent kernel for decoders: a cooperative grid that runs consecutive steps of one block, branches
/// and loops included, and streams their weights. It serves every length and capacity, and small batches.
///
/// It adds to the counts of the status words, and does nothing if another step has failed. Its only argument
/// is an array of words: the five of kFirstMegaArgument, and then `arguments`.
struct Megakernel {
  std::string name;
  /// These follow the prelude, with device/primitives.cuh between them.
  std::string definitions;
  std::string source;
  StepId first_step = kNone;
  std::vector<MegaArgument> arguments;
  int thread_blocks = 1;
  int threads = 1;
  size_t shared_bytes = 0;
  std::vector<std::pair<Dim, int64_t>> pinned;
  std::vector<std::pair<Dim, int64_t>> bounded;

  /// Whether it serves another plan of the same program.
  bool serves(const Sizes& sizes) const;
  /// Whether a launch can take all its arguments.
  bool can_launch() const;
};

/// `packed_weights` gives the buffer that holds a MatMulStep's weights, a column at a time and with any scale
/// in them. `threads` is a power of two from 64 on.
Megakernel generate_megakernel(const Plan& plan, std::span<const StepId> steps,
                               const std::function<BufferId(StepId)>& packed_weights,
                               const DeviceTraits& device, int threads = kMegakernelThreads);

}  // namespace tickgraph::cuda
