#include <cstring>
#include <map>

#include <tickgraph/graph/import_budget.h>
#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/control.h>
#include <tickgraph/graph/ops/dataflow.h>
#include <tickgraph/graph/passes/widen_composites.h>
#include <tickgraph/graph/samediff/importer.h>
#include <tickgraph/graph/samediff/lowerings/lowerings.h>
#include <tickgraph/graph/samediff/wiring.h>

namespace tickgraph::samediff {
namespace {

using Values = GraphBuilder::Values;

DeclaredType declared_type(const Variable& variable) {
  if (!variable.shape) return {variable.type};
  std::vector<int64_t> sizes = *variable.shape;
  for (int64_t& size : sizes) size = std::max(size, kDynamicSize);
  return tensor_type(variable.type, sizes);
}

/// Lowers each frame to a Loop, and leaves Switch and Merge to the builder. A node's origin has its index.
class Importer {
 public:
  Importer(const SourceModel& model, const LoadOptions& options, ImportBudget budget)
      : model_(model),
        options_(options),
        budget_(budget),
        wiring_(connect(model)),
        frames_(find_frames(model, wiring_)),
        lowered_(wiring_.vertices.size()) {}

  Graph run() && {
    for (size_t index = 0; index < model_.nodes.size(); ++index)
      builder_.begin_origin(model_.nodes[index].name, model_.nodes[index].op.name, text(index));
    for (size_t id = model_.nodes.size(); id < lowered_.size(); ++id) {
      const Variable& variable = *vertex(id).variable;
      lowered_[id] = {{builder_.input(vertex(id).names.front(), declared_type(variable), variable.value)},
                      variable.value};
    }
    lower_steps(frames_.front());
    if (!refusals_.empty()) fail_unsupported();
    for (const Port output : wiring_.outputs.empty() ? unconsumed() : wiring_.outputs)
      builder_.output(vertex(output.vertex).names[output.index], value(output));
    Graph graph = std::move(builder_).finish();
    std::vector<int32_t> composites;
    composites.reserve(graph.nodes.size());
    for (const Node& node : graph.nodes) composites.push_back(node.origin);
    widen_composites(graph, composites);
    return graph;
  }

 private:
  struct Lowered {
    Values outputs;
    /// The variable's value that it passes on, if it does.
    Tensor stored;
    /// How many Switches it lies behind.
    int32_t gates = 0;
  };

  const Vertex& vertex(size_t id) const { return wiring_.vertices[id]; }

  ValueId value(Port port) const {
    const Values& outputs = lowered_[port.vertex].outputs;
    if (port.index >= std::ssize(outputs))
      fail(ErrorCode::InvalidModel, describe_vertex(model_, wiring_, port.vertex), " has no output ",
           port.index);
    return outputs[port.index];
  }

  /// A new value that is dead if any of the vertex's control dependencies, or of `others`, is.
  ValueId pass(ValueId passed, const Vertex& waiting, Values others = {}) {
    others.insert(others.begin(), passed);
    for (const Port wait : waiting.waits) others.push_back(value(wait));
    return builder_.add(op::Identity{}, std::move(others));
  }

  void lower_steps(const LoopFrame& frame) {
    for (const int32_t step : frame.steps) {
      if (step >= std::ssize(lowered_)) {
        lower_loop(frames_[step - lowered_.size()]);
      } else if (vertex(step).role != Role::NextIteration) {
        lower_vertex(step);
      }
    }
  }

  /// A trip evaluates the condition, and runs the body only behind the loop's Switches. So the Loop makes one
  /// trip more than the user's loop, and each node runs exactly as often as in the dataflow graph.
  void lower_loop(const LoopFrame& frame) {
    const bool has_loop_cond = vertex(frame.predicate.vertex).role == Role::LoopCond;
    const OriginId reporter = has_loop_cond ? frame.predicate.vertex : kNone;
    Values inputs{kNone, kNone};
    for (const LoopVariable& variable : frame.variables)
      inputs.push_back(value(vertex(variable.merge).inputs[0]));
    const RegionId body = builder_.region(1 + frame.variables.size(), [&](const Values& parameters) {
      for (size_t i = 0; i < frame.variables.size(); ++i)
        lowered_[frame.variables[i].merge].outputs = {parameters[1 + i]};
      lower_steps(frame);
      return finish_trip(frame, reporter);
    });
    if (reporter != kNone) {
      builder_.origin(reporter).control = ControlKind::Loop;
      builder_.origin(reporter).arms = {{"body", body}};
    }
    builder_.set_origin(reporter);
    const Values results = builder_.add(op::Loop{}, inputs, frame.variables.size(), {body});
    for (size_t i = 0; i < results.size(); ++i) {
      for (const int32_t exit : frame.variables[i].exits) lowered_[exit].outputs = {results[i]};
    }
  }

