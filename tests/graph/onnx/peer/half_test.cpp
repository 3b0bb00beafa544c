// Every op on 16-bit floats must give what it gives on the same values in Float32, rounded once.

#include <cmath>
#include <set>

#include <catch2/generators/catch_generators.hpp>

#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/memory/convert.h>
#include <tickgraph/tests/graph/onnx/peer/samples.h>
#include <tickgraph/tests/graph/onnx/support/onnx_support.h>

namespace tickgraph::test {
namespace {

/// Squares overflow Float16 at the second of these, and sums at the third.
constexpr double kMagnitudes[] = {3, 400, 60000};

struct FloatModel {
  std::string name;
  std::string bytes;
  std::vector<Value> inputs;
  std::vector<std::string> ops;
};

bool is_float32(const Value& value) {
  return value.is_tensor() && value.tensor().type() == DataType::Float32;
}

/// Whether a node reads another's result, which is rounded on the way.
bool has_chain(const Graph& graph) {
  std::vector<OriginId> makers(graph.values.size(), kNone);
  for (const Node& node : graph.nodes) {
    for (const ValueId output : node.outputs) makers[output] = node.origin;
  }
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return std::ranges::any_of(node.inputs, [&](ValueId input) {
      return input != kNone && makers[input] != kNone && makers[input] != node.origin;
    });
  });
}

bool suits_the_comparison(const FloatModel& model, const Graph& graph) {
  // These are defined for Float32 alone, or look at its bits.
  const std::set<std::string> float32_ops{"BitCast", "DynamicQuantizeLinear",
                                          "com.microsoft:DynamicQuantizeLSTM",
                                          "com.microsoft:DynamicQuantizeMatMul"};
  // These compute keys and then round them, as their cache holds them.
  const std::set<std::string> rounding_samples{
      "Attention with a past and a key mask", "GroupQueryAttention decoding sequences of different lengths",
      "GroupQueryAttention on a prompt, packed and rotated",
      "GroupQueryAttention with position ids, on a first prompt and after it",
      "MultiHeadAttention across two sequences"};
  const auto is_unfit = [&](const GraphInput& input) {
    return graph.values[input.value].declared.optional || graph.values[input.value].declared.sequence;
  };
  return std::ranges::any_of(model.inputs, is_float32) && std::ranges::none_of(graph.inputs, is_unfit) &&
         std::ranges::none_of(graph.nodes, [](const Node& node) { return node.op.traits().random; }) &&
         std::ranges::none_of(model.ops, [&](const std::string& op) { return float32_ops.contains(op); }) &&
         !has_chain(graph) && !rounding_samples.contains(model.name);
}

/// From ONNX's cases and our samples.
std::vector<FloatModel> float_models() {
  std::vector<FloatModel> models;
  const auto add = [&](const std::string& name, const std::string& bytes, const auto& make_inputs) {
    const Graph graph = import_bytes(bytes);
    const FloatModel model{name, bytes, make_inputs(graph), qualified_ops(bytes, graph)};
    if (suits_the_comparison(model, graph)) models.push_back(model);
  };
  for (const Sample& sample : read_samples()) add(sample.name, sample.bytes, random_inputs);
  for (const auto& folder : conformance_cases()) {
    const std::string name = folder.filename();
    if (folder.parent_path().filename() == "node" && name.find("_expanded") == std::string::npos &&
        !name.starts_with("test_image_decoder"))
      add(name, read_file(folder / "model.onnx"),
          [&](const Graph& graph) { return case_inputs(folder, graph); });
  }
  return models;
}

/// With the data scaled up to that magnitude. Vectors after the first input are mostly parameters, and stay.
std::vector<Value> scaled_inputs(std::vector<Value> inputs, double magnitude, DataType rounding,
                                 DataType stored) {
  for (Value& input : inputs) {
    if (!is_float32(input)) continue;
    const Shape shape = input.tensor().shape();
    std::vector<double> values = to_reals(input.tensor());
    if (shape.size() > 1 || (inputs[0].is_tensor() && shape == inputs[0].tensor().shape())) {
      double largest = 1e-30;
      for (const double value : values)
        largest = std::isfinite(value) ? std::max(largest, std::fabs(value)) : largest;
      for (double& value : values) value *= magnitude / largest;
    }
    input = converted(converted(Tensor::of(shape, values), rounding), stored);
  }
  return inputs;
}

