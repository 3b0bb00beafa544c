#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include <tickgraph/backends/cuda/driver/driver.h>
#include <tickgraph/backends/gpu/kernel_cache.h>

namespace tickgraph::cuda {

struct DeviceTraits {
  int index = 0;
  /// 90 for compute capability 9.0.
  int architecture = 0;
  int processors = 1;
  /// The most that a thread block may ask for at its launch.
  size_t shared_bytes = 0;

  /// These devices can also start a kernel early.
  bool has_clusters() const { return architecture >= 90; }
};

/// An entry point. Its handle is null until the store has loaded it.
struct DeviceKernel {
  std::string name;
  /// The most that a launch may ask for.
  size_t shared_bytes = 0;
  cudaKernel_t handle = nullptr;
};

struct Grid {
  int64_t thread_blocks = 1;
  int threads = 1;
  size_t shared_bytes = 0;
  int cluster_size = 1;
  /// Whether thread blocks of different clusters wait for each other, and so must all be resident.
  bool cooperative = false;
};

/// Where a kernel is queued.
struct LaunchSite {
  cudaStream_t stream = nullptr;
  /// Whether it may start while the kernels before it end. It must then call `tg_await`.
  bool starts_early = false;
};

/// Each argument has a word to itself, in which a narrower one takes the low bytes. The words may also be
/// the fields of a kernel's only argument.
void launch_kernel(const DeviceKernel& kernel, const Grid& grid, LaunchSite site,
                   std::span<const uint64_t> arguments);
inline uint64_t argument(const volatile void* address) { return reinterpret_cast<uintptr_t>(address); }

/// The compiled kernels of one device. Requests gather, so that they compile together and in parallel. It
/// serves one thread at a time, and what it returns lasts as long as it does.
class KernelStore {
 public:
  KernelStore(const DeviceTraits& device, const gpu::KernelCache& cache) : device_(device), cache_(cache) {}

  const DeviceTraits& device() const { return device_; }

  /// `source` follows the prelude, and defines `name`.
  const DeviceKernel& request(const std::string& name, const std::string& source, size_t shared_bytes = 0);
  /// Machine code, and the kernels in it.
  struct Unit {
    std::string binary;
    std::vector<DeviceKernel*> kernels;
  };
  /// Compiles all that was requested, which needs no GPU. If it throws, the requests must be made again.
  std::vector<Unit> compile();
  /// Compiles and loads it.
  void load();
  /// Loads one source that defines several kernels.
  std::vector<DeviceKernel> load_unit(const std::string& source, std::span<const char* const> names);

 private:
  std::string binary_of(const std::string& source) const;
  void load_binary(const std::string& binary, std::span<DeviceKernel* const> kernels);

  DeviceTraits device_;
  const gpu::KernelCache& cache_;
  std::map<std::string, DeviceKernel> kernels_;
  std::map<std::string, std::string> requested_;
  std::vector<LibraryHandle> libraries_;
};

}  // namespace tickgraph::cuda
