#include <cstdlib>

#include <tickgraph/tests/graph/onnx/support/onnx_support.h>

namespace tickgraph::test {

std::vector<std::filesystem::path> conformance_cases() {
  const char* moved = std::getenv("TICKGRAPH_ONNX_CASES");
  const std::filesystem::path root = moved != nullptr ? moved : TICKGRAPH_ONNX_CASES;
  std::vector<std::filesystem::path> cases;
  for (const char* suite : {"node", "simple", "pytorch-converted", "pytorch-operator"}) {
    std::error_code missing;
    for (const auto& entry : std::filesystem::directory_iterator(root / suite, missing))
      cases.push_back(entry.path());
  }
  std::ranges::sort(cases);
  return cases;
}

}  // namespace tickgraph::test
