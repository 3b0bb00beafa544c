#include <tickgraph/program/program.h>

namespace tickgraph {

std::string to_string(const Program& program) {
  std::string result =
      text(program.steps.size(), " steps over ", program.symbols->symbol_count(), " symbols");
  for (size_t id = 0; id < program.steps.size(); ++id) {
    const Step& step = program.steps[id];
    const std::string owner =
        step.nodes.empty() ? "no node" : describe_node(*program.graph, step.nodes.front());
    result += text("\n  step ", id, " in block ", step.block, " for ", owner, ": ", to_string(step.work));
  }
  return result;
}

}  // namespace tickgraph
