#pragma once

#include <tickgraph/compiler/specialize/constant_folder.h>
#include <tickgraph/compiler/specialize/segment.h>

namespace tickgraph {

/// Walks a region's nodes with what is known of their values, folding what it can and lowering the rest,
/// until it meets a node whose sizes only a run can tell. It is the body of `compile_segment`.
class Specializer {
 public:
  Specializer(const CompileContext& context, Environment& environment, History& history);

  Segment compile(const Entry& entry) &&;

 private:
  /// The top-level node being compiled cannot be part of this program.
  struct GraphBreak : std::exception {};
  /// A FailStep was emitted, so control never gets past this point of the current block.
  struct Diverged : std::exception {};

  // specializer.cpp: plain nodes.
  void compile_span(const Entry& entry);
  void compile_node(NodeId id);
  std::vector<Traced> compile_op(NodeId id, const Node& node);
  Operand operand_of(ValueId value, bool shapes_result);
  std::vector<Traced> lower(TracedNode& node);

  // specializer_boundary.cpp: values that enter and leave the program.
  const Traced& lookup(ValueId value);
  Traced import(ValueId value, bool demands_elements);
  Dim symbol_or_constant(int64_t value, bool dynamic, std::vector<Pattern>& patterns);
  void yield(ValueId value, const Traced& traced);
  Segment finish();

  // specializer_control.cpp: branches and loops.
  struct LoopParts;
  void compile_region(RegionId region);
  void compile_conditional(NodeId id);
  void compile_branches(NodeId id, const View& selector);
  void compile_loop(NodeId id);
  void compile_chunk(NodeId id);
  void compile_body(LoopParts& loop);
  void emit_loop(LoopParts& loop, const Traced* limit, const Traced* condition, const Dim& stack_length);
  View scalar(const Traced& value, DataType type);
  bool is_heavy(BlockId block);

  const CompileContext& context_;
  const Liveness& liveness_;
  const Graph& graph_;
  Environment& environment_;
  History& history_;
  Emitter emit_;
  ConstantFolder folder_;
  Segment segment_;
  std::unordered_map<ValueId, Traced> values_;
  /// Values that the environment holds, but that mean something else inside this program.
  std::vector<ValueId> shadowed_;
  /// Which value each input buffer holds.
  std::map<BufferId, ValueId> imported_;
  /// Equal sizes share a symbol, by its hint. If they ever differ, that costs one more compilation.
  std::unordered_map<int64_t, std::pair<int32_t, Dim>> symbols_;
};

}  // namespace tickgraph
