#include <tickgraph/base/stop.h>
#include <tickgraph/program/scheduler.h>

namespace tickgraph {

std::optional<Failure> run_host_step(const Program& program, StepId step, std::span<Value> inputs,
                                     std::span<Value> outputs) {
  const NodeId node = std::get<HostStep>(program.steps[step].work).node;
  try {
    Evaluation call{inputs, outputs};
    program.graph->nodes[node].op.evaluate(call);
  } catch (const Error& error) {
    return Failure{step, node, error.code(), error.what()};
  } catch (const Stopped&) {
    return Failure::stopped(step);
  }
  return std::nullopt;
}

}  // namespace tickgraph
