// Graphs that other runtimes have got wrong. Each session runs again on the other inputs.

#include <catch2/generators/catch_generators.hpp>

#include <tickgraph/tests/graph/onnx/support/onnx_support.h>

namespace tickgraph::test {
namespace {

Mode every_mode() { return GENERATE(Mode::Reference, Mode::Unoptimized, Mode::Optimized, Mode::Symbolic); }
Tensor integer(int64_t value) { return Tensor::scalar(value); }
Tensor flag(bool value) { return Tensor::scalar(value); }

void check_run(Runner& runner, const std::vector<Value>& inputs, const std::vector<Tensor>& expected) {
  const std::vector<Value> outputs = runner.run(inputs);
  REQUIRE(outputs.size() == expected.size());
  for (size_t i = 0; i < outputs.size(); ++i) CHECK_CLOSE(outputs[i].tensor(), expected[i], 0, 0);
}

}  // namespace

TEST_CASE("A loop with no trips passes its values on and stacks nothing") {
  Runner runner(import_text(R"(g (int64 n, bool go, float[2] v) => (last, stack) {
    last, stack = Loop (n, go, v) <body = b (int64 i, bool c, float[2] x) => (bool c2, float[2] y, float[2] z) {
      c2 = Identity (c)
      y = Add (x, x)
      z = Identity (y)
    }>
  })"),
                every_mode());
  const Tensor v = floats({1, 2});
  const Tensor nothing = Tensor::of<float>({0, 2}, {});
  for (int round = 0; round < 2; ++round) {
    check_run(runner, {integer(0), flag(true), v}, {v, nothing});
    CHECK_FALSE(runner.state("0/body/1").active);
    check_run(runner, {integer(2), flag(true), v}, {floats({4, 8}), Tensor::of<float>({2, 2}, {2, 4, 4, 8})});
    CHECK(runner.state("0/body/1").executions == 2);
    check_run(runner, {integer(5), flag(false), v}, {v, nothing});
  }
}

TEST_CASE("Nothing is sized from a loop's limit") {
  Runner runner(
      import_text(
          R"(g (float[2] x) => (y, sums) <int64 limit = {9223372036854775807}, float ten = {10}, float one = {1}> {
    first = ReduceSum <keepdims = 0> (x)
    go = Less (first, ten)
    y, sums = Loop (limit, go, x) <body = b (int64 i, bool c, float[2] a) => (bool more, float[2] next, float sum) {
      next = Add (a, one)
      sum = ReduceSum <keepdims = 0> (next)
      more = Less (sum, ten)
    }>
  })"),
      every_mode());
  for (int round = 0; round < 2; ++round) {
    check_run(runner, {floats({2, 3})}, {floats({5, 6}), floats({7, 9, 11})});
    CHECK(runner.state("2").trips == 3);
    check_run(runner, {floats({6, 6})}, {floats({6, 6}), floats({})});
    CHECK(runner.state("2").trips == 0);
  }
}

TEST_CASE("A body may emit its trip number") {
  Runner runner(import_text(R"(g (int64 n) => (trips) {
    trips = Loop (n, "") <body = b (int64 i, bool c) => (bool c, int64 i) {}>
  })"),
                every_mode());
  check_run(runner, {integer(4)}, {Tensor::vector<int64_t>({0, 1, 2, 3})});
  check_run(runner, {integer(1)}, {Tensor::vector<int64_t>({0})});
}

TEST_CASE("Carried values are assigned all at once") {
  Runner runner(import_text(R"(g (int64 n, float p0, float q0) => (p1, q1, emitted) {
    p1, q1, emitted = Loop (n, "", p0, q0) <body = b (int64 i, bool c, float p, float q) => (bool c, float sum, float p, float p) {
      sum = Add (p, q)
    }>
  })"),
                every_mode());
  const auto number = [](float value) { return Tensor::scalar(value); };
  check_run(runner, {integer(4), number(1), number(1)}, {number(8), number(5), floats({1, 2, 3, 5})});
  check_run(runner, {integer(1), number(2), number(7)}, {number(9), number(2), floats({2})});
}

TEST_CASE("A branch's result survives the next branch on the same condition") {
  Runner runner(import_text(R"(g (bool c, float[2] x) => (y) {
    a = If (c) <then_branch = t () => (r) { r = Add (x, x) }, else_branch = e () => (r) { r = Neg (x) }>
    b = If (c) <then_branch = t () => (r) { r = Mul (a, a) }, else_branch = e () => (r) { r = Abs (a) }>
    y = Sub (b, a)
  })"),
                every_mode());
  for (const bool taken : {true, false, true}) {
    check_run(runner, {flag(taken), floats({1, 2})}, {taken ? floats({2, 12}) : floats({2, 4})});
    CHECK(runner.state("0").branch == (taken ? 1 : 0));
    CHECK(runner.state("1").branch == (taken ? 1 : 0));
    CHECK(runner.state("1/then_branch/0").active == taken);
  }
}

