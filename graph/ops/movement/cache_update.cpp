#include <algorithm>

#include <tickgraph/graph/ops/movement/cache_update.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/graph/ops/strided.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::op {

void CacheUpdate::fields(FieldVisitor& visit) {
  visit("axis", axis);
  visit("circular", circular);
}

TensorTypes CacheUpdate::infer(Operands inputs, size_t /*outputs*/) const {
  const Operand& cache = inputs[0];
  const Operand& rows = inputs[1];
  const size_t along = resolve_axis(axis, cache.rank());
  if (along == 0)
    fail(ErrorCode::RunFailed, "the first axis of a cache is its batch, and cannot be written along");
  expect_type(rows, cache.type, "the update");
  if (rows.rank() != cache.rank())
    fail(ErrorCode::RunFailed, "expected the update to have the rank of the cache ", cache, ", got ", rows);
  Dims shape = cache.shape;
  shape[along] = rows.shape[along];
  expect_shape(rows, shape, "the update");

  shape[along] = cache.shape[along];
  if (has(inputs, kLength)) {
    expect_one_element(inputs[kLength], "the length");
    shape[along] = std::max(shape[along], inputs[kLength].dims().front());
  }
  if (rows.shape[along] > shape[along])
    fail(ErrorCode::RunFailed, "the update has ", rows.shape[along], " positions, and the cache only ",
         shape[along]);
  if (has(inputs, kStarts)) {
    expect_integer(inputs[kStarts], "the write positions");
    if (const Dim count = product(inputs[kStarts].shape); !count.same(1) && count != shape[0] && count != 1)
      fail(ErrorCode::RunFailed, "expected 1 or ", shape[0], " write positions, got ", inputs[kStarts]);
  }
  return {{cache.type, std::move(shape)}};
}

void CacheUpdate::evaluate(Evaluation& call) const {
  const Tensor& cache = call.input(0);
  const Tensor& rows = call.input(1);
  const Tensor& result = call.output();
  if (result.elements() == 0) return;
  const size_t along = resolve_axis(axis, cache.rank());
  const AroundAxis around(result.shape(), along);
  const int64_t kept = cache.shape()[along];
  const int64_t count = rows.shape()[along];
  const Tensor zeros = Tensor::zeros(cache.type(), {(around.size - kept) * around.inner});
  const std::vector<int64_t> starts =
      call.has(kStarts) ? to_integers(call.input(kStarts)) : std::vector<int64_t>{0};
  const int64_t runs_per_start = around.outer / std::ssize(starts);

  for (int64_t run = 0; run < around.outer; ++run) {
    const auto place = [&](int64_t position) { return (run * around.size + position) * around.inner; };
    copy_elements(cache, run * kept * around.inner, result, place(0), kept * around.inner);
    copy_elements(zeros, 0, result, place(kept), zeros.elements());
    int64_t position = starts[run / runs_per_start];
    if (circular) position = (position % around.size + around.size) % around.size;
    for (int64_t row = 0; row < count; ++row, ++position) {
      if (circular && position == around.size) position = 0;
      if (position < 0 || position >= around.size)
        fail(ErrorCode::RunFailed, "index ", position, " is out of range for an axis of size ", around.size);
      copy_elements(rows, (run * count + row) * around.inner, result, place(position), around.inner);
    }
  }
}

}  // namespace tickgraph::op
