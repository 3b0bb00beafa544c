#pragma once

#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include <tickgraph/backends/gpu/kernel_cache.h>
#include <tickgraph/backends/opencl/driver.h>

namespace tickgraph::opencl {

/// An entry point. Its arguments are state, so sessions take turns to set them and queue it.
struct BuiltKernel {
  KernelHandle handle;
  std::mutex mutex;
};
using KernelRef = std::shared_ptr<BuiltKernel>;

/// Compiles OpenCL C for one device, and keeps the binaries on disk. Not thread-safe.
class KernelCompiler {
 public:
  KernelCompiler(const DeviceTraits& device, const std::filesystem::path& cache_folder);

  /// The entry points of these names. Throws Device with the compiler's log.
  std::vector<KernelRef> build(const std::string& source, std::span<const std::string> names);

 private:
  ProgramHandle load(const std::string& source) const;
  ProgramHandle compile(const std::string& source) const;
  ProgramHandle compile_or_stop(const std::string& source);
  cl_int link(const ProgramHandle& program) const;

  const DeviceTraits& device_;
  std::string options_;
  gpu::KernelCache cache_;
  /// By source. A driver cannot be interrupted, so those that a stopped run left go on, for the next to take.
  std::map<std::string, std::future<ProgramHandle>> compilations_;
};

}  // namespace tickgraph::opencl
