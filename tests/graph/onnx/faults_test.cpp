// Graphs that other runtimes have got wrong. Each session runs again on the other inputs.

#include <cmath>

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

TEST_CASE("Each graph that once gave a wrong result gives the right one") {
  const Mode mode = every_mode();
  int graphs = 0;
  for (const auto& entry : std::filesystem::directory_iterator(shared_data("faults"))) {
    if (!entry.is_directory()) continue;
    INFO(entry.path().filename());
    CHECK(case_mismatch(entry.path(), mode) == kMatches);
    ++graphs;
  }
  CHECK(graphs >= 19);
}

TEST_CASE("A Scan with no steps gives its rows their shape and type, though none is declared") {
  Runner runner(import_text(R"(g (int32[A, B, C] x) => (y) {
    y = Scan (x) <num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [-1], body = b (row) => (turned) {
      turned = Transpose (row)
    }>
  })"),
                every_mode());
  check_run(runner, {Tensor::zeros(DataType::Int32, {2, 0, 3})}, {Tensor::zeros(DataType::Int32, {3, 2, 0})});
  check_run(runner, {Tensor::of<int32_t>({1, 2, 2}, {1, 2, 3, 4})},
            {Tensor::of<int32_t>({2, 1, 2}, {1, 3, 2, 4})});
}

TEST_CASE("An empty stack of unknown rows joins anything, and is named when it fails another op") {
  Runner runner(import_text(R"(g (int64 n, int64[2, 2] x) => (joined, turned) {
    stack = Loop (n, "") <body = b (int64 i, bool c) => (c2, row) {
      c2 = Identity (c)
      places = NonZero (x)
      row = Gather <axis = 1> (places, i)
    }>
    joined = Concat <axis = -2> (x, stack)
    turned = Transpose <perm = [1, 0]> (stack)
  })"),
                every_mode());
  const Tensor x = Tensor::of<int64_t>({2, 2}, {1, 2, 3, 4});
  CHECK_CLOSE(runner.run({{"n", integer(0)}, {"x", x}}, "joined"), x);
  CHECK_FAILS(runner.run({{"n", integer(0)}, {"x", x}}, "turned"),
              "made no trips, and the model does not declare");
  CHECK_CLOSE(runner.run({{"n", integer(1)}, {"x", x}}, "turned"), Tensor::zeros(DataType::Int64, {2, 1}));
}

TEST_CASE("A Slice whose bounds pass through a Cast that rounds or wraps has its true size") {
  const auto [type, bounds, a,
              expected] = GENERATE(table<std::string, std::string, Tensor, std::vector<float>>({
      {"float",
       "twice = Add (a, a) top = Cast <to = 7> (twice) whole = Cast <to = 7> (a) low = Add (whole, whole)",
       Tensor::scalar(1.5F),
       {2, 3}},
      {"uint8",
       "k = Constant <value = uint8 {255}> () less = Add (a, k) wide = Cast <to = 7> (less) "
       "m = Constant <value = int64 {255}> () top = Sub (wide, m) low = Cast <to = 7> (a)",
       Tensor::scalar<uint8_t>(1),
       {}},
      {"int64",
       "narrow = Cast <to = 6> (a) low = Cast <to = 7> (narrow) top = Identity (a)",
       integer((int64_t{1} << 32) + 2),
       {2, 3, 4}},
      {"int32", "low = Cast <to = 7> (a) top = Cast <to = 7> (a)", Tensor::scalar<int32_t>(3), {3}},
  }));
  Runner runner(import_text(text("g (float[5] x, ", type, R"( a) => (y) <int64 n = {1}, int64[1] one = {1}> {
    y = Loop (n, "", x) <body = b (int64 i, bool c, s) => (d, t) {
      d = Identity (c) )",
                                 bounds, R"(
      first = Add (low, i)
      start = Reshape (first, one)
      last = Add (top, i)
      end = Add (last, one)
      t = Slice (x, start, end)
    }>
  })")),
                every_mode());
  check_run(runner, {floats({0, 1, 2, 3, 4}), a}, {floats(expected)});
}

