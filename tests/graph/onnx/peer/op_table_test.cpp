// Writes docs/ops.md from what each back end makes of every test model.

#include <map>
#include <set>

#include <tickgraph/base/module.h>
#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/passes/liveness.h>
#include <tickgraph/tests/graph/onnx/peer/samples.h>
#include <tickgraph/tests/graph/onnx/support/onnx_support.h>

namespace tickgraph::test {
namespace {

constexpr const char* kPage = "docs/ops.md";
constexpr const char* kCommand = "./dev build op_table";
constexpr const char* kIntroduction = R"(# ONNX ops

This page lists the ops that the importer accepts, and how each device runs them. [onnx.md](onnx.md) has the limits of
single ops, and what is missing.

The tables are generated. ONNX's test cases and our own are compiled for each back end, and an entry says what became of
that op's nodes:

| Entry | Meaning |
|---|---|
| native | Every node became views, constants or compiled steps on the device. |
| host | Every node needed the core ops in brackets. They run their plain reference kernels on one CPU thread, and a GPU copies their tensors there and back. |
| partly | Only some nodes needed them, for their attributes, types or sizes. The last column names a test case that did. |
| handles | It only passes tensors along, so they stay on the device, but the host takes that step. |

The usual reasons for `partly` are empty inputs, strings, uint64, floats of 8 bits and types narrower than a byte. Sizes are
another: a GPU runs TopK itself only for a small k, and CumSum only along a short, constant axis. The CPU leaves those two to
their reference kernels, which are faster there. The OpenCL column is for a device with fp64.

A model may have a form that no test case has. `tickgraph inspect MODEL --device cuda` shows where each of its nodes runs.
)";
constexpr std::array kColumns{DeviceKind::Cpu, DeviceKind::Cuda, DeviceKind::OpenCl};

const BackendModule& gpu_module(DeviceKind kind) {
  return load_module<BackendModule>(kind == DeviceKind::Cuda ? "cuda" : "opencl");
}

/// Takes what a GPU's back end takes, and runs it on the CPU. A coarse step that the CPU cannot run is
/// expanded into kernels, which sends nothing more to the host.
class StandIn final : public Backend {
 public:
  explicit StandIn(DeviceKind kind) : gpu_(gpu_module(kind)), cpu_(create_backend({})) {}

  bool takes(const Program& program, const Work& work) const override {
    return gpu_.typically_takes(program, work) && cpu_->takes(program, work);
  }
  void adapt(Program& program, ConstantCache& constants) const override { cpu_->adapt(program, constants); }
  std::unique_ptr<DeviceProgram> compile(const Program& program, ConstantCache& constants) override {
    return cpu_->compile(program, constants);
  }
  std::unique_ptr<Queue> create_queue(Stream stream) override { return cpu_->create_queue(stream); }
  Allocator& allocator() override { return cpu_->allocator(); }

 private:
  const BackendModule& gpu_;
  std::unique_ptr<Backend> cpu_;
};

std::unique_ptr<Backend> cpu_or_stand_in(const BackendOptions& options) {
  if (options.device.kind == DeviceKind::Cpu) return create_backend(options);
  return std::make_unique<StandIn>(options.device.kind);
}

/// What became of one op's nodes on one device.
struct Usage {
  /// Whether some node did work without the host.
  bool native = false;
  bool moves_handles = false;
  std::set<std::string> host_ops;
  /// The last test model in which it needed the host.
  std::string example;

