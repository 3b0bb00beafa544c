#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/memory/convert.h>
#include <tickgraph/tests/graph/onnx/support/onnx_support.h>

namespace tickgraph::test {
namespace {

Tensor first_output(Graph graph, const std::vector<Value>& inputs) {
  return Runner(std::move(graph), Mode::Optimized).run(inputs).at(0).tensor();
}

std::string nested_ifs(int depth) {
  std::string body = "y0 = Neg (x)";
  for (int i = 1; i <= depth; ++i) {
    body = text('y', i, " = If (c) <else_branch = e () => (x) {}, then_branch = t () => (y", i - 1, ") {",
                body, "}>");
  }
  return text("g (bool c, float[1] x) => (y", depth, ") {", body, '}');
}

}  // namespace

TEST_CASE("Every node has one origin, with its path, parent and arms") {
  const Graph graph = import_text(R"(g (bool c, int64 n, float[1] x) => (y) <float[1] w = {2}> {
    [same] kept = Dropout (x)
    [same] y = Loop (n, "", kept) <body = b (int64 i, bool go, float[1] a) => (go, r) {
      r = If (c) <then_branch = t () => (s) { s = Mish (a) }, else_branch = e () => (w) {}>
    }>
  })");
  std::vector<std::string> origins;
  origins.reserve(graph.origins.size());
  for (const Origin& origin : graph.origins)
    origins.push_back(text(origin.path, ' ', origin.op, ' ', origin.name, ' ', origin.parent));
  CHECK(origins == std::vector<std::string>{"0 Dropout same -1", "1 Loop same -1", "1/body/0 If  1",
                                            "1/body/0/then_branch/0 Mish  2"});
  CHECK(graph.origins[1].control == ControlKind::Loop);
  CHECK(graph.origins[1].arms.at(0).region == graph.origins[2].region);
  CHECK(graph.origins[2].arms.at(1).name == "then_branch");
  CHECK(graph.origins[2].arms.at(1).region == graph.origins[3].region);
  for (OriginId id = 0; id < 4; ++id) CHECK(std::ranges::count(graph.nodes, id, &Node::origin) > 0);
  for (const char* name : {"x", "w", "kept", "a", "s"})
    CHECK(std::ranges::count(graph.values, name, &ValueInfo::name) == 1);
}

TEST_CASE("Nodes may be out of order, also through what a subgraph reads") {
  const Graph graph = import_text(R"(g (bool c, float[1] x) => (y) {
    y = If (c) <then_branch = t () => (r) { r = Add (q, q) q = Neg (late) }, else_branch = e () => (x) {}>
    late = Mul (x, x)
  })");
  CHECK(graph.origins[0].path == "1");
  CHECK_CLOSE(first_output(graph, {Tensor::scalar(true), floats({3})}), floats({-18}));
}

TEST_CASE("Declared shapes may be missing, negative or untrue") {
  const Graph graph = import_text(
      "g (float[-1] a, float[n] b, float[n] c, float[] d) => (float[7] y) { y = Concat <axis = 0> (a, b, c, "
      "d) }");
  CHECK_CLOSE(first_output(graph, {floats({1}), floats({2, 3}), floats({4}), floats({})}),
              floats({1, 2, 3, 4}));
}

TEST_CASE("An initializer that is also an input is its default") {
  const Graph graph =
      import_text("g (float[1] x, float[1] w = {2}) => (y) <float[1] b = {1}> { y = Sum (x, w, b) }");
  REQUIRE(graph.inputs.size() == 2);
  CHECK_CLOSE(graph.inputs[1].default_value, floats({2}));
  CHECK_CLOSE(first_output(graph, {floats({4})}), floats({7}));
}

TEST_CASE("An output may be an input, an initializer or listed twice") {
  Runner runner(import_text("g (float[1] x) => (x, w, x) <float[1] w = {2}> {}"), Mode::Optimized);
  const std::vector<Value> outputs = runner.run({floats({4})});
  REQUIRE(outputs.size() == 2);
  CHECK_CLOSE(outputs[0].tensor(), floats({4}));
  CHECK_CLOSE(outputs[1].tensor(), floats({2}));
}

