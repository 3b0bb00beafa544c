// Sends tickgraph's log to the application's spdlog logger. Until then it prints nothing.
// usage: logging FILE.tg, with the file that branch_and_loop saves
#include <spdlog/sinks/stdout_sinks.h>

#include <tickgraph/runtime/api/spdlog.hpp>

namespace tg = tickgraph;

int main(int argc, char** argv) {
  const auto logger = spdlog::stdout_logger_mt("application");
  logger->set_level(spdlog::level::debug);
  tg::log_to(logger);

  tg::Session session(argc > 1 ? argv[1] : "example.tg");
  session.run({{"start", tg::Value::scalar<int64_t>(27)}});
}
