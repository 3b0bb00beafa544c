#include <utility>

#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/math/scalar.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/graph/ops/strided.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::op {
namespace {

// No index fits an empty axis, which lets kernels count on having an element to fall back on.
void expect_indexable(const Dim& size, const Operand& indices) {
  expect_integer(indices, "the indices");
  if (size == 0 && product(indices.shape) != 0) {
    fail(ErrorCode::RunFailed, "every index is out of range for an axis of size 0");
  }
}

void check_element_indices(const Operand& x, const Operand& indices, int64_t axis) {
  const size_t along = resolve_axis(axis, x.rank());
  expect_indexable(x.shape[along], indices);
  bool fits = indices.rank() == x.rank();
  for (size_t i = 0; fits && i < x.rank(); ++i) fits = i == along || indices.shape[i] <= x.shape[i];
  if (!fits) fail(ErrorCode::RunFailed, "the indices ", indices, " do not fit the other axes of ", x);
}

/// The shape of the slices that the tuples in the last axis of `indices` pick.
Dims tuple_slices_shape(const Operand& x, const Operand& indices, int64_t batch_dims) {
  expect_integer(indices, "the indices");
  if (batch_dims < 0 || batch_dims >= std::ssize(indices.shape)) {
    fail(ErrorCode::RunFailed, "the indices ", indices, " cannot have ", batch_dims, " batch axes");
  }
  const int64_t indexed_end = batch_dims + indices.shape.back().pin();
  if (indexed_end > std::ssize(x.shape)) {
    fail(ErrorCode::RunFailed, "the indices ", indices, " name more axes than ", x, " has");
  }
  Dims shape(indices.shape.begin(), indices.shape.end() - 1);
  for (int64_t i = 0; i < batch_dims; ++i) shape[i] = equal_size(shape[i], x.shape[i], "the batch sizes");
  for (int64_t i = batch_dims; i < indexed_end; ++i) expect_indexable(x.shape[i], indices);
  shape.insert(shape.end(), x.shape.begin() + indexed_end, x.shape.end());
  return shape;
}

std::vector<int64_t> read_indices(const Tensor& indices) {
  std::vector<int64_t> values = to_integers(indices);
  if (indices.type() == DataType::UInt64)
    std::ranges::replace_if(values, [](int64_t i) { return i < 0; }, INT64_MAX);
  return values;
}

/// Runs of `length` elements in x, in the order of the indices.
struct GatheredRuns {
  std::vector<int64_t> offsets;
  int64_t length = 1;
};

GatheredRuns pick_elements(const Tensor& x, const Tensor& indices, int64_t axis) {
  const size_t along = resolve_axis(axis, x.rank());
  GatheredRuns picks{read_indices(indices)};
  Shape strides = x.shape().strides();
  const int64_t stride = std::exchange(strides[along], 0);
  Shape point = first_point(x.rank());
  for (int64_t& offset : picks.offsets) {
    offset = offset_of(point, strides) + resolve_index(offset, x.shape()[along]) * stride;
    next_point(point, indices.shape());
  }
  return picks;
}

GatheredRuns pick_slices(const Tensor& x, const Tensor& indices, int64_t batch_dims) {
  const int64_t depth = indices.shape().back();
  const auto sizes = [](const Shape& shape, int64_t from, int64_t to) {
    return Shape(std::span(shape.begin() + from, shape.begin() + to)).elements();
  };
  const auto tuple_rank = static_cast<int64_t>(indices.rank()) - 1;
  const auto rank = static_cast<int64_t>(x.rank());
  const int64_t per_batch = sizes(indices.shape(), batch_dims, tuple_rank);
  const std::vector<int64_t> tuples = read_indices(indices);
  GatheredRuns picks{std::vector<int64_t>(sizes(indices.shape(), 0, tuple_rank)),
                     sizes(x.shape(), batch_dims + depth, rank)};
  for (int64_t tuple = 0; tuple < std::ssize(picks.offsets); ++tuple) {
    int64_t slice = tuple / per_batch;
    for (int64_t i = 0; i < depth; ++i) {
      const int64_t size = x.shape()[batch_dims + i];
      slice = slice * size + resolve_index(tuples[tuple * depth + i], size);
    }
    picks.offsets[tuple] = slice * picks.length;
  }
  return picks;
}

void gather(const Tensor& x, const GatheredRuns& picks, const Tensor& out) {
  int64_t written = 0;
  for (const int64_t offset : picks.offsets) {
    poll_stop(20 + picks.length);
    copy_elements(x, offset, out, written, picks.length);
    written += picks.length;
  }
}

void check_updates(const Operand& x, const Operand& updates, const Dims& shape, ScatterMode mode) {
  expect_type(updates, x.type, "the updates");
  expect_shape(updates, shape, "the updates");
  if (mode != ScatterMode::Replace && x.type != DataType::Bool) expect_number(x, "the input");
}

void scatter(Evaluation& call, const GatheredRuns& picks, ScatterMode mode) {
  const Tensor& updates = call.input(2);
  const Tensor& out = call.output();
  copy_elements(call.input(0), 0, out, 0, out.elements());
  const ScalarOp combine = combiner(mode, out.type());
  int64_t next = 0;
  for (const int64_t offset : picks.offsets) {
    poll_stop(20 * picks.length);
    if (mode == ScatterMode::Replace) {
      copy_elements(updates, next, out, offset, picks.length);
      next += picks.length;
      continue;
    }
    for (int64_t at = offset; at < offset + picks.length; ++at, ++next) {
      if (is_float(out.type())) {
        write_real(out, at, scalar_info(combine).real(read_real(out, at), read_real(updates, next)));
      } else {
        write_integer(out, at,
                      apply_integer(combine, out.type(), read_integer(out, at), read_integer(updates, next)));
      }
    }
  }
}

}  // namespace

