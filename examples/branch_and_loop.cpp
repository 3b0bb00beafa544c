// Builds a graph with a loop and a branch, saves it, loads it, runs it and prints what each node did.
// usage: branch_and_loop FILE.tg
#include <cstdio>

#include <tickgraph/runtime/api/builder.hpp>
#include <tickgraph/runtime/api/profile.hpp>

namespace tg = tickgraph;

/// The Collatz sequence: halve an even number, triple an odd one and add 1, until it comes to 1.
static tg::Model collatz() {
  tg::Builder graph("collatz");
  const tg::Edge start = graph.input("start", TG_INT64, {});
  const auto step = [&](tg::Edge /*trip*/, const tg::Edges& carried) {
    const tg::Edge n = carried[0];
    const auto halve = [&] { return tg::Edges{n / 2}; };
    const auto triple = [&] { return tg::Edges{3 * n + 1}; };
    const tg::Edge next = graph.if_else(tg::equal(n % 2, 0), halve, triple, "is_even")[0];
    return tg::Trip{.carried = {next}, .condition = next > 1, .stacked = {next}};
  };
  graph.output("path", graph.loop({}, start > 1, {start}, step, "until_one")[1]);
  return graph.finish();
}

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: branch_and_loop FILE.tg");
  collatz().save(argv[1]);

  tg::Session session(argv[1], {.profile = true});
  const tg::Inputs inputs{{"start", tg::Value::scalar<int64_t>(27)}};
  std::vector<int64_t> path;
  for (int run = 0; run < 100; ++run) path = session.run(inputs)["path"].to_vector<int64_t>();

  std::printf("From 27 it takes %zu steps to reach %ld.\n\n", path.size(), path.back());
  std::fputs(tg::Profile(session).report().c_str(), stdout);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
