#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/graph/ops/strided.h>
#include <tickgraph/graph/passes/speculation/slice_at.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::op {

TensorTypes SliceAt::infer(Operands inputs, size_t) const {
  expect_integer(inputs[1], "the starts");
  equal_size(product(inputs[1].shape), entries, "the starts and their axes");
  Dims shape = inputs[0].shape;
  Dim& size = shape[resolve_axis(axis, shape.size())];
  if (size < count) fail(ErrorCode::RunFailed, "cannot take ", count, " of ", size, " positions");
  // No step would run for an empty result, so nothing would check where it starts.
  if (product(shape) == 0) fail(ErrorCode::RunFailed, "cannot check a slice of nothing");
  size = count;
  return {{inputs[0].type, std::move(shape)}};
}

void SliceAt::evaluate(Evaluation& call) const {
  const Tensor& x = call.input(0);
  const size_t along = resolve_axis(axis, x.rank());
  const int64_t start = read_integer(call.input(1), entry);
  if (start < 0 || start > x.shape()[along] - count) fail(ErrorCode::RunFailed, "cannot start at ", start);
  const Shape strides = x.shape().strides();
  copy_strided({x, start * strides[along], strides}, call.output());
}

}  // namespace tickgraph::op
