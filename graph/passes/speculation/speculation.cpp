#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/passes/editing.h>
#include <tickgraph/graph/passes/speculation/speculation.h>

namespace tickgraph {

std::optional<Graph> speculate(const Graph& graph) {
  GraphEditor editor(graph);
  speculate_slice_sizes(editor);
  speculate_stacked_sequences(editor);
  bypass_split_sequences(editor);
  return std::move(editor).finish();
}

GraphEditor::GraphEditor(const Graph& original)
    : original_(original), producers_(original.values.size(), kNone) {
  for (NodeId id = 0; id < std::ssize(original.nodes); ++id) {
    for (const ValueId output : original.nodes[id].outputs) producers_[output] = id;
  }
}

const Node* GraphEditor::producer(ValueId value) const {
  return value == kNone || producers_[value] == kNone ? nullptr : &graph().nodes[producers_[value]];
}

ValueId GraphEditor::source_of(ValueId value) const {
  for (const Node* node = producer(value); node != nullptr && node->op.is<op::Identity>();
       node = producer(value))
    value = node->inputs.front();
  return value;
}

Graph& GraphEditor::edit() {
  if (!edited_) {
    edited_ = original_;
    before_.resize(original_.nodes.size());
    after_.resize(original_.nodes.size());
  }
  return *edited_;
}

NodeId GraphEditor::add_node(Node node) {
  const auto id = static_cast<NodeId>(edit().nodes.size());
  producers_.resize(edit().values.size(), kNone);
  for (const ValueId output : node.outputs) producers_[output] = id;
  edit().nodes.push_back(std::move(node));
  before_.emplace_back();
  after_.emplace_back();
  return id;
}

ValueId GraphEditor::insert(NodeId place, Op op, std::vector<ValueId> inputs) {
  const ValueId output = add_value(edit());
  const NodeId id = add_node({std::move(op), std::move(inputs), {output}, {}, graph().nodes[place].origin});
  before_[place].push_back(id);
  return output;
}

ValueId GraphEditor::integers(NodeId place, const std::vector<int64_t>& values) {
  return insert(place, op::Constant{Tensor::vector(values)}, {});
}

void GraphEditor::insert_after(NodeId place, Node node) {
  const NodeId id = add_node(std::move(node));
  after_[place].push_back(id);
}

void GraphEditor::replace(NodeId id, Op op, std::vector<ValueId> inputs) {
  Node& node = edit().nodes[id];
  node.op = std::move(op);
  node.inputs = std::move(inputs);
}

std::optional<Graph> GraphEditor::finish() && {
  if (!edited_) return std::nullopt;
  for (Region& region : edited_->regions) {
    std::vector<NodeId> nodes;
    const auto place = [&](const auto& self, NodeId id) -> void {
      for (const NodeId earlier : before_[id]) self(self, earlier);
      nodes.push_back(id);
      for (const NodeId later : after_[id]) self(self, later);
    };
    for (const NodeId id : region.nodes) place(place, id);
    region.nodes = std::move(nodes);
  }
  return std::move(edited_);
}

}  // namespace tickgraph
