#include <tickgraph/backends/opencl/loader.h>
#include <tickgraph/base/error.h>
#include <tickgraph/base/os/library.h>

namespace tickgraph::opencl {

void* find_function(const char* name) {
  static const os::Library program("", os::Library::Binding::Now);
  static const os::Library loader("libOpenCL.so.1", os::Library::Binding::Now);
  if (void* own = program.symbol(name)) return own;
  if (!loader) fail(ErrorCode::Device, "OpenCL is not installed: ", loader.error());
  void* function = loader.symbol(name);
  if (function == nullptr) fail(ErrorCode::Device, "libOpenCL.so.1 is too old: it has no ", name);
  return function;
}

}  // namespace tickgraph::opencl