ScalarOp combiner(ScatterMode mode, DataType type) {
  switch (mode) {
    case ScatterMode::Add: return type == DataType::Bool ? ScalarOp::Or : ScalarOp::Add;
    case ScatterMode::Mul: return type == DataType::Bool ? ScalarOp::And : ScalarOp::Mul;
    case ScatterMode::Max: return ScalarOp::Max;
    default: return ScalarOp::Min;
  }
}

void Gather::fields(FieldVisitor& visit) { visit("axis", axis); }

TensorTypes Gather::infer(Operands inputs, size_t) const {
  const Operand& x = inputs[0];
  const auto along = x.shape.begin() + static_cast<ptrdiff_t>(resolve_axis(axis, x.rank()));
  expect_indexable(*along, inputs[1]);
  Dims shape(x.shape.begin(), along);
  shape.insert(shape.end(), inputs[1].shape.begin(), inputs[1].shape.end());
  shape.insert(shape.end(), along + 1, x.shape.end());
  return {{x.type, std::move(shape)}};
}

void Gather::evaluate(Evaluation& call) const {
  if (call.output().elements() == 0) return;
  const Tensor& x = call.input(0);
  const size_t along = resolve_axis(axis, x.rank());
  std::vector<int64_t> positions = read_indices(call.input(1));
  for (int64_t& position : positions) position = resolve_index(position, x.shape()[along]);
  take_along_axis(x, along, positions, call.output());
}

void GatherElements::fields(FieldVisitor& visit) { visit("axis", axis); }

TensorTypes GatherElements::infer(Operands inputs, size_t) const {
  check_element_indices(inputs[0], inputs[1], axis);
  return {{inputs[0].type, inputs[1].shape}};
}

void GatherElements::evaluate(Evaluation& call) const {
  gather(call.input(0), pick_elements(call.input(0), call.input(1), axis), call.output());
}

void GatherND::fields(FieldVisitor& visit) { visit("batch_dims", batch_dims); }

TensorTypes GatherND::infer(Operands inputs, size_t) const {
  return {{inputs[0].type, tuple_slices_shape(inputs[0], inputs[1], batch_dims)}};
}

void GatherND::evaluate(Evaluation& call) const {
  if (call.output().elements() == 0) return;
  gather(call.input(0), pick_slices(call.input(0), call.input(1), batch_dims), call.output());
}

void ScatterElements::fields(FieldVisitor& visit) {
  visit("axis", axis);
  visit("mode", mode, ScatterMode::Min);
}

TensorTypes ScatterElements::infer(Operands inputs, size_t) const {
  check_element_indices(inputs[0], inputs[1], axis);
  check_updates(inputs[0], inputs[2], inputs[1].shape, mode);
  return {{inputs[0].type, inputs[0].shape}};
}

void ScatterElements::evaluate(Evaluation& call) const {
  scatter(call, pick_elements(call.input(0), call.input(1), axis), mode);
}

void ScatterND::fields(FieldVisitor& visit) { visit("mode", mode, ScatterMode::Min); }

TensorTypes ScatterND::infer(Operands inputs, size_t) const {
  check_updates(inputs[0], inputs[2], tuple_slices_shape(inputs[0], inputs[1], 0), mode);
  return {{inputs[0].type, inputs[0].shape}};
}

void ScatterND::evaluate(Evaluation& call) const {
  const bool nothing = call.input(2).elements() == 0;
  scatter(call, nothing ? GatheredRuns{} : pick_slices(call.input(0), call.input(1), 0), mode);
}

}  // namespace tickgraph::op
