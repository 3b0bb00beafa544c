#pragma once

#include <map>
#include <unordered_map>

#include <tickgraph/program/backend.h>
#include <tickgraph/program/view.h>

namespace tickgraph {

/// A block whose steps are not numbered yet, so that passes can add, move and remove them.
struct DraftBlock {
  std::vector<Step> steps;
  std::vector<RegionId> regions;
};

/// A buffer that holds another view between zeros.
struct ZeroPadding {
  View padded;
  View source;
  Dims before;
};

/// How a whole buffer was computed, so that a later lowering may compute the same in its own way.
struct Definition {
  /// An Identity stands for a copy.
  Op op;
  std::vector<View> inputs;
  View result;
  NodeId node = kNone;
  BlockId block = kNone;
};

/// A Random node that draws on the device. Its key is that element of the scalar table plus the Int64 in
/// `draws`, which counts its evaluations in a run.
struct RandomStream {
  NodeId node = kNone;
  int64_t key_element = 0;
  BufferId draws = kNone;
};

/// Builds a Program: its buffers, and its steps in the current block on behalf of the current node.
///
/// Passes rely on this: within one block no element is written twice, unless its buffer is `rewritten`.
class Emitter {
 public:
  Emitter(std::shared_ptr<const Graph> graph, const Backend& backend, ConstantCache& constants);

  Program& program() { return program_; }
  const Program& program() const { return program_; }
  const Backend& backend() const { return backend_; }
  ConstantCache& constants() { return constants_; }
  DataType type_of(const View& view) const { return program_.type_of(view); }
  bool is_constant(const View& view) const { return program_.is_constant(view); }

  /// A new dense buffer.
  View temporary(DataType type, const Dims& shape);
  /// A new buffer whose axes lie in memory in the order of `like`, which has the same rank.
  View temporary_like(DataType type, const Dims& shape, const View& like);
  View constant(const Tensor& tensor);
  /// Sizes as an Int64 tensor of that shape.
  View integers(const Dims& values, const Dims& shape);
  /// Whether it shows a constant, and is not broadcast so far that `constant_value` would take much memory.
  bool is_cheap_constant(const View& view) const;
  /// The elements of a view of a constant, dense. Pins the view.
  Tensor constant_value(const View& view);
  bool covers_buffer(const View& view) const;

  /// `from` is broadcast to the shape of `to`.
  void copy(const View& from, const View& to);
  /// The view itself if it is dense, or else a dense copy.
  View dense(const View& view);
  /// A view if possible, or else a copy.
  View reshape(const View& view, const Dims& shape);

  /// The Int64 input through which the host passes numbers: each symbol at its own index, then keys of random
  /// streams.
  BufferId scalar_table();
  /// An Int64 that steps may write again and again, and that the host reads after the run.
  View reported_scalar();
  /// Puts a copy before all other steps.
  void copy_at_start(const View& from, const View& to);
  RandomStream add_random_stream();
  const std::vector<RandomStream>& random_streams() const { return random_streams_; }
  /// Call it once the program has its other outputs. It adds the reported scalars, and the copies at the
  /// start.
  void add_scalars();

  bool takes(const Work& work);
  void emit(Work work);
  /// Emits a kernel that computes, noting whether the back end refuses it.
  void emit_checked(Kernel kernel);

  NodeId node() const { return node_; }
  void set_node(NodeId node) { node_ = node; }
  BlockId add_block();
  DraftBlock& block(BlockId block) { return blocks_[block]; }
  BlockId current_block() const { return current_block_; }
  /// Calls `body` with another block as the current one.
  template <class Body>
  void within(BlockId block, const Body& body) {
    const Mark outer = mark();
    current_block_ = block;
    body();
    current_block_ = outer.block;
    node_ = outer.node;
  }

  /// Emits a loop of `count` trips. `body` emits one, given the view of its number.
  template <class Body>
  void repeat(const Dim& count, const Body& body) {
    const LoopStep loop{
        .limit = integers({count}, {}), .trip = temporary(DataType::Int64, {}), .body = add_block()};
    within(loop.body, [&] { body(loop.trip); });
    emit(loop);
  }

  /// A state to return to. Buffers and blocks made since then are left out of the finished program.
  struct Mark {
    BlockId block;
    NodeId node;
    size_t steps;
    size_t regions;
    size_t refusals;
  };
  Mark mark() const;
  void roll_back(const Mark& mark);
  bool refused_since(const Mark& mark) const { return refusals_ > mark.refusals; }

  /// The symbols in the lengths of the caches that the program reads.
  SymbolSet cache_lengths() const { return cache_lengths_; }
  void note_cache_length(const Dim& length) { cache_lengths_ |= length.symbols(); }

  void mark_rewritten(BufferId buffer) { rewritten_[buffer] = true; }
  bool is_rewritten(BufferId buffer) const { return rewritten_[buffer]; }

  void note(const ZeroPadding& padding) { paddings_[padding.padded.buffer] = padding; }
  /// Null unless it was noted.
  const ZeroPadding* padding_of(BufferId buffer) const {
    const auto found = paddings_.find(buffer);
    return found == paddings_.end() ? nullptr : &found->second;
  }

  /// On behalf of the current node.
  void define(const View& result, Op op, std::vector<View> inputs);
  /// Null unless it was defined.
  const Definition* definition_of(BufferId buffer) const;

  /// Numbers the steps and blocks that can be reached, and lets go of constants that nothing reads.
  Program finish() &&;

 private:
  BlockId number_block(BlockId draft, StepId owner);

  const Backend& backend_;
  ConstantCache& constants_;
  Program program_;
  std::vector<DraftBlock> blocks_{1};
  std::vector<bool> rewritten_;
  std::map<std::tuple<const std::byte*, DataType, int64_t>, BufferId> constant_buffers_;
  std::map<BufferId, ZeroPadding> paddings_;
  std::unordered_map<BufferId, Definition> definitions_;
  SymbolSet cache_lengths_ = 0;
  BufferId scalar_table_ = kNone;
  std::vector<View> reported_;
  std::vector<RandomStream> random_streams_;
  std::vector<Step> first_steps_;
  BlockId current_block_ = kMainBlock;
  NodeId node_ = kNone;
  size_t refusals_ = 0;
};

}  // namespace tickgraph
