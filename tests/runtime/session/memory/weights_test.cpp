// What weights and folded constants take from a session's allocator.
#include <tickgraph/graph/ops/math/block_quantized.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/tests/support/harness/harness.h>

namespace tickgraph::test {
namespace {

constexpr int64_t kSide = 1024;
constexpr size_t kWeightCount = kSide * kSide;

/// A row times weights, which `multiply` adds.
Graph row_product(DataType type, const std::function<ValueId(Sketch&, ValueId)>& multiply) {
  Sketch sketch;
  const ValueId y = multiply(sketch, sketch.input("x", tensor_type(type, {1, kSide})));
  return std::move(sketch).finish_with({y});
}

size_t peak_of_product(const Graph& graph, DataType type, const BackendOptions& backend) {
  Model model(graph);
  Session session(model, {.backend = backend});
  run(session, {random_tensor(type, {1, kSide}, 0)});
  return session.backend().allocator().peak_bytes();
}

TEST_CASE("narrow weights take no more memory than they are stored in") {
  const Graph blocks = row_product(DataType::Float32, [](Sketch& sketch, ValueId x) {
    return sketch.node("product", op::BlockMatMul{{4, 32}, kSide},
                       {x, sketch.constant(random_tensor(DataType::UInt8, {kSide, kSide / 2}, 1)),
                        sketch.constant(random_tensor(DataType::Float32, {kSide, kSide / 32}, 2))});
  });
  const Graph halves = row_product(DataType::Float16, [](Sketch& sketch, ValueId x) {
    return sketch.node("product", op::MatMul{},
                       {x, sketch.constant(random_tensor(DataType::Float16, {kSide, kSide}, 1))});
  });
  for (const Device& device : devices_under_test()) {
    INFO(to_string(device));
    // The CPU reads blocks where they lie. A GPU has one copy of their 5 bits for each weight.
    CHECK(peak_of_product(blocks, DataType::Float32, {.device = device}) <
          kWeightCount * (device == Device() ? 1 : 8) / 8);
    CHECK(peak_of_product(halves, DataType::Float16, {.device = device}) < kWeightCount * 3);
  }
}

TEST_CASE("constants that are folded while compiling count towards the limit") {
  const Graph widened = row_product(DataType::Float32, [](Sketch& sketch, ValueId x) {
    const ValueId bytes = sketch.constant(random_tensor(DataType::UInt8, {kSide, kSide}, 1));
    return sketch.node("product", op::MatMul{},
                       {x, sketch.node("widen", op::Cast{DataType::Float32}, {bytes})});
  });
  // The floats, and then their packed form.
  CHECK(peak_of_product(widened, DataType::Float32, {}) >= 2 * sizeof(float) * kWeightCount);
  CHECK_FAILS(peak_of_product(widened, DataType::Float32, {.memory_limit = 6 * kWeightCount}),
              text(sizeof(float) * kWeightCount, " bytes are in use"));
}

}  // namespace
}  // namespace tickgraph::test
