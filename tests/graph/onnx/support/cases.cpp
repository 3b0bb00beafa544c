#include <cstdlib>

#include <nlohmann/json.hpp>

#include <tickgraph/base/module.h>
#include <tickgraph/graph/file.h>
#include <tickgraph/tests/graph/onnx/support/onnx_support.h>

namespace tickgraph::test {
namespace {

Value read_case_value(const std::filesystem::path& folder, std::string_view role, size_t index,
                      const DeclaredType& declared) {
  const Buffer bytes = map_file(folder / "test_data_set_0" / text(role, '_', index, ".pb"));
  return load_module<OnnxModule>("onnx").read_value(bytes, declared).second;
}

/// With the tolerances of ONNX's own runner.
std::string outputs_mismatch(const std::filesystem::path& folder, const Graph& graph,
                             const std::vector<Value>& outputs) {
  const auto stated =
      nlohmann::json::parse(exists(folder / "data.json") ? read_file(folder / "data.json") : "{}");
  for (size_t i = 0; i < outputs.size(); ++i) {
    const DeclaredType& declared = graph.values[graph.outputs[i].value].declared;
    const double rtol = declared.type == DataType::BFloat16 ? 0x1p-6 : stated.value("rtol", 1e-3);
    const std::string mismatch = value_mismatch(outputs[i], read_case_value(folder, "output", i, declared),
                                                rtol, stated.value("atol", 1e-7));
    if (!mismatch.empty()) return text("output ", i, ": ", mismatch);
  }
  return kMatches;
}

}  // namespace

std::vector<Value> case_inputs(const std::filesystem::path& folder, const Graph& graph) {
  std::vector<Value> inputs;
  for (const GraphInput& input : graph.inputs) {
    if (!input.default_value.defined())
      inputs.push_back(read_case_value(folder, "input", inputs.size(), graph.values[input.value].declared));
  }
  return inputs;
}

std::string case_mismatch(const std::filesystem::path& folder, Mode mode) {
  try {
    Graph graph = load_graph(folder / "model.onnx");
    // The model goes through a `.tg` file, which so has to hold every op and attribute.
    if (mode == Mode::Reference) {
      const ScratchFolder scratch;
      save_graph(graph, scratch / "model.tg");
      graph = load_graph(scratch / "model.tg");
    }
    Runner runner(std::move(graph), mode);
    return outputs_mismatch(folder, runner.graph(), runner.run(case_inputs(folder, runner.graph())));
  } catch (const Error& error) {
    return error.what();
  }
}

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
