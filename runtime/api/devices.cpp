#include <array>
#include <atomic>

#include <tickgraph/base/mutex.h>
#include <tickgraph/runtime/api/internal/objects.h>

namespace tickgraph::api {
namespace {

constexpr std::array kGpuKinds{DeviceKind::Cuda, DeviceKind::OpenCl};
constexpr const char* kInheritedDriver =
    "this process was forked after its parent had started the device's driver, which does not survive a "
    "fork: "
    "start the process with spawn, or fork before using or listing devices";

/// One more than the fork generation that first used that kind, or 0.
std::atomic<uint32_t>& first_user(DeviceKind kind) {
  static constinit std::array<std::atomic<uint32_t>, 1 + kGpuKinds.size()> by_kind{};
  return by_kind[static_cast<size_t>(kind)];
}

struct KnownDevice {
  std::string name;
  DeviceInfo info;
};

std::vector<KnownDevice> find_devices() {
  std::vector<DeviceInfo> found = list_devices(DeviceKind::Cpu);
  for (const DeviceKind kind : kGpuKinds) {
    if (is_inherited(kind)) {
      found.push_back({.device = {kind}, .available = false, .description = kInheritedDriver});
      continue;
    }
    claim(kind);
    std::ranges::move(list_devices(kind), std::back_inserter(found));
  }
  std::vector<KnownDevice> devices;
  for (const DeviceInfo& info : found) {
    const std::string name = to_string(info.device);
    devices.push_back({info.available ? name : name.substr(0, name.find(':')), info});
  }
  return devices;
}

/// Found once in each process, and never destroyed, since callers keep its strings.
const std::vector<KnownDevice>& known_devices() {
  static constinit Mutex mutex;
  static constinit const std::vector<KnownDevice>* known = nullptr;
  static constinit uint32_t generation = 0;
  const std::scoped_lock lock(mutex);
  if (known == nullptr || generation != fork_generation()) known = new std::vector(find_devices());
  generation = fork_generation();
  return *known;
}

}  // namespace

bool is_inherited(DeviceKind kind) {
  const uint32_t user = first_user(kind).load(std::memory_order_relaxed);
  return user != 0 && user != fork_generation() + 1;
}

void claim(DeviceKind kind) {
  if (kind == DeviceKind::Cpu) return;
  if (is_inherited(kind)) fail(ErrorCode::Device, kInheritedDriver);
  if (first_user(kind) == 0) first_user(kind) = fork_generation() + 1;
}

}  // namespace tickgraph::api

using namespace tickgraph;
using namespace tickgraph::api;

tg_status tg_device_count(size_t* count) {
  return guarded([&] { *required(count, "count") = known_devices().size(); });
}

tg_status tg_device_describe(size_t index, tg_device_info* info) {
  return guarded([&] {
    check_index(index, known_devices().size(), "device");
    const KnownDevice& device = known_devices()[index];
    write_struct(info, "info",
                 {.name = device.name.c_str(),
                  .description = device.info.description.c_str(),
                  .memory_bytes = device.info.memory_bytes,
                  .available = device.info.available});
  });
}
