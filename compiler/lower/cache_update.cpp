#include <tickgraph/compiler/kernel_builder.h>
#include <tickgraph/compiler/lower/index_maps.h>
#include <tickgraph/compiler/lower/lowering.h>
#include <tickgraph/graph/ops/movement/cache_update.h>
#include <tickgraph/graph/ops/shape_rules.h>

namespace tickgraph {
namespace {

/// The cache at the length of the result, in memory that may be written.
View extended_cache(const LoweringContext& node, size_t axis) {
  Emitter& emit = node.emit;
  const View& cache = node.inputs[0];
  const Dim& kept = cache.shape[axis];
  const View result =
      node.in_place ? sliced(cache, axis, 0, node.shape()[axis]) : emit.temporary(node.type(), node.shape());
  emit.mark_rewritten(result.buffer);
  if (!node.in_place) emit.copy(cache, sliced(result, axis, 0, kept));
  emit.copy(emit.constant(Tensor::zeros(node.type(), {})),
            sliced(result, axis, kept, result.shape[axis] - kept));
  return result;
}

Views lower_cache_update(const LoweringContext& node) {
  if (!node.is_arithmetic()) return {};
  const auto& update = node.attributes<op::CacheUpdate>();
  const size_t axis = resolve_axis(update.axis, node.shape().size());
  const View result = extended_cache(node, axis);
  const View& rows = node.inputs[1];
  if (is_empty(rows.shape)) return {result};

  View starts = node.input(op::CacheUpdate::kStarts);
  if (!starts) {
    node.emit.copy(rows, sliced(result, axis, 0, rows.shape[axis]));
    return {result};
  }
  starts = padded_to_rank(node.emit.reshape(starts, {product(starts.shape)}), rows.rank());
  KernelBuilder kernel(node.emit, rows.shape);
  const ExprId size = kernel.size(result.shape[axis]);
  ExprId wanted = kernel.cast(kernel.load(starts), DataType::Int64);
  if (update.circular) wanted = kernel.apply(ScalarOp::Mod, wanted, size);
  wanted = kernel.apply(ScalarOp::Add, wanted, kernel.coordinate(axis));
  const ExprId position = update.circular ? kernel.apply(ScalarOp::Mod, wanted, size)
                                          : kernel.check_forwards(wanted, result.shape[axis]);
  const ExprId offset = kernel.apply(ScalarOp::Mul, position, kernel.size(result.strides[axis]));
  const View target = sliced(result, axis, 0, 1);
  ExprId value = kernel.load(rows);
  // A device goes on after a failed check, at position 0. That must leave the caller's cache as it was.
  if (node.in_place && node.is_discrete_device && !update.circular) {
    value = kernel.apply(ScalarOp::Select, kernel.apply(ScalarOp::Equal, position, wanted), value,
                         kernel.load(target, offset));
  }
  kernel.store(target, value, offset);
  kernel.emit();
  return {result};
}

}  // namespace

LoweringRules cache_rules() {
  static constexpr auto kRules =
      std::to_array<LoweringRules::value_type>({{op::CacheUpdate::kTraits.name, lower_cache_update}});
  return kRules;
}

}  // namespace tickgraph
