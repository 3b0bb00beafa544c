// Writes docs/ops.md from what the importer makes of every test model.

#include <map>
#include <set>

#include <tickgraph/compiler/lower/lowering_table.h>
#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/tests/graph/onnx/peer/samples.h>
#include <tickgraph/tests/graph/onnx/support/onnx_support.h>

namespace tickgraph::test {
namespace {

constexpr const char* kPage = "docs/ops.md";
constexpr const char* kIntroduction = R"(# ONNX ops

The importer turns each ONNX op into core ops. This page lists the ops that it accepts and how each device
runs them. [onnx.md](onnx.md) has the limits of single ops, and what is missing.

| Entry | Meaning |
|---|---|
| native | It becomes views or compiled kernels on the device. |
| host | It needs the core ops in the last column, which run plain C++ on the CPU. A GPU copies their tensors there and back. |
| partly | Only some of its attributes, inputs or types need them. |
| handles | It only passes tensors along, so they stay on the device, but the host takes that step. |

Strings, and types narrower than a byte or floats of 8 bits, always run on the host. `tickgraph inspect` shows
where each node of a given model runs.

To write this page anew, run `build/release/lib/test_onnx_peer '[write]'`.
)";

struct Usage {
  /// Whether some node needed no host op.
  bool native = false;
  bool moves_handles = false;
  std::set<std::string> host_ops;
};

void note_usage(const Graph& graph, std::map<std::string, Usage>& usages,
                const std::vector<std::string>& names) {
  std::vector<bool> native(graph.origins.size(), true);
  for (const Node& node : graph.nodes) {
    if (node.origin == kNone || has_device_lowering(node.op.name())) continue;
    Usage& usage = usages[names[node.origin]];
    if (node.op.traits().moves_handles) {
      usage.moves_handles = true;
    } else {
      usage.host_ops.emplace(node.op.name());
      native[node.origin] = false;
    }
  }
  for (size_t i = 0; i < native.size(); ++i) usages[names[i]].native |= native[i];
}

/// By qualified name.
std::map<std::string, Usage> survey() {
  std::vector<std::string> models;
  for (const Sample& sample : read_samples()) models.push_back(sample.bytes);
  for (const auto& folder : conformance_cases()) models.push_back(read_file(folder / "model.onnx"));
  std::map<std::string, Usage> usages;
  for (const std::string& bytes : models) {
    try {
      const Graph graph = import_bytes(bytes);
      note_usage(graph, usages, qualified_ops(bytes, graph));
    } catch (const Error& error) {
      REQUIRE(error.code() == ErrorCode::Unsupported);
    }
  }
  return usages;
}

std::string page() {
  const std::map<std::string, Usage> usages = survey();
  for (const auto& [name, lowering] : onnx_import::all_lowerings()) {
    if (!usages.contains(std::string(name))) FAIL_CHECK("no test model has the op " << name);
  }
  std::map<std::string, std::string> tables;
  for (const auto& [name, usage] : usages) {
    const size_t colon = name.find(':');
    const char* entry = !usage.host_ops.empty() ? (usage.native ? "partly" : "host")
                        : usage.moves_handles   ? "handles"
                                                : "native";
    const std::string host_ops = text(usage.host_ops);
    tables[colon == std::string::npos ? "ai.onnx" : name.substr(0, colon)] +=
        text("| ", name.substr(colon + 1), " | ", entry, " | ", entry, " | ", entry, " | ",
             host_ops.substr(1, host_ops.size() - 2), " |\n");
  }
  std::string result = kIntroduction;
  for (const auto& [domain, rows] : tables) {
    result += text("\n## ", domain,
                   "\n\n| Op | CPU | CUDA | OpenCL | Core ops on the host |\n|---|---|---|---|---|\n", rows);
  }
  return result;
}

}  // namespace

TEST_CASE("The table of ops is current") {
  const bool current = read_file(kPage) == page();
  INFO("Run test_onnx_peer '[write]'");
  CHECK(current);
}

TEST_CASE("Write the table of ops", "[.write]") {
  const std::string content = page();
  write_file(kPage, content);
  CHECK(read_file(kPage) == content);
}

}  // namespace tickgraph::test
