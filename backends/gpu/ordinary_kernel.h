#pragma once

#include <string>
#include <vector>

#include <tickgraph/backends/gpu/function.h>

namespace tickgraph::gpu {

/// An entry point that runs one Kernel step, at any sizes. Its source follows the dialect's prelude, and
/// kernels of one name have one source, which a unit must hold only once. Its arguments are:
///
/// - for each of `buffers`, its address on CUDA, or on OpenCL a memory object and a ulong offset in bytes;
/// - for each of `dims`, none of which is a run-time Dim, a long;
/// - the status words of status.h, and the step's number as an int;
/// - on CUDA, the stamp words, or null.
struct OrdinaryKernel {
  std::string name;
  std::string source;
  std::vector<BufferId> buffers;
  Dims dims;
  Mapping mapping;

  /// How many thread blocks of `mapping.threads` to launch. Fewer would be slower, but right too.
  int64_t thread_blocks(const Kernel& kernel, const Sizes& sizes) const;
  /// In a few words, for a profile.
  std::string description() const;
};

/// `wide` must be set to run at sizes that `needs_wide_indices`. On CUDA, `packed` may be set for sizes
/// that `can_pack`.
OrdinaryKernel generate_kernel(const Kernel& kernel, const Target& target, bool wide = false,
                               bool packed = false);

/// Spells Dims in an entry point. A run-time one is worked out there, from the lengths in memory and the
/// plan's other symbols.
struct GivenDims {
  /// Each needs its `length_source` before any use.
  std::vector<Length> lengths;
  /// The entry point's parameters `d0`, `d1` and so on.
  Dims given;

  std::string source(const Dim& dim);
};
std::string length_source(const Length& length, const std::string& address);

/// The parameters through which an entry point receives the buffer `name`, and the address that they make.
std::string buffer_parameter(Dialect dialect, const std::string& name);
std::string buffer_address(Dialect dialect, const std::string& name);
/// Declares the `tg_context c` of an entry point that has a parameter `status`.
std::string context_source(Dialect dialect, int threads);

}  // namespace tickgraph::gpu
