#pragma once

#include <tickgraph/backends/cuda/contractions/tiles.h>

/// The host's side of device/softmax.cuh.
namespace tickgraph::cuda {

/// If `row_kernel` is a softmax along its rows, the function of one point that turns a score into its logit.
/// It takes the address of one float for the buffer `scores`, and overwrites that.
std::optional<gpu::Function> logit_function(const Kernel& row_kernel, BufferId scores);

/// The tiles of device/softmax.cuh for heads of some size.
struct SoftmaxTiles {
  size_t depth = 0;
  size_t features = 0;
  /// Whether they hold float32.
  bool is_exact = false;
  size_t shared_bytes = 0;

  /// The function, without its arguments.
  std::string call(bool has_bias, bool has_addend, bool nan_as_zero) const;
  std::string launch_bounds() const;
  Grid grid(int64_t heads, int64_t queries) const;
};

/// Nothing if the heads are too wide for the device.
std::optional<SoftmaxTiles> softmax_tiles(DataType type, int64_t depth, int64_t features,
                                          const DeviceTraits& device);
/// Nothing, too, if these matmuls' layouts or precision do not suit.
std::optional<SoftmaxTiles> softmax_tiles(const TiledProblem& query_key, const TiledProblem& weight_value,
                                          const DeviceTraits& device);

}  // namespace tickgraph::cuda
