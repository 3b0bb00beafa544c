#pragma once

#include <map>
#include <unordered_map>

#include <tickgraph/graph/import_budget.h>
#include <tickgraph/graph/onnx/call.h>
#include <tickgraph/graph/onnx/quantized_values.h>
#include <tickgraph/graph/value_facts.h>

namespace tickgraph::onnx_import {

/// Throws Unsupported with a list of all the ops that it cannot lower.
Graph lower_model(const SourceModel& model, const LoadOptions& options, ImportBudget budget);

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
  Importer(const SourceModel& model, const LoadOptions& options, ImportBudget budget);
  Graph run() &&;

  const SourceModel& model() const { return model_; }
  GraphBuilder& builder() { return builder_; }
  ValueFacts& facts() { return facts_; }
  QuantizedValues& quantized_values() { return quantized_values_; }
  void name_columns(ValueId matrix, Tensor keys) { map_keys_[matrix] = std::move(keys); }
  Terms lower_subgraph(const SourceGraph& graph, std::string_view attribute, const Scope& outer,
                       const Terms& arguments);

 private:
  /// The nodes of which one thing is to be said.
  struct Mentions {
    OriginId first = kNone;
    size_t nodes = 0;
  };
  using Remarks = std::map<std::string, Mentions>;

  void declare_inputs(Scope& scope);
  Terms lower_body(const SourceGraph& graph, Scope& scope);
  void lower_node(const SourceNode& node, Scope& scope);
  void lower_reported_node(const SourceNode& node, Scope& scope);
  Terms lower_call(const Call& call, const Scope& scope);
  Terms inline_function(const SourceFunction& function, const Call& call, const Scope& outer);
  void check_all_was_read(const Call& call);
  void remark(Remarks& remarks, const std::string& what);
  std::string describe(const std::string& what, const Mentions& mentions) const;
  Terms refuse(const SourceNode& node, const std::string& reason);
  Tensor map_keys_of(ValueId value);
  Term find(const std::string& name, const Scope& scope);
  void declare(ValueId value, const DeclaredType& declared);
  [[noreturn]] void fail_unsupported() const;

  const SourceModel& model_;
  const LoadOptions& options_;
  ImportBudget budget_;
  GraphBuilder builder_;
  ValueFacts facts_;
  QuantizedValues quantized_values_;
  std::unordered_map<ValueId, Tensor> map_keys_;
  Remarks refusals_;
  Remarks warnings_;
  /// For each core node, the number of the call that made it.
  std::vector<int32_t> composites_;
  int32_t calls_ = 0;
  /// Whether the error in flight names its node already.
  bool error_is_located_ = false;
};

}  // namespace tickgraph::onnx_import
