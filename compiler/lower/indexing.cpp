#include <tickgraph/compiler/lower/index_maps.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/graph/passes/speculation/slice_at.h>

namespace tickgraph {
namespace {

/// Gathering at evenly spaced positions that are all in range is a view.
View gather_as_view(const LoweringContext& node, size_t axis) {
  const View& x = node.inputs[0];
  const View& indices = node.inputs[1];
  const Dim& size = x.shape[axis];
  Affine map{0, Dims(indices.rank(), 0)};
  if (const Dims& symbolic = node.operands[1].symbolic; symbolic.size() == 1) {
    if (symbolic.front() < -size || symbolic.front() >= size) return {};
    map.offset = symbolic.front() < 0 ? symbolic.front() + size : symbolic.front();
  } else {
    const std::vector<int64_t> values = constant_indices(node.emit, indices);
    if (values.empty()) return {};
    const auto [lowest, highest] = std::ranges::minmax(values);
    if ((lowest < 0) != (highest < 0) || lowest < -size || highest >= size) return {};
    const std::optional<Affine> fit = fit_affine(values, hints(indices.shape));
    if (!fit) return {};
    map = {lowest < 0 ? fit->offset + size : fit->offset, fit->strides};
  }
  View view = selected(x, axis, map.offset);
  for (size_t i = 0; i < indices.rank(); ++i)
    view = with_axis(view, axis + i, indices.shape[i], map.strides[i] * x.strides[axis]);
  return view;
}

Views lower_gather(const LoweringContext& node) {
  const View& x = node.inputs[0];
  const View& indices = node.inputs[1];
  const size_t axis = resolve_axis(node.attributes<op::Gather>().axis, x.rank());
  if (!has_usable_indices(node)) return {};
  if (const View view = gather_as_view(node, axis)) return {view};

  const View result = node.emit.temporary(node.type(), node.shape());
  KernelBuilder kernel(node.emit, result.shape);
  const ExprId offset = offset_along(kernel, padded_to_rank(indices, result.rank() - axis), x, axis);
  kernel.store(result, kernel.load_bits(replace_axes(x, axis, 1, indices.rank()), offset));
  kernel.emit();
  return {result};
}

Views lower_slice_at(const LoweringContext& node) {
  if (!has_usable_indices(node)) return {};
  const auto& slice = node.attributes<op::SliceAt>();
  const View& x = node.inputs[0];
  const size_t axis = resolve_axis(slice.axis, x.rank());
  const View start = selected(node.emit.reshape(node.inputs[1], {slice.entries}), 0, slice.entry);
  const View first = sliced(x, axis, 0, slice.count);
  const View result = node.emit.temporary_like(node.type(), node.shape(), first);
  KernelBuilder kernel(node.emit, result.shape);
  const ExprId position = kernel.check_forwards(kernel.cast(kernel.load(start), DataType::Int64),
                                                x.shape[axis] - slice.count + 1);
  kernel.store(result,
               kernel.load_bits(first, kernel.apply(ScalarOp::Mul, position, kernel.size(x.strides[axis]))));
  kernel.emit();
  return {result};
}

Views lower_gather_elements(const LoweringContext& node) {
  if (!has_usable_indices(node)) return {};
  const View& x = node.inputs[0];
  const size_t axis = resolve_axis(node.attributes<op::GatherElements>().axis, x.rank());
  const View result = node.emit.temporary(node.type(), node.shape());
  View corner = sliced(x, axis, 0, 1, 0);
  corner.shape = result.shape;
  KernelBuilder kernel(node.emit, result.shape);
  kernel.store(result, kernel.load_bits(corner, offset_along(kernel, node.inputs[1], x, axis)));
  kernel.emit();
  return {result};
}

Views lower_gather_nd(const LoweringContext& node) {
  if (!has_usable_indices(node)) return {};
  const View& x = node.inputs[0];
  const View& indices = node.inputs[1];
  const auto batch = static_cast<size_t>(node.attributes<op::GatherND>().batch_dims);
  const View result = node.emit.temporary(node.type(), node.shape());
  KernelBuilder kernel(node.emit, result.shape);
  const ExprId offset = tuple_offset(kernel, indices, result.rank(), x, batch);
  kernel.store(
      result, kernel.load_bits(replace_axes(x, batch, indices.shape.back().pin(), indices.rank() - 1 - batch),
                               offset));
  kernel.emit();
  return {result};
}

}  // namespace

LoweringRules indexing_rules() {
  static constexpr auto kRules = std::to_array<LoweringRules::value_type>({
      {op::Gather::kTraits.name, lower_gather},
      {op::SliceAt::kTraits.name, lower_slice_at},
      {op::GatherElements::kTraits.name, lower_gather_elements},
      {op::GatherND::kTraits.name, lower_gather_nd},
  });
  return kRules;
}

}  // namespace tickgraph
