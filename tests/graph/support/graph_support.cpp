#include <cstdlib>
#include <fstream>

#include <tickgraph/base/log.h>
#include <tickgraph/tests/graph/support/graph_support.h>

namespace tickgraph::test {
namespace {

EngineOptions engine_options(Mode mode) {
  if (mode == Mode::Reference) return {.reference = true};
  const char* device = std::getenv("TICKGRAPH_TEST_DEVICE");
  return {.backend = {.device = parse_device(device != nullptr ? device : "cpu")},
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

Tensor Runner::run(const std::vector<std::pair<std::string, Tensor>>& inputs, const std::string& output) {
  std::vector<Value> all(graph().inputs.size());
  for (const auto& [name, tensor] : inputs)
    all.at(std::ranges::find(graph().inputs, name, &GraphInput::name) - graph().inputs.begin()) = tensor;
  Value result;
  session_.run(all, {&result, 1}, {.outputs = {&output, 1}});
  return result.tensor();
}

NodeState Runner::state(const std::string& node) const {
  const std::vector<Origin>& origins = graph().origins;
  auto found = std::ranges::find(origins, node, &Origin::path);
  if (found == origins.end()) found = std::ranges::find(origins, node, &Origin::name);
  return states().at(found - origins.begin());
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

Warnings::Warnings() {
  logger().set_sink(LogLevel::Warning, [this](LogLevel, const std::string& line) { lines_ += line + '\n'; });
}

Warnings::~Warnings() { logger().set_sink(LogLevel::Off, nullptr); }

}  // namespace tickgraph::test
