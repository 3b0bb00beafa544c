#include <unordered_map>

#include <tickgraph/graph/onnx/source.h>

namespace tickgraph::onnx_import {
namespace {

constexpr size_t kNoNode = SIZE_MAX;

/// For each node, the nodes whose outputs it reads.
std::vector<std::vector<size_t>> find_dependencies(SourceGraph& graph) {
  std::unordered_map<std::string_view, size_t> producers(graph.nodes.size());
  for (const ValueInfo& input : graph.inputs) producers.emplace(input.name, kNoNode);
  for (const auto& [name, tensor] : graph.initializers) producers.emplace(name, kNoNode);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& name : graph.nodes[i].outputs) {
      if (!name.empty() && !producers.emplace(name, i).second) {
        fail(ErrorCode::InvalidModel, "graph '", graph.name, "' defines the value '", name, "' twice");
      }
    }
  }

  const auto producer_of = [&](const std::string& name) {
    const auto [entry, is_outer] = producers.try_emplace(name, kNoNode);
    if (is_outer && !name.empty()) graph.captures.push_back(name);
    return entry->second;
  };
  std::vector<std::vector<size_t>> dependencies(graph.nodes.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const auto depend_on = [&](const std::vector<std::string>& names) {
      for (const std::string& name : names) {
        if (const size_t producer = producer_of(name); producer != kNoNode)
          dependencies[i].push_back(producer);
      }
    };
    depend_on(graph.nodes[i].inputs);
    for (const Attribute& attribute : graph.nodes[i].attributes) {
      if (attribute.graph) depend_on(attribute.graph->captures);
    }
  }
  for (const ValueInfo& output : graph.outputs) producer_of(output.name);
  return dependencies;
}

}  // namespace

std::string qualified_name(const std::string& domain, const std::string& op) {
  return domain.empty() ? op : text(domain, ':', op);
}

std::string function_key(const std::string& domain, const std::string& op, const std::string& overload) {
  return text(domain, '\0', op, '\0', overload);
}

void sort_nodes(SourceGraph& graph) {
  enum class Mark : uint8_t { New, Open, Placed };
  std::vector<std::vector<size_t>> waits_for = find_dependencies(graph);
  std::vector<Mark> marks(graph.nodes.size(), Mark::New);
  std::vector<SourceNode> sorted;
  sorted.reserve(graph.nodes.size());
  std::vector<size_t> stack;
  for (size_t root = 0; root < graph.nodes.size(); ++root) {
    if (marks[root] == Mark::New) stack.push_back(root);
    while (!stack.empty()) {
      const size_t node = stack.back();
      marks[node] = Mark::Open;
      if (waits_for[node].empty()) {
        marks[node] = Mark::Placed;
        sorted.push_back(std::move(graph.nodes[node]));
        stack.pop_back();
        continue;
      }
      const size_t next = waits_for[node].back();
      waits_for[node].pop_back();
      if (marks[next] == Mark::Open) {
        fail(ErrorCode::InvalidModel, "graph '", graph.name, "' has a cycle through node ", next, " ('",
             graph.nodes[next].name, "', ", graph.nodes[next].op, ")");
      }
      if (marks[next] == Mark::New) stack.push_back(next);
    }
  }
  graph.nodes = std::move(sorted);
}

}  // namespace tickgraph::onnx_import
