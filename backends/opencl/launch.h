#pragma once

#include <variant>

#include <tickgraph/backends/opencl/builder.h>
#include <tickgraph/backends/opencl/queue.h>
#include <tickgraph/memory/planning/residency.h>

namespace tickgraph::opencl {

/// A place in a slot, or else in a weight. A kernel takes it as two arguments, a
/// memory object and an offset, so it needs neither a sub-buffer nor the device's alignment.
struct Location {
  int32_t slot = kNone;
  Residency::Weight* weight = nullptr;
  size_t byte_offset = 0;
};

/// Memory objects that belong to one run.
enum class RunMemory { Status, Workspace, StopWord, None };

/// A string holds the bytes of a scalar or a struct.
using Argument = std::variant<Location, RunMemory, std::string>;

template <class T>
Argument by_value(const T& value) {
  return std::string(reinterpret_cast<const char*>(&value), sizeof(T));
}

struct Launch {
  Launch(KernelRef kernel, size_t thread_blocks, size_t threads, std::vector<Argument> arguments);

  KernelRef kernel;
  size_t thread_blocks;
  size_t threads;
  std::vector<Argument> arguments;
  /// Those among the arguments, in order.
  std::vector<Residency::Weight*> weights;
};

struct BoundStep {
  /// None for a step that the host runs.
  std::vector<Launch> launches;
  std::string description;
  size_t workspace_bytes = 0;
  /// Whether it may write to the status words.
  bool reports = false;
};

/// What the programs of one back end share.
struct DeviceState {
  DeviceState(DeviceTraits device, const BackendOptions& options);

  const DeviceTraits traits;
  const BackendOptions options;
  /// The engine may outlast the session whose caller made the context.
  const ContextHandle context;
  Allocator allocator;
  KernelCompiler builder;
  CommandQueue uploads;
  Residency residency;
};

/// A program's constants, as weights that all programs of the model share.
class Constants {
 public:
  Constants(DeviceState& device, ConstantCache& cache) : device_(device), cache_(cache) {}

  Location locate(const Plan& plan, const View& view);
  /// What `make` derives from `sources`, as for ConstantCache.
  Location derived(const std::string& recipe, std::vector<Tensor> sources,
                   const std::function<Tensor()>& make);

 private:
  DeviceState& device_;
  ConstantCache& cache_;
  std::unordered_map<BufferId, Location> located_;
  std::vector<std::shared_ptr<const std::shared_ptr<Residency::Weight>>> held_;
};

}  // namespace tickgraph::opencl
