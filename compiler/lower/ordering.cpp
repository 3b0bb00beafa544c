#include <utility>

#include <tickgraph/compiler/kernel_builder.h>
#include <tickgraph/compiler/lower/expansion.h>
#include <tickgraph/compiler/lower/lowering.h>
#include <tickgraph/graph/ops/math/cumulative.h>
#include <tickgraph/graph/ops/math/ordering.h>
#include <tickgraph/graph/ops/shape_rules.h>

namespace tickgraph {
namespace {

Views lower_top_k(const LoweringContext& node) {
  const auto& top = node.attributes<op::TopK>();
  const View& x = node.inputs[0];
  const size_t axis = resolve_axis(top.axis, x.rank());
  if (!node.is_arithmetic() || node.type() == DataType::Bool || x.shape[axis] >= INT32_MAX / 2) return {};

  Emitter& emit = node.emit;
  const DataType type = arithmetic_type(node.type());
  const View values = emit.temporary(type, node.shape());
  const View positions = emit.temporary(DataType::Int64, node.shape());
  const auto along = [&](const View& view) { return moved_axis(view, axis, view.rank() - 1); };
  emit_or_expand(emit,
                 TopKStep{along(emit_cast(emit, x, type)), along(values), along(positions), top.largest});
  Views results{emit_cast(emit, values, node.type()), positions};
  results.resize(node.outputs.size());
  return results;
}

/// Whether the step adds up only a few slices, which a CPU's vectors can run along.
bool has_few_slices(const ScanStep& step) {
  constexpr int64_t kMostSlices = 6;
  const Dim& length = step.x.shape.back();
  return length.is_constant() && length <= kMostSlices &&
         (length.same(1) || std::abs(step.x.strides.back().hint()) >= 2);
}

/// One kernel that takes the slices in turn.
void scan_unrolled(Emitter& emit, const ScanStep& step) {
  const size_t axis = step.x.rank() - 1;
  KernelBuilder kernel(emit, selected(step.x, axis, 0).shape);
  ExprId total = kernel.constant(emit.type_of(step.x), step.function == ScalarOp::Mul ? 1 : 0);
  for (int64_t i = 0; i < step.x.shape.back().hint(); ++i) {
    const ExprId term = kernel.load(selected(step.x, axis, i));
    const ExprId before = std::exchange(total, i == 0 ? term : kernel.apply(step.function, total, term));
    kernel.store(selected(step.out, axis, i), step.exclusive ? before : total);
  }
  kernel.emit();
}

Views lower_cumulative(const LoweringContext& node) {
  const Operand& named_axis = node.operands[1];
  if (!node.is_arithmetic() || node.type() == DataType::Bool || !named_axis.constant.defined()) return {};
  const auto& running = node.attributes<op::Cumulative>();
  if (running.logarithmic) return {};
  const size_t axis = resolve_axis(named_axis.integers().front(), node.shape().size());

  Emitter& emit = node.emit;
  const DataType type = arithmetic_type(node.type());
  const View totals = emit.temporary(type, node.shape());
  const View x = emit_cast(emit, node.inputs[0], type);
  // The later axes become one if they can, so that more totals advance side by side.
  Dims shape = x.shape;
  if (axis + 2 < x.rank() && is_dense(x)) {
    shape.resize(axis + 1);
    shape.push_back(product(std::span(x.shape).subspan(axis + 1)));
  }
  const auto along = [&](View view) {
    if (shape.size() < view.rank()) view = emit.reshape(view, shape);
    const Dim& size = view.shape[axis];
    return moved_axis(running.reverse ? sliced(view, axis, size - 1, size, -1) : view, axis, view.rank() - 1);
  };
  const ScanStep step{along(x), along(totals), running.product ? ScalarOp::Mul : ScalarOp::Add,
                      running.exclusive};
  if (!node.is_discrete_device && has_few_slices(step)) {
    scan_unrolled(emit, step);
  } else {
    emit_or_expand(emit, step);
  }
  return {emit_cast(emit, totals, node.type())};
}

}  // namespace

LoweringRules ordering_rules() {
  static constexpr auto kRules = std::to_array<LoweringRules::value_type>({
      {op::TopK::kTraits.name, lower_top_k},
      {op::Cumulative::kTraits.name, lower_cumulative},
  });
  return kRules;
}

}  // namespace tickgraph