  Values finish_trip(const LoopFrame& frame, OriginId reporter) {
    const ValueId predicate = value(frame.predicate);
    builder_.set_origin(reporter);
    Values results{builder_.cast(predicate, DataType::Bool)};
    const ValueId goes_on = builder_.add(op::Switch{}, {predicate, predicate}, 2)[1];
    for (const LoopVariable& variable : frame.variables) {
      const int32_t next = vertex(variable.merge).inputs[1].vertex;
      begin(next);
      publish(next, {pass(value(vertex(next).inputs[0]), vertex(next), {goes_on})});
      builder_.set_origin(kNone);
      const ValueId last = variable.last.vertex != kNone
                               ? value(variable.last)
                               : builder_.add(op::Switch{}, {value({variable.merge}), predicate}, 2)[0];
      results.push_back(builder_.add(op::Merge{}, {last, value({next})}));
    }
    return results;
  }

  void begin(int32_t id) {
    builder_.set_origin(vertex(id).role == Role::Variable ? kNone : id);
    if (vertex(id).role != Role::Variable) builder_.origin(id).region = builder_.current_region();
  }

  void publish(int32_t id, Values outputs) {
    const std::vector<std::string>& names = vertex(id).names;
    for (size_t i = 0; i < std::min(outputs.size(), names.size()); ++i)
      builder_.info(outputs[i]).name = names[i];
    lowered_[id].outputs = std::move(outputs);
  }

  void lower_vertex(int32_t id) {
    const Vertex& node = vertex(id);
    budget_.spend_on(builder_.graph());
    begin(id);
    if (node.role == Role::Variable) {
      if (!node.waits.empty()) lowered_[id].outputs = {pass(value({id}), node)};
    } else {
      publish(id, with_context([&] { return describe_vertex(model_, wiring_, id); },
                               [&] { return lower_node(id); }));
    }
    lowered_[id].gates = count_gates(node);
    const bool passes_on = node.role == Role::Switch || node.role == Role::Enter ||
                           (node.role == Role::Op && model_.nodes[id].op.name == "identity");
    if (passes_on && node.inputs.size() == (node.role == Role::Switch ? 2 : 1))
      lowered_[id].stored = lowered_[node.inputs[0].vertex].stored;
  }

  Values lower_node(int32_t id) {
    const Vertex& node = vertex(id);
    const auto input = [&](size_t index) { return value(node.inputs[index]); };
    switch (node.role) {
      case Role::Op: return lower_op(id);
      case Role::Switch: return builder_.add(op::Switch{}, {pass(input(0), node), input(1)}, 2);
      case Role::Merge: return {pass(builder_.add(op::Merge{}, {input(0), input(1)}), node)};
      case Role::LoopMerge:
      case Role::Exit: return {pass(value({id}), node)};
      default: return {pass(input(0), node)};
    }
  }

  Values lower_op(int32_t id) {
    const Vertex& node = vertex(id);
    std::vector<Call::Input> inputs;
    inputs.reserve(node.inputs.size());
    for (const Port port : node.inputs)
      inputs.push_back({{builder_, value(port)}, lowered_[port.vertex].stored});
    const Call call(model_.nodes[id], model_.floats_only, builder_, std::move(inputs), node.names.size());
    const auto first_new = static_cast<ValueId>(builder_.graph().values.size());
    Values outputs = to_ids(lower_call(id, call));
    const Values unread = call.unread();
    for (ValueId& output : outputs) {
      // What is only passed on may be a TensorArray's token.
      if (model_.floats_only && output >= first_new && !is_list_op(call.source().op))
        output = builder_.cast(output, DataType::Float32);
      if (output < first_new || !unread.empty() || !node.waits.empty()) output = pass(output, node, unread);
    }
    return outputs;
  }

