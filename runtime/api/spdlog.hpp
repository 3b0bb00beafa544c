#pragma once

#include <spdlog/logger.h>

#include <tickgraph/runtime/api/tickgraph.hpp>

namespace tickgraph {
inline namespace v1 {

/// Sends tickgraph's messages to the application's logger, from the level that the logger has now.
inline void log_to(const std::shared_ptr<spdlog::logger>& logger) {
  const tg_log_level threshold = logger->should_log(spdlog::level::debug)  ? TG_LOG_DEBUG
                                 : logger->should_log(spdlog::level::info) ? TG_LOG_INFO
                                                                           : TG_LOG_WARNING;
  set_log_callback(threshold, [logger](tg_log_level level, std::string_view message) {
    const auto severity = level == TG_LOG_DEBUG  ? spdlog::level::debug
                          : level == TG_LOG_INFO ? spdlog::level::info
                                                 : spdlog::level::warn;
    logger->log(severity, spdlog::string_view_t(message.data(), message.size()));
  });
}

}  // namespace v1
}  // namespace tickgraph
