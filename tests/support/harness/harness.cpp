#include <cstdlib>
#include <map>
#include <utility>

#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/control.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/tests/support/harness/harness.h>

namespace tickgraph::test {

std::vector<Device> devices_under_test() {
  // These make PoCL build kernels five times as fast, but also hide the faults of its optimiser.
  if (std::getenv("TICKGRAPH_TEST_POCL_DEFAULTS") == nullptr) {
    setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 0);
    setenv("POCL_WORK_GROUP_METHOD", "loops", 0);
    setenv("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable", 0);
  }
  if (const char* name = std::getenv("TICKGRAPH_TEST_DEVICE")) return {parse_device(name)};
  std::vector<Device> devices;
  for (const DeviceInfo& info : list_devices()) {
    if (info.available && info.device.index == 0) devices.push_back(info.device);
  }
  return devices;
}

ControlMode control_under_test() {
  const char* name = std::getenv("TICKGRAPH_TEST_CONTROL");
  const std::map<std::string_view, ControlMode> modes{{"host", ControlMode::Host},
                                                      {"conditional", ControlMode::ConditionalNodes},
                                                      {"persistent", ControlMode::PersistentKernel}};
  return name != nullptr ? modes.at(name) : ControlMode::Automatic;
}

std::vector<EngineOptions> engines_under_test() {
  std::vector<EngineOptions> engines{{.reference = true}};
  for (const Device& device : devices_under_test()) {
    for (const bool optimize : {true, false})
      engines.push_back(
          {.backend = {.device = device, .control = control_under_test()}, .optimize = optimize});
  }
  return engines;
}

std::string describe(const EngineOptions& options) {
  return options.reference ? "reference kernels"
                           : text(options.backend.device, options.optimize ? "" : ", unoptimised");
}

std::vector<Value> run(Session& session, const std::vector<Value>& inputs, const RunOptions& options) {
  std::vector<Value> outputs(options.outputs.empty() ? session.graph().outputs.size()
                                                     : options.outputs.size());
  session.run(inputs, outputs, options);
  return outputs;
}

std::string state_lines(const Graph& graph, const std::vector<NodeState>& states) {
  std::string lines;
  for (const NodeState& state : states) {
    lines += text(graph.origins[state.id].name, state.active ? "" : " inactive", " x", state.executions);
    if (state.branch) lines += text(" last ", *state.branch, " of ", state.branch_counts);
    if (state.trips) lines += text(" trips ", *state.trips);
    lines += '\n';
  }
  return lines;
}

std::string first_difference(const std::string& actual, const std::string& expected) {
  if (actual == expected) return kMatches;
  const size_t differs = std::ranges::mismatch(actual, expected).in1 - actual.begin();
  const size_t start = differs == 0 ? 0 : actual.rfind('\n', differs - 1) + 1;
  const auto line = [&](const std::string& lines) {
    return lines.substr(start, lines.find('\n', start) - start);
  };
  return text(line(actual), ", expected ", line(expected));
}

NodeState state_of(const Session& session, const std::string& name) {
  const std::vector<Origin>& origins = session.graph().origins;
  return session.node_states().at(std::ranges::find(origins, name, &Origin::name) - origins.begin());
}

std::vector<Step> steps_of(Session& session) {
  std::vector<Step> steps;
  for (const PlanReport& report : session.plans())
    std::ranges::copy(report.plan->program->steps, std::back_inserter(steps));
  return steps;
}

OriginId Sketch::begin(const std::string& name, std::string_view op) {
  return begin_origin(name, std::string(op), text(graph().origins.size()), parent_);
}

ValueId Sketch::node(const std::string& name, Op op, Values inputs, size_t output) {
  begin(name, op.name());
  const ValueId result = add(std::move(op), std::move(inputs), output + 1).back();
  info(result).name = name;
  set_origin(kNone);
  return result;
}

ValueId Sketch::math(const std::string& name, ScalarOp function, Values inputs) {
  return node(name, op::Elementwise{function}, std::move(inputs));
}

ValueId Sketch::length_of(ValueId value) { return add(op::ShapeOf{0, 1}, {value}); }

RegionId Sketch::inner_region(OriginId owner, size_t parameters, const Body& body) {
  const OriginId outer = std::exchange(parent_, owner);
  set_origin(kNone);
  const RegionId inner = region(parameters, body);
  parent_ = outer;
  origin(owner).arms.push_back({text("arm", origin(owner).arms.size()), inner});
  set_origin(owner);
  return inner;
}

Sketch::Values Sketch::branch(const std::string& name, ValueId selector,
                              const std::vector<std::function<Values()>>& arms) {
  const OriginId owner = begin(name, "Branch");
  origin(owner).control = ControlKind::Branch;
  std::vector<RegionId> regions;
  regions.reserve(arms.size());
  for (const auto& arm : arms)
    regions.push_back(inner_region(owner, 0, [&](const Values&) { return arm(); }));
  Values outputs = add(op::Branch{}, {selector}, graph().regions[regions.front()].results.size(), regions);
  set_origin(kNone);
  return outputs;
}

Sketch::Values Sketch::loop(const std::string& name, const Values& inputs, const Body& body) {
  const OriginId owner = begin(name, "Loop");
  origin(owner).control = ControlKind::Loop;
  const RegionId inner = inner_region(owner, inputs.size() - 1, body);
  Values outputs = add(op::Loop{}, inputs, graph().regions[inner].results.size() - 1, {inner});
  set_origin(kNone);
  return outputs;
}

Graph Sketch::finish_with(const Values& outputs) && {
  for (const ValueId value : outputs) output(text("output", graph().outputs.size()), value);
  return std::move(*this).finish();
}

}  // namespace tickgraph::test
