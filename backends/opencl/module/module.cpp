#include <tickgraph/backends/opencl/backend.h>
#include <tickgraph/base/module.h>

namespace tickgraph::opencl {
namespace {

std::vector<DeviceInfo> list() {
  std::vector<DeviceInfo> devices;
  for (const DeviceTraits& traits : find_devices()) {
    devices.push_back({.device = {DeviceKind::OpenCl, static_cast<int>(devices.size())},
                       .description = text(traits.name, " (", traits.driver,
                                           traits.has_fp64 ? ")" : "; float64 runs on the host)"),
                       .memory_bytes = traits.memory_bytes});
  }
  return devices;
}

std::unique_ptr<Backend> open(const BackendOptions& options) {
  const std::vector<DeviceTraits> devices = find_devices();
  if (options.device.index >= std::ssize(devices)) {
    fail(ErrorCode::Device, "there is no such device: the last is opencl:", devices.size() - 1);
  }
  return create_backend(devices[options.device.index], options);
}

}  // namespace
}  // namespace tickgraph::opencl

const tickgraph::ModuleEntry* tickgraph_module() {
  static const tickgraph::BackendModule functions{&tickgraph::opencl::list, &tickgraph::opencl::open};
  static const tickgraph::ModuleEntry entry{.functions = &functions};
  return &entry;
}
