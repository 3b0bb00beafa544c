#include <cstddef>
#include <iterator>
#include <utility>

#include <tickgraph/graph/passes/topological_order.h>

namespace tickgraph {

TopologicalOrder topological_order(const Predecessors& predecessors) {
  enum class State : uint8_t { New, Open, Done };
  std::vector<State> states(predecessors.size());
  // Each open vertex, and how many of its predecessors have been visited. Chains are too long for recursion.
  std::vector<std::pair<int32_t, size_t>> path;
  const auto visit = [&](int32_t vertex) {
    if (states[vertex] != State::New) return;
    states[vertex] = State::Open;
    path.emplace_back(vertex, 0);
  };

  TopologicalOrder order;
  for (int32_t start = 0; start < std::ssize(predecessors); ++start) {
    for (visit(start); !path.empty();) {
      auto& [vertex, visited] = path.back();
      if (visited == predecessors[vertex].size()) {
        states[vertex] = State::Done;
        order.vertices.push_back(vertex);
        path.pop_back();
        continue;
      }
      const int32_t next = predecessors[vertex][visited++];
      if (states[next] == State::Open) return {.on_cycle = next};
      visit(next);
    }
  }
  return order;
}

}  // namespace tickgraph
