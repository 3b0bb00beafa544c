#include <tickgraph/base/log.h>
#include <tickgraph/graph/onnx/importer.h>
#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/onnx/schema.h>
#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/movement/sequence.h>
#include <tickgraph/graph/passes/widen_composites.h>

namespace tickgraph::onnx_import {
namespace {

size_t deeper(const Scope& outer) {
  if (outer.depth >= kMaxNesting) {
    fail(ErrorCode::InvalidModel, "graphs and function calls nest more than ", kMaxNesting, " deep");
  }
  return outer.depth + 1;
}

size_t size_in_bytes(const ForeignAttribute& attribute) {
  const auto measure = []<class T>(const T& value) -> size_t {
    if constexpr (std::is_same_v<T, Tensor>) {
      return value.bytes();
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      size_t bytes = 0;
      for (const std::string& item : value) bytes += sizeof(std::string) + item.size();
      return bytes;
    } else if constexpr (std::ranges::range<T>) {
      return std::span(value).size_bytes();
    } else {
      return sizeof value;
    }
  };
  return std::visit(measure, attribute);
}

/// What lowering a node may read and copy, which a function pays for at each call.
size_t copied_bytes(const Call& call) {
  const SourceNode& node = call.source();
  size_t bytes = sizeof node + node.op.size() + node.domain.size();
  for (const auto* names : {&node.inputs, &node.outputs}) {
    for (const std::string& name : *names) bytes += sizeof(ValueId) + name.size();
  }
  for (const Attribute& listed : node.attributes) {
    const Attribute* given = listed.reference.empty() ? &listed : call.peek(listed.name);
    const bool is_shared = given == nullptr || (node.op == "Constant" && listed.name == "value");
    bytes += sizeof listed + (is_shared ? 0 : size_in_bytes(given->value));
  }
  return bytes;
}

}  // namespace

Graph lower_model(const SourceModel& model, const LoadOptions& options, ImportBudget budget) {
  if (const auto opset = model.opsets.find(""); opset != model.opsets.end() && opset->second > kNewestOpset) {
    fail(ErrorCode::Unsupported, "the model uses opset ", opset->second, ", but the newest known is ",
         kNewestOpset);
  }
  return Importer(model, options, budget).run();
}

Importer::Importer(const SourceModel& model, const LoadOptions& options, ImportBudget budget)
    : model_(model),
      options_(options),
      budget_(budget),
      builder_(model.graph.name),
      facts_(builder_.graph()),
      quantized_values_(model) {}

Graph Importer::run() && {
  Scope scope;
  declare_inputs(scope);
  const Terms outputs = lower_body(model_.graph, scope);
  for (const auto& [what, mentions] : warnings_) tickgraph::log(LogLevel::Warning, describe(what, mentions));
  if (!refusals_.empty()) fail_unsupported();
  std::unordered_map<std::string_view, ValueId> listed;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = model_.graph.outputs[i].name;
    if (listed.emplace(name, outputs[i].id()).second) builder_.output(name, outputs[i].id());
  }
  std::vector<Tensor> map_keys;
  for (const GraphOutput& output : builder_.graph().outputs) map_keys.push_back(map_keys_of(output.value));
  Graph graph = std::move(builder_).finish();
  for (size_t i = 0; i < map_keys.size(); ++i) graph.outputs[i].map_keys = map_keys[i];
  graph.metadata = model_.metadata;
  quantized_values_.drop_originals(graph);
  composites_.resize(graph.nodes.size(), kNone);
  widen_composites(graph, composites_);
  return graph;
}

Tensor Importer::map_keys_of(ValueId value) {
  while (!map_keys_.contains(value)) {
    const Node* node = facts_.producer(value);
    if (node == nullptr || node->op.as<op::Identity>() == nullptr) return {};
    value = node->inputs[0];
  }
  return map_keys_.at(value);
}

void Importer::declare_inputs(Scope& scope) {
  std::unordered_map<std::string_view, Tensor> defaults;
  for (const auto& [name, tensor] : model_.graph.initializers) defaults[name] = tensor;
  for (const ValueInfo& input : model_.graph.inputs) {
    if (scope.values.contains(input.name)) continue;
    scope.values[input.name] = builder_.input(input.name, input.declared, defaults[input.name]);
  }
}

