#include <tickgraph/graph/graph.h>

namespace tickgraph {

std::string to_string(const DeclaredType& declared) {
  std::string result(declared.type == DataType::Undefined ? "any" : to_string(declared.type));
  if (declared.shape) {
    std::vector<std::string> sizes;
    for (const DeclaredDim& dim : *declared.shape) {
      const std::string dynamic = dim.label.empty() ? "?" : dim.label;
      sizes.push_back(dim.size == kDynamicSize ? dynamic : text(dim.size));
    }
    result += text(sizes);
  }
  if (declared.sequence) result = "sequence of " + result;
  return declared.optional ? "optional " + result : result;
}

std::string describe_origin(const Graph& graph, OriginId origin) {
  const Origin& source = graph.origins[origin];
  const std::string name = source.name.empty() ? "" : text("'", source.name, "' ");
  return text("node ", name, "(", source.op, ", at ", source.path, ")");
}

std::string describe_node(const Graph& graph, NodeId node) {
  const Node& core = graph.nodes[node];
  return core.origin == kNone ? text("core node ", node, " (", core.op.name(), ")")
                              : describe_origin(graph, core.origin);
}

}  // namespace tickgraph
