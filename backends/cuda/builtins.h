#pragma once

#include <tickgraph/backends/cuda/driver/kernel_store.h>

namespace tickgraph::cuda {

/// The hand-written kernels around the generated ones. Their parameters are in device/builtins.cuh.
struct Builtins {
  explicit Builtins(KernelStore& store);

  DeviceKernel transfer;
  DeviceKernel peek;
  DeviceKernel poke;
  DeviceKernel branch;
  DeviceKernel loop;
  DeviceKernel fail_step;
  DeviceKernel stamp_start;
  DeviceKernel stamp_end;
};

/// It follows the prelude.
std::string builtins_source();

}  // namespace tickgraph::cuda
