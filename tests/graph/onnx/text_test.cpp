#include <tickgraph/tests/graph/onnx/support/onnx_support.h>

namespace tickgraph::test {
namespace {

using Strings = std::vector<std::string>;

Tensor tokens_of(const std::string& attributes, const Strings& texts) {
  Runner runner(import_text(text("g (string[N] x) => (y) { y = com.microsoft.Tokenizer <pad_value = \"#\", ",
                                 attributes, "> (x) }")),
                Mode::Optimized);
  return runner.run({Tensor::vector(texts)})[0].tensor();
}

}  // namespace

// The expected values are ONNX Runtime's.
TEST_CASE("Tokenizer finds the longest matches, what lies between separators, or characters") {
  CHECK_CLOSE(tokens_of(R"(tokenexp = "a|ab|x*", mincharnum = 1, mark = 1)", {"abxc", ""}),
              Tensor::of({2, 4}, Strings{"\x02", "ab", "x", "\x03", "\x02", "\x03", "#", "#"}));
  CHECK_CLOSE(tokens_of(R"(separators = [" ", ";+"], mincharnum = 2, mark = 0)", {"né;;é up", "ab"}),
              Tensor::of({2, 2}, Strings{"né", "up", "ab", "#"}));
  CHECK_CLOSE(tokens_of(R"(separators = [""], mincharnum = 1, mark = 0)", {"ñ\n"}),
              Tensor::of({1, 2}, Strings{"ñ", "\n"}));
  CHECK_CLOSE(tokens_of(R"(tokenexp = "q", mincharnum = 1, mark = 1)", {"a", "b"}),
              Tensor::of({2, 0}, Strings{}));
  CHECK_CLOSE(tokens_of(R"(tokenexp = "q", mincharnum = 1, mark = 1)", {}), Tensor::of({0}, Strings{}));
}

TEST_CASE("A pattern that is not valid is refused at import") {
  CHECK_FAILS(import_text(R"(g (string[1] x) => (y) { y = RegexFullMatch <pattern = "a(b"> (x) })"),
              "'a(b' is not a regular expression");
  CHECK_FAILS(tokens_of("mincharnum = 1, mark = 0", {}), "either the attribute 'separators' or");
}

}  // namespace tickgraph::test
