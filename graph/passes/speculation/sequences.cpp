#include <ranges>
#include <utility>

#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/control.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/math/reduction.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/graph/ops/movement/sequence.h>
#include <tickgraph/graph/passes/editing.h>
#include <tickgraph/graph/passes/liveness.h>
#include <tickgraph/graph/passes/speculation/speculation.h>

namespace tickgraph {
namespace {

std::vector<int32_t> count_uses(const Graph& graph) {
  std::vector<int32_t> uses(graph.values.size());
  const auto use = [&](ValueId value) {
    if (value != kNone) ++uses[value];
  };
  for (const Node& node : graph.nodes) std::ranges::for_each(node.inputs, use);
  for (const Region& region : graph.regions) std::ranges::for_each(region.results, use);
  for (const GraphOutput& output : graph.outputs) use(output.value);
  return uses;
}

/// The node that appends to carried value `index`, if that is all that the body does with it.
NodeId find_append(const GraphEditor& editor, const Region& body, size_t index,
                   std::span<const int32_t> uses) {
  NodeId append = kNone;
  ValueId value = body.results[1 + index];
  for (; editor.producer(value) != nullptr; value = editor.producer(value)->inputs.front()) {
    const Node& node = *editor.producer(value);
    if (value >= std::ssize(uses) || uses[value] != 1) return kNone;
    if (node.op.is<op::Identity>()) continue;
    const bool appends =
        node.op.is<op::SequenceInsert>() && (node.inputs.size() == 2 || node.inputs[2] == kNone);
    if (!appends || append != kNone) return kNone;
    append = editor.producer_id(value);
  }
  return value == body.parameters[1 + index] && uses[value] == 1 ? append : kNone;
}

/// Adds a chain like the one that leads to `value`, so that the same origins are needed, but of a number.
ValueId stand_in_for(GraphEditor& editor, ValueId value) {
  std::vector<NodeId> chain;
  for (; editor.producer(value) != nullptr; value = editor.producer(value)->inputs.front()) {
    chain.push_back(editor.producer_id(value));
    if (editor.producer(value)->inputs.empty()) break;
  }
  ValueId number = editor.integers(chain.back(), {0});
  for (const NodeId id : std::span(chain).first(chain.size() - 1) | std::views::reverse) {
    std::vector<ValueId> inputs = editor.graph().nodes[id].inputs;
    inputs.front() = number;
    number = editor.insert(id, op::Identity{}, std::move(inputs));
  }
  return number;
}

/// The carried sequence becomes a number that never changes, and its items one more stacked output.
void stack_items(GraphEditor& editor, NodeId id, size_t index, NodeId append) {
  const std::vector<ValueId> appended = editor.graph().nodes[append].inputs;
  const ValueId number =
      stand_in_for(editor, editor.graph().nodes[id].inputs[op::Loop::kFirstCarried + index]);
  editor.replace(append, op::Identity{}, {appended[0]});

  Graph& graph = editor.edit();
  const ValueId last_number = add_value(graph);
  const ValueId stacked = add_value(graph);
  const ValueId rows = add_value(graph);
  Node& loop = graph.nodes[id];
  const OriginId origin = loop.origin;
  const ValueId sequence = std::exchange(loop.outputs[index], last_number);
  loop.inputs[op::Loop::kFirstCarried + index] = number;
  loop.outputs.push_back(stacked);
  graph.regions[loop.regions.front()].results.push_back(appended[1]);
  editor.insert_after(id, {op::Identity{}, {stacked, last_number}, {rows}, {}, origin});
  editor.insert_after(id, {op::SequenceSplit{.keep_dims = false}, {rows}, {sequence}, {}, origin});
}

/// Writes what stands for a node that reads a split sequence.
class Bypass {
 public:
  Bypass(GraphEditor& editor, NodeId reader) : editor_(editor), reader_(reader) {}

  /// The items of the sequence, stacked along the first axis. The nodes stand where the sequence was made
  /// and passed on, so that those origins are still needed.
  ValueId rows_of(ValueId sequence) {
    const NodeId id = editor_.producer_id(sequence);
    std::vector<ValueId> inputs = editor_.graph().nodes[id].inputs;
    const auto* split = editor_.graph().nodes[id].op.as<op::SequenceSplit>();
    if (split == nullptr) {
      inputs.front() = rows_of(inputs.front());
      return editor_.insert(id, op::Identity{}, std::move(inputs));
    }
    const int64_t axis = split->axis < 0 ? split->axis : split->axis + 1;
    const bool keeps_axis = split->keep_dims;
    const ValueId rows = swap_with_first(id, add_axis(id, expect_axis(id, inputs.front(), axis), 0), axis);
    return keeps_axis ? rows : drop_axis(id, rows, axis);
  }

  ValueId item(ValueId rows, ValueId position) {
    return add(op::Gather{}, {rows, add(op::Reshape{}, {position, editor_.integers(reader_, {})})});
  }

