#pragma once

#include <string>
#include <vector>

#include <tickgraph/backends/opencl/loader.h>
#include <tickgraph/base/handle.h>

/// Owners of OpenCL's objects, and what the installed drivers offer.
namespace tickgraph::opencl {

using ContextHandle = Handle<cl_context, clReleaseContext>;
using QueueHandle = Handle<cl_command_queue, clReleaseCommandQueue>;
using ProgramHandle = Handle<cl_program, clReleaseProgram>;
using KernelHandle = Handle<cl_kernel, clReleaseKernel>;
using MemoryHandle = Handle<cl_mem, clReleaseMemObject>;
using EventHandle = Handle<cl_event, clReleaseEvent>;

/// Throws OutOfMemory or Device.
[[noreturn]] void fail_call(cl_int status, const char* call);

inline void check(cl_int status, const char* call) {
  if (status != CL_SUCCESS) fail_call(status, call);
}

/// Calls a function that returns a new object and reports its status through a last argument.
template <class Owner, class Function, class... Arguments>
Owner create(const char* call, Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  Owner owner(function(arguments..., &status));
  check(status, call);
  return owner;
}

/// Calls one of the `clGet...Info` functions for a fixed-size answer.
template <class T, class Function, class... Arguments>
T query(Function function, Arguments... arguments) {
  T answer{};
  check(function(arguments..., sizeof(T), static_cast<void*>(&answer), nullptr), "an OpenCL query");
  return answer;
}

template <class Function, class... Arguments>
std::string query_text(Function function, Arguments... arguments) {
  size_t size = 0;
  check(function(arguments..., 0, nullptr, &size), "an OpenCL query");
  std::string answer(size, '\0');
  check(function(arguments..., size, answer.data(), nullptr), "an OpenCL query");
  return answer.substr(0, answer.find('\0'));
}

struct DeviceTraits {
  /// Platforms and their devices are not counted objects, so they need no owner.
  cl_device_id id = nullptr;
  std::string name;
  /// The platform and the driver's version.
  std::string driver;
  bool is_gpu = false;
  bool is_cpu = false;
  bool is_nvidia = false;
  bool has_fp64 = false;
  bool has_exact_division = false;
  size_t compute_units = 1;
  size_t largest_work_group = 1;
  size_t memory_bytes = 0;
  size_t local_bytes = 0;
  size_t largest_allocation = 0;
  size_t argument_bytes = 0;
  /// A caller's context to work in, or null for the usual one.
  cl_context context = nullptr;
};

/// The devices of all platforms that can compile kernels, GPUs first. Throws Device if there is none.
std::vector<DeviceTraits> find_devices();

/// The caller's context, or else the device's usual one, which lasts as long as the process so that a tensor
/// left there serves any session.
cl_context context_of(const DeviceTraits& device);
/// The context of a caller's queue, or null if that is the usual one. Throws if the queue cannot serve
/// `device`.
cl_context context_of_queue(const DeviceTraits& device, cl_command_queue queue);

bool has_property(cl_command_queue queue, cl_command_queue_properties property);
QueueHandle create_command_queue(const DeviceTraits& device);

}  // namespace tickgraph::opencl
