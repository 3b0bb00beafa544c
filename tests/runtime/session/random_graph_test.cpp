#include <cstdio>
#include <cstdlib>

#include <tickgraph/base/log.h>
#include <tickgraph/tests/support/harness/harness.h>
#include <tickgraph/tests/support/harness/random_graph.h>

namespace tickgraph::test {
namespace {

constexpr double kTolerance = 1e-3;

struct Outcome {
  std::vector<Value> outputs;
  std::string error;
  std::string states;
};

Outcome outcome_of(Session& session, const std::vector<Value>& inputs) {
  Outcome outcome;
  try {
    outcome.outputs = run(session, inputs);
  } catch (const Error& error) {
    outcome.error = error.what();
  }
  outcome.states = state_lines(session.graph(), session.node_states());
  return outcome;
}

/// Whether an output moves beyond the tolerance when the inputs move by a few roundings, as a chaotic loop's
/// does. No two implementations agree on such an output.
bool is_unstable(Session& reference, const std::vector<Value>& inputs, size_t output,
                 const Tensor& expected) {
  for (const float factor : {1 + 4e-7F, 1 - 4e-7F, 1 + 2e-6F, 1 - 2e-6F}) {
    std::vector<Value> nudged = inputs;
    for (Value& input : nudged) {
      const Tensor exact = input.tensor();
      if (exact.type() != DataType::Float32) continue;
      input = Tensor::allocate(exact.type(), exact.shape());
      std::ranges::transform(exact.span<float>(), input.tensor().data<float>(),
                             [&](float value) { return value * factor; });
    }
    const Outcome outcome = outcome_of(reference, nudged);
    if (outcome.error.empty() &&
        tensor_mismatch(outcome.outputs[output].tensor(), expected, kTolerance, kTolerance) != kMatches)
      return true;
  }
  return false;
}

/// Gives how many of the graph's runs ended without an error.
int check_seed(uint32_t seed, const EngineOptions& options) {
  RandomGraph random = make_random_graph(seed);
  Model model(std::move(random.graph));
  Session reference(model, {.reference = true});
  Session session(model, options);
  int successes = 0;
  for (size_t set = 0; set < random.input_sets.size(); ++set) {
    INFO("seed " << seed << ", set " << set << ", " << describe(options));
    const Outcome expected = outcome_of(reference, random.input_sets[set]);
    const Outcome actual = outcome_of(session, random.input_sets[set]);
    INFO("the reference: " << expected.error);
    // Which of several bad indices is reported is not fixed, so only the node is compared.
    CHECK(actual.error.substr(0, actual.error.find(':')) ==
          expected.error.substr(0, expected.error.find(':')));
    CHECK(first_difference(actual.states, expected.states) == kMatches);
    for (size_t i = 0; i < std::min(actual.outputs.size(), expected.outputs.size()); ++i) {
      const Tensor& wanted = expected.outputs[i].tensor();
      const std::string mismatch =
          tensor_mismatch(actual.outputs[i].tensor(), wanted, kTolerance, kTolerance);
      if (mismatch != kMatches && is_unstable(reference, random.input_sets[set], i, wanted)) {
        WARN("the reference itself is unstable at output " << i);
      } else {
        CHECK(mismatch == kMatches);
      }
    }
    successes += expected.error.empty() ? 1 : 0;
  }
  return successes;
}

// TICKGRAPH_TEST_SEEDS and TICKGRAPH_TEST_FIRST_SEED ask for a longer run, or for one graph, whose programs
// are then printed.
TEST_CASE("random graphs give what the reference kernels give", "[random]") {
  const uint32_t first = number_from("TICKGRAPH_TEST_FIRST_SEED", 0);
  for (const EngineOptions& options : engines_under_test()) {
    if (options.reference) continue;
    // Each graph costs a GPU a few runs of its compiler.
    const uint32_t usual = options.backend.device.kind == DeviceKind::Cpu ? 1000 : options.optimize ? 24 : 4;
    const uint32_t count = number_from("TICKGRAPH_TEST_SEEDS", usual);
    if (count == 1)
      logger().set_sink(LogLevel::Debug, [](LogLevel, const std::string& line) { std::puts(line.c_str()); });
    uint32_t successes = 0;
    for (uint32_t seed = first; seed < first + count; ++seed) successes += check_seed(seed, options);
    CHECK(successes >= count);
  }
}

}  // namespace
}  // namespace tickgraph::test
