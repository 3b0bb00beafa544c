#pragma once

#include <tickgraph/tests/support/harness/harness.h>

namespace tickgraph::test {

/// The engines under test that compile, and those of them that optimise.
std::vector<EngineOptions> compiling_engines();
std::vector<EngineOptions> optimizing_engines();

/// A session beside one that runs the reference kernels on the same graph.
class Comparison {
 public:
  Comparison(Graph graph, const EngineOptions& options)
      : model_(std::move(graph)), reference_(model_, {.reference = true}), session(model_, options) {}

  /// Checks that both give the same results and node states, and gives the session's.
  std::vector<Value> check(const std::vector<Value>& inputs, double rtol = 1e-4, double atol = 1e-5);

  /// Among the steps of the last run.
  template <class Kind>
  int64_t count_steps() {
    return std::ranges::count_if(steps_of(session),
                                 [](const Step& step) { return std::holds_alternative<Kind>(step.work); });
  }

 private:
  Model model_;
  Session reference_;

 public:
  Session session;
};

}  // namespace tickgraph::test
