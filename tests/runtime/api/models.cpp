#include "models.h"

namespace tickgraph::test {

Model running_sum() {
  Builder graph("running_sum");
  const Edge before = graph.input("total", TG_FLOAT32, {-1});
  const Edge total = graph.add("Add", {before, graph.input("sample", TG_FLOAT32, {-1})}, {}, "sum");
  graph.output("next_total", total);
  graph.output("twice", total * 2);
  return graph.finish();
}

Model counter() {
  Builder graph;
  const auto count = [](Edge /*trip*/, const Edges& carried) { return Trip{{carried[0] + 1}}; };
  const Edge zero = graph.constant(Value::scalar<int64_t>(0));
  graph.output("count", graph.loop(graph.input("limit", TG_INT64, {}), {}, {zero}, count)[0]);
  return graph.finish();
}

Inputs up_to(int64_t limit) { return {{"limit", Value::scalar(limit)}}; }

tg_status status_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.status();
  }
  return TG_OK;
}

}  // namespace tickgraph::test