TEST_CASE("Local functions are inlined with their attributes, and report as their caller") {
  const Graph graph = import_text(R"(<ir_version: 10, opset_import: ["": 21, "own": 1]>
    g (float[2] x) => (y) { t = own.Outer <slope = 0.5> (x) y = own.Inner (t) }
    <domain: "own", opset_import: ["": 21, "own": 1]>
    Outer <slope> (x) => (y) { y = own.Inner <alpha: float = @slope> (x) }
    <domain: "own", opset_import: ["": 21]>
    Inner <alpha: float = 0.25> (x, low) => (y) { t = LeakyRelu <alpha: float = @alpha> (x) y = Clip (t, low) })");
  CHECK(graph.origins.size() == 2);
  CHECK_CLOSE(first_output(graph, {floats({-8, 3})}), floats({-1, 3}));
}

TEST_CASE("A function that calls itself is refused") {
  CHECK_FAILS(import_text(R"(<ir_version: 10, opset_import: ["": 21, "own": 1]>
    g (float[2] x) => (y) { y = own.Again (x) }
    <domain: "own", opset_import: ["own": 1]> Again (x) => (y) { y = own.Again (x) })"),
              "nest more than 128 deep");
}

TEST_CASE("A tiny file cannot unfold without bound") {
  // Each function calls the one before it twice.
  const auto doubling = [](const std::string& innermost) {
    const char* header = R"(<domain: "own", opset_import: ["": 21, "own": 1]>)";
    std::string source = text(R"(<ir_version: 10, opset_import: ["": 21, "own": 1]>
      g (float x) => (y) { y = own.F40 (x) })",
                              header, "F0 (x) => (y) {", innermost, '}');
    for (int i = 1; i <= 40; ++i)
      source += text(header, 'F', i, " (x) => (y) { t = own.F", i - 1, " (x) y = own.F", i - 1, " (t) }");
    return source;
  };
  CHECK_FAILS(import_text(doubling("y = Neg (x)")), "unfolds to more than 256 MiB");
  CHECK_FAILS(import_text(doubling(text("y = Constant <value_ints = ", std::vector<int>(2000), "> ()"))),
              "unfolds to more than");

  using namespace std::string_literals;
  // The text syntax has no sparse tensors. This is a graph with one of 2^35 floats, none of them stored.
  const std::string sparse =
      "\x3a\x15\x7a\x13\x0a\x04\x08\0\x10\x01\x12\x04\x08\0\x10\x07\x18\x80\x80\x80\x80\x80\x01"s;
  CHECK_FAILS(import_bytes(sparse), "sparse tensor '': the model unfolds");
}

TEST_CASE("Branches nest up to the limit") {
  CHECK_CLOSE(first_output(import_text(nested_ifs(40)), {Tensor::scalar(true), floats({3})}), floats({-3}));
  CHECK(import_text(nested_ifs(kMaxNesting - 1)).origins.size() == kMaxNesting);
  CHECK_FAILS(import_text(nested_ifs(kMaxNesting + 1)), "128 deep");
  CHECK_FAILS(import_text(nested_ifs(2 * kMaxNesting)), "128 deep");
}

TEST_CASE("All unsupported ops are listed at once") {
  const std::string source = R"(g (bool c, float[1] x) => (y) {
    [first] a = own.Strange (x)
    b = own.Strange (a)
    d = ai.onnx.ml.LinearRegressor <coefficients = [1.0], post_transform = "PROBIT"> (x)
    y = If (c) <then_branch = t () => (r) { r = Unheard (b) }, else_branch = e () => (d) {}>
  })";
  for (const char* part :
       {"own:Strange, in node 'first'", "and 1 more", "Unheard", "3/then_branch/0", "PROBIT"}) {
    CHECK_FAILS(import_text(source), part);
  }
}

TEST_CASE("An unknown op is offered to the application") {
  LoadOptions options;
  options.custom_op = [](const std::string& domain, const std::string& name,
                         const ForeignAttributes& attributes) {
    CHECK(text(domain, ':', name) == "own:Flip");
    CHECK(std::get<std::vector<int64_t>>(attributes.at(0).second) == std::vector<int64_t>{1, 2});
    return std::optional<Op>(op::Elementwise{ScalarOp::Neg});
  };
  const Graph graph =
      import_text("g (float[1] x) => (y) { t = own.Flip <ways = [1, 2]> (x) y = Softsign (t) }", options);
  CHECK_CLOSE(first_output(graph, {floats({3})}), floats({-0.75}));
}

