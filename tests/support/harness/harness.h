#pragma once

#include <tickgraph/graph/builder.h>
#include <tickgraph/runtime/session/session.h>
#include <tickgraph/tests/support/support.h>

namespace tickgraph::test {

/// The devices that this machine has or, if TICKGRAPH_TEST_DEVICE is set, just that one.
std::vector<Device> devices_under_test();
/// What TICKGRAPH_TEST_CONTROL names, as `--control` does.
ControlMode control_under_test();
/// The reference kernels, then each device optimised and not.
std::vector<EngineOptions> engines_under_test();
std::string describe(const EngineOptions& options);

std::vector<Value> run(Session& session, const std::vector<Value>& inputs, const RunOptions& options = {});

/// The fields that must not depend on the device or on optimisation, one line per node.
std::string state_lines(const Graph& graph, const std::vector<NodeState>& states);
/// The first lines that differ, or kMatches.
std::string first_difference(const std::string& actual, const std::string& expected);
/// The state of the node with that name.
NodeState state_of(const Session& session, const std::string& name);
/// The steps of all the plans that the last run used.
std::vector<Step> steps_of(Session& session);

/// A builder that makes each call a named node, as an importer would.
class Sketch : public GraphBuilder {
 public:
  using Body = std::function<Values(const Values&)>;

  /// Gives the output of that number, which is the node's last.
  ValueId node(const std::string& name, Op op, Values inputs, size_t output = 0);
  ValueId math(const std::string& name, ScalarOp function, Values inputs);
  ValueId number(float value) { return constant(Tensor::scalar(value)); }
  /// The size of the first axis, as a vector of one.
  ValueId length_of(ValueId value);
  Values branch(const std::string& name, ValueId selector, const std::vector<std::function<Values()>>& arms);
  /// `inputs` and the body's parameters and results are those of op::Loop.
  Values loop(const std::string& name, const Values& inputs, const Body& body);
  Graph finish_with(const Values& outputs) &&;

 private:
  OriginId begin(const std::string& name, std::string_view op);
  RegionId inner_region(OriginId owner, size_t parameters, const Body& body);

  OriginId parent_ = kNone;
};

}  // namespace tickgraph::test