  bool is_partly_native() const { return native && !host_ops.empty(); }
  std::string entry() const {
    if (host_ops.empty()) return moves_handles ? "handles" : "native";
    const std::string list = text(host_ops);
    return text(native ? "partly (" : "host (", list.substr(1, list.size() - 2), ')');
  }
};
/// By qualified name, and then by column.
using Usages = std::map<std::string, std::array<Usage, kColumns.size()>>;

/// The core nodes that the last run left to the host, within its plans or between them.
std::vector<const Node*> host_nodes(Session& session) {
  std::vector<const Node*> nodes;
  const RunTrace& trace = session.trace();
  nodes.reserve(trace.evaluated_nodes.size());
  for (const NodeId id : trace.evaluated_nodes) nodes.push_back(&trace.liveness->graph().nodes[id]);
  for (const auto& program : trace.programs) {
    for (const Step& step : program->steps) {
      if (const auto* host = std::get_if<HostStep>(&step.work))
        nodes.push_back(&program->graph->nodes[host->node]);
    }
  }
  return nodes;
}

/// For each origin, whether it reads anything but constants. Folding the others shows nothing of the device.
std::vector<bool> reads_data(const Graph& graph) {
  std::vector<bool> origins(graph.origins.size());
  std::set<ValueId> constants{kNone};
  for (const GraphInput& input : graph.inputs) {
    if (input.default_value.defined()) constants.insert(input.value);
  }
  for (const Node& node : graph.nodes) {
    if (std::ranges::all_of(node.inputs, [&](ValueId input) { return constants.contains(input); })) {
      constants.insert(node.outputs.begin(), node.outputs.end());
    } else if (node.origin != kNone) {
      origins[node.origin] = true;
    }
  }
  return origins;
}

using InputsOf = std::function<std::vector<Value>(const Graph&)>;

void note_usage(const Sample& sample, const InputsOf& inputs_of, Usages& usages) {
  const std::string& bytes = sample.bytes;
  Model model(import_bytes(bytes));
  const Graph& graph = model.graph();
  const std::vector<std::string> names = qualified_ops(bytes, graph);
  const std::vector<Value> given = inputs_of(graph);
  const bool has_empty_input =
      std::ranges::any_of(given, [](const Value& x) { return x.is_tensor() && x.tensor().elements() == 0; });
  std::vector<Value> inputs;
  inputs.reserve(graph.inputs.size());
  for (size_t next = 0; const GraphInput& input : graph.inputs)
    inputs.push_back(input.default_value.defined() ? Value() : given.at(next++));

  for (size_t column = 0; column < kColumns.size(); ++column) {
    Session session(model, {.backend = {.device = {kColumns[column]}}, .make_backend = cpu_or_stand_in});
    std::vector<Value> outputs(graph.outputs.size());
    session.run(inputs, outputs);
    std::vector<bool> native = reads_data(graph);
    for (const Node* node : host_nodes(session)) {
      if (node->origin == kNone) continue;
      Usage& usage = usages[names[node->origin]][column];
      if (node->op.traits().moves_handles) {
        usage.moves_handles = true;
      } else {
        usage.host_ops.emplace(node->op.name());
        usage.example = sample.name;
        native[node->origin] = false;
      }
    }
    for (const NodeState& state : session.node_states()) {
      if (state.active) usages[names[state.id]][column].native |= native[state.id] && !has_empty_input;
    }
  }
}

Usages survey() {
  Usages usages;
  std::vector<Sample> samples = read_samples();
  std::ranges::sort(samples, {}, &Sample::name);
  for (const Sample& sample : samples) {
    INFO(sample.name);
    note_usage(sample, random_inputs, usages);
  }
  for (const auto& folder : conformance_cases()) {
    INFO(folder);
    try {
      note_usage(
          {folder.filename().string(), read_file(folder / "model.onnx")},
          [&](const Graph& graph) { return case_inputs(folder, graph); }, usages);
    } catch (const Error& error) {
      REQUIRE(error.code() == ErrorCode::Unsupported);
    }
  }
  return usages;
}

std::string page() {
  for (const DeviceKind kind : {DeviceKind::Cuda, DeviceKind::OpenCl}) {
    try {
      gpu_module(kind);
    } catch (const Error& error) {
      SKIP("the op table needs both GPU modules, though no GPU: " << error.what());
    }
  }
  const Usages usages = survey();
  for (const auto& [name, lowering] : onnx_import::all_lowerings()) {
    if (!usages.contains(std::string(name))) FAIL_CHECK("no test model runs the op " << name);
  }
  std::map<std::string, std::string> tables;
  for (const auto& [name, columns] : usages) {
    const size_t colon = name.find(':');
    std::string& rows = tables[colon == std::string::npos ? "ai.onnx" : name.substr(0, colon)];
    rows += text("| ", name.substr(colon + 1));
    for (const Usage& usage : columns) rows += text(" | ", usage.entry());
    const auto* partly = std::ranges::find_if(columns, &Usage::is_partly_native);
    rows += text(" | ", partly != columns.end() ? partly->example : "", " |\n");
  }
  std::string result = text(kIntroduction, "`", kCommand, "` writes this page anew, and needs no GPU.\n");
  for (const auto& [domain, rows] : tables)
    result +=
        text("\n## ", domain, "\n\n| Op | CPU | CUDA | OpenCL | Example |\n|---|---|---|---|---|\n", rows);
  return result;
}

}  // namespace

TEST_CASE("The table of ops is current") {
  const bool current = read_file(kPage) == page();
  INFO("Run " << kCommand);
  CHECK(current);
}

TEST_CASE("Write the table of ops", "[.write]") {
  const std::string content = page();
  write_file(kPage, content);
  CHECK(read_file(kPage) == content);
}

}  // namespace tickgraph::test
