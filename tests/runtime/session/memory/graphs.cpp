#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/graph/ops/math/reduction.h>
#include <tickgraph/graph/ops/movement/sequence.h>
#include <tickgraph/tests/runtime/session/memory/graphs.h>

namespace tickgraph::test {
namespace {

using enum DataType;
using Values = Sketch::Values;

ValueId layer(Sketch& g, ValueId x, int64_t width, uint32_t number) {
  const ValueId weights = g.constant(random_tensor(Float32, {width, width}, number));
  const ValueId product = g.node(text("product ", number), op::MatMul{}, {x, weights});
  return g.math(text("squash ", number), ScalarOp::Tanh, {product});
}

}  // namespace

Graph dense_layers(int64_t width, int layers) {
  Sketch g;
  ValueId x = g.input("x", tensor_type(Float32, {kDynamicSize, width}));
  for (int i = 0; i < layers; ++i) x = layer(g, x, width, i);
  return std::move(g).finish_with({x});
}

Graph stacking_loop() {
  Sketch g;
  const ValueId limit = g.input("limit", tensor_type(Int64, {}));
  const ValueId stop = g.input("stop", tensor_type(Int64, {}));
  const Values rows = g.loop("loop", {limit, g.constant(Tensor::scalar(true))}, [&](const Values& in) {
    return Values{g.math("goes on", ScalarOp::Less, {in[0], stop}),
                  g.math("row", ScalarOp::Add, {in[0], g.integers({0, 1, 2, 3})})};
  });
  return std::move(g).finish_with(rows);
}

Graph appending_loop() {
  Sketch g;
  const ValueId limit = g.input("limit", tensor_type(Int64, {}));
  const Values list = g.loop("loop", {limit, kNone, g.add(op::SequenceMake{}, {})}, [&](const Values& in) {
    return Values{kNone, g.node("append", op::SequenceInsert{}, {in[1], in[0]})};
  });
  const ValueId last = g.node("last", op::SequenceAt{}, {list[0], g.integer(-1)});
  return std::move(g).finish_with({last});
}

Graph branching_loop(int64_t width) {
  Sketch g;
  const ValueId start = g.input("x", tensor_type(Float32, {1, width}));
  const ValueId limit = g.input("limit", tensor_type(Int64, {}));
  const Values results = g.loop("loop", {limit, kNone, start}, [&](const Values& in) {
    const ValueId sum = g.node("sum", op::Reduce{}, {in[1]});
    const ValueId next = g.branch("pick", g.math("sign", ScalarOp::Less, {sum, g.number(0)}),
                                  {[&] { return Values{layer(g, in[1], width, 0)}; },
                                   [&] { return Values{layer(g, in[1], width, 1)}; }})[0];
    return Values{kNone, next, next};
  });
  return std::move(g).finish_with(results);
}

}  // namespace tickgraph::test