Terms Importer::lower_subgraph(const SourceGraph& graph, std::string_view attribute, const Scope& outer,
                               const Terms& arguments) {
  const OriginId parent = builder_.current_origin();
  Scope scope{.outer = &outer,
              .caller = outer.caller,
              .function = outer.function,
              .path = text(builder_.origin(parent).path, '/', attribute, '/'),
              .parent = parent,
              .depth = deeper(outer)};
  // Old files list a graph's initializers as further inputs.
  if (graph.inputs.size() < arguments.size() ||
      graph.inputs.size() > arguments.size() + graph.initializers.size()) {
    fail(ErrorCode::InvalidModel, attribute, " has ", graph.inputs.size(), " inputs, expected ",
         arguments.size());
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const ValueId argument = arguments[i].id();
    scope.values[graph.inputs[i].name] = argument;
    if (outer.caller == nullptr && builder_.info(argument).name.empty())
      builder_.info(argument).name = graph.inputs[i].name;
    declare(argument, graph.inputs[i].declared);
  }
  Terms results = lower_body(graph, scope);
  builder_.set_origin(parent);
  return results;
}

Terms Importer::inline_function(const SourceFunction& function, const Call& call, const Scope& outer) {
  Scope scope{.caller = &call, .function = &function, .depth = deeper(outer)};
  const std::vector<ValueInfo>& parameters = function.body.inputs;
  if (call.inputs().size() > parameters.size()) {
    fail(ErrorCode::InvalidModel, "function '", function.body.name, "' takes ", parameters.size(),
         " inputs, not ", call.inputs().size());
  }
  for (size_t i = 0; i < parameters.size(); ++i) scope.values[parameters[i].name] = call.optional(i).id();
  for (const std::string& name : function.attributes) call.ignore({name});
  for (const Attribute& attribute : function.defaults) call.ignore({attribute.name});
  return lower_body(function.body, scope);
}

Terms Importer::lower_body(const SourceGraph& graph, Scope& scope) {
  const bool is_function = scope.caller != nullptr;
  budget_.spend(sizeof(ValueInfo) * (graph.inputs.size() + graph.outputs.size() + graph.declarations.size()));
  scope.values.reserve(graph.nodes.size() + graph.initializers.size());
  if (!is_function) builder_.set_origin(kNone);
  for (const auto& [name, tensor] : graph.initializers) {
    if (scope.values.contains(name)) continue;
    const ValueId value = scope.values[name] = builder_.constant(tensor);
    if (!is_function) builder_.info(value).name = name;
  }
  for (const SourceNode& node : graph.nodes) {
    is_function ? lower_node(node, scope) : lower_reported_node(node, scope);
  }

  Terms results;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const bool unwanted = is_function && scope.outer == nullptr && !scope.caller->wants(i);
    results.push_back(unwanted ? Term() : find(graph.outputs[i].name, scope));
    if (!unwanted && !results.back())
      fail(ErrorCode::InvalidModel, "output ", i, " of '", graph.name, "' has no value");
  }
  for (const auto* declarations : {&graph.outputs, &graph.declarations}) {
    for (const ValueInfo& info : *declarations) {
      const auto own = scope.values.find(info.name);
      if (own != scope.values.end() && own->second != kNone) declare(own->second, info.declared);
    }
  }
  return results;
}

void Importer::lower_reported_node(const SourceNode& node, Scope& scope) {
  const OriginId origin =
      builder_.begin_origin(node.name, node.op, text(scope.path, node.index), scope.parent);
  builder_.origin(origin).properties = node.properties;
  try {
    lower_node(node, scope);
  } catch (const Error& error) {
    if (error_is_located_ || budget_.exhausted()) throw;
    if (error.code() != ErrorCode::Unsupported && refusals_.empty()) {
      error_is_located_ = true;
      fail(error.code(), describe_origin(builder_.graph(), origin), ": ", error.what());
    }
    // Go on, to list everything that is unsupported. Other errors may only follow from what was refused.
    builder_.set_origin(origin);
    const std::string reason = text(qualified_name(node.domain, node.op), ": ", error.what());
    const Terms outputs = refuse(node, error.code() == ErrorCode::Unsupported ? reason : "");
    for (size_t i = 0; i < outputs.size(); ++i) scope.values[node.outputs[i]] = outputs[i].id();
  }
}

