#include <tickgraph/base/fork.h>
#include <tickgraph/base/log.h>

namespace tickgraph {
namespace {

Logger*& current_logger() {
  // Never destroyed: sessions in a host's static objects may log during exit.
  static auto* current = new Logger;
  return current;
}

}  // namespace

void Logger::set_sink(LogLevel threshold, Sink sink) {
  const std::scoped_lock lock(mutex_);
  threshold_ = sink ? threshold : LogLevel::Off;
  sink_ = std::move(sink);
}

void Logger::write(LogLevel level, const std::string& message) {
  const std::scoped_lock lock(mutex_);
  const HostCall call;
  if (sink_) sink_(level, message);
}

Logger& logger() { return *current_logger(); }

void adopt_logger(Logger& host) {
  static Logger* const own = current_logger();  // Keeps the module's own logger reachable.
  static_cast<void>(own);
  current_logger() = &host;
}

}  // namespace tickgraph