void compare_with_float32(const FloatModel& model, DataType half, Mode mode) {
  Runner narrow(import_bytes(with_float_type(model.bytes, half, half)), mode);
  Runner wide(import_bytes(with_float_type(model.bytes, half, DataType::Float32)), mode);
  const double step = half == DataType::Float16 ? 0x1p-10 : 0x1p-7;
  for (const double magnitude : kMagnitudes) {
    const std::vector<Value> expected =
        wide.run(scaled_inputs(model.inputs, magnitude, half, DataType::Float32));
    const std::vector<Value> actual = narrow.run(scaled_inputs(model.inputs, magnitude, half, half));
    for (size_t i = 0; i < actual.size(); ++i) {
      if (!is_float32(expected[i])) continue;
      INFO("output " << i << " at magnitude " << magnitude);
      const Tensor& got = actual[i].tensor();
      CHECK_CLOSE(got, converted(expected[i].tensor(), got.type()), step, 1e-7);
    }
  }
}

}  // namespace

TEST_CASE("Every op computes 16-bit floats in Float32", "[half]") {
  static const std::vector<FloatModel> models = float_models();
  const DataType half = GENERATE(DataType::Float16, DataType::BFloat16);
  std::set<std::string> compiled;
  for (const FloatModel& model : models) {
    INFO(model.name << " in " << to_string(half));
    CHECK_NOTHROW(compare_with_float32(model, half, Mode::Reference));
    // Compiling is slow on some devices, so there one model for each op must do.
    const size_t before = compiled.size();
    compiled.insert(model.ops.begin(), model.ops.end());
    if (compiled.size() > before) CHECK_NOTHROW(compare_with_float32(model, half, Mode::Optimized));
  }
  CHECK(compiled.size() >= 170);
}

TEST_CASE("Weights and caches of 16-bit floats get no Float32 copy", "[half]") {
  const Graph graph = import_text(R"(<ir_version: 10, opset_import: ["": 24, "com.microsoft": 1]>
  g (float16[1, 1, 8] x, float16[8] bias, float16[4, 4] angles, int32[1] last, int32 total, int32[1, 1] ids,
     float16[8, 8] large_matrix, float16[8, 1, 1] large_filter, float16[1, 1, 3, 8] large_cache) => (a, b, c, d, e, f) {
    a = Gemm <alpha = 0.5, transB = 1> (angles, large_matrix, bias)
    b = Gemm <alpha = 0.5> (large_matrix, angles)
    c = com.microsoft.FusedConv <activation = "Tanh"> (x, large_filter, bias)
    d, k1, v1 = Attention <q_num_heads = 1, kv_num_heads = 1> (x, x, x, "", large_cache, large_cache)
    e, k2, v2 = com.microsoft.GroupQueryAttention <num_heads = 1, kv_num_heads = 1, do_rotary = 1>
      (x, x, x, large_cache, large_cache, last, total, angles, angles)
    f = com.microsoft.EmbedLayerNormalization (ids, "", large_matrix, large_matrix, "", bias, bias)
  })");
  // Follows the large tensors through whatever moves the whole of them.
  std::set<ValueId> large;
  for (const GraphInput& input : graph.inputs) {
    if (input.name.starts_with("large")) large.insert(input.value);
  }
  const std::set<std::string_view> movers{"CacheUpdate", "Concat", "Identity",
                                          "Reshape",     "Slice",  "Transpose"};
  for (const NodeId id : graph.regions[kMainRegion].nodes) {
    const Node& node = graph.nodes[id];
    if (node.inputs.empty() || !large.contains(node.inputs[0])) continue;
    INFO(describe_node(graph, id));
    CHECK_FALSE(node.op.is<op::Cast>());
    if (movers.contains(node.op.name())) large.insert(node.outputs[0]);
  }
  CHECK(large.size() > 10);
}

}  // namespace tickgraph::test
