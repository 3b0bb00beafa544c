#pragma once

#include <unordered_set>

#include <tickgraph/compiler/lower/lowering.h>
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
  struct GraphBreak : std::exception {
    explicit GraphBreak(const char* why) : reason(why) {}
    /// As in Split, about the emitter's present node.
    const char* reason;
  };
  /// A FailStep was emitted, so control never gets past this point of the current block.
  struct Diverged : std::exception {};

  struct SymbolKind {
    enum Role : uint8_t { Size, Growing, Capacity };
    Role role;
    /// By how much it grows on a trip, or the length that it is the capacity for.
    int64_t detail;
    auto operator<=>(const SymbolKind&) const = default;
  };

  /// An input with a Room.
  struct Cache {
    Room room;
    View view;
    /// Among the segment's caches.
    size_t index = 0;
  };

  // specializer.cpp: plain nodes.
  void compile_span(const Entry& entry);
  void compile_node(NodeId id);
  std::vector<Traced> compile_op(NodeId id, const Node& node);
  Operand operand_of(ValueId value, bool shapes_result);
  std::vector<Traced> lower(TracedNode& node);
  Views apply_rule(const TracedNode& node, LoweringRule rule);
  Traced compile_selection(const Node& node);
  /// Ends the program before the node if it asked of a count what only a run can tell.
  void require_decided();

  // specializer_boundary.cpp: values that enter and leave the program.
  const Traced& lookup(ValueId value);
  Traced import(ValueId value, bool demands_elements);
  Dims import_shape(ValueId value, const Shape& shape, const Provenance& provenance,
                    std::vector<Pattern>& patterns);
  /// Equal values share a symbol only within one `kind`.
  Dim symbol_or_constant(int64_t value, bool dynamic, std::vector<Pattern>& patterns, SymbolKind kind = {});
  void yield(ValueId value, const Traced& traced);
  Segment finish();

  // specializer_lengths.cpp: caches, and sizes that change while a plan stays the same.
  View import_cache(ValueId value, DataType type, const Dims& shape, Assumption& assumption);
  /// Null unless the view shows a cache from its start, as it came or as it was extended.
  const Cache* as_whole_cache(const View& view);
  bool may_extend_in_place(NodeId id, const View& first_input);
  void note_extended(const View& result);
  /// By how much that axis of a value is expected to grow on each trip of the chunk being compiled, if it is.
  std::optional<int64_t> expected_growth(ValueId value, size_t axis, const Provenance& provenance) const;
  /// Checks that a chunk's carried values keep their sizes or change only growing ones, and notes the next of
  /// each.
  void follow_growth(std::span<const ValueId> parameters, std::span<const Traced> initial,
                     std::span<const Traced> next);
  void advance_growing_sizes();
  /// Makes lengths of the symbols that are likely to change on every run of a graph with a cache.
  void choose_lengths();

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
  /// With the values that they are an Identity of.
  std::unordered_set<ValueId> model_outputs_;
  Segment segment_;
  std::unordered_map<ValueId, Traced> values_;
  /// Values that the environment holds, but that mean something else inside this program.
  std::vector<ValueId> shadowed_;
  /// Which value each input buffer holds.
  std::map<BufferId, ValueId> imported_;
  /// Equal sizes share a symbol, by its hint. If they ever differ, that costs one more compilation.
  std::map<std::pair<int64_t, SymbolKind>, int32_t> symbols_;
  std::map<BufferId, Cache> caches_;
  /// Where a node runs exactly once for each value of a cache.
  BlockId cache_block_ = kMainBlock;
  /// Whether a loop that stacks rows here ends the program.
  bool ends_at_stacks_ = false;
  /// Whether the values being imported are the carried ones of a chunk.
  bool imports_carried_ = false;
  /// Symbols that may become lengths, and those that must not.
  SymbolSet likely_lengths_ = 0;
  SymbolSet fixed_symbols_ = 0;
};

}  // namespace tickgraph
