#include <catch2/generators/catch_generators.hpp>

#include <tickgraph/tests/backends/cuda/samples.h>

namespace tickgraph::test {
namespace {

/// The routed loop has six matrices of this size.
constexpr int64_t kWidth = 512;
constexpr size_t kMatrixBytes = 2 * kWidth * kWidth * sizeof(float);

EngineOptions limited_to(size_t bytes) {
  return {.backend = {.device = cuda_device(), .memory_limit = bytes}};
}

TEST_CASE("under a limit, weights take turns or all stay, with the same results", "[gpu][memory]") {
  const size_t limit = GENERATE(3, 5, 20) * kMatrixBytes / 2;
  CAPTURE(limit);
  const EngineOptions options = limited_to(limit);
  Sample sample = routed_loop(kWidth);
  Model model(std::move(sample.graph));
  Session reference(model, {.reference = true});
  const std::vector<Value> expected = run(reference, sample.inputs);
  Session session(model, options);
  Allocator& allocator = session.backend().allocator();
  for (const bool timed : {false, false, true, false}) {
    CHECK_CLOSE(run(session, sample.inputs, {.timed = timed})[0].tensor(), expected[0].tensor(), 1e-3, 1e-4);
    CHECK(state_lines(model.graph(), session.node_states()) ==
          state_lines(model.graph(), reference.node_states()));
    // This pushes weights out, so that they come back at other addresses.
    if (timed) allocator.allocate(AllocationShape::bytes(limit - kMatrixBytes));
  }
  CHECK(allocator.peak_bytes() <= limit);
}

TEST_CASE("a limit that one step's weights exceed names the node and the size", "[gpu][memory]") {
  const EngineOptions options = limited_to(kMatrixBytes);
  Sample sample = routed_loop(kWidth);
  Model model(std::move(sample.graph));
  Session session(model, options);
  CHECK_FAILS(run(session, sample.inputs), "node 'up");
  CHECK_FAILS(run(session, sample.inputs), text(kMatrixBytes, " bytes for weights"));
}

}  // namespace
}  // namespace tickgraph::test
