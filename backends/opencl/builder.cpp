#include <tickgraph/backends/opencl/builder.h>
#include <tickgraph/base/log.h>
#include <tickgraph/base/stop.h>

namespace tickgraph::opencl {
namespace {

std::string binary_of(const ProgramHandle& program) {
  std::string binary(query<size_t>(clGetProgramInfo, program.get(), CL_PROGRAM_BINARY_SIZES), '\0');
  char* destination = binary.data();
  check(clGetProgramInfo(program.get(), CL_PROGRAM_BINARIES, sizeof(destination),
                         static_cast<void*>(&destination), nullptr),
        "clGetProgramInfo");
  return binary;
}

}  // namespace

// Some drivers print warnings to the host's standard error, hence -w.
KernelCompiler::KernelCompiler(const DeviceTraits& device, const std::filesystem::path& cache_folder)
    : device_(device),
      options_(text("-cl-std=CL1.2 -w",
                    device.has_exact_division ? " -cl-fp32-correctly-rounded-divide-sqrt" : "")),
      cache_(cache_folder, text("opencl|", device.name, '|', device.driver, '|', options_)) {}

std::vector<KernelRef> KernelCompiler::build(const std::string& source, std::span<const std::string> names) {
  poll_stop();
  ProgramHandle program = compilations_.contains(source) ? ProgramHandle() : load(source);
  if (!program) program = compile_or_stop(source);
  std::vector<KernelRef> kernels;
  for (const std::string& name : names) {
    kernels.push_back(std::make_shared<BuiltKernel>());
    kernels.back()->handle =
        create<KernelHandle>("clCreateKernel", clCreateKernel, program.get(), name.c_str());
  }
  return kernels;
}

cl_int KernelCompiler::link(const ProgramHandle& program) const {
  return clBuildProgram(program.get(), 1, &device_.id, options_.c_str(), nullptr, nullptr);
}

ProgramHandle KernelCompiler::load(const std::string& source) const {
  const std::optional<std::string> binary = cache_.find(source);
  if (!binary) return {};
  const size_t size = binary->size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary->data());
  ProgramHandle program(
      clCreateProgramWithBinary(context_of(device_), 1, &device_.id, &size, &bytes, nullptr, nullptr));
  if (program && link(program) == CL_SUCCESS) return program;
  log(LogLevel::Warning, "the OpenCL driver refused a cached program, which will be compiled again");
  return {};
}

ProgramHandle KernelCompiler::compile_or_stop(const std::string& source) {
  std::future<ProgramHandle>& result = compilations_[source];
  if (!result.valid()) result = std::async(std::launch::async, [this, source] { return compile(source); });
  while (result.wait_for(std::chrono::milliseconds(2)) != std::future_status::ready) poll_stop();
  return compilations_.extract(source).mapped().get();
}

ProgramHandle KernelCompiler::compile(const std::string& source) const {
  log(LogLevel::Debug, "compiling ", source.size(), " bytes of OpenCL C for ", device_.name);
  const char* characters = source.c_str();
  auto program = create<ProgramHandle>("clCreateProgramWithSource", clCreateProgramWithSource,
                                       context_of(device_), 1, &characters, nullptr);
  const cl_int status = link(program);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    fail(ErrorCode::Device, "the OpenCL compiler failed:\n",
         query_text(clGetProgramBuildInfo, program.get(), device_.id, CL_PROGRAM_BUILD_LOG));
  }
  check(status, "clBuildProgram");
  cache_.store(source, binary_of(program));
  return program;
}

}  // namespace tickgraph::opencl
