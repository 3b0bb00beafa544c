#include <map>

#include <catch2/interfaces/catch_interfaces_capture.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <tickgraph/base/module.h>
#include <tickgraph/graph/file.h>
#include <tickgraph/tests/graph/onnx/conformance/expected_failures.h>
#include <tickgraph/tests/graph/onnx/support/onnx_support.h>

namespace tickgraph::test {
namespace {

namespace fs = std::filesystem;

Value read_value(const fs::path& file, const DeclaredType& declared) {
  return load_module<OnnxModule>("onnx").read_value(map_file(file), declared).second;
}

std::string data_set_mismatch(Runner& runner, const fs::path& folder) {
  const Graph& graph = runner.graph();
  std::vector<Value> inputs;
  for (const GraphInput& input : graph.inputs) {
    if (input.default_value.defined()) continue;
    inputs.push_back(
        read_value(folder / text("input_", inputs.size(), ".pb"), graph.values[input.value].declared));
  }
  const std::vector<Value> outputs = runner.run(inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const DeclaredType& declared = graph.values[graph.outputs[i].value].declared;
    // The tolerances of ONNX's own runner.
    const double rtol = declared.type == DataType::BFloat16 ? 0x1p-6 : 1e-3;
    const std::string mismatch =
        value_mismatch(outputs[i], read_value(folder / text("output_", i, ".pb"), declared), rtol, 1e-7);
    if (!mismatch.empty()) return text("output ", i, ": ", mismatch);
  }
  return kMatches;
}

/// The model goes through a `.tg` file, which so has to hold every op and attribute.
std::string case_mismatch(const fs::path& folder, Mode mode) {
  try {
    Graph graph = load_graph(folder / "model.onnx");
    if (mode == Mode::Reference) {
      const ScratchFolder scratch;
      save_graph(graph, scratch / "model.tg");
      graph = load_graph(scratch / "model.tg");
    }
    Runner runner(std::move(graph), mode);
    return data_set_mismatch(runner, folder / "test_data_set_0");
  } catch (const Error& error) {
    return error.what();
  }
}

const ExpectedFailures* find_expected_failure(std::string_view name) {
  const auto lists = [&](const ExpectedFailures& group) { return std::ranges::count(group.cases, name) > 0; };
  const auto found = std::ranges::find_if(expected_failures(), lists);
  return found == expected_failures().end() ? nullptr : &*found;
}

struct Case {
  fs::path folder;
  Mode mode;
};

/// By the test's name.
std::map<std::string, Case>& cases() {
  static std::map<std::string, Case> all;
  return all;
}

void check_current_case() {
  const auto& [folder, mode] = cases().at(Catch::getResultCapture().getCurrentTestName());
  const std::string mismatch = case_mismatch(folder, mode);
  if (const ExpectedFailures* listed = find_expected_failure(folder.filename().string())) {
    INFO("It is listed as failing: " << listed->reason);
    if (listed->random && mismatch == kMatches) return;
    CHECK_THAT(mismatch, Catch::Matchers::ContainsSubstring(std::string(listed->symptom)));
  } else {
    CHECK(mismatch == kMatches);
  }
}

/// Each case is a test for each mode, as in "test_abs optimized", so that it can be picked or sharded.
bool register_cases() noexcept {
  const std::map<std::string, Mode> modes{{"reference", Mode::Reference},
                                          {"unoptimized", Mode::Unoptimized},
                                          {"optimized", Mode::Optimized},
                                          {"symbolic", Mode::Symbolic}};
  for (const fs::path& folder : conformance_cases()) {
    for (const auto& [word, mode] : modes) {
      const std::string name = text(folder.filename().string(), ' ', word);
      cases().emplace(name, Case{folder, mode});
      const std::string tag = text('[', word, ']');
      REGISTER_TEST_CASE(check_current_case, name, tag);
    }
  }
  return true;
}
[[maybe_unused]] const bool kRegistered = register_cases();

TEST_CASE("All of ONNX's cases were found, those listed as failing among them") {
  const std::vector<fs::path> folders = conformance_cases();
  const auto suite_of = [](const fs::path& folder) { return folder.parent_path().filename(); };
  CHECK(std::ranges::count(folders, "node", suite_of) == 1765);
  for (const ExpectedFailures& group : expected_failures()) {
    for (const std::string_view name : group.cases) CHECK(cases().contains(text(name, " reference")));
  }
}

}  // namespace
}  // namespace tickgraph::test
