#include <cstdlib>
#include <fstream>

#include <nlohmann/json.hpp>

#include <tickgraph/graph/load.h>
#include <tickgraph/tests/support/harness/harness.h>
#include <tickgraph/tests/support/harness/test_data.h>

namespace tickgraph::test {
namespace {

namespace fs = std::filesystem;

void check_control_flow(const Session& session, const fs::path& file) {
  if (!fs::exists(file)) return;
  const std::vector<Origin>& origins = session.graph().origins;
  const std::vector<NodeState> states = session.node_states();
  for (const nlohmann::json& expected : nlohmann::json::parse(std::ifstream(file))) {
    const auto origin = std::ranges::find(origins, expected["path"].get<std::string>(), &Origin::path);
    REQUIRE(origin != origins.end());
    const NodeState& state = states[origin - origins.begin()];
    CAPTURE(origin->path);
    CHECK(state.executions == expected["runs"].get<uint64_t>());
    for (size_t arm = 0; arm < origin->arms.size(); ++arm) {
      const uint64_t entries =
          origin->control == ControlKind::Loop ? state.trips.value() : state.branch_counts.at(arm);
      CHECK(entries == expected[origin->arms[arm].name].get<uint64_t>());
    }
  }
}

/// OpenCL is mostly PoCL, which takes minutes over all the models. It gets them when it is named.
bool is_left_out(const std::string& name, const EngineOptions& options) {
  if (options.backend.device.kind != DeviceKind::OpenCl || std::getenv("TICKGRAPH_TEST_DEVICE")) return false;
  return !options.optimize || (name != "mnist" && name != "silero_vad" && name != "sklearn_knn_scan");
}

void check_model(const std::string& name) {
  const fs::path folder = shared_data("models") / name;
  const ScratchFolder scratch;
  save_graph(load_graph(folder / "model.onnx"), scratch / "model.tg");
  Model model(load_graph(scratch / "model.tg"));

  std::array<std::string, 2> reference_states;
  for (const EngineOptions& options : engines_under_test()) {
    if (is_left_out(name, options)) continue;
    Session session(model, options);
    // The first set comes again, to run on cached plans after other shapes.
    for (const size_t set : {0, 1, 0}) {
      INFO(name << ", set " << set << ", " << describe(options));
      const fs::path data = folder / text("test_data_set_", set);
      const std::vector<Value> outputs = run(session, read_inputs(model.graph(), data));
      for (size_t i = 0; i < outputs.size(); ++i)
        CHECK_CLOSE(outputs[i].tensor(), read_value(data, "output_", i).tensor(), 1e-3, 1e-4);
      check_control_flow(session, data / "control_flow.json");
      const std::string states = state_lines(model.graph(), session.node_states());
      if (options.reference) reference_states.at(set) = states;
      CHECK(first_difference(states, reference_states.at(set)) == kMatches);
    }
  }
}

TEST_CASE("third-party models give their expected outputs and node states", "[models]") {
  for (const fs::path& folder : shared_model_folders()) {
    DYNAMIC_SECTION(folder.filename().string()) { check_model(folder.filename()); }
  }
}

TEST_CASE("the runtime's tests also ran on CUDA") {
  const std::vector<Device> devices = devices_under_test();
  const auto cuda = std::ranges::find(devices, DeviceKind::Cuda, &Device::kind);
  if (cuda == devices.end())
    SKIP("no CUDA device, so models and random graphs ran on the other devices only");
  CHECK(create_backend({*cuda})->allocator().kind() == MemoryKind::Device);
}

}  // namespace
}  // namespace tickgraph::test