void Importer::lower_node(const SourceNode& node, Scope& scope) {
  Terms inputs;
  inputs.reserve(node.inputs.size());
  for (const std::string& name : node.inputs) inputs.push_back(find(name, scope));
  const auto first_new = static_cast<ValueId>(builder_.graph().values.size());
  const Call call(*this, scope, node, std::move(inputs));
  budget_.spend(copied_bytes(call));
  budget_.spend_on(builder_.graph());
  const size_t first_node = builder_.graph().nodes.size();
  const Terms outputs = lower_call(call, scope);
  // The calls in its subgraphs or its function's body have claimed their own nodes.
  composites_.resize(builder_.graph().nodes.size(), kNone);
  std::replace(composites_.begin() + static_cast<ptrdiff_t>(first_node), composites_.end(), kNone, calls_++);

  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!call.wants(i)) continue;
    if (i >= outputs.size() || !outputs[i])
      fail(ErrorCode::InvalidModel, node.op, " gives no output ", i, " here");
    ValueId value = outputs[i].id();
    if (scope.caller == nullptr) {
      // Each of the user's values has its own id, and each of their nodes a core node.
      if (value < first_new || !builder_.info(value).name.empty())
        value = builder_.add(op::Identity{}, {value});
      builder_.info(value).name = node.outputs[i];
    }
    scope.values[node.outputs[i]] = value;
  }
}

Terms Importer::lower_call(const Call& call, const Scope& scope) {
  const SourceNode& node = call.source();
  const auto if_all_read = [&](Terms outputs) {
    check_all_was_read(call);
    return outputs;
  };
  if (!model_.functions.empty()) {
    const auto local = model_.functions.find(function_key(node.domain, node.op, node.overload));
    if (local != model_.functions.end()) return if_all_read(inline_function(local->second, call, scope));
  }
  const std::string name = qualified_name(node.domain, node.op);
  if (const auto own = all_lowerings().find(name); own != all_lowerings().end())
    return if_all_read((*own->second)(call));
  if (auto custom =
          options_.custom_op ? options_.custom_op(node.domain, node.op, call.attributes()) : std::nullopt) {
    return if_all_read(
        to_terms(builder_, builder_.add(std::move(*custom), to_ids(call.inputs()), call.output_count())));
  }
  return refuse(node, name);
}

/// What a lowering did not look at would be dropped without a word. If the op's schema defines it, it might
/// change the result, and the node is refused. Anything else means nothing to any runtime, and gets a
/// warning.
void Importer::check_all_was_read(const Call& call) {
  const std::vector<std::string_view> attributes = call.unread_attributes();
  const std::vector<size_t> inputs = call.unread_inputs();
  if (attributes.empty() && inputs.empty()) return;
  const std::string op = qualified_name(call.source().domain, call.source().op);
  const Schema schema = find_schema(op);
  for (const std::string_view name : attributes) {
    if (!schema.has_attribute(name)) {
      remark(warnings_, text(op, " has no attribute '", name, "', so it is ignored"));
    } else if (!never_changes_result(name)) {
      remark(refusals_, text(op, ": the attribute '", name, "'"));
    }
  }
  for (const size_t index : inputs) {
    const std::string_view name = schema.input_name(index);
    remark(refusals_, name.empty() ? text(op, ": input ", index) : text(op, ": the input '", name, "'"));
  }
}

void Importer::remark(Remarks& remarks, const std::string& what) {
  ++remarks.try_emplace(what, Mentions{builder_.current_origin()}).first->second.nodes;
}

std::string Importer::describe(const std::string& what, const Mentions& mentions) const {
  return text(what, ", in ", describe_origin(builder_.graph(), mentions.first),
              mentions.nodes > 1 ? text(" and ", mentions.nodes - 1, " more") : "");
}

/// Notes the reason, if there is one, and gives stand-ins for the outputs.
Terms Importer::refuse(const SourceNode& node, const std::string& reason) {
  if (!reason.empty()) remark(refusals_, reason);
  Terms outputs;
  while (outputs.size() < node.outputs.size())
    outputs.emplace_back(builder_, builder_.add(op::OptionalNone{}, {}));
  return outputs;
}

Term Importer::find(const std::string& name, const Scope& scope) {
  if (name.empty()) return {};
  for (const Scope* around = &scope; around != nullptr; around = around->outer) {
    if (const auto found = around->values.find(name); found != around->values.end())
      return {builder_, found->second};
  }
  fail(ErrorCode::InvalidModel, "nothing defines the value '", name, "'");
}

/// The first full declaration stands, and nothing changes what is enforced on an input.
void Importer::declare(ValueId value, const DeclaredType& declared) {
  DeclaredType& known = builder_.info(value).declared;
  const bool is_input = static_cast<size_t>(value) < builder_.graph().inputs.size();
  if (!is_input && !known.shape && declared.type != DataType::Undefined) known = declared;
}

void Importer::fail_unsupported() const {
  std::string message = "the model uses ops that are not supported:";
  for (const auto& [reason, mentions] : refusals_) message += text("\n  ", describe(reason, mentions));
  fail(ErrorCode::Unsupported, message);
}

}  // namespace tickgraph::onnx_import
