#pragma once

#include <map>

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

  bool takes(const Work& work) const { return backend_.takes(program_, work); }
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

  void mark_rewritten(BufferId buffer) { rewritten_[buffer] = true; }
  bool is_rewritten(BufferId buffer) const { return rewritten_[buffer]; }

  void note(const ZeroPadding& padding) { paddings_[padding.padded.buffer] = padding; }
  /// Null unless it was noted.
  const ZeroPadding* padding_of(BufferId buffer) const {
    const auto found = paddings_.find(buffer);
    return found == paddings_.end() ? nullptr : &found->second;
  }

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
  BlockId current_block_ = kMainBlock;
  NodeId node_ = kNone;
  size_t refusals_ = 0;
};

}  // namespace tickgraph
