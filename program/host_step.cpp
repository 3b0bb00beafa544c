#include <tickgraph/base/stop.h>
#include <tickgraph/program/scheduler.h>

namespace tickgraph {

std::optional<Failure> run_host_step(const Program& program, StepId step, std::span<Value> inputs,
                                     std::span<Value> outputs) {
  const NodeId node = std::get<HostStep>(program.steps[step].work).node;
  try {
    const Op& op = program.graph->nodes[node].op;
    Value rows;
    Evaluation call{inputs, op.traits().dynamic ? std::span(&rows, 1) : outputs};
    op.evaluate(call);
    if (op.traits().dynamic) {
      copy_elements(rows.tensor(), 0, outputs[0].tensor(), 0, rows.tensor().elements());
      *outputs[1].tensor().data<int64_t>() = rows.tensor().shape()[0];
    }
  } catch (const Error& error) {
    return Failure{step, node, error.code(), error.what()};
  } catch (const Stopped&) {
    return Failure::stopped(step);
  }
  return std::nullopt;
}

}  // namespace tickgraph
