#include <cstdlib>
#include <fstream>

#include <tickgraph/tests/graph/onnx/support/onnx_support.h>

namespace tickgraph::test {
namespace {

std::string setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

EngineOptions engine_options(Mode mode) {
  if (mode == Mode::Reference) return {.reference = true};
  return {.backend = {.device = parse_device(setting("TICKGRAPH_TEST_DEVICE", "cpu"))},
          .optimize = mode != Mode::Unoptimized};
}

Graph prepared(Graph graph, Mode mode) {
  for (const GraphInput& input : graph.inputs) {
    if (mode == Mode::Symbolic) graph.values[input.value].declared.shape.reset();
  }
  return graph;
}

}  // namespace

Graph import_bytes(const std::string& bytes, const LoadOptions& options) {
  const auto copy = std::make_shared<std::string>(bytes);
  return load_graph(Buffer{.owner = copy, .base = copy->data(), .size = copy->size()}, options);
}

std::string bytes_of(const Tensor& tensor) { return {tensor.data<char>(), tensor.bytes()}; }
std::string read_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

void write_file(const std::filesystem::path& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

std::vector<std::filesystem::path> conformance_cases() {
  const std::filesystem::path root = setting("TICKGRAPH_ONNX_CASES", TICKGRAPH_ONNX_CASES);
  std::vector<std::filesystem::path> cases;
  for (const char* suite : {"node", "simple", "pytorch-converted", "pytorch-operator"}) {
    std::error_code missing;
    for (const auto& entry : std::filesystem::directory_iterator(root / suite, missing))
      cases.push_back(entry.path());
  }
  std::ranges::sort(cases);
  return cases;
}

Runner::Runner(Graph graph, Mode mode)
    : model_(prepared(std::move(graph), mode)), session_(model_, engine_options(mode)) {}

std::vector<Value> Runner::run(const std::vector<Value>& inputs) {
  std::vector<Value> all;
  size_t next = 0;
  for (const GraphInput& input : graph().inputs)
    all.push_back(input.default_value.defined() ? Value() : inputs.at(next++));
  std::vector<Value> outputs(graph().outputs.size());
  session_.run(all, outputs);
  return outputs;
}

NodeState Runner::state(const std::string& path) const {
  return session_.node_states().at(std::ranges::find(graph().origins, path, &Origin::path) -
                                   graph().origins.begin());
}

std::string value_mismatch(const Value& actual, const Value& expected, double rtol, double atol) {
  if (actual.is_tensor() && expected.is_tensor())
    return tensor_mismatch(actual.tensor(), expected.tensor(), rtol, atol);
  if (actual.is_none() && expected.is_none()) return kMatches;
  if (!actual.is_sequence() || !expected.is_sequence() ||
      actual.sequence().size() != expected.sequence().size()) {
    return text("got ", actual, ", expected ", expected);
  }
  for (size_t i = 0; i < actual.sequence().size(); ++i) {
    const std::string mismatch =
        tensor_mismatch(actual.sequence().items()[i], expected.sequence().items()[i], rtol, atol);
    if (!mismatch.empty()) return text("item ", i, ": ", mismatch);
  }
  return kMatches;
}

}  // namespace tickgraph::test
