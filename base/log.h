#pragma once

#include <atomic>
#include <functional>
#include <string>

#include <tickgraph/base/mutex.h>
#include <tickgraph/base/text.h>

namespace tickgraph {

enum class LogLevel { Debug, Info, Warning, Off };

/// Hands messages to the host's callback. Without one, nothing is formatted or printed.
class Logger {
 public:
  using Sink = std::function<void(LogLevel, const std::string&)>;

  /// Once this returns, the previous sink is never called again.
  void set_sink(LogLevel threshold, Sink sink);
  bool enabled(LogLevel level) const { return level >= threshold_.load(std::memory_order_relaxed); }
  void write(LogLevel level, const std::string& message);

 private:
  std::atomic<LogLevel> threshold_{LogLevel::Off};
  Mutex mutex_;
  Sink sink_;
};

Logger& logger();
/// Makes a module, which has its own copy of this code, log through the library that loaded it.
void adopt_logger(Logger& host);

template <class... Parts>
void log(LogLevel level, const Parts&... parts) {
  if (logger().enabled(level)) logger().write(level, text(parts...));
}

}  // namespace tickgraph
