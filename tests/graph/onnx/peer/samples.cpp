#include <fstream>

#include <tickgraph/tests/graph/onnx/peer/samples.h>
#include <tickgraph/tests/graph/onnx/support/onnx_support.h>

namespace tickgraph::test {

std::vector<Sample> read_samples() {
  std::vector<Sample> samples;
  for (const auto& entry : std::filesystem::directory_iterator("tests/graph/onnx/peer/samples")) {
    std::ifstream file(entry.path());
    for (std::string line; std::getline(file, line);) {
      if (line.starts_with("## ")) {
        samples.push_back({line.substr(3)});
      } else {
        samples.at(samples.size() - 1).bytes += line + '\n';
      }
    }
  }
  for (Sample& sample : samples) {
    INFO(sample.name);
    sample.bytes = onnx_bytes(sample.bytes);
  }
  return samples;
}

std::vector<Value> random_inputs(const Graph& graph) {
  std::vector<Value> inputs;
  for (const GraphInput& input : graph.inputs) {
    const DeclaredType& declared = graph.values[input.value].declared;
    Shape shape;
    for (const DeclaredDim& dim : *declared.shape) shape.push_back(dim.size);
    inputs.emplace_back(random_tensor(declared.type, shape, inputs.size()));
  }
  return inputs;
}

}  // namespace tickgraph::test
