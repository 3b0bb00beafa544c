// Loads a `.tg`, SameDiff or ONNX file with checksums off, and runs what loads. Any Error is a right answer.

#include <cstring>

#include <tickgraph/base/module.h>
#include <tickgraph/graph/format/container.h>
#include <tickgraph/memory/convert.h>
#include <tickgraph/runtime/session/session.h>

namespace tickgraph {
namespace {

constexpr int64_t kMostInputElements = 1 << 14;
constexpr size_t kMemoryLimit = size_t{1} << 20;
constexpr int64_t kTimeoutNs = 50'000'000;

/// A `.tg` file states its own size, which would stop every change of length at the header.
Buffer as_file(const uint8_t* data, uint64_t size) {
  constexpr size_t kSizeOffset = 24;
  const Buffer file = Buffer::on_heap(size);
  std::copy_n(data, size, reinterpret_cast<uint8_t*>(file.data()));
  if (size >= kBufferAlignment && tg::has_identifier(file))
    std::memcpy(file.data() + kSizeOffset, &size, sizeof size);
  return file;
}

Value make_input(const DeclaredType& declared, int64_t dynamic_size) {
  Shape shape;
  for (const DeclaredDim& dim : declared.shape.value_or(std::vector<DeclaredDim>(1)))
    shape.push_back(dim.size == kDynamicSize ? dynamic_size : dim.size);
  if (shape.elements() > kMostInputElements) fail(ErrorCode::Unsupported, "too large to be worth running");
  const DataType type = declared.type == DataType::Undefined ? DataType::Float32 : declared.type;
  const Tensor tensor = Tensor::zeros(type, shape);
  for (int64_t i = 0; type != DataType::String && i < tensor.elements(); ++i)
    write_integer(tensor, i, (i + 1) % 3);
  return declared.sequence ? Value(Sequence({tensor, tensor})) : Value(tensor);
}

/// Runs twice, the second time after a failure too, so that a session's reuse is covered.
void run(Model& model) {
  const Graph& graph = model.graph();
  Session session(model, {.backend = {.memory_limit = kMemoryLimit}});
  for (const int64_t dynamic_size : {2, 3}) {
    std::vector<Value> inputs;
    inputs.reserve(graph.inputs.size());
    for (const GraphInput& input : graph.inputs) {
      inputs.push_back(input.default_value.defined()
                           ? Value()
                           : make_input(graph.values[input.value].declared, dynamic_size));
    }
    std::vector<Value> outputs(graph.outputs.size());
    try {
      session.run(inputs, outputs, {.timeout_ns = kTimeoutNs});
    } catch (const Error& error) {
      if (error.code() == ErrorCode::Timeout) return;
    }
    session.node_states();
  }
}

}  // namespace
}  // namespace tickgraph

// Coverage counts only in what is loaded before libFuzzer starts.
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*words*/) {
  tickgraph::load_module<tickgraph::OnnxModule>("onnx");
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tickgraph;
  try {
    Model model(load_graph(as_file(data, size), {.verify_checksums = false}));
    run(model);
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
