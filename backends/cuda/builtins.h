#pragma once

#include <tickgraph/backends/cuda/driver/kernel_store.h>
#include <tickgraph/memory/allocator/allocator.h>

namespace tickgraph::cuda {

/// How many copies one launch of `copy` makes.
inline constexpr size_t kMostPitchedCopies = 80;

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
  DeviceKernel measure_clocks;
  DeviceKernel transpose;
  DeviceKernel copy;
};

/// It also measures the device's timer, and tells the store if that is coarse. So it must be the store's
/// first use.
Builtins load_builtins(KernelStore& store, Allocator& pinned_memory);

/// It follows the prelude.
std::string builtins_source();

}  // namespace tickgraph::cuda