TEST_CASE("A faulty model's error names the cause") {
  const auto with_nodes = [](const std::string& nodes) {
    return import_text("g (float[2] x) => (y) {" + nodes + "}");
  };
  CHECK_FAILS(with_nodes("[n] y = Add (x, ghost)"),
              "node 'n' (Add, at 0): nothing defines the value 'ghost'");
  CHECK_FAILS(with_nodes("z = Neg (x)"), "nothing defines the value 'y'");
  CHECK_FAILS(with_nodes("y = Add (x)"), "input 1 is missing");
  CHECK_FAILS(with_nodes("y, z = Neg (x)"), "Neg gives no output 1");
  CHECK_FAILS(with_nodes("y = Neg (x) y = Abs (x)"), "defines the value 'y' twice");
  CHECK_FAILS(with_nodes("y = Neg (z) z = Abs (y)"), "has a cycle");
  CHECK_FAILS(with_nodes("y = Cast (x)"), "attribute 'to' is missing");
  CHECK_FAILS(with_nodes("y = Cast <to = 14> (x)"), "complex");
  CHECK_FAILS(with_nodes("y = Softmax <axis = \"last\"> (x)"), "attribute 'axis' must be an integer");
  CHECK_FAILS(with_nodes("y = Pad <mode = \"odd\"> (x, x)"),
              "'odd', expected one of [constant, reflect, edge, wrap]");
  CHECK_FAILS(with_nodes("y = Einsum <equation = \"i->j\"> (x)"), "that no input has");
  CHECK_FAILS(with_nodes("y = Shrink <bias = \"much\"> (x)"), "bias");
  CHECK_FAILS(with_nodes("y = Constant <value = float[3] {1, 2}> ()"),
              "float32[3] needs 12 bytes, but it has 8");
  CHECK_FAILS(with_nodes("y = If (x) <then_branch = t () => (x, x) {}, else_branch = e () => (x) {}>"),
              "then_branch has 2 outputs, expected 1");
  CHECK_FAILS(with_nodes("y = Loop (x, \"\", x) <body = b (i) => (i) {}>"), "body has 1 inputs, expected 3");
  CHECK_FAILS(import_text(R"(<ir_version: 10, opset_import: ["": 99]> g (float x) => (x) {})"), "opset 99");
}

TEST_CASE("A file that is cut short or changed gives a graph or an error") {
  const std::string bytes = onnx_bytes(R"(g (bool c, float[n, 2] x) => (y, z) <float[2, 2] w = {1, 2, 3, 4}> {
    t = Einsum <equation = "ij,jk"> (x, w)
    y = If (c) <then_branch = t () => (r) { r = Celu <alpha = 2.0> (t) }, else_branch = e () => (x) {}>
    z = Scan <num_scan_inputs = 1, body = b (row) => (o) { o = Softmax <axis = 0> (row) }> (y)
  })");
  CHECK_FAILS(import_bytes(bytes.substr(0, bytes.size() / 2)), "cut short");
  size_t refused = 0;
  for (size_t i = 0; i < bytes.size() * 8; ++i) {
    std::string changed = bytes;
    changed[i / 8] = static_cast<char>(changed[i / 8] ^ (1 << (i % 8)));
    try {
      import_bytes(changed);
    } catch (const Error&) {
      ++refused;
    }
  }
  CHECK(refused > bytes.size());
}

