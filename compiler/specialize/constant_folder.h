#pragma once

#include <tickgraph/compiler/specialize/traced.h>

namespace tickgraph {

/// One node on its way through the compiler, its shape rule applied.
struct TracedNode {
  NodeId id = kNone;
  const Op& op;
  /// Null for an input that is left out.
  std::vector<const Traced*> inputs;
  std::vector<Operand> operands;
  TensorTypes outputs;
  /// Whether its first result is an output of the model.
  bool ends_model = false;
};

/// Works out at compile time what does not depend on data. Each method gives nothing if it cannot.
class ConstantFolder {
 public:
  /// Unless `thorough`, only small values are folded, since shapes may need them.
  ConstantFolder(Emitter& emit, bool thorough) : emit_(emit), thorough_(thorough) {}

  /// Runs the reference kernel on constants, within a budget of memory and time. Throws what it throws.
  std::vector<Traced> fold_constants(const TracedNode& node);
  /// Follows arithmetic on sizes, and their movement, symbolically.
  std::vector<Traced> fold_sizes(const TracedNode& node);
  /// The node's small results for the present sizes, if its inputs follow from sizes alone.
  std::vector<Value> hints(const TracedNode& node);

 private:
  bool within_budget(const TracedNode& node);
  std::vector<Traced> move_sizes(const TracedNode& node);
  std::optional<Dims> compute_sizes(const TracedNode& node);

  Emitter& emit_;
  bool thorough_;
  size_t grown_bytes_ = 0;
};

}  // namespace tickgraph
