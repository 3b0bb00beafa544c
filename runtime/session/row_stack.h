#pragma once

#include <tickgraph/runtime/session/run_context.h>

namespace tickgraph {

/// A loop's stacked output, of a length not known beforehand. Adding rows takes constant time for each,
/// and the memory held never passes 2.25 times the result's.
class RowStack {
 public:
  RowStack(RunContext& context, OriginId loop) : context_(&context), loop_(loop) {}

  /// Adds the first `count` entries along the first axis. With none, it still learns the rows' form.
  void add_rows(const Tensor& rows, int64_t count);
  void add_row(const Tensor& row);
  /// Whether the rows' type and shape are known.
  bool has_form() const { return type_ != DataType::Undefined; }
  Tensor finish();
  /// Drops the rows, but keeps the list that held them, so that a warm run allocates none.
  void clear();

 private:
  Tensor allocate(int64_t rows) const;
  void copy_rows(const Tensor& from, int64_t from_row, const Tensor& to, int64_t to_row, int64_t count) const;

  RunContext* context_;
  OriginId loop_;
  DataType type_ = DataType::Undefined;
  /// With a first axis of 1.
  Shape row_shape_;
  bool on_device_ = false;
  /// All are full but the last, which has `room_` rows to spare.
  std::vector<Tensor> blocks_;
  int64_t room_ = 0;
  int64_t length_ = 0;
};

}  // namespace tickgraph