  /// An op that cannot be lowered is noted, and gives stand-ins so that the others are found too.
  Terms lower_call(int32_t id, const Call& call) {
    const SourceNode& source = call.source();
    std::string reason = source.op.name;
    try {
      if (const ImportRule* lowering = find_lowering(source.op)) return (*lowering)(call);
      if (const std::optional<Op> custom = ask_application(source))
        return to_terms(builder_, builder_.add(*custom, to_ids(call.inputs()), call.named_outputs()));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::Unsupported) throw;
      reason += text(" with ", error.what());
    }
    refusals_[reason].push_back(id);
    return Terms(call.named_outputs(), call.ints({}));
  }

  std::optional<Op> ask_application(const SourceNode& node) const {
    if (!options_.custom_op) return std::nullopt;
    const std::vector<int64_t> flags(node.flags.begin(), node.flags.end());
    return options_.custom_op("samediff", node.op.name,
                              {{"integers", node.integers}, {"reals", node.reals}, {"flags", flags}});
  }

  [[noreturn]] void fail_unsupported() const {
    std::string message = "the model uses ops that are not supported:";
    for (const auto& [reason, nodes] : refusals_) {
      message += text("\n  ", reason, ", in ", describe_vertex(model_, wiring_, nodes.front()));
      if (nodes.size() > 1) message += text(" and ", nodes.size() - 1, " more");
    }
    fail(ErrorCode::Unsupported, message);
  }

  int32_t count_gates(const Vertex& node) const {
    int32_t most = 0;
    for (const Port input : node.inputs) most = std::max(most, lowered_[input.vertex].gates);
    for (const Port wait : node.waits) most = std::max(most, lowered_[wait.vertex].gates);
    if (node.role == Role::Switch) return most + 1;
    return node.role == Role::Merge || node.role == Role::Exit ? std::max(most - 1, 0) : most;
  }

  /// The values that nothing reads. Tokens are no results, and nor is what may be dead, unless all may be.
  std::vector<Port> unconsumed() const {
    std::vector<Port> ports;
    for (const int32_t id : frames_.front().steps) {
      if (id >= std::ssize(model_.nodes) || vertex(id).role == Role::Enter ||
          gives_token(model_.nodes[id].op))
        continue;
      const std::vector<bool>& consumed = vertex(id).consumed;
      for (size_t i = 0; i < std::min(consumed.size(), lowered_[id].outputs.size()); ++i) {
        if (!consumed[i]) ports.push_back({id, static_cast<int32_t>(i)});
      }
    }
    const auto may_be_dead = [&](Port port) { return lowered_[port.vertex].gates > 0; };
    if (!std::ranges::all_of(ports, may_be_dead)) std::erase_if(ports, may_be_dead);
    std::ranges::stable_sort(ports, {}, &Port::vertex);
    return ports;
  }

  const SourceModel& model_;
  const LoadOptions& options_;
  ImportBudget budget_;
  Wiring wiring_;
  std::vector<LoopFrame> frames_;
  std::vector<Lowered> lowered_;
  GraphBuilder builder_;
  /// The nodes that are unsupported for each reason.
  std::map<std::string, std::vector<int32_t>> refusals_;
};

}  // namespace

bool looks_like_samediff(const Buffer& file) {
  // Writers put the root table near the start. As protobuf, the zeros in so small an offset are no valid tag.
  uint32_t root = 0;
  if (file.size >= 2 * sizeof root) std::memcpy(&root, file.data(), sizeof root);
  return root >= sizeof root && root <= UINT8_MAX && root % sizeof root == 0;
}

Graph import_model(const Buffer& file, const LoadOptions& options) {
  const SourceModel model = read_source(file);
  ImportBudget budget;
  budget.add_file(file.size);
  return Importer(model, options, budget).run();
}

}  // namespace tickgraph::samediff
