// Stops an endless loop, by a deadline and by cancelling, and then uses the session again.
// usage: cancel [DEVICE]
#include <cstdio>
#include <thread>

#include <tickgraph/runtime/api/builder.hpp>

namespace tg = tickgraph;
using namespace std::chrono_literals;

static void report(const tg::Error& error, const tg::Session& session) {
  const char* cause = error.status() == TG_TIMEOUT     ? "timed out"
                      : error.status() == TG_CANCELLED ? "cancelled"
                                                       : error.what();
  std::printf("%s after %ld trips\n", cause, *session.node_states()[0].trips);
}

int main(int argc, char** argv) {
  tg::Builder graph;
  const auto count = [](tg::Edge /*trip*/, const tg::Edges& carried) { return tg::Trip{{carried[0] + 1}}; };
  const tg::Edge zero = graph.constant(tg::Value::scalar<int64_t>(0));
  graph.output("count", graph.loop(graph.input("limit", TG_INT64, {}), {}, {zero}, count)[0]);
  tg::Session session(graph.finish(), {.device = argc > 1 ? argv[1] : "cpu"});
  const tg::Inputs ten{{"limit", tg::Value::scalar<int64_t>(10)}};
  const tg::Inputs forever{{"limit", tg::Value::scalar(INT64_MAX)}};
  session.run(ten);

  try {
    session.run(forever, {.timeout = 20ms});
  } catch (const tg::Error& error) {
    report(error, session);
  }
  try {
    const std::jthread watchdog([&](const std::stop_token& done) {
      for (; !done.stop_requested(); session.cancel()) std::this_thread::sleep_for(20ms);
    });
    session.run(forever);
  } catch (const tg::Error& error) {
    report(error, session);
  }
  std::printf("then counted to %ld\n", *session.run(ten)["count"].data<int64_t>());
}
