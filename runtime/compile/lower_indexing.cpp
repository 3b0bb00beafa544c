#include <tickgraph/graph/ops/indexing.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/memory/convert.h>
#include <tickgraph/runtime/compile/guesses/slice_at.h>
#include <tickgraph/runtime/compile/lowering.h>

namespace tickgraph {
namespace {

/// The affine map that gives these values over a row-major box, if there is one.
std::optional<Affine> fit_affine(std::span<const int64_t> values, const Shape& box) {
  const Shape steps = box.strides();
  std::vector<int64_t> strides(box.size());
  for (size_t axis = 0; axis < box.size(); ++axis)
    strides[axis] = box[axis] > 1 ? values[steps[axis]] - values.front() : 0;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    int64_t expected = values.front();
    for (size_t axis = 0; axis < box.size(); ++axis) expected += i / steps[axis] % box[axis] * strides[axis];
    if (values[i] != expected) return std::nullopt;
  }
  return Affine{values.front(), to_dims(strides)};
}

/// The elements of constant indices that need no more memory than they have already, or none.
std::vector<int64_t> constant_indices(Emitter& emit, const View& indices) {
  if (!emit.is_constant(indices) || !std::ranges::all_of(indices.shape, &Dim::is_constant)) return {};
  const View dense = emit.dense(indices);
  return emit.is_constant(dense) ? to_integers(emit.constant_value(dense)) : std::vector<int64_t>{};
}

/// Gathering at evenly spaced positions that are all in range is a view.
View gather_as_view(const Lowering& node, size_t axis) {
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

/// The view with axes of size 1 added after its own, up to that rank.
View padded_to_rank(View view, size_t rank) {
  while (view.rank() < rank) view = with_axis(view, view.rank());
  return view;
}

ExprId offset_along(KernelBuilder& kernel, const View& indices, const View& x, size_t axis) {
  const ExprId position = kernel.position(indices, x.shape[axis]);
  return x.strides[axis].same(1) ? position
                                 : kernel.apply(ScalarOp::Mul, position, kernel.size(x.strides[axis]));
}

/// The offset in x that the tuples on the last axis of `indices` select, starting at `first_axis`.
ExprId tuple_offset(KernelBuilder& kernel, const View& indices, size_t rank, const View& x,
                    size_t first_axis) {
  ExprId sum = kNone;
  for (int64_t i = 0; i < indices.shape.back().pin(); ++i) {
    const ExprId term = offset_along(kernel, padded_to_rank(selected(indices, indices.rank() - 1, i), rank),
                                     x, first_axis + i);
    sum = sum == kNone ? term : kernel.apply(ScalarOp::Add, sum, term);
  }
  return sum;
}

/// Replaces `count` axes from `axis` on with `added` axes of size 1.
View replace_axes(View view, size_t axis, size_t count, size_t added) {
  for (size_t i = 0; i < count; ++i) view = selected(view, axis, 0);
  for (size_t i = 0; i < added; ++i) view = with_axis(view, axis);
  return view;
}

bool has_usable_indices(const Lowering& node) {
  return arithmetic_type(node.operands[1].type) != DataType::Undefined;
}

Views lower_gather(const Lowering& node) {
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

Views lower_slice_at(const Lowering& node) {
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

Views lower_gather_elements(const Lowering& node) {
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

Views lower_gather_nd(const Lowering& node) {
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

/// Where each constant tuple points in `x`, if all are in range and no two are equal.
std::vector<int64_t> distinct_offsets(const Lowering& node, const View& x) {
  const std::vector<int64_t> values = constant_indices(node.emit, node.inputs[1]);
  if (values.empty()) return {};
  const int64_t depth = node.inputs[1].shape.back().pin();
  const Shape sizes = pinned(std::span(x.shape).first(depth));
  const Shape strides = pinned(std::span(x.strides).first(depth));
  std::vector<int64_t> offsets(values.size() / depth);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t size = sizes[i % depth];
    if (values[i] < -size || values[i] >= size) return {};
    offsets[i / depth] += (values[i] < 0 ? values[i] + size : values[i]) * strides[i % depth];
  }
  std::vector<int64_t> sorted = offsets;
  std::ranges::sort(sorted);
  return std::ranges::adjacent_find(sorted) == sorted.end() ? offsets : std::vector<int64_t>{};
}

/// A kernel's points run in any order, so this needs updates that are known not to collide.
Views lower_scatter_nd(const Lowering& node) {
  if (!has_usable_indices(node) || node.attributes<op::ScatterND>().mode != op::ScatterMode::Replace)
    return {};
  const View& indices = node.inputs[1];
  const View& updates = node.inputs[2];
  const Dims tuples(indices.shape.begin(), indices.shape.end() - 1);
  const View result = node.emit.temporary(node.type(), node.shape());
  const std::vector<int64_t> offsets = distinct_offsets(node, result);
  if (offsets.empty() && product(tuples) != 1) return {};
  node.emit.mark_rewritten(result.buffer);
  node.emit.copy(node.inputs[0], result);

  View target = replace_axes(result, 0, indices.shape.back().pin(), tuples.size());
  KernelBuilder kernel(node.emit, updates.shape);
  ExprId offset = kNone;
  if (offsets.empty()) {
    offset = tuple_offset(kernel, indices, updates.rank(), result, 0);
  } else if (const std::optional<Affine> map = fit_affine(offsets, hints(tuples))) {
    target.offset = map->offset;
    std::ranges::copy(map->strides, target.strides.begin());
    std::ranges::copy(tuples, target.shape.begin());
  } else {
    offset =
        kernel.load(padded_to_rank(node.emit.constant(Tensor::of(hints(tuples), offsets)), updates.rank()));
  }
  kernel.store(target, kernel.load_bits(updates), offset);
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
      {op::ScatterND::kTraits.name, lower_scatter_nd},
  });
  return kRules;
}

}  // namespace tickgraph