TEST_CASE("External data stays inside the model's folder") {
  const ScratchFolder scratch;
  std::filesystem::create_directory(scratch / "model");
  for (const char* file : {"outside.bin", "model/inside.bin"})
    write_file(scratch / file, bytes_of(floats({1, 2})));
  std::filesystem::create_symlink("../outside.bin", scratch / "model/link.bin");
  const auto model = [](const std::string& location, const std::string& more = "") {
    return onnx_bytes(text("g () => (w) <float[2] w = [\"location\": \"", location, '"', more, "]> {}"));
  };
  const auto load = [&](const std::string& bytes) {
    write_file(scratch / "model/model.onnx", bytes);
    return load_graph(scratch / "model/model.onnx");
  };
  CHECK_CLOSE(first_output(load(model("./inside.bin")), {}), floats({1, 2}));
  for (const std::string& location :
       {std::string("../outside.bin"), std::string("link.bin"), (scratch / "outside.bin").string()}) {
    CHECK_FAILS(load(model(location)), "outside the model's folder");
  }
  CHECK_FAILS(load(model("missing.bin")), "missing.bin': No such file");
  CHECK_FAILS(load(model("inside.bin", R"(, "offset": "4")")), "needs 8 bytes at 4");
  CHECK_FAILS(load(model("inside.bin", R"(, "offset": "-1")")), "expected a number");
  CHECK_FAILS(import_bytes(model("inside.bin")), "loaded from a path");
}

TEST_CASE("A model and its data may both be links into one folder, as in Hugging Face's cache") {
  const ScratchFolder scratch;
  for (const char* folder : {"blobs", "snapshot"}) std::filesystem::create_directory(scratch / folder);
  write_file(scratch / "blobs/1",
             onnx_bytes(R"(g () => (w) <float[2] w = ["location": "model.onnx_data"]> {})"));
  write_file(scratch / "blobs/2", bytes_of(floats({1, 2})));
  std::filesystem::create_symlink("../blobs/1", scratch / "snapshot/model.onnx");
  std::filesystem::create_symlink("../blobs/2", scratch / "snapshot/model.onnx_data");
  CHECK_CLOSE(first_output(load_graph(scratch / "snapshot/model.onnx"), {}), floats({1, 2}));
}

TEST_CASE("Scan checks that its inputs are equally long") {
  Runner runner(import_text(R"(g (float[n] a, float[m] b) => (y) {
    [pairs] y = Scan <num_scan_inputs = 2, body = b (p, q) => (r) { r = Add (p, q) }> (a, b)
  })"),
                Mode::Optimized);
  CHECK_CLOSE(runner.run({floats({1, 2}), floats({3, 4})}).at(0).tensor(), floats({4, 6}));
  CHECK(runner.state("0").trips == 2);
  CHECK_FAILS(runner.run({floats({1}), floats({3, 4})}), "differ in length");
}

TEST_CASE("Random ops follow their distributions, differ between runs and repeat from a seed") {
  const std::string source =
      R"(g () => (normal, uniform, coins, dice) <int64[1] n = {4000}, float[1, 3] logits = {0, -99, 1.0986}> {
    normal = RandomNormal <shape = [4000], mean = 5.0, scale = 2.0, seed = 1.0> ()
    uniform = RandomUniformLike <low = 2.0, high = 4.0, seed = 2.5> (normal)
    chances = ConstantOfShape <value = float[1] {0.2}> (n)
    coins = Bernoulli <seed = 3.0> (chances)
    dice = Multinomial <sample_size = 4000, seed = 4.0> (logits)
  })";
  Runner runner(import_text(source), Mode::Optimized);
  const std::vector<Value> first = runner.run({});
  const std::vector<Value> second = runner.run({});
  const std::vector<Value> again = Runner(import_text(source), Mode::Optimized).run({});
  const std::vector<std::pair<double, double>> moments{{5, 4}, {3, 1.0 / 3}, {0.2, 0.16}, {1.5, 0.75}};
  for (size_t i = 0; i < moments.size(); ++i) {
    const auto [mean, variance] = moments[i];
    std::vector<double> measured(2);
    for (const double value : to_reals(first[i].tensor())) {
      measured[0] += value / 4000;
      measured[1] += (value - mean) * (value - mean) / 4000;
    }
    CHECK_CLOSE(Tensor::vector(measured), Tensor::vector<double>({mean, variance}), 0.1, 0);
    CHECK_CLOSE(again[i].tensor(), first[i].tensor());
    CHECK(tensor_mismatch(second[i].tensor(), first[i].tensor()) != kMatches);
  }
}

}  // namespace tickgraph::test
