#include "models.h"

namespace tickgraph::test {

TEST_CASE("each call of the builder is one node, with its path") {
  Builder graph;
  const auto step = [&](Edge trip, const Edges& carried) {
    const Edge next = graph.branch(trip % 3,
                                   {[&] { return Edges{carried[0] + 1}; },
                                    [&] { return Edges{carried[0] * 2}; }, [&] { return carried; }},
                                   "pick")[0];
    return Trip{.carried = {next}, .condition = next < 5, .stacked = {next}};
  };
  const Edges results = graph.loop({}, {}, {graph.input("x", TG_FLOAT32, {})}, step, "repeat");
  graph.output("all", results[1]);
  Session session(graph.finish());
  CHECK(session.run({{"x", Value::scalar(0.0F)}})[0].to_vector<float>() == Floats{1, 2, 2, 3, 6});

  const std::vector<NodeState> states = session.node_states();
  REQUIRE(states.size() == 6);
  CHECK(states[0].trips == 5);
  CHECK(states[2].name == "pick");
  CHECK(states[2].branch_counts == std::vector<uint64_t>{2, 2, 1});
  CHECK(states[4].op == "Mul");
  CHECK(states[4].path == "0/body/1/branch_1/0");
  CHECK(states[4].parent == 2);
  CHECK(states[4].executions == 2);
}

TEST_CASE("ops take attributes by name") {
  Builder graph;
  const Edge x = graph.input("x", TG_FLOAT32, {2, 2});
  CHECK_FAILS(graph.add("Sofmax", {x}), "op 'Sofmax': there is no such op");
  CHECK_FAILS(graph.add("Softmax", {x}, {{"axes", 0}}), "no attribute 'axes', only [axis, log]");
  CHECK_FAILS(graph.add("Softmax", {x}, {{"axis", 0.5}}), "'axis' must be an integer");
  CHECK_FAILS(graph.add("Loop", {x}), "not added by name");
  CHECK_FAILS(Builder().output("y", x), "another builder");

  const Edge largest = graph.add("ArgReduce", {matmul(x, x)}, {{"axis", 1}, {"largest", false}});
  graph.output("y", graph.add("Cast", {largest}, {{"to", TG_FLOAT32}}));
  const Value input = Value::of<float>({2, 2}, {0, -1, 1, 0});
  CHECK(Session(graph.finish()).run({{"x", input}})[0].to_vector<float>() == Floats{0, 1});
}

TEST_CASE("a called model's nodes are children of the call, also in a branch") {
  Builder graph;
  const Edge n = graph.input("n", TG_INT64, {});
  CHECK_FAILS(graph.call(counter(), {{"limits", n}}), "'limits'");
  const auto count = [&] { return Edges{graph.call(counter(), {{"limit", n}}, "count").at("count")}; };
  graph.output("y", graph.if_else(n > 2, count, [&] { return Edges{-n}; })[0]);
  Session session(graph.finish());
  const auto result_of = [&](int64_t value) {
    return session.run({{"n", Value::scalar(value)}})[0].to_vector<int64_t>().at(0);
  };

  CHECK(result_of(5) == 5);
  std::vector<NodeState> states = session.node_states();
  const NodeState loop = *std::ranges::find(states, "Loop", &NodeState::op);
  CHECK(loop.trips == 5);
  CHECK(loop.path == "1/then_branch/0/model/0");
  CHECK(states.at(loop.parent.value_or(0)).name == "count");

  CHECK(result_of(1) == -1);
  CHECK_FALSE(session.node_states().at(loop.id).active);
}

TEST_CASE("a callback is given each row, and may end the run") {
  Builder graph;
  const auto step = [](Edge trip, const Edges& /*carried*/) { return Trip{.stacked = {trip * trip}}; };
  graph.output("squares", graph.loop(graph.input("limit", TG_INT64, {}), {}, {}, step)[0]);
  Session session(graph.finish());
  std::vector<int64_t> rows;
  const RunOptions options{.on_row = [&](const Value& row) {
    rows.push_back(*row.data<int64_t>());
    return rows.size() < 6;
  }};
  session.prepare({}, options);
  CHECK(session.run(up_to(3), options)[0].to_vector<int64_t>() == rows);
  CHECK(status_of([&] { session.run(up_to(INT64_MAX), options); }) == TG_CANCELLED);
  CHECK(rows == std::vector<int64_t>{0, 1, 4, 0, 1, 4});
}

TEST_CASE("a builder reports a graph that is not well formed") {
  Builder graph;
  const Edge flag = graph.input("flag", TG_BOOL, {});
  SECTION("an edge that escapes its arm") {
    Edge inner;
    graph.if_else(flag, [&] { return Edges{inner = !flag}; }, [&] { return Edges{flag}; });
    graph.output("y", inner);
    CHECK(status_of([&] { graph.finish(); }) == TG_INVALID_MODEL);
  }
  SECTION("an arm that throws") {
    const auto throwing = []() -> Edges { throw std::range_error("my own"); };
    CHECK_THROWS_AS(graph.if_else(flag, throwing, throwing), std::range_error);
    CHECK_FAILS(graph.finish(), "unusable");
  }
}

namespace {

void same_shape(const OpCall& call) { call.set_output(0, TG_FLOAT32, shape_of(call.input(0))); }

/// y = x * factor + offsets[0] + the length of `label`.
void affine(const OpCall& call) {
  const float shift =
      *elements<float>(*call.attribute("offsets")->tensor) + call.attribute("label")->strings->length;
  for (size_t i = 0; i < element_count(call.input(0)); ++i) {
    const float x = elements<float>(call.input(0))[i];
    if (x < 0) throw std::domain_error("x is negative");
    elements<float>(call.output(0))[i] = x * call.number("factor", 1.0F) + shift;
  }
}

Model model_with(const CustomOp& op) {
  Builder graph;
  const Attributes attributes{{"factor", 2.5}, {"offsets", floats({100})}, {"label", "abc"}};
  graph.output("y", -graph.add(op, {graph.input("x", TG_FLOAT32, {-1}) + 1}, attributes, "mine"));
  return graph.finish();
}

}  // namespace

TEST_CASE("a custom op is saved by name, with its attributes") {
  const ScratchFolder folder;
  const CustomOp op("test", "Affine", same_shape, affine);
  model_with(op).save(folder / "custom.tg");
  CHECK_FAILS(Model::load(folder / "custom.tg"), "Affine");

  Session session(Model::load(folder / "custom.tg", {.custom_ops = {op}}));
  CHECK(session.run({{"x", floats({1})}})[0].to_vector<float>() == Floats{-108});
  CHECK_FAILS(session.run({{"x", floats({-5})}}), "'mine'");
  CHECK_FAILS(session.run({{"x", floats({-5})}}), "x is negative");
  CHECK(session.run({{"x", floats({1, 3, 5})}})[0].to_vector<float>() == Floats{-108, -113, -118});
}

TEST_CASE("a custom op's shape rule is checked, and its context lasts as long as a session has it") {
  const auto context = std::make_shared<int>();
  {
    Session session(model_with(CustomOp("test", "Affine", [context](const OpCall&) {}, affine)));
    CHECK(context.use_count() == 2);
    CHECK_FAILS(session.run({{"x", floats({1})}}), "must give output 0 a numeric type");
  }
  CHECK(context.use_count() == 1);
  CHECK_FAILS(CustomOp("test", "Affine", same_shape, nullptr), "'compute' is null");
}

}  // namespace tickgraph::test
