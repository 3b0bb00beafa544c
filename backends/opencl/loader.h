#pragma once

#include <CL/cl.h>

/// OpenCL's functions, which these names hide within the namespace. Its loader belongs to the machine, so
/// it is opened on first use and a package need not link to it.
namespace tickgraph::opencl {

/// The program's own function if it has one, as linking would choose. Throws Device if there is none.
void* find_function(const char* name);

template <class Signature, const char* kName>
struct Late;

template <class Result, class... Arguments, const char* kName>
struct Late<Result(Arguments...), kName> {
  static Result call(Arguments... arguments) {
    static const auto function = reinterpret_cast<Result (*)(Arguments...)>(find_function(kName));
    return function(arguments...);
  }
};

// NOLINTBEGIN(readability-identifier-naming, bugprone-macro-parentheses)
#define TICKGRAPH_OPENCL_FUNCTION(name)          \
  inline constexpr char kNameOf##name[] = #name; \
  inline constexpr auto name = &Late<decltype(::name), kNameOf##name>::call

TICKGRAPH_OPENCL_FUNCTION(clBuildProgram);
TICKGRAPH_OPENCL_FUNCTION(clCreateBuffer);
TICKGRAPH_OPENCL_FUNCTION(clCreateCommandQueue);
TICKGRAPH_OPENCL_FUNCTION(clCreateContext);
TICKGRAPH_OPENCL_FUNCTION(clCreateKernel);
TICKGRAPH_OPENCL_FUNCTION(clCreateProgramWithBinary);
TICKGRAPH_OPENCL_FUNCTION(clCreateProgramWithSource);
TICKGRAPH_OPENCL_FUNCTION(clEnqueueBarrierWithWaitList);
TICKGRAPH_OPENCL_FUNCTION(clEnqueueCopyBuffer);
TICKGRAPH_OPENCL_FUNCTION(clEnqueueFillBuffer);
TICKGRAPH_OPENCL_FUNCTION(clEnqueueMarkerWithWaitList);
TICKGRAPH_OPENCL_FUNCTION(clEnqueueNDRangeKernel);
TICKGRAPH_OPENCL_FUNCTION(clEnqueueReadBuffer);
TICKGRAPH_OPENCL_FUNCTION(clEnqueueWriteBuffer);
TICKGRAPH_OPENCL_FUNCTION(clFinish);
TICKGRAPH_OPENCL_FUNCTION(clFlush);
TICKGRAPH_OPENCL_FUNCTION(clGetCommandQueueInfo);
TICKGRAPH_OPENCL_FUNCTION(clGetDeviceIDs);
TICKGRAPH_OPENCL_FUNCTION(clGetDeviceInfo);
TICKGRAPH_OPENCL_FUNCTION(clGetEventInfo);
TICKGRAPH_OPENCL_FUNCTION(clGetEventProfilingInfo);
TICKGRAPH_OPENCL_FUNCTION(clGetMemObjectInfo);
TICKGRAPH_OPENCL_FUNCTION(clGetPlatformIDs);
TICKGRAPH_OPENCL_FUNCTION(clGetPlatformInfo);
TICKGRAPH_OPENCL_FUNCTION(clGetProgramBuildInfo);
TICKGRAPH_OPENCL_FUNCTION(clGetProgramInfo);
TICKGRAPH_OPENCL_FUNCTION(clReleaseCommandQueue);
TICKGRAPH_OPENCL_FUNCTION(clReleaseContext);
TICKGRAPH_OPENCL_FUNCTION(clReleaseEvent);
TICKGRAPH_OPENCL_FUNCTION(clReleaseKernel);
TICKGRAPH_OPENCL_FUNCTION(clReleaseMemObject);
TICKGRAPH_OPENCL_FUNCTION(clReleaseProgram);
TICKGRAPH_OPENCL_FUNCTION(clRetainContext);
TICKGRAPH_OPENCL_FUNCTION(clSetKernelArg);
TICKGRAPH_OPENCL_FUNCTION(clWaitForEvents);
// NOLINTEND(readability-identifier-naming, bugprone-macro-parentheses)

#undef TICKGRAPH_OPENCL_FUNCTION

}  // namespace tickgraph::opencl
