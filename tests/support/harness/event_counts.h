#pragma once

#include <string>

#include <tickgraph/base/log.h>

namespace tickgraph::test {

/// While it lives, it takes the log and counts the programs that are compiled and the plans that are bound.
struct EventCounts {
  EventCounts() {
    logger().set_sink(LogLevel::Info, [this](LogLevel, const std::string& line) {
      compilations += line.starts_with("compiled ") ? 1 : 0;
      plans += line.starts_with("bound a plan") ? 1 : 0;
    });
  }
  EventCounts(const EventCounts&) = delete;
  EventCounts& operator=(const EventCounts&) = delete;
  ~EventCounts() { logger().set_sink(LogLevel::Info, nullptr); }

  int compilations = 0;
  int plans = 0;
};

}  // namespace tickgraph::test
