// Gives each thread its own session of one model, whose weights and plans they share.
// usage: concurrency FILE.tg, with the file that branch_and_loop saves
#include <cstdio>
#include <future>

#include <tickgraph/runtime/api/tickgraph.hpp>

namespace tg = tickgraph;

static size_t longest_path(const tg::Model& model, int64_t first, int64_t count) {
  tg::Session session(model);
  size_t longest = 0;
  for (int64_t start = first; start < first + count; ++start)
    longest = std::max(longest, session.run({{"start", tg::Value::scalar(start)}})["path"].size());
  return longest;
}

int main(int argc, char** argv) {
  const tg::Model model = tg::Model::load(argc > 1 ? argv[1] : "example.tg");
  std::vector<std::future<size_t>> quarters;
  for (int64_t first = 2; first < 1000; first += 250)
    quarters.push_back(std::async(std::launch::async, longest_path, model, first, 250));

  size_t longest = 0;
  for (auto& quarter : quarters) longest = std::max(longest, quarter.get());
  std::printf("the longest path has %zu steps\n", longest);
}
