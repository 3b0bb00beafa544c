#include <tickgraph/runtime/session/row_stack.h>

namespace tickgraph {

void RowStack::add_rows(const Tensor& rows, int64_t count) {
  Shape row_shape = rows.shape();
  row_shape[0] = 1;
  if (length_ == 0) {
    type_ = rows.type();
    row_shape_ = row_shape;
    on_device_ = !rows.on_host();
  } else if (rows.type() != type_ || row_shape != row_shape_) {
    const auto without_first = [](const Shape& shape) { return Shape(std::span(shape).subspan(1)); };
    fail(ErrorCode::RunFailed, "a stacked output was ", type_, without_first(row_shape_),
         " on earlier trips, but is ", rows.type(), without_first(row_shape), " on trip ", length_);
  }
  for (int64_t done = 0; done < count;) {
    if (room_ == 0) {
      room_ = std::max(count - done, length_ / 4);
      blocks_.push_back(allocate(room_));
    }
    const int64_t now = std::min(room_, count - done);
    copy_rows(rows, done, blocks_.back(), blocks_.back().shape()[0] - room_, now);
    done += now;
    room_ -= now;
    length_ += now;
  }
}

void RowStack::add_row(const Tensor& row) {
  Shape shape{1};
  for (const int64_t size : row.shape()) shape.push_back(size);
  add_rows(row.reshaped(shape), 1);
}

Tensor RowStack::finish() {
  if (blocks_.size() == 1) return std::move(blocks_.front());
  Tensor result = allocate(length_);
  int64_t done = 0;
  for (Tensor& block : blocks_) {
    const int64_t count = std::min(block.shape()[0], length_ - done);
    copy_rows(block, 0, result, done, count);
    done += count;
    block = {};
  }
  return result;
}

void RowStack::clear() {
  type_ = DataType::Undefined;
  blocks_.clear();
  room_ = length_ = 0;
}

Tensor RowStack::allocate(int64_t rows) const {
  Shape shape = row_shape_;
  shape[0] = rows;
  return context_->allocate(type_, shape, on_device_, {"stacked output", loop_});
}

void RowStack::copy_rows(const Tensor& from, int64_t from_row, const Tensor& to, int64_t to_row,
                         int64_t count) const {
  const int64_t row = row_shape_.elements();
  if (from.on_host() && to.on_host())
    return copy_elements(from, from_row * row, to, to_row * row, count * row);
  const size_t row_bytes = row * element_size(type_);
  const size_t bytes = count * row_bytes;
  context_->queue.copy(from.buffer().view(from_row * row_bytes, bytes),
                       to.buffer().view(to_row * row_bytes, bytes), bytes);
}

}  // namespace tickgraph
