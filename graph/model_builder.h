#pragma once

#include <tickgraph/graph/builder.h>
#include <tickgraph/graph/value_facts.h>

namespace tickgraph {

/// Assembles a model that has no source file, and so gives each of its nodes a path and a parent itself. A
/// node's name may be empty.
class ModelBuilder : public GraphBuilder {
 public:
  explicit ModelBuilder(std::string name) : GraphBuilder(std::move(name)), facts_(graph()) {}
  ModelBuilder(ModelBuilder&&) = delete;

  /// Starts the next node of the region being filled. Core nodes belong to it until another starts.
  OriginId begin_node(std::string name, std::string op);
  /// Names values after the current node: `NAME`, `NAME:1` and so on.
  void name_outputs(const Values& outputs);

  /// These three add one node each, and leave it the current one.
  Values branch(std::string name, ValueId selector, size_t arm_count,
                const std::function<Values(size_t arm)>& arm);
  /// The inputs, and the body's parameters and results, are those of op::Loop.
  Values loop(std::string name, Values inputs, const std::function<Values(const Values&)>& body);
  /// Copies in the nodes of `model` as children of the new one, and gives its outputs. Weights are shared,
  /// not copied. There is a value for each of its inputs, or kNone to take the default.
  Values call(std::string name, const Graph& model, const Values& inputs);

  bool is_in_region() const { return depth_ > 0; }

 private:
  /// The region being filled.
  struct Scope {
    std::string path;
    OriginId owner = kNone;
    size_t nodes = 0;
  };

  RegionId fill_arm(OriginId owner, const std::string& label, size_t parameter_count,
                    const std::function<Values(const Values&)>& body);
  void check_call(const Graph& model, const Values& inputs);

  ValueFacts facts_;
  Scope scope_;
  size_t depth_ = 0;
};

}  // namespace tickgraph
