// Nothing that a node is given may be dropped without a word.

#include <catch2/matchers/catch_matchers_string.hpp>

#include <tickgraph/tests/graph/onnx/support/onnx_support.h>

namespace tickgraph::test {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("An attribute or input that the schema defines and no lowering reads is refused by name") {
  const auto import_node = [](const std::string& node) {
    return import_text("g (float[1, 1, 8] x) => (y) {" + node + "}");
  };
  CHECK_FAILS(import_node("y = Pad <paddings = [1, 1]> (x, x)"), "Pad: the attribute 'paddings', in node");
  CHECK_FAILS(import_node("y = HammingWindow <alpha = 0.5> (x)"), "HammingWindow: the attribute 'alpha'");
  CHECK_FAILS(import_node("y = com.microsoft.RotaryEmbedding <scale = 2.0> (x, x, x, x)"),
              "the attribute 'scale', unless it is 1");
  CHECK_FAILS(import_node(R"(y = StringNormalizer <locale = "tr_TR"> (x))"), "the locale 'tr_TR'");
  CHECK_FAILS(
      import_node(
          R"(y = com.microsoft.MultiHeadAttention <num_heads = 1> (x, x, x, "", "", "", "", "", "", x))"),
      "com.microsoft:MultiHeadAttention: the input 'cache_indirection'");
  CHECK_FAILS(import_node("y = Relu (x, x)"), "Relu: input 1");
}

TEST_CASE("An attribute that no schema defines gets one warning, and the model runs") {
  const Warnings warnings;
  Runner runner(import_text(R"(<ir_version: 10, opset_import: ["": 21, "own": 1]>
    g (float[1] x) => (z) {
      y = LeakyRelu <alpah = 0.5> (x)
      w = LeakyRelu <alpah = 0.5> (y)
      z = own.Same <unused = 1, unusde = 2> (w)
    }
    <domain: "own", opset_import: ["": 21]>
    Same <unused> (a) => (b) { b = Identity (a) })"),
                Mode::Optimized);
  CHECK_CLOSE(runner.run({floats({-1})})[0].tensor(), floats({-1e-4F}), 1e-4, 0);
  CHECK_THAT(warnings.lines(), ContainsSubstring("LeakyRelu has no attribute 'alpah'") &&
                                   ContainsSubstring("and 1 more") &&
                                   ContainsSubstring("own:Same has no attribute 'unusde'"));
  CHECK(std::ranges::count(warnings.lines(), '\n') == 2);
}

TEST_CASE("Attributes that cannot change the result are taken in silence") {
  const Warnings warnings;
  import_text(R"(g (float[1, 1, 2] x, int64[1] k) => (a, b, c, d) {
    a = Conv <kernel_shape = [2], auto_pad = "VALID", pads = [0, 0]> (x, x)
    b, places = TopK <sorted = 0> (x, k)
    c = com.microsoft.RotaryEmbedding <scale = 1.0, is_packed_batching = 0> (x, k, x, x)
    d = Dropout <seed = 3> (x, x)
  })");
  CHECK(warnings.lines().empty());
}

}  // namespace tickgraph::test
