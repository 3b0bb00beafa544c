#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/graph/ops/movement/sequence.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::op {
namespace {

/// How many items that hold no data one step may add, so that a tiny input cannot take gigabytes.
constexpr int64_t kMaxEmptyItems = int64_t{1} << 20;

/// Leaves the input empty, so that storage which nobody else holds can change in place.
Sequence take_sequence(Evaluation& call) {
  Sequence sequence = call.inputs[0].sequence();
  call.inputs[0] = {};
  return sequence;
}

/// A position from 0 up to but without `end`.
int64_t read_position(const Tensor& tensor, const Sequence& sequence, int64_t end) {
  if (!is_integer(tensor.type()) || tensor.elements() != 1) {
    fail(ErrorCode::RunFailed, "expected the position to be one integer, got ", tensor);
  }
  const int64_t position = read_integer(tensor, 0);
  const auto size = static_cast<int64_t>(sequence.size());
  if (position < -size || position >= end) {
    fail(ErrorCode::RunFailed, "position ", position, " is out of range for a sequence of ", size);
  }
  return position < 0 ? position + size : position;
}

const Tensor& item_at(const Sequence& sequence, size_t position) {
  const Tensor& item = sequence.items()[position];
  if (!item.defined()) fail(ErrorCode::RunFailed, "item ", position, " of the sequence was never set");
  return item;
}

void expect_item_type(std::span<const Tensor> items, const Tensor& item) {
  if (!items.empty() && items.back().defined() && items.back().type() != item.type()) {
    fail(ErrorCode::RunFailed, "expected an item of type ", items.back().type(), ", got ", item);
  }
}

Shape resized(const Shape& shape, size_t axis, bool insert) {
  std::vector<int64_t> sizes(shape.begin(), shape.end());
  const auto at = sizes.begin() + static_cast<ptrdiff_t>(axis);
  insert ? sizes.insert(at, 1) : sizes.erase(at);
  return {sizes};
}

std::vector<int64_t> part_sizes(const Evaluation& call, int64_t total) {
  int64_t size = 1;
  if (call.has(1)) {
    expect_integer(call.operands()[1], "the sizes");
    if (call.input(1).rank() != 0) return to_integers(call.input(1));
    size = read_integer(call.input(1), 0);
    if (size <= 0) fail(ErrorCode::RunFailed, "expected a positive size for the parts, got ", size);
  }
  if (call.input(0).elements() == 0 && total / size > kMaxEmptyItems) {
    fail(ErrorCode::Unsupported, "a tensor may be cut into at most ", kMaxEmptyItems, " empty parts");
  }
  std::vector<int64_t> sizes(total / size, size);
  if (total % size != 0) sizes.push_back(total % size);
  return sizes;
}

}  // namespace

void SequenceMake::evaluate(Evaluation& call) const {
  std::vector<Tensor> items;
  for (const Value& input : call.inputs) {
    expect_item_type(items, input.tensor());
    items.push_back(input.tensor());
  }
  call.outputs[0] = Sequence(std::move(items));
}

void SequenceInsert::evaluate(Evaluation& call) const {
  Sequence sequence = take_sequence(call);
  expect_item_type(sequence.items(), call.input(1));
  const int64_t size = std::ssize(sequence.items());
  const int64_t position = call.has(2) ? read_position(call.input(2), sequence, size + 1) : size;
  if (position == size) {
    sequence.push_back(call.input(1));
  } else {
    std::vector<Tensor> items(sequence.items().begin(), sequence.items().end());
    items.insert(items.begin() + position, call.input(1));
    sequence = Sequence(std::move(items));
  }
  call.outputs[0] = std::move(sequence);
}

void SequenceSet::evaluate(Evaluation& call) const {
  Sequence sequence = take_sequence(call);
  expect_item_type(sequence.items(), call.input(1));
  const int64_t position =
      read_position(call.input(2), sequence, std::ssize(sequence.items()) + kMaxEmptyItems);
  sequence.set(position, call.input(1));
  call.outputs[0] = std::move(sequence);
}

void SequenceErase::evaluate(Evaluation& call) const {
  const Sequence& sequence = call.inputs[0].sequence();
  std::vector<Tensor> items(sequence.items().begin(), sequence.items().end());
  const Tensor position = call.has(1) ? call.input(1) : Tensor::scalar<int64_t>(-1);
  items.erase(items.begin() + read_position(position, sequence, std::ssize(items)));
  call.outputs[0] = Sequence(std::move(items));
}

void SequenceAt::evaluate(Evaluation& call) const {
  const Sequence& sequence = call.inputs[0].sequence();
  call.outputs[0] = item_at(sequence, read_position(call.input(1), sequence, std::ssize(sequence.items())));
}

void SequenceLength::evaluate(Evaluation& call) const {
  const int64_t length = std::ssize(call.inputs[0].sequence().items());
  call.outputs[0] = call.allocate(DataType::Int64, {});
  write_integer(call.output(), 0, length);
}

void SequenceSplit::fields(FieldVisitor& visit) {
  visit("axis", axis);
  visit("keep_dims", keep_dims);
}

void SequenceSplit::evaluate(Evaluation& call) const {
  const Tensor& x = call.input(0);
  const size_t along = resolve_axis(axis, x.rank());
  const std::vector<int64_t> sizes = part_sizes(call, x.shape()[along]);
  std::vector<Value> inputs{x, Tensor::vector(sizes)};
  std::vector<Value> parts(sizes.size());
  Evaluation split{inputs, parts, call.allocator};
  Op(Split{axis}).run(split);
  const bool squeeze = !keep_dims && !call.has(1);
  Sequence sequence;
  for (const Value& part : parts) {
    const Tensor& item = part.tensor();
    sequence.push_back(squeeze ? item.reshaped(resized(item.shape(), along, false)) : item);
  }
  call.outputs[0] = std::move(sequence);
}

void SequenceConcat::fields(FieldVisitor& visit) {
  visit("axis", axis);
  visit("new_axis", new_axis);
}

void SequenceConcat::evaluate(Evaluation& call) const {
  const Sequence& sequence = call.inputs[0].sequence();
  if (sequence.size() == 0) fail(ErrorCode::RunFailed, "cannot join the items of an empty sequence");
  std::vector<Value> parts;
  for (size_t i = 0; i < sequence.size(); ++i) {
    const Tensor& item = item_at(sequence, i);
    parts.emplace_back(
        new_axis ? item.reshaped(resized(item.shape(), resolve_axis(axis, item.rank() + 1), true)) : item);
  }
  Evaluation concat{parts, call.outputs, call.allocator};
  Op(Concat{axis}).run(concat);
}

void OptionalNone::evaluate(Evaluation& call) const { call.outputs[0] = {}; }

void OptionalHas::evaluate(Evaluation& call) const {
  call.outputs[0] = call.allocate(DataType::Bool, {});
  write_integer(call.output(), 0, call.has(0));
}

void OptionalGet::fields(FieldVisitor& visit) { visit("message", message); }

void OptionalGet::evaluate(Evaluation& call) const {
  if (!call.has(0)) fail(ErrorCode::RunFailed, message.empty() ? "the optional value is empty" : message);
  call.outputs[0] = std::move(call.inputs[0]);
}

}  // namespace tickgraph::op
