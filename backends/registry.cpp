#include <array>
#include <charconv>

#include <tickgraph/backends/cpu/cpu_backend.h>
#include <tickgraph/base/module.h>

namespace tickgraph {
namespace {

/// By DeviceKind. A GPU's module has the same name.
constexpr std::array<std::string_view, 3> kKindNames{"cpu", "cuda", "opencl"};

std::string kind_name(DeviceKind kind) { return std::string(kKindNames[static_cast<size_t>(kind)]); }

const BackendModule& module_of(DeviceKind kind) {
  try {
    return load_module<BackendModule>(kind_name(kind));
  } catch (const Error& error) {
    fail(ErrorCode::Device, error.what());
  }
}

}  // namespace

Device parse_device(std::string_view name) {
  const size_t colon = name.find(':');
  const auto* kind = std::ranges::find(kKindNames, name.substr(0, colon));
  Device device{static_cast<DeviceKind>(kind - kKindNames.begin())};
  bool valid = kind != kKindNames.end();
  if (valid && colon != std::string_view::npos) {
    const char* end = name.data() + name.size();
    const auto [stop, problem] = std::from_chars(name.data() + colon + 1, end, device.index);
    valid = problem == std::errc() && stop == end && device.index >= 0 && device.kind != DeviceKind::Cpu;
  }
  if (!valid)
    fail(ErrorCode::InvalidArgument, "unknown device '", name, "': expected cpu, cuda[:N] or opencl[:N]");
  return device;
}

std::string to_string(const Device& device) {
  return device.kind == DeviceKind::Cpu ? "cpu" : text(kind_name(device.kind), ':', device.index);
}

std::vector<DeviceInfo> list_devices(DeviceKind kind) {
  if (kind == DeviceKind::Cpu) return {cpu::describe_device()};
  try {
    return module_of(kind).list_devices();
  } catch (const Error& error) {
    return {{.device = {kind}, .available = false, .description = error.what()}};
  }
}

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> devices;
  for (const DeviceKind kind : {DeviceKind::Cpu, DeviceKind::Cuda, DeviceKind::OpenCl})
    std::ranges::move(list_devices(kind), std::back_inserter(devices));
  return devices;
}

void* context_of(const Device& device, Stream stream) {
  if (stream == nullptr || device.kind == DeviceKind::Cpu) return nullptr;
  return with_context([&] { return text("device ", device); },
                      [&] {
                        const auto find = module_of(device.kind).context_of;
                        return find != nullptr ? find(device, stream) : nullptr;
                      });
}

std::unique_ptr<Backend> create_backend(const BackendOptions& options) {
  if (options.threads < 1)
    fail(ErrorCode::InvalidArgument, "threads must be at least 1, not ", options.threads);
  if (options.device.kind == DeviceKind::Cpu) return cpu::create_backend(options);
  return with_context([&] { return text("device ", options.device); },
                      [&] { return module_of(options.device.kind).create(options); });
}

}  // namespace tickgraph
