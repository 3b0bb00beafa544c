#include <tickgraph/base/module.h>
#include <tickgraph/graph/file.h>
#include <tickgraph/graph/load.h>
#include <tickgraph/tests/support/harness/test_data.h>

namespace tickgraph::test {

namespace fs = std::filesystem;

std::vector<fs::path> shared_model_folders() {
  std::vector<fs::path> folders;
  for (const fs::directory_entry& entry : fs::directory_iterator(shared_data("models"))) {
    if (entry.is_directory()) folders.push_back(entry.path());
  }
  std::ranges::sort(folders);
  REQUIRE(!folders.empty());
  return folders;
}

Value read_value(const fs::path& folder, const char* prefix, size_t number) {
  return load_module<OnnxModule>("onnx")
      .read_value(map_file(folder / text(prefix, number, ".pb")), {})
      .second;
}

std::vector<Value> read_inputs(const Graph& graph, const fs::path& folder) {
  std::vector<Value> inputs;
  inputs.reserve(graph.inputs.size());
  size_t number = 0;
  for (const GraphInput& input : graph.inputs)
    inputs.push_back(input.default_value.defined() ? Value() : read_value(folder, "input_", number++));
  return inputs;
}

}  // namespace tickgraph::test
