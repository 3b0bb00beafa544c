#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/control.h>
#include <tickgraph/tests/support/harness/harness.h>

namespace tickgraph::test {
namespace {

using Values = GraphBuilder::Values;

/// A valid graph, and its parts by name.
struct Sample {
  Sample() {
    Sketch sketch;
    const ValueId x = sketch.input("x", tensor_type(DataType::Float32, {2}));
    const ValueId c = sketch.input("c", tensor_type(DataType::Bool, {}));
    const ValueId early = sketch.math("early", ScalarOp::Neg, {x});
    const ValueId picked = sketch.branch(
        "pick", c,
        {[&] { return Values{sketch.math("inner", ScalarOp::Abs, {early})}; }, [&] { return Values{x}; }})[0];
    const ValueId looped =
        sketch.loop("loop", {sketch.integer(2), kNone, picked},
                    [](const Values& parameters) { return Values{kNone, parameters[1]}; })[0];
    const ValueId late = sketch.math("late", ScalarOp::Add, {looped, x});
    graph = std::move(sketch).finish_with({late});
  }

  Origin& origin(const std::string& name) { return *std::ranges::find(graph.origins, name, &Origin::name); }
  Node& node(const std::string& name) {
    return *std::ranges::find(graph.nodes, &origin(name) - graph.origins.data(), &Node::origin);
  }
  Region& region(const std::string& name) { return graph.regions[node(name).regions[0]]; }
  DeclaredType& input_type() { return graph.values[graph.inputs[0].value].declared; }

  Graph graph;
};

/// Applies the statement to a fresh Sample `s`, which must then be refused with `part` in the message.
#define CHECK_REFUSED(statement, part) \
  CHECK_FAILS(([] {                    \
                Sample s;              \
                statement;             \
                verify(s.graph);       \
              }()),                    \
              part)

Graph nested_branches(size_t depth) {
  GraphBuilder builder;
  const ValueId c = builder.input("c", tensor_type(DataType::Bool, {}));
  const std::function<ValueId(size_t)> nest = [&](size_t left) {
    if (left == 0) return c;
    const RegionId plain = builder.region(0, [&](const Values&) { return Values{c}; });
    const RegionId deeper = builder.region(0, [&](const Values&) { return Values{nest(left - 1)}; });
    return builder.add(op::Branch{}, {c}, 1, {plain, deeper})[0];
  };
  builder.output("y", nest(depth));
  return std::move(builder).finish();
}

}  // namespace

TEST_CASE("The verifier checks every index") {
  CHECK_NOTHROW(verify(Sample().graph));
  CHECK_REFUSED(s.node("late").inputs[0] = 99, "node 'late' (Elementwise, at 4): value 99 does not exist");
  CHECK_REFUSED(s.node("late").outputs[0] = -2, "value -2 does not exist");
  CHECK_REFUSED(s.node("late").origin = 99, "origin 99 does not exist");
  CHECK_REFUSED(s.node("pick").regions[1] = 99, "region 99 does not exist");
  CHECK_REFUSED(s.region("pick").nodes.push_back(99), "core node 99 does not exist");
  CHECK_REFUSED(s.region("pick").results[0] = kNone, "value -1 does not exist");
  CHECK_REFUSED(s.graph.outputs[0].value = 99, "output 'output0': value 99");
  CHECK_REFUSED(s.origin("pick").arms[0].region = 99, "region 99 does not exist");
  CHECK_REFUSED(s.origin("early").parent = 3, "does not come before it");
}

TEST_CASE("The verifier checks that each value is defined once, in time and in sight") {
  CHECK_REFUSED(s.node("early").inputs = s.node("late").outputs, "'late' is used before it is defined");
  CHECK_REFUSED(s.node("late").inputs[0] = s.node("inner").outputs[0], "'inner' is used outside its branch");
  CHECK_REFUSED(s.node("late").outputs = s.node("early").outputs, "'early' is defined twice");
  CHECK_REFUSED(s.graph.values.emplace_back(), "a value is never defined");
  CHECK_REFUSED(s.graph.inputs[1].name = "x", "two inputs are named 'x'");
}

TEST_CASE("The verifier checks that regions form a tree") {
  CHECK_REFUSED(s.node("pick").regions[1] = kMainRegion, "region 0 has two owners");
  CHECK_REFUSED(s.graph.regions.emplace_back(), "a region belongs to no node");
  CHECK_REFUSED(s.graph.nodes.push_back(s.node("late")), "a node belongs to no region");
  CHECK_REFUSED(s.region("pick").nodes.push_back(0), "is listed twice");
  CHECK_REFUSED(s.graph.regions.clear(), "no main region");
}

TEST_CASE("The verifier checks counts, types and attributes") {
  CHECK_REFUSED(s.node("late").inputs.pop_back(), "expected 2 inputs, got 1");
  CHECK_REFUSED(s.node("late").inputs[1] = kNone, "input 1 is missing");
  CHECK_REFUSED(s.node("pick").regions.pop_back(), "expected at least 2 branches, got 1");
  CHECK_REFUSED(s.region("pick").results.clear(), "expected 1 results from each branch, got 0");
  CHECK_REFUSED(s.region("loop").parameters.pop_back(), "expected 2 parameters in the body, got 1");
  CHECK_REFUSED(s.region("loop").results.pop_back(), "expected 2 results from the body, got 1");
  CHECK_REFUSED(s.node("early").op = op::Constant{}, "node 'early'");
  CHECK_REFUSED(s.input_type().type = static_cast<DataType>(99), "element type 99 is not known");
  CHECK_REFUSED(s.graph.inputs[0].default_value = Tensor::scalar(true), "its default is bool[]");
}

TEST_CASE("Graphs past the limits are refused") {
  CHECK_NOTHROW(nested_branches(kMaxNesting));
  CHECK_FAILS(nested_branches(kMaxNesting + 1), "at most 128 deep");
  CHECK_REFUSED(s.input_type().shape->resize(kMaxRank + 1), "12");
  CHECK_REFUSED(s.input_type().shape->assign(4, {INT64_MAX / 2}), "elements");
}

}  // namespace tickgraph::test
