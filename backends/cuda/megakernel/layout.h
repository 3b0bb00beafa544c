#pragma once

#include <map>
#include <set>

#include <tickgraph/backends/cuda/driver/kernel_store.h>
#include <tickgraph/backends/cuda/megakernel/sizes.h>

/// Who does each step of a megakernel, and where its values lie.
///
/// Every thread block keeps its own copy of the small values on the chip, and runs the small steps and all
/// control flow by itself. The columns of a matvec are dealt out among the thread blocks in slices.
/// Element-wise steps go on working on those slices, until some step needs the whole value and the slices are
/// exchanged.
namespace tickgraph::cuda {

/// The words of one exchange. Each is 16 bytes, and carries 12.
inline constexpr int64_t kBoxWords = 8192;

/// The bytes of shared memory that a megakernel may take. The rest is the cache that loads pass through.
size_t on_chip_budget(const DeviceTraits& device);

/// A buffer of up to `parts` runs of `period` elements. Of each run, thread block b has `slice` from
/// `b * slice` on.
struct Slices {
  int64_t parts = 1;
  int64_t period = 1;
  int64_t slice = 1;

  /// How many thread blocks have a slice.
  int64_t owners() const { return (period - 1) / slice + 1; }
  /// What one run takes in an exchange.
  int64_t words_in_part(size_t element_bytes) const;
};

enum class Sharing {
  /// Every thread block does all of it.
  Replicated,
  /// Each does its own slices, on the chip.
  Sliced,
  /// Each does a part, and writes it to device memory.
  Distributed,
  /// All share each row of a reduction. They exchange partial results, and write points to device memory.
  Spread,
  /// Each does a part, and the step ends with an exchange of its own.
  Merged,
};

/// Buffers whose slices are exchanged at once.
using Gathered = std::map<BufferId, Slices>;

struct MegaStep {
  Sharing sharing = Sharing::Replicated;
  /// Of the step's result or, for a Kernel, of its points.
  Slices slices;
  Gathered before;
  /// For a Kernel: itself, with the pinned Dims made constant.
  Kernel kernel;
  /// An estimate of one run.
  double ns = 0;
};

struct MegaLayout {
  /// The first step, and the last nested in any.
  StepId first = kNone;
  StepId last = kNone;
  int thread_blocks = 1;
  int threads = 1;
  std::map<StepId, MegaStep> steps;
  /// By the block that ends, or by kNone for the whole kernel.
  std::map<BlockId, Gathered> at_end;
  std::set<BufferId> read;
  /// The program's live ranges, and the longer ones over which the chip keeps each buffer's place.
  std::vector<Lifetime> lives;
  std::map<BufferId, Lifetime> chip_lives;
  std::map<BufferId, gpu::SharedBuffer> on_chip;
  /// After the buffers come room for one step's own use, and room for the constants that one exchange
  /// fetches.
  size_t scratch_offset = 0;
  size_t fetched_offset = 0;
  size_t fetched_room = 0;
};

MegaLayout lay_out_megakernel(const Plan& plan, std::span<const StepId> steps, MegaSizes& sizes,
                              const DeviceTraits& device, int threads);

}  // namespace tickgraph::cuda
