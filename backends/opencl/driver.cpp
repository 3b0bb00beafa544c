#include <algorithm>
#include <map>
#include <mutex>

#include <tickgraph/backends/opencl/driver.h>

namespace tickgraph::opencl {
namespace {

constexpr cl_uint kNvidiaVendorId = 0x10DE;
/// cudaStreamPerThread. These are small numbers, which a driver would follow as pointers.
constexpr uintptr_t kLastNamedCudaStream = 2;

DeviceTraits describe(cl_platform_id platform, cl_device_id id) {
  const auto type = query<cl_device_type>(clGetDeviceInfo, id, CL_DEVICE_TYPE);
  const auto single = query<cl_device_fp_config>(clGetDeviceInfo, id, CL_DEVICE_SINGLE_FP_CONFIG);
  return {
      .id = id,
      .name = query_text(clGetDeviceInfo, id, CL_DEVICE_NAME),
      .driver = text(query_text(clGetPlatformInfo, platform, CL_PLATFORM_NAME), ' ',
                     query_text(clGetDeviceInfo, id, CL_DRIVER_VERSION)),
      .is_gpu = (type & CL_DEVICE_TYPE_GPU) != 0,
      .is_cpu = (type & CL_DEVICE_TYPE_CPU) != 0,
      .is_nvidia = query<cl_uint>(clGetDeviceInfo, id, CL_DEVICE_VENDOR_ID) == kNvidiaVendorId,
      .has_fp64 =
          query_text(clGetDeviceInfo, id, CL_DEVICE_EXTENSIONS).find("cl_khr_fp64") != std::string::npos,
      .has_exact_division = (single & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0,
      .compute_units = query<cl_uint>(clGetDeviceInfo, id, CL_DEVICE_MAX_COMPUTE_UNITS),
      .largest_work_group = query<size_t>(clGetDeviceInfo, id, CL_DEVICE_MAX_WORK_GROUP_SIZE),
      .memory_bytes = query<cl_ulong>(clGetDeviceInfo, id, CL_DEVICE_GLOBAL_MEM_SIZE),
      .local_bytes = query<cl_ulong>(clGetDeviceInfo, id, CL_DEVICE_LOCAL_MEM_SIZE),
      .largest_allocation = query<cl_ulong>(clGetDeviceInfo, id, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
      .argument_bytes = query<size_t>(clGetDeviceInfo, id, CL_DEVICE_MAX_PARAMETER_SIZE),
  };
}

/// A failure gives an empty list, since one driver whose hardware is absent must not hide the others.
template <class T, class Function, class... Arguments>
std::vector<T> enumerate(Function function, Arguments... arguments) {
  cl_uint count = 0;
  if (function(arguments..., 0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<T> items(count);
  if (function(arguments..., count, items.data(), nullptr) != CL_SUCCESS) return {};
  return items;
}

cl_context usual_context(cl_device_id device, bool creates) {
  static std::mutex mutex;
  // Never destroyed, since a driver may have shut down before the destructors of statics run.
  static auto& contexts = *new std::map<cl_device_id, ContextHandle>();
  const std::lock_guard lock(mutex);
  ContextHandle& context = contexts[device];
  if (!context && creates)
    context =
        create<ContextHandle>("clCreateContext", clCreateContext, nullptr, 1, &device, nullptr, nullptr);
  return context.get();
}

}  // namespace

void fail_call(cl_int status, const char* call) {
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY) {
    fail(ErrorCode::OutOfMemory, "the OpenCL driver ran out of memory in ", call);
  }
  fail(ErrorCode::Device, call, " failed with OpenCL error ", status);
}

std::vector<DeviceTraits> find_devices() {
  // Some drivers start up inside these calls, and do not expect company.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const auto platforms = enumerate<cl_platform_id>(clGetPlatformIDs);
  if (platforms.empty()) {
    fail(ErrorCode::Device, "no OpenCL platform is installed: add your GPU vendor's OpenCL driver, or PoCL");
  }
  std::vector<DeviceTraits> devices;
  for (cl_platform_id platform : platforms) {
    for (cl_device_id id : enumerate<cl_device_id>(clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL)) {
      if (query<cl_bool>(clGetDeviceInfo, id, CL_DEVICE_COMPILER_AVAILABLE))
        devices.push_back(describe(platform, id));
    }
  }
  if (devices.empty()) fail(ErrorCode::Device, "no OpenCL platform has a device that can compile kernels");
  std::ranges::stable_partition(devices, &DeviceTraits::is_gpu);
  return devices;
}

cl_context context_of(const DeviceTraits& device) {
  return device.context != nullptr ? device.context : usual_context(device.id, true);
}

cl_context context_of_queue(const DeviceTraits& device, cl_command_queue queue) {
  if (reinterpret_cast<uintptr_t>(queue) <= kLastNamedCudaStream)
    fail(ErrorCode::InvalidArgument, "the stream is one of CUDA's default streams, not a cl_command_queue");
  auto* const owner = query<cl_device_id>(clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE);
  if (owner != device.id) {
    fail(ErrorCode::InvalidArgument, "the queue belongs to another device, ",
         query_text(clGetDeviceInfo, owner, CL_DEVICE_NAME));
  }
  if (has_property(queue, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE))
    fail(ErrorCode::InvalidArgument,
         "the queue runs its commands out of order, and a session needs them in order");
  auto* const context = query<cl_context>(clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT);
  return context == usual_context(device.id, false) ? nullptr : context;
}

bool has_property(cl_command_queue queue, cl_command_queue_properties property) {
  return (query<cl_command_queue_properties>(clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES) & property) !=
         0;
}

QueueHandle create_command_queue(const DeviceTraits& device) {
  return create<QueueHandle>("clCreateCommandQueue", clCreateCommandQueue, context_of(device), device.id,
                             CL_QUEUE_PROFILING_ENABLE);
}

}  // namespace tickgraph::opencl
