#include <utility>

#include <tickgraph/compiler/lower/encodings.h>
#include <tickgraph/compiler/lower/expansion.h>
#include <tickgraph/compiler/lower/lowering.h>
#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/graph/ops/shape_rules.h>

namespace tickgraph {
namespace {

/// The view as matrices with adjacent rows or columns that do not overlap, copied if it must be.
View as_matrices(Emitter& emit, View view) {
  const size_t row = view.rank() - 2;
  const size_t column = view.rank() - 1;
  const auto fits = [&](size_t along, size_t across) {
    if (!view.shape[along].same(1) && !view.strides[along].same(1)) return false;
    if (!view.shape[across].same(1) && view.strides[across] < view.shape[along]) return false;
    view.strides[along] = 1;
    if (view.shape[across].same(1)) view.strides[across] = view.shape[along];
    return true;
  };
  const bool forwards = std::ranges::none_of(view.strides, [](const Dim& stride) { return stride < 0; });
  if (forwards && (fits(column, row) || fits(row, column))) return view;
  view = emit.dense(view);
  view.strides = row_major_strides(view.shape);
  return view;
}

/// Whether it multiplies so many tiny matrices that a CPU's vectors are better laid across the batch.
bool is_batch_of_tiny_matrices(const LoweringContext& node, const MatMulStep& step) {
  constexpr int64_t kLeastBatch = 64;
  constexpr int64_t kMostProducts = 128;
  const Dims sizes{step.a.shape.end()[-2], step.a.shape.back(), step.b.shape.back()};
  const auto is_tiny = [](const Dim& size) { return size.is_constant() && size < 8; };
  return !node.is_discrete_device && node.op.is<op::MatMul>() && std::ranges::all_of(sizes, is_tiny) &&
         product(sizes) <= kMostProducts &&
         product(std::span(step.out.shape).first(step.out.rank() - 2)).hint() >= kLeastBatch;
}

Views lower_matmul(const LoweringContext& node) {
  if (!node.is_arithmetic() || node.type() == DataType::Bool) return {};
  View a = node.input(0);
  View b = node.input(1);
  if (a.rank() == 1) a = with_axis(a, 0);
  if (b.rank() == 1) b = with_axis(b, 1);
  const Dims batch =
      broadcast_shapes({a.shape.begin(), a.shape.end() - 2}, {b.shape.begin(), b.shape.end() - 2});
  const auto over_batch = [&](const View& matrices) {
    Dims shape = batch;
    shape.insert(shape.end(), matrices.shape.end() - 2, matrices.shape.end());
    return broadcast(matrices, shape);
  };
  a = over_batch(a);
  b = over_batch(b);

  // With one b for the whole batch, the batch is just more rows.
  const bool one_b =
      std::all_of(b.strides.begin(), b.strides.end() - 2, [](const Dim& stride) { return stride.same(0); });
  if (one_b && (!node.input(2) || is_uniform(node.input(2)))) {
    a = node.emit.reshape(a, {product(batch) * a.shape[batch.size()], a.shape.back()});
    while (b.rank() > 2) b = selected(b, 0, 0);
  }
  MatMulStep step = plan_matmul(node.emit, a, b, node.type());
  if (is_batch_of_tiny_matrices(node, step)) {
    expand(node.emit, step);
    return {node.emit.reshape(step.out, node.shape())};
  }
  const Dim& columns = b.shape.back();
  if (node.input(2)) step.a_zero = per_line(node.emit, node.input(2), a.shape[a.rank() - 2]);
  if (node.input(3)) step.b_zero = per_line(node.emit, node.input(3), columns);
  if ((node.input(2) && !step.a_zero) || (node.input(3) && !step.b_zero)) return {};
  if (const View scale = node.input(op::QuantizedMatMul::kScale)) {
    step.requantization.factor = per_line(node.emit, node.emit.dense(scale), columns);
    if (!step.requantization.factor) return {};
  }
  const bool is_quantized = node.op.is<op::QuantizedMatMul>();
  const View result = is_quantized ? emit_quantized(node.emit, step) : emit_plain(node.emit, step);
  return {emit_cast(node.emit, node.emit.reshape(result, node.shape()), node.type())};
}

}  // namespace

MatMulStep plan_matmul(Emitter& emit, View a, View b, DataType result_type) {
  for (size_t axis = a.rank() - 2; axis-- > 0;) {
    if (!a.shape[axis].same(1)) continue;
    a = selected(a, axis, 0);
    b = selected(b, axis, 0);
  }
  Dims shape = a.shape;
  shape.back() = b.shape.back();
  // The two are equal by a guard; with one spelling a kernel can drop or merge the axis.
  a.shape.back() = b.shape[b.rank() - 2] =
      a.shape.back().is_constant() ? a.shape.back() : b.shape[b.rank() - 2];
  return {as_matrices(emit, std::move(a)), as_matrices(emit, std::move(b)),
          emit.temporary(result_type, shape)};
}

LoweringRules matmul_rules() {
  static constexpr auto kRules = std::to_array<LoweringRules::value_type>({
      {op::MatMul::kTraits.name, lower_matmul},
      {op::QuantizedMatMul::kTraits.name, lower_matmul},
  });
  return kRules;
}

}  // namespace tickgraph
