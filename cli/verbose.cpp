#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <tickgraph/runtime/api/printable.hpp>
#include <tickgraph/runtime/api/tickgraph.hpp>

#include "terminal.h"

namespace tickgraph::cli {

void start_logging(int verbosity) {
  const auto logger = spdlog::stderr_color_mt("tickgraph");
  logger->set_pattern(verbosity > 0 ? "%T.%e %^%l%$ %v" : "tickgraph: %^%l%$: %v");
  logger->set_level(spdlog::level::debug);
  // Not `log_to`, since messages hold names from the model.
  set_log_callback(verbosity > 1   ? TG_LOG_DEBUG
                   : verbosity > 0 ? TG_LOG_INFO
                                   : TG_LOG_WARNING,
                   [logger](tg_log_level level, std::string_view message) {
                     constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info,
                                                  spdlog::level::warn};
                     const std::string line = detail::printable(message);
                     logger->log(kLevels.at(level), spdlog::string_view_t(line));
                   });
}

}  // namespace tickgraph::cli
