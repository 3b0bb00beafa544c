#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include <tickgraph/memory/allocator/allocator.h>
#include <tickgraph/program/constant_cache.h>
#include <tickgraph/program/device.h>
#include <tickgraph/program/frame.h>

/// What a device implements. Each object outlives those made from it:
///
///     Backend --compile--> DeviceProgram --bind--> DevicePlan --instantiate--> Executor
///
/// The first three are shared between sessions: `compile` and `bind` are called under one lock, while other
/// threads instantiate and run. A Queue and its Executors belong to one session.
namespace tickgraph {

enum class Precision { Fp32, Tf32, Fp16, Bf16 };

/// How a GPU runs branches and loops. All but Automatic are for tests and comparisons.
enum class ControlMode { Automatic, Host, ConditionalNodes, PersistentKernel };

struct BackendOptions {
  Device device;
  int threads = 1;
  Precision precision = Precision::Fp32;
  ControlMode control = ControlMode::Automatic;
  /// A cap on all that the back end takes from the device.
  std::optional<size_t> memory_limit;
  /// Where compiled kernels are kept. Empty for the user's cache folder.
  std::filesystem::path cache_folder;
  /// What `context_of` gives for the streams that the back end will be handed.
  void* context = nullptr;

  friend bool operator==(const BackendOptions&, const BackendOptions&) = default;
};

/// `runs` runs of `bytes` each. A pitch is the distance from one run's start to the next.
struct PitchedCopy {
  Buffer from;
  Buffer to;
  size_t bytes = 0;
  size_t runs = 1;
  size_t from_pitch = 0;
  size_t to_pitch = 0;
};

/// A session's stream, library handles and workspaces.
class Queue {
 public:
  virtual ~Queue() = default;
  virtual Stream stream() const = 0;
  /// Copies between any two kinds of memory, in order with the queue's other work. Host memory may be
  /// read or reused as soon as it returns.
  virtual void copy(const Buffer& from, const Buffer& to, size_t bytes) = 0;
  /// The same for copies that may happen in any order.
  virtual void copy_all(std::span<const PitchedCopy> copies) {
    for (const auto& [from, to, bytes, runs, from_pitch, to_pitch] : copies) {
      for (size_t run = 0; run < runs; ++run)
        copy(from.view(run * from_pitch, bytes), to.view(run * to_pitch, bytes), bytes);
    }
  }
};

class Executor {
 public:
  virtual ~Executor() = default;
  /// Starts the plan, and may return before it has run. A failure of a step goes to the tally; what is
  /// thrown is a failure of the device or of an allocation.
  virtual void start(Frame& frame) = 0;
  /// Waits for the plan that `start` began, given the same frame, and completes the outputs and the tally.
  virtual void finish(Frame& /*frame*/) {}
};

class DevicePlan {
 public:
  virtual ~DevicePlan() = default;
  virtual std::unique_ptr<Executor> instantiate(Queue& queue) const = 0;
  /// The kernel chosen for a step, in a few words.
  virtual std::string kernel_name(StepId step) const = 0;
};

class DeviceProgram {
 public:
  virtual ~DeviceProgram() = default;
  /// Runs for every new shape, so it must be quick. It may read Dims only through `plan.sizes`.
  virtual std::unique_ptr<DevicePlan> bind(const Plan& plan) = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// Whether it wants this work in this form. A refused coarse step, such as a MatMulStep, is
  /// expanded into kernels, which then fuse with their neighbours; a refused Kernel sends its node to the
  /// host. Host steps, control flow and kernels that only copy are never offered. Sizes should be judged by
  /// their hints, since work that was taken must then run at any size.
  virtual bool takes(const Program& program, const Work& work) const = 0;
  /// Whether that kind of step may have run-time Dims. A Kernel always may.
  virtual bool takes_run_time_sizes(const Work& work) const { return std::holds_alternative<Kernel>(work); }
  /// Whether one wide matmul is quicker than several of the same operand. It must then take the wide one.
  virtual bool wants_joined_matmuls() const { return false; }
  /// A last rewrite of a finished program, which must keep its inputs, outputs and blocks.
  virtual void adapt(Program& /*program*/, ConstantCache& /*constants*/) const {}
  /// The program's Dims may still be combined and compared here.
  virtual std::unique_ptr<DeviceProgram> compile(const Program& program, ConstantCache& constants) = 0;
  /// On the caller's stream, or on one of its own if that is null.
  virtual std::unique_ptr<Queue> create_queue(Stream stream) = 0;
  /// For arenas and for values that stay on the device.
  virtual Allocator& allocator() = 0;
  /// What offsets in an arena must be a multiple of.
  virtual size_t alignment() const { return kBufferAlignment; }
};

/// The functions of the `cuda` and `opencl` modules. The first two throw Device, saying what is missing.
struct BackendModule {
  std::vector<DeviceInfo> (*list_devices)();
  std::unique_ptr<Backend> (*create)(const BackendOptions& options);
  /// `Backend::takes` on a typical device of this kind. It needs no driver.
  bool (*typically_takes)(const Program& program, const Work& work) = nullptr;
  /// Null if every stream can use all of its device's memory.
  void* (*context_of)(const Device& device, Stream stream) = nullptr;
};

/// The context that a caller's stream is confined to, and in which weights and kernels must therefore be.
/// Null for the device's usual one.
void* context_of(const Device& device, Stream stream);

std::unique_ptr<Backend> create_backend(const BackendOptions& options);

}  // namespace tickgraph
