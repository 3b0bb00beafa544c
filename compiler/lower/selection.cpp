// Ops that keep some of their input, so that only the data tell how large the result is. It gets room for the
// most that it can hold, and a count that the later steps read.

#include <tickgraph/compiler/kernel_builder.h>
#include <tickgraph/compiler/lower/expansion.h>
#include <tickgraph/compiler/lower/lowering.h>
#include <tickgraph/graph/ops/layers/detection.h>
#include <tickgraph/graph/ops/math/ordering.h>

namespace tickgraph {
namespace {

/// Below this a count's hint would be 0 or 1, which much of the compiler treats apart.
constexpr int64_t kLeastCountCapacity = 3;

/// A count of rows of `width` Int64s, or nothing if that many cannot be reserved.
std::optional<Dim> reserve_rows(Emitter& emit, const Dim& capacity, int64_t width, View& scalar) {
  if (capacity < kLeastCountCapacity || capacity > kMaxCountedBytes / (width * 8)) return std::nullopt;
  scalar = emit.reported_scalar();
  return emit.program().symbols->add_count(capacity, scalar.buffer);
}

/// A permutation of the flat positions that has those with a flag first, in order.
View flagged_first(Emitter& emit, const View& flags) {
  using enum ScalarOp;
  const Dim& size = flags.shape.front();
  const View flagged_before = emit.temporary(DataType::Int32, flags.shape);
  emit_or_expand(emit, ScanStep{flags, flagged_before, Add, true});

  View positions = emit.temporary(DataType::Int64, flags.shape);
  KernelBuilder kernel(emit, flags.shape);
  const ExprId position = kernel.coordinate(0);
  const ExprId before = kernel.load(flagged_before);
  const ExprId from_the_end = kernel.cast(kernel.index({size - 1, {-1}}), DataType::Int32);
  // The flags are 0 or 1, so this has all its bits set where there is none.
  const ExprId unless_flagged = kernel.apply(Sub, kernel.load(flags), kernel.constant(DataType::Int32, 1));
  const ExprId place = kernel.apply(Add, before, kernel.apply(And, from_the_end, unless_flagged));
  kernel.store(sliced(positions, 0, 0, 1), position, kernel.cast(place, DataType::Int64));
  kernel.emit();
  return positions;
}

View lower_non_zero(Emitter& emit, const View& x) {
  if (x.rank() == 0 || arithmetic_type(emit.type_of(x)) == DataType::Undefined) return {};
  const auto rank = static_cast<int64_t>(x.rank());
  const Dim size = product(x.shape);
  View scalar;
  const std::optional<Dim> count = reserve_rows(emit, size, rank, scalar);
  if (!count) return {};

  const View flags = emit.temporary(DataType::Int32, x.shape);
  KernelBuilder test(emit, x.shape);
  test.store(flags, test.cast(test.load(x), DataType::Bool));
  test.emit();
  const View flat = emit.reshape(flags, {size});
  const View positions = flagged_first(emit, flat);
  KernelBuilder total(emit, {size}, {0});
  total.store(scalar, total.reduce(ScalarOp::Add, total.load(flat)));
  total.emit();

  if (rank == 1) return with_axis(sliced(positions, 0, 0, *count), 0);
  View result = emit.temporary(DataType::Int64, {rank, *count});
  KernelBuilder kernel(emit, {*count});
  ExprId rest = kernel.load(sliced(positions, 0, 0, *count));
  for (int64_t axis = rank - 1; axis > 0; --axis) {
    const ExprId extent = kernel.size(x.shape[axis]);
    kernel.store(selected(result, 0, axis), kernel.apply(ScalarOp::Rem, rest, extent));
    rest = kernel.apply(ScalarOp::Div, rest, extent);
  }
  kernel.store(selected(result, 0, 0), rest);
  kernel.emit();
  return result;
}

/// Each choice depends on those before it, so this stays with the host, but inside the program.
View lower_suppression(Emitter& emit, Operands operands, std::span<const View> inputs) {
  const Dims& scores = operands[1].shape;
  if (scores.size() != 3) return {};
  Dim per_class = scores[2];
  if (has(operands, 2) && operands[2].constant.elements() == 1)
    per_class = std::min(per_class, std::max(operands[2].dims().front(), Dim(0)));
  const Dim capacity = scores[0] * scores[1] * per_class;
  View scalar;
  const std::optional<Dim> count = reserve_rows(emit, capacity, 3, scalar);
  if (!count) return {};

  const View rows = emit.temporary(DataType::Int64, {capacity, 3});
  HostStep step{.node = emit.node(),
                .outputs = {rows, scalar},
                .reason = "each of its choices depends on those before"};
  for (const View& input : inputs) step.inputs.push_back(input ? emit.dense(input) : input);
  if (!emit.backend().takes_run_time_sizes(step) && !lengths_of(step).empty()) return {};
  emit.emit(std::move(step));
  return sliced(rows, 0, 0, *count);
}

}  // namespace

bool is_selection(const Op& op) { return op.is<op::NonZero>() || op.is<op::NonMaxSuppression>(); }

View lower_selection(Emitter& emit, const Op& op, Operands operands, std::span<const View> inputs) {
  return op.is<op::NonZero>() ? lower_non_zero(emit, inputs[0]) : lower_suppression(emit, operands, inputs);
}

}  // namespace tickgraph
