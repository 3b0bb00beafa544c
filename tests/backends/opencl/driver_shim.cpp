#include <algorithm>
#include <cstdlib>

#include <CL/cl.h>
#include <dlfcn.h>

#include <tickgraph/tests/backends/opencl/driver_shim.h>
#include <tickgraph/tests/support/harness/harness.h>

namespace tickgraph::test {
namespace {

DriverBehaviour unchanged;
DriverBehaviour* active = &unchanged;

DriverBehaviour& shim() { return *active; }

/// The module has loaded it by the time that any call gets here.
void* loader() {
  static void* const library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_NOLOAD);
  return library;
}

template <class Object>
Object created(Object object) {
  if (object != nullptr) ++shim().live_objects;
  return object;
}

cl_int released(cl_int status) {
  if (status == CL_SUCCESS) --shim().live_objects;
  return status;
}

}  // namespace

DriverShim::DriverShim() { active = this; }
DriverShim::~DriverShim() { active = &unchanged; }

EngineOptions on_opencl() {
  for (const Device& device : devices_under_test()) {
    if (device.kind == DeviceKind::OpenCl) return {.backend = {device}};
  }
  if (std::getenv("CI") != nullptr) FAIL("no OpenCL device: install PoCL");
  SKIP("no OpenCL device");
  return {};
}

}  // namespace tickgraph::test

using tickgraph::test::created;
using tickgraph::test::loader;
using tickgraph::test::released;
using tickgraph::test::shim;

#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(loader(), #function))
#define EXPORTED extern "C" [[gnu::visibility("default")]]

EXPORTED cl_int clGetPlatformIDs(cl_uint room, cl_platform_id* platforms, cl_uint* count) {
  constexpr cl_int kPlatformNotFound = -1001;
  return shim().hides_platforms ? kPlatformNotFound : REAL(clGetPlatformIDs)(room, platforms, count);
}

EXPORTED cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void* answer,
                                size_t* size) {
  const cl_int status = REAL(clGetDeviceInfo)(device, name, room, answer, size);
  if (answer == nullptr) return status;
  if (name == CL_DEVICE_EXTENSIONS && shim().hides_fp64) *static_cast<char*>(answer) = '\0';
  if (shim().poses_as_nvidia_gpu) {
    if (name == CL_DEVICE_TYPE) *static_cast<cl_device_type*>(answer) = CL_DEVICE_TYPE_GPU;
    if (name == CL_DEVICE_VENDOR_ID) *static_cast<cl_uint*>(answer) = 0x10DE;
  }
  if (name == CL_DEVICE_MAX_MEM_ALLOC_SIZE) {
    cl_ulong& largest = *static_cast<cl_ulong*>(answer);
    largest = std::min(largest, shim().largest_allocation);
  }
  return status;
}

EXPORTED cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void* host,
                               cl_int* status) {
  if (shim().buffers_left-- <= 0) {
    *status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return nullptr;
  }
  ++shim().buffers_made;
  return created(REAL(clCreateBuffer)(context, flags, bytes, host, status));
}

EXPORTED cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** parts,
                                              const size_t* lengths, cl_int* status) {
  ++shim().compilations;
  const std::string source = shim().source_prefix + parts[0];
  const char* whole = source.c_str();
  if (count == 1 && lengths == nullptr) parts = &whole;
  return created(REAL(clCreateProgramWithSource)(context, count, parts, lengths, status));
}

EXPORTED cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id* devices,
                                              const size_t* lengths, const unsigned char** binaries,
                                              cl_int* statuses, cl_int* status) {
  if (shim().refuses_binaries) return nullptr;
  return created(
      REAL(clCreateProgramWithBinary)(context, count, devices, lengths, binaries, statuses, status));
}

EXPORTED cl_kernel clCreateKernel(cl_program program, const char* name, cl_int* status) {
  return created(REAL(clCreateKernel)(program, name, status));
}

EXPORTED cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                               cl_command_queue_properties properties, cl_int* status) {
  return created(REAL(clCreateCommandQueue)(context, device, properties, status));
}

EXPORTED cl_int clReleaseMemObject(cl_mem memory) { return released(REAL(clReleaseMemObject)(memory)); }
EXPORTED cl_int clReleaseProgram(cl_program program) { return released(REAL(clReleaseProgram)(program)); }
EXPORTED cl_int clReleaseKernel(cl_kernel kernel) { return released(REAL(clReleaseKernel)(kernel)); }
EXPORTED cl_int clReleaseCommandQueue(cl_command_queue queue) {
  return released(REAL(clReleaseCommandQueue)(queue));
}
