#pragma once

#include <map>

#include <tickgraph/backends/opencl/launch.h>

namespace tickgraph::opencl {

/// Dense weights in the order that the kernel reads, with the epilogue's scale folded in.
struct PackedWeights {
  Location location;
  /// Empty if the step's weights serve as they are.
  Shape shape;
};

/// Large float32 matmuls and convolutions, as the tiled kernels of contraction.cl. Sizes are
/// arguments, so a few variants serve every step of every model.
class Contractions {
 public:
  explicit Contractions(DeviceState& device) : device_(device) {}

  static bool takes(const DeviceTraits& device, const Program& program, const MatMulStep& step);
  static bool takes(const DeviceTraits& device, const Program& program, const ConvStep& step);

  static PackedWeights pack(const Program& program, const MatMulStep& step, Constants& constants);
  static PackedWeights pack(const Program& program, const ConvStep& step, Constants& constants);

  BoundStep bind(const Plan& plan, const MatMulStep& step, const PackedWeights& packed, Constants& constants);
  BoundStep bind(const Plan& plan, const ConvStep& step, const PackedWeights& packed, Constants& constants);

 private:
  struct Call;
  static bool is_worth_tiles(const DeviceTraits& device, int64_t m, int64_t n, int64_t k, int64_t batch);
  BoundStep tile(Call& call);

  DeviceState& device_;
  /// By the definitions in front of the source.
  std::map<std::string, std::vector<KernelRef>> variants_;
};

}  // namespace tickgraph::opencl
