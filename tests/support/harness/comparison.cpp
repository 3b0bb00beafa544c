#include <tickgraph/tests/support/harness/comparison.h>

namespace tickgraph::test {

std::vector<EngineOptions> compiling_engines() {
  std::vector<EngineOptions> engines = engines_under_test();
  std::erase_if(engines, [](const EngineOptions& options) { return options.reference; });
  return engines;
}

std::vector<EngineOptions> optimizing_engines() {
  std::vector<EngineOptions> engines = compiling_engines();
  std::erase_if(engines, [](const EngineOptions& options) { return !options.optimize; });
  return engines;
}

std::vector<Value> Comparison::check(const std::vector<Value>& inputs, double rtol, double atol) {
  const std::vector<Value> expected = run(reference_, inputs);
  std::vector<Value> actual = run(session, inputs);
  for (size_t i = 0; i < actual.size(); ++i) {
    INFO("output " << i);
    CHECK_CLOSE(actual[i].tensor(), expected[i].tensor(), rtol, atol);
  }
  CHECK(first_difference(state_lines(session.graph(), session.node_states()),
                         state_lines(session.graph(), reference_.node_states())) == kMatches);
  return actual;
}

}  // namespace tickgraph::test