TEST_CASE("A branch with no nodes returns an outer value") {
  Runner runner(import_text(R"(g (bool c, float[2] x) => (y) {
    minus = Neg (x)
    y = If (c) <then_branch = t () => (x) {}, else_branch = e () => (minus) {}>
  })"),
                every_mode());
  for (const bool taken : {true, false, true}) {
    check_run(runner, {flag(taken), floats({1, 2})}, {taken ? floats({1, 2}) : floats({-1, -2})});
  }
}

TEST_CASE("Branches may return different ranks") {
  Runner runner(import_text(R"(g (float[n, m] x) => (y) <int64[1] one = {1}> {
    last = Shape <start = -1> (x)
    thin = Equal (last, one)
    y = If (thin) <then_branch = t () => (r) { r = Squeeze (x, one) }, else_branch = e () => (r) { r = Identity (x) }>
  })"),
                every_mode());
  const Tensor wide = Tensor::of<float>({1, 2}, {1, 2});
  for (int round = 0; round < 2; ++round) {
    check_run(runner, {wide.reshaped({2, 1})}, {floats({1, 2})});
    check_run(runner, {wide}, {wide});
  }
}

TEST_CASE("Empty results have their shapes") {
  Runner runner(import_text(R"(g (float[1, 2, 4] boxes, float[1, 1, 2] scores, float[n, 4] x) => (kept, sums)
      <int64[1] most = {5}, float[1] half = {0.5}, int64[1] axes = {0}> {
    kept = NonMaxSuppression (boxes, scores, most, half, half)
    sums = ReduceSum <keepdims = 0> (x, axes)
  })"),
                every_mode());
  const Tensor boxes = Tensor::of<float>({1, 2, 4}, {0, 0, 1, 1, 5, 5, 6, 6});
  for (int round = 0; round < 2; ++round) {
    check_run(runner, {boxes, Tensor::of<float>({1, 1, 2}, {0.1, 0.2}), Tensor::of<float>({0, 4}, {})},
              {Tensor::of<int64_t>({0, 3}, {}), floats({0, 0, 0, 0})});
    check_run(runner,
              {boxes, Tensor::of<float>({1, 1, 2}, {0.1, 0.9}), Tensor::of<float>({1, 4}, {1, 2, 3, 4})},
              {Tensor::of<int64_t>({1, 3}, {0, 0, 1}), floats({1, 2, 3, 4})});
  }
}

TEST_CASE("Integer division wraps, and names its node when the divisor is 0") {
  const std::string op = GENERATE("Div", "Mod", "Mod <fmod = 1>");
  Runner runner(
      import_text(text("g (int32[2] a, int32[2] b, int64[1] c, int64[1] d) => (y, z) { [narrow] y = ", op,
                       " (a, b) [wide] z = ", op, " (c, d) }")),
      every_mode());
  const auto narrow = [](int32_t first, int32_t second) { return Tensor::vector<int32_t>({first, second}); };
  const auto wide = [](int64_t value) { return Tensor::vector<int64_t>({value}); };
  for (int round = 0; round < 2; ++round) {
    check_run(runner, {narrow(INT32_MIN, 7), narrow(-1, 2), wide(INT64_MIN), wide(-1)},
              {op == "Div" ? narrow(INT32_MIN, 3) : narrow(0, 1), wide(op == "Div" ? INT64_MIN : 0)});
    CHECK_FAILS(runner.run({narrow(1, 1), narrow(1, 0), wide(1), wide(1)}), "'narrow'");
    CHECK_FAILS(runner.run({narrow(1, 1), narrow(1, 1), wide(1), wide(0)}), "'wide'");
  }
}

TEST_CASE("Each branch's external weights are found, and kept in the .tg file") {
  const ScratchFolder target;
  {
    const ScratchFolder source;
    std::filesystem::create_directory(source / "data");
    write_file(source / "then.bin", bytes_of(floats({1, 2})));
    write_file(source / "data/else.bin", bytes_of(floats({0, 30, 40})));
    write_file(source / "model.onnx", onnx_bytes(R"(g (bool c, float[2] x) => (y) {
      y = If (c) <then_branch = t () => (r) <float[2] w = ["location": "then.bin"]> { r = Add (x, w) },
                  else_branch = e () => (r) <float[2] w = ["location": "data/else.bin", "offset": "4", "length": "8"]> { r = Add (x, w) }>
    })"));
    save_graph(load_graph(std::filesystem::relative(source / "model.onnx")), target / "model.tg");
  }
  Runner runner(load_graph(target / "model.tg"), every_mode());
  for (const bool taken : {true, false, true}) {
    check_run(runner, {flag(taken), floats({1, 1})}, {taken ? floats({2, 3}) : floats({31, 41})});
  }
}

}  // namespace tickgraph::test
