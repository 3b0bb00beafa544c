#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace tickgraph {

enum class DeviceKind { Cpu, Cuda, OpenCl };

struct Device {
  DeviceKind kind = DeviceKind::Cpu;
  int index = 0;

  friend bool operator==(const Device&, const Device&) = default;
};

/// Reads `cpu`, `cuda[:N]` or `opencl[:N]`. Throws InvalidArgument.
Device parse_device(std::string_view name);
std::string to_string(const Device& device);

struct DeviceInfo {
  Device device;
  /// False for one entry that stands for a whole kind, whose description then says what is missing.
  bool available = true;
  std::string description;
  size_t memory_bytes = 0;
};

std::vector<DeviceInfo> list_devices();
std::vector<DeviceInfo> list_devices(DeviceKind kind);

}  // namespace tickgraph
