#include <cstring>

#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <tickgraph/tests/graph/onnx/peer/samples.h>
#include <tickgraph/tests/graph/onnx/support/onnx_support.h>

namespace tickgraph::test {
namespace {

Tensor to_tensor(const Ort::Value& value) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  const std::vector<int64_t> shape = info.GetShape();
  Tensor tensor = Tensor::allocate(static_cast<DataType>(info.GetElementType()), std::span(shape));
  if (tensor.type() == DataType::String) {
    for (int64_t i = 0; i < tensor.elements(); ++i)
      tensor.data<std::string>()[i] = value.GetStringTensorElement(i);
  } else {
    std::memcpy(tensor.data(), value.GetTensorRawData(), tensor.bytes());
  }
  return tensor;
}

std::vector<Value> run_peer(const Sample& sample, const Graph& graph, const std::vector<Value>& inputs) {
  static const Ort::Env environment(ORT_LOGGING_LEVEL_FATAL);
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1).SetGraphOptimizationLevel(ORT_DISABLE_ALL);
  Ort::Session session(environment, sample.bytes.data(), sample.bytes.size(), options);
  const auto host = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  Ort::IoBinding binding(session);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& x = inputs[i].tensor();
    binding.BindInput(graph.inputs[i].name.c_str(),
                      Ort::Value::CreateTensor(host, x.data(), x.bytes(), x.shape().data(), x.rank(),
                                               static_cast<ONNXTensorElementDataType>(x.type())));
  }
  for (const GraphOutput& output : graph.outputs) binding.BindOutput(output.name.c_str(), host);
  session.Run({}, binding);
  std::vector<Value> outputs;
  for (const Ort::Value& output : binding.GetOutputValues()) outputs.emplace_back(to_tensor(output));
  return outputs;
}

void compare(const Sample& sample, Mode mode) {
  Runner runner(import_bytes(sample.bytes), mode);
  const Graph graph = import_bytes(sample.bytes);
  const std::vector<Value> inputs = random_inputs(graph);
  const std::vector<Value> expected = run_peer(sample, graph, inputs);
  const std::vector<Value> actual = runner.run(inputs);
  for (size_t i = 0; i < expected.size(); ++i) {
    INFO("output " << graph.outputs[i].name);
    CHECK(value_mismatch(actual[i], expected[i], 1e-4, 1e-5) == kMatches);
  }
}

void compare_all(Mode mode) {
  for (const Sample& sample : read_samples()) {
    INFO(sample.name);
    CHECK_NOTHROW(compare(sample, mode));
  }
}

}  // namespace

TEST_CASE("Samples match ONNX Runtime on the reference kernels", "[reference]") {
  compare_all(Mode::Reference);
}
TEST_CASE("Samples match ONNX Runtime optimised", "[optimized]") { compare_all(Mode::Optimized); }
TEST_CASE("Samples match ONNX Runtime with every size symbolic", "[symbolic]") {
  compare_all(Mode::Symbolic);
}

}  // namespace tickgraph::test
