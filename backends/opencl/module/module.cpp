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

DeviceTraits traits_of(const Device& device) {
  const std::vector<DeviceTraits> devices = find_devices();
  if (device.index >= std::ssize(devices)) {
    fail(ErrorCode::Device, "there is no such device: the last is opencl:", devices.size() - 1);
  }
  return devices[device.index];
}

std::unique_ptr<Backend> open(const BackendOptions& options) {
  DeviceTraits traits = traits_of(options.device);
  traits.context = static_cast<cl_context>(options.context);
  return create_backend(traits, options);
}

bool typically_takes(const Program& program, const Work& work) {
  return device_takes({.has_fp64 = true, .largest_work_group = 256, .local_bytes = 32 << 10}, program, work);
}

void* context_of_stream(const Device& device, Stream stream) {
  return context_of_queue(traits_of(device), static_cast<cl_command_queue>(stream));
}

}  // namespace
}  // namespace tickgraph::opencl

const tickgraph::ModuleEntry* tickgraph_module() {
  namespace opencl = tickgraph::opencl;
  static const tickgraph::BackendModule functions{opencl::list, opencl::open, opencl::typically_takes,
                                                  opencl::context_of_stream};
  static const tickgraph::ModuleEntry entry{.functions = &functions};
  return &entry;
}
