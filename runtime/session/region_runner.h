#pragma once

#include <tickgraph/runtime/session/plan_runner.h>
#include <tickgraph/runtime/session/row_stack.h>

namespace tickgraph {

/// Runs a signature's regions: as plans wherever sizes can be known beforehand, and between those by taking a
/// branch, repeating a loop or calling a reference kernel itself.
class RegionRunner {
 public:
  RegionRunner(RunContext& context, Signature& signature);

  const Signature& signature() const { return signature_; }
  Environment& environment() { return environment_; }
  PlanRunner& plans() { return plans_; }

  /// Runs the main region on the inputs in the environment, leaving its last plan under way.
  void start();
  /// Leaves the outputs in the environment.
  void finish();

 private:
  /// What a loop collects. The lists themselves are kept from run to run, empty.
  struct LoopLists {
    /// One for each stacked output.
    std::vector<RowStack> stacks;
    std::vector<std::pair<Value, Provenance>> next;
  };
  struct LoopState;

  void run_region(RegionId region);
  /// Runs from that node on, and gives the index of the next.
  size_t advance(RegionId region, size_t index);
  bool holds_streamed_loop(const ReadyPlan& ready) const;
  void evaluate(NodeId id);
  std::vector<Value> host_values(std::span<const ValueId> values);
  int64_t read_scalar(ValueId value, DataType type, const char* role);
  void release_locals(RegionId region);

  void run_branch(NodeId id);
  /// Unless the selector follows from constants and sizes, real data may take any of them.
  void rehearse_other_branches(const Node& node, RegionId taken);
  /// A value as that parameter of a loop is to hold it.
  std::pair<Value, Provenance> carry(ValueId value, ValueId parameter);
  bool has_short_cache(const LoopState& loop) const;
  void run_loop(const Entry& entry);
  /// False if the body cannot be compiled whole for the carried values.
  bool run_chunk(LoopState& loop, int64_t most_trips);
  void run_trip(LoopState& loop);
  bool goes_on(ValueId condition);
  void stream_row(ValueId stack, const Tensor& row);
  Tensor finish_stack(LoopState& loop, size_t output);

  /// Calls `body`. If that throws and no node has been named yet, the run stopped at this one.
  template <class Body>
  auto naming_node_on_error(NodeId node, const Body& body);

  /// Calls `body`, and adds `guessed_stack_` to a failure, of which it is the likely cause.
  template <class Body>
  void explaining_failure(const Body& body);

  RunContext& context_;
  Signature& signature_;
  const Liveness& liveness_;
  const Graph& graph_;
  Environment environment_;
  PlanRunner plans_;
  ReadyPlan* under_way_ = nullptr;
  std::vector<Value> inputs_;
  std::vector<Value> outputs_;
  std::unordered_map<NodeId, LoopLists> loop_lists_;
  /// Says which empty stack of this run had to be given a shape by guessing, if any.
  std::string guessed_stack_;
};

}  // namespace tickgraph
