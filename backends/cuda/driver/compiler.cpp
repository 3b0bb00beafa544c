#include <array>

#include <nvrtc.h>

#include <tickgraph/backends/cuda/driver/compiler.h>
#include <tickgraph/backends/cuda/driver/driver.h>
#include <tickgraph/base/stop.h>

namespace tickgraph::cuda {
namespace {

struct Nvrtc : SharedLibrary {
  Nvrtc() : SharedLibrary("nvrtc", CUDART_VERSION / 1000) {
    // NVRTC asks the loader for this by name, and so misses it in a folder that only our search path names.
    int major = 0;
    int minor = 0;
    nvrtcVersion(&major, &minor);
    const os::Library builtins(text("libnvrtc-builtins.so.", major, '.', minor), os::Library::Binding::Lazy);
  }
  TICKGRAPH_IMPORT(nvrtcVersion);
  TICKGRAPH_IMPORT(nvrtcGetErrorString);
  TICKGRAPH_IMPORT(nvrtcCreateProgram);
  TICKGRAPH_IMPORT(nvrtcDestroyProgram);
  TICKGRAPH_IMPORT(nvrtcCompileProgram);
  TICKGRAPH_IMPORT(nvrtcGetProgramLogSize);
  TICKGRAPH_IMPORT(nvrtcGetProgramLog);
  TICKGRAPH_IMPORT(nvrtcGetCUBINSize);
  TICKGRAPH_IMPORT(nvrtcGetCUBIN);
};

const Nvrtc& nvrtc() {
  static const Nvrtc library;
  return library;
}

void destroy_program(nvrtcProgram program) { nvrtc().nvrtcDestroyProgram(&program); }

void check_nvrtc(nvrtcResult status) {
  if (status != NVRTC_SUCCESS) fail(ErrorCode::Device, "NVRTC failed: ", nvrtc().nvrtcGetErrorString(status));
}

/// The host may have loaded an NVRTC too old for this, which then always finishes.
void make_stoppable(nvrtcProgram program) {
  constexpr const char* kName = "nvrtcSetFlowCallback";
  if (!nvrtc().has(kName)) return;
  const auto should_cancel = [](void* /*payload*/, void* /*reserved*/) { return stop_requested() ? 1 : 0; };
  check_nvrtc(reinterpret_cast<decltype(&nvrtcSetFlowCallback)>(nvrtc().symbol(kName))(program, should_cancel,
                                                                                       nullptr));
}

std::array<std::string, 3> options_for(int architecture) {
  return {text("--gpu-architecture=sm_", architecture), "--std=c++17", "--disable-warnings"};
}

}  // namespace

std::string compile_to_cubin(const std::string& source, int architecture) {
  Handle<nvrtcProgram, destroy_program> program;
  check_nvrtc(nvrtc().nvrtcCreateProgram(program.out(), source.c_str(), "generated.cu", 0, nullptr, nullptr));
  const auto options = options_for(architecture);
  const std::array arguments{options[0].c_str(), options[1].c_str(), options[2].c_str()};
  make_stoppable(program.get());
  size_t size = 0;
  if (nvrtc().nvrtcCompileProgram(program.get(), arguments.size(), arguments.data()) != NVRTC_SUCCESS) {
    poll_stop();
    check_nvrtc(nvrtc().nvrtcGetProgramLogSize(program.get(), &size));
    std::string messages(size, '\0');
    check_nvrtc(nvrtc().nvrtcGetProgramLog(program.get(), messages.data()));
    fail(ErrorCode::Device, "NVRTC could not compile a kernel: ", messages.c_str());
  }
  check_nvrtc(nvrtc().nvrtcGetCUBINSize(program.get(), &size));
  std::string cubin(size, '\0');
  check_nvrtc(nvrtc().nvrtcGetCUBIN(program.get(), cubin.data()));
  return cubin;
}

std::string compiler_identity(int architecture) {
  int major = 0;
  int minor = 0;
  check_nvrtc(nvrtc().nvrtcVersion(&major, &minor));
  return text("NVRTC ", major, '.', minor, options_for(architecture));
}

}  // namespace tickgraph::cuda