TEST_CASE("Pad crops, in the constant mode also through the whole of an axis") {
  Runner runner(import_text(R"(g (float[N] x, int64[2] pads) => (filled, edged) <float nine = {9}> {
    filled = Pad (x, pads, nine)
    edged = Pad <mode = "edge"> (x, pads)
  })"),
                every_mode());
  const auto padded = [&](int64_t before, int64_t after, const std::string& output) {
    return runner.run({{"x", floats({1, 2, 3})}, {"pads", Tensor::vector<int64_t>({before, after})}}, output);
  };
  CHECK_CLOSE(padded(-1, 2, "filled"), floats({2, 3, 9, 9}));
  CHECK_CLOSE(padded(2, -2, "edged"), floats({1, 1, 1}));
  CHECK_CLOSE(padded(-3, 1, "filled"), floats({9}));
  CHECK_CLOSE(padded(4, -5, "filled"), floats({9, 9}));
  CHECK_FAILS(padded(-3, -1, "filled"), "crops more than all of axis 0");
  CHECK_FAILS(padded(-4, 2, "edged"), "crops more than all of axis 0");
}

TEST_CASE("A query that may see no key gives zeros") {
  Runner runner(import_text(R"(<ir_version: 10, opset_import: ["": 25, "com.microsoft": 1]>
  g (float[1, 3, 1] q, float[1, 1, 1] v, float[1, 1, 3, 1] bias, int64[1] valid) => (biased, early, far, contrib) {
    biased = Attention <q_num_heads = 1, kv_num_heads = 1> (q, v, v, bias)
    early = Attention <q_num_heads = 1, kv_num_heads = 1, is_causal = 1> (q, v, v, "", "", "", valid)
    far = Attention <q_num_heads = 1, kv_num_heads = 1, left_window_size = 1> (q, v, v)
    contrib = com.microsoft.MultiHeadAttention <num_heads = 1> (q, v, v, "", "", bias)
  })"),
                every_mode());
  const auto rows = [](const std::vector<float>& values) { return Tensor::of({1, 3, 1}, values); };
  const Tensor bias = Tensor::of<float>({1, 1, 3, 1}, {0, -std::numeric_limits<float>::infinity(), 0});
  check_run(runner, {rows({1, 2, 3}), Tensor::of<float>({1, 1, 1}, {7}), bias, Tensor::vector<int64_t>({1})},
            {rows({7, 0, 7}), rows({0, 0, 7}), rows({7, 7, 0}), rows({7, 0, 7})});
}

TEST_CASE("Variances are right beside a large mean") {
  Runner runner(
      import_text(
          R"(g (float[1, 1, 1, N] x) => (mvn, layer, instance, group, batch) <float[1] one = {1}, float[1] zero = {0}> {
    mvn = MeanVarianceNormalization (x)
    layer = LayerNormalization (x, one)
    instance = InstanceNormalization (x, one, zero)
    group = GroupNormalization <num_groups = 1> (x, one, zero)
    batch, mean, variance = BatchNormalization <training_mode = 1> (x, one, zero, zero, one)
  })"),
      every_mode());
  const int64_t length = GENERATE(4, 3000);
  const float mean = GENERATE(1e4F, 3000001.0F);
  std::vector<float> x;
  std::vector<float> expected;
  for (int64_t i = 0; i < length; ++i) {
    x.push_back(mean + static_cast<float>(i % 4));
    expected.push_back((static_cast<float>(i % 4) - 1.5F) / std::sqrt(1.25F));
  }
  for (const Value& output : runner.run({Tensor::of({1, 1, 1, length}, x)}))
    CHECK_CLOSE(output.tensor(), Tensor::of({1, 1, 1, length}, expected), 1e-3, 0);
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
