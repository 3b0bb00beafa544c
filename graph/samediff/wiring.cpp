#include <map>
#include <unordered_map>

#include <tickgraph/base/log.h>
#include <tickgraph/graph/samediff/call.h>
#include <tickgraph/graph/samediff/wiring.h>

namespace tickgraph::samediff {
namespace {

struct LogicOp {
  std::string_view name;
  Role role;
  size_t inputs;
};

constexpr LogicOp kLogicOps[] = {
    {"Switch", Role::Switch, 2}, {"Merge", Role::Merge, 2},       {"Enter", Role::Enter, 1},
    {"Exit", Role::Exit, 1},     {"LoopCond", Role::LoopCond, 1}, {"NextIteration", Role::NextIteration, 1},
};

class WiringBuilder {
 public:
  explicit WiringBuilder(const SourceModel& model) : model_(model) {}

  Wiring run() && {
    for (const SourceNode& node : model_.nodes) in_context(size(), [&] { add_node(node); });
    for (const Variable& variable : model_.variables) add_variable(variable);
    const auto nodes = static_cast<int32_t>(model_.nodes.size());
    for (int32_t vertex = 0; vertex < nodes; ++vertex) {
      in_context(vertex, [&] {
        for (const Reference input : model_.nodes[vertex].inputs) at(vertex).inputs.push_back(consume(input));
      });
    }
    for (const Reference output : model_.outputs) wiring_.outputs.push_back(consume(output));
    for (int32_t vertex = 0; vertex < size(); ++vertex) settle_names(vertex);
    for (int32_t vertex = 0; vertex < nodes; ++vertex) {
      add_waits(vertex, model_.nodes[vertex].waits_for);
      if (at(vertex).role == Role::Merge) in_context(vertex, [&] { classify_merge(at(vertex)); });
    }
    for (const Variable& variable : model_.variables) add_waits(find(variable.id).vertex, variable.waits_for);
    return std::move(wiring_);
  }

 private:
  int32_t size() const { return static_cast<int32_t>(wiring_.vertices.size()); }
  Vertex& at(int32_t vertex) { return wiring_.vertices[vertex]; }

  template <class Body>
  void in_context(int32_t vertex, const Body& body) {
    with_context([&] { return describe_vertex(model_, wiring_, vertex); }, body);
  }

  void add_node(const SourceNode& node) {
    if (!nodes_.emplace(node.id, size()).second)
      fail(ErrorCode::InvalidModel, "its id ", node.id, " is taken");
    Vertex& vertex = wiring_.vertices.emplace_back(Vertex{.role = Role::Op, .names = node.output_names});
    vertex.names.resize(std::max<size_t>(vertex.names.size(), 1));
    vertex.consumed.resize(vertex.names.size());
    const auto* logic = std::ranges::find(kLogicOps, node.op.name, &LogicOp::name);
    if (node.op.family != Family::Logic || logic == std::end(kLogicOps)) return;
    vertex.role = logic->role;
    if (node.inputs.size() != logic->inputs)
      fail(ErrorCode::InvalidModel, "expected ", logic->inputs, " input(s), got ", node.inputs.size());
    if (logic->role == Role::Enter && node.integers.empty())
      fail(ErrorCode::InvalidModel, "it names no frame");
  }

  void add_variable(const Variable& variable) {
    if (nodes_.contains(variable.id.id)) {
      const Port port = find(variable.id);
      if (!variable.name.empty()) at(port.vertex).names[port.index] = variable.name;
      return;
    }
    if (!variables_.emplace(variable.id, size()).second)
      fail(ErrorCode::InvalidModel, "variable '", variable.name, "' has the id of another");
    wiring_.vertices.push_back({.variable = &variable, .names = {variable.name}, .consumed = {false}});
  }

  Port find(Reference reference) {
    if (const auto variable = variables_.find(reference); variable != variables_.end())
      return {variable->second};
    const auto node = nodes_.find(reference.id);
    const auto count = static_cast<size_t>(reference.index) + 1;
    if (node == nodes_.end() || reference.index < 0 ||
        count > std::max(at(node->second).names.size(), kMostUnnamedOutputs)) {
      fail(ErrorCode::InvalidModel, "the value ", reference.id, ':', reference.index, " does not exist");
    }
    Vertex& vertex = at(node->second);
    vertex.names.resize(std::max(vertex.names.size(), count));
    vertex.consumed.resize(vertex.names.size());
    return {node->second, reference.index};
  }

  Port consume(Port port) {
    at(port.vertex).consumed[port.index] = true;
    return port;
  }
  Port consume(Reference reference) { return consume(find(reference)); }

  /// Old files leave names out, and keep stale variables under a node's name. Those get the id, as `name#7`.
  void settle_names(int32_t id) {
    Vertex& vertex = at(id);
    const SourceNode* node = vertex.variable == nullptr ? &model_.nodes[id] : nullptr;
    for (int32_t index = 0; index < std::ssize(vertex.names); ++index) {
      std::string& name = vertex.names[index];
      const std::string suffix = index == 0 ? "" : text(':', index);
      if (name.empty() && node != nullptr && !node->name.empty()) name = node->name + suffix;
      while (name.empty() || !named_.emplace(name, Port{id, index}).second)
        name += text('#', node != nullptr ? node->id : vertex.variable->id.id, suffix);
    }
    if (node != nullptr) node_names_.emplace(node->name, id);
  }

  void add_waits(int32_t vertex, const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      if (const auto value = named_.find(name); value != named_.end()) {
        at(vertex).waits.push_back(consume(value->second));
      } else if (const auto node = node_names_.find(name); node != node_names_.end()) {
        at(vertex).waits.push_back(consume(Port{node->second}));
      } else {
        log(LogLevel::Warning, describe_vertex(model_, wiring_, vertex), " waits for '", name,
            "', which is not in the file");
      }
    }
  }

  void classify_merge(Vertex& merge) {
    const auto role = [&](size_t input) { return at(merge.inputs[input].vertex).role; };
    if (role(0) == Role::NextIteration) std::swap(merge.inputs[0], merge.inputs[1]);
    if (role(1) != Role::NextIteration) return;
    if (role(0) != Role::Enter) fail(ErrorCode::InvalidModel, "it joins a NextIteration with no Enter");
    merge.role = Role::LoopMerge;
  }

  const SourceModel& model_;
  Wiring wiring_;
  std::unordered_map<int32_t, int32_t> nodes_;
  std::map<Reference, int32_t> variables_;
  std::unordered_map<std::string, Port> named_;
  std::unordered_map<std::string_view, int32_t> node_names_;
};

}  // namespace

Wiring connect(const SourceModel& model) { return WiringBuilder(model).run(); }

std::string describe_vertex(const SourceModel& model, const Wiring& wiring, int32_t vertex) {
  if (vertex >= std::ssize(model.nodes))
    return text("variable '", wiring.vertices[vertex].variable->name, "'");
  const SourceNode& node = model.nodes[vertex];
  return text("node ", node.name.empty() ? "" : text("'", node.name, "' "), "(", node.op.name, ", at ",
              vertex, ")");
}

}  // namespace tickgraph::samediff
