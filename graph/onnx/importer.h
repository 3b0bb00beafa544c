#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include <tickgraph/graph/import_budget.h>
#include <tickgraph/graph/onnx/call.h>
#include <tickgraph/graph/onnx/facts.h>
#include <tickgraph/graph/onnx/quantized_values.h>

namespace tickgraph::onnx_import {

/// The body by which ONNX defines a node's op, if it has one.
using StandardFunctions = std::optional<SourceFunction> (*)(const Call& call);

/// Throws Unsupported with a list of all the ops that it cannot lower.
Graph lower_model(const SourceModel& model, const LoadOptions& options, StandardFunctions standard_functions,
                  ImportBudget budget);

/// The names of one graph or function body.
struct Scope {
  /// Null for the main graph and for a function's body, which sees no outer names.
  const Scope* outer = nullptr;
  /// Set anywhere inside a function, whose nodes report as their caller.
  const Call* caller = nullptr;
  const SourceFunction* function = nullptr;
  std::string path;
  OriginId parent = kNone;
  size_t depth = 0;
  std::unordered_map<std::string_view, ValueId> values;
};

/// Walks a model's graphs and functions, and has each node lowered.
class Importer {
 public:
  Importer(const SourceModel& model, const LoadOptions& options, StandardFunctions standard_functions,
           ImportBudget budget);
  Graph run() &&;

  const SourceModel& model() const { return model_; }
  GraphBuilder& builder() { return builder_; }
  ValueFacts& facts() { return facts_; }
  QuantizedValues& quantized_values() { return quantized_values_; }
  Terms lower_subgraph(const SourceGraph& graph, std::string_view attribute, const Scope& outer,
                       const Terms& arguments);

 private:
  /// The nodes that are unsupported for one reason.
  struct Refusal {
    OriginId first = kNone;
    size_t nodes = 0;
  };

  void declare_inputs(Scope& scope);
  Terms lower_body(const SourceGraph& graph, Scope& scope);
  void lower_node(const SourceNode& node, Scope& scope);
  void lower_reported_node(const SourceNode& node, Scope& scope);
  Terms lower_call(const Call& call, const Scope& scope);
  Terms inline_function(const SourceFunction& function, const Call& call, const Scope& outer);
  Terms refuse(const SourceNode& node, const std::string& reason);
  Term find(const std::string& name, const Scope& scope);
  void declare(ValueId value, const DeclaredType& declared);
  [[noreturn]] void fail_unsupported() const;

  const SourceModel& model_;
  const LoadOptions& options_;
  StandardFunctions standard_functions_;
  ImportBudget budget_;
  GraphBuilder builder_;
  ValueFacts facts_;
  QuantizedValues quantized_values_;
  std::map<std::string, Refusal> refusals_;
  /// Whether the error in flight names its node already.
  bool error_is_located_ = false;
};

}  // namespace tickgraph::onnx_import
