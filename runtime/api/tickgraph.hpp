#pragma once

#include <mutex>

#include <tickgraph/runtime/api/session.hpp>

/// All that an application needs to run a model:
///
///     tickgraph::Session session("model.onnx");
///     auto outputs = session.run({{"x", tickgraph::Value::view(samples.data(), {1, 576})}});
///     float y = outputs["y"].data<float>()[0];
namespace tickgraph {
inline namespace v1 {

inline std::string version() { return tg_version(); }

struct DeviceInfo {
  /// As SessionOptions takes it.
  std::string name;
  std::string description;
  uint64_t memory_bytes = 0;
  /// False for an entry that stands for a whole kind; its description says what is missing.
  bool available = false;
};

inline std::vector<DeviceInfo> devices() {
  size_t count = 0;
  check(tg_device_count(&count));
  std::vector<DeviceInfo> found(count);
  for (size_t i = 0; i < count; ++i) {
    auto raw = TG_INIT(tg_device_info);
    check(tg_device_describe(i, &raw));
    found[i] = {raw.name, raw.description, raw.memory_bytes, raw.available};
  }
  return found;
}

/// The thread count that uses the whole CPU, within the process's affinity and cgroup quota.
inline int core_count() {
  int32_t count = 0;
  check(tg_core_count(&count));
  return count;
}

using LogCallback = std::function<void(tg_log_level level, std::string_view message)>;

/// Sends messages from `threshold` up to `callback`, one at a time, from any thread. An empty one stops them.
/// Do not call this from the callback.
inline void set_log_callback(tg_log_level threshold, LogCallback callback) {
  // The last one is never destroyed: sessions in static objects may log during exit.
  static LogCallback* current = nullptr;
  static std::mutex mutex;
  const tg_log_callback forward = [](void* context, tg_log_level level, const char* message) noexcept {
    try {
      (*static_cast<LogCallback*>(context))(level, message);
    } catch (...) {  // NOLINT(bugprone-empty-catch): a logger that fails must not fail the run.
    }
  };
  auto next = std::make_unique<LogCallback>(std::move(callback));
  const std::scoped_lock lock(mutex);
  check(tg_set_log_callback(threshold, *next ? forward : nullptr, next.get()));
  delete std::exchange(current, next.release());
}

}  // namespace v1
}  // namespace tickgraph