  ValueId length(ValueId rows) { return drop_axis(reader_, add(op::ShapeOf{0, 1}, {rows}), 0); }

  ValueId joined(ValueId rows, const op::SequenceConcat& concat) {
    const ValueId has_items = add(op::Assert{}, {length(rows)});
    const int64_t axis = concat.axis < 0 && !concat.new_axis ? concat.axis - 1 : concat.axis;
    const int64_t place = axis < 0 ? axis : axis + 1;
    rows = expect_axis(reader_, rows, place);
    ValueId result = drop_axis(reader_, swap_with_first(reader_, add_axis(reader_, rows, place), place), 0);
    if (!concat.new_axis) {
      const int64_t end = axis == -2 ? INT64_MAX : axis + 2;
      const ValueId pair =
          add(op::Reshape{}, {add(op::ShapeOf{axis, end}, {result}), editor_.integers(reader_, {2})});
      const ValueId shape = add(op::Concat{}, {add(op::ShapeOf{0, axis}, {result}),
                                               add(op::Reduce{op::ReduceKind::Prod, true}, {pair}),
                                               add(op::ShapeOf{end}, {result})});
      result = add(op::Reshape{.allow_zero = true}, {result, shape});
    }
    return add(op::Identity{}, {result, has_items});
  }

 private:
  ValueId add(Op op, std::vector<ValueId> inputs) {
    return editor_.insert(reader_, std::move(op), std::move(inputs));
  }
  /// Gives x, or fails if a negative axis lies before its first. One more axis would bring that into range.
  ValueId expect_axis(NodeId place, ValueId x, int64_t axis) {
    return axis < 0 ? editor_.insert(place, op::Transpose{{axis, axis}, true}, {x}) : x;
  }
  ValueId add_axis(NodeId place, ValueId x, int64_t axis) {
    return editor_.insert(place, op::Unsqueeze{}, {x, editor_.integers(place, {axis})});
  }
  ValueId drop_axis(NodeId place, ValueId x, int64_t axis) {
    return editor_.insert(place, op::Squeeze{}, {x, editor_.integers(place, {axis})});
  }
  ValueId swap_with_first(NodeId place, ValueId x, int64_t axis) {
    return editor_.insert(place, op::Transpose{{0, axis}, true}, {x});
  }

  GraphEditor& editor_;
  NodeId reader_;
};

bool may_be_axis(int64_t axis) { return axis >= -int64_t{kMaxRank} && axis < int64_t{kMaxRank}; }

/// Whether the value is a tensor split into single positions.
bool is_split_evenly(const GraphEditor& editor, ValueId value) {
  constexpr int kMaxIdentities = 8;
  const Node* node = editor.producer(value);
  for (int i = 0; i < kMaxIdentities && node != nullptr && node->op.is<op::Identity>(); ++i)
    node = editor.producer(node->inputs.front());
  const auto* split = node != nullptr ? node->op.as<op::SequenceSplit>() : nullptr;
  return split != nullptr && (node->inputs.size() == 1 || node->inputs[1] == kNone) &&
         may_be_axis(split->axis);
}

}  // namespace

void speculate_stacked_sequences(GraphEditor& editor) {
  const std::vector<int32_t> uses = count_uses(editor.graph());
  for (NodeId id = 0, end = static_cast<NodeId>(editor.graph().nodes.size()); id < end; ++id) {
    if (!editor.graph().nodes[id].op.is<op::Loop>()) continue;
    for (size_t index = 0; index < carried_count(editor.graph().nodes[id]); ++index) {
      const Node& loop = editor.graph().nodes[id];
      const Node* first = editor.producer(editor.source_of(loop.inputs[op::Loop::kFirstCarried + index]));
      if (first == nullptr || !first->op.is<op::SequenceMake>() || !first->inputs.empty()) continue;
      const NodeId append = find_append(editor, editor.graph().regions[loop.regions.front()], index, uses);
      if (append != kNone) stack_items(editor, id, index, append);
    }
  }
}

void bypass_split_sequences(GraphEditor& editor) {
  for (NodeId id = 0, end = static_cast<NodeId>(editor.graph().nodes.size()); id < end; ++id) {
    const Op op = editor.graph().nodes[id].op;
    const auto* concat = op.as<op::SequenceConcat>();
    if (!op.is<op::SequenceAt>() && !op.is<op::SequenceLength>() &&
        (concat == nullptr || !may_be_axis(concat->axis)))
      continue;
    const std::vector<ValueId> inputs = editor.graph().nodes[id].inputs;
    if (!is_split_evenly(editor, inputs.front())) continue;
    Bypass bypass(editor, id);
    const ValueId rows = bypass.rows_of(inputs.front());
    const ValueId result = concat != nullptr         ? bypass.joined(rows, *concat)
                           : op.is<op::SequenceAt>() ? bypass.item(rows, inputs[1])
                                                     : bypass.length(rows);
    editor.replace(id, op::Identity{}, {result});
  }
}

}  // namespace tickgraph
