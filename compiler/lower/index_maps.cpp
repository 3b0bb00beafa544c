#include <tickgraph/compiler/lower/index_maps.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph {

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

std::vector<int64_t> constant_indices(Emitter& emit, const View& indices) {
  if (!emit.is_constant(indices) || !std::ranges::all_of(indices.shape, &Dim::is_constant)) return {};
  const View dense = emit.dense(indices);
  return emit.is_constant(dense) ? to_integers(emit.constant_value(dense)) : std::vector<int64_t>{};
}

View padded_to_rank(View view, size_t rank) {
  while (view.rank() < rank) view = with_axis(view, view.rank());
  return view;
}

ExprId offset_along(KernelBuilder& kernel, const View& indices, const View& x, size_t axis, ExprId skip) {
  const ExprId position =
      kernel.check(kernel.cast(kernel.load(indices, skip), DataType::Int64), x.shape[axis]);
  return x.strides[axis].same(1) ? position
                                 : kernel.apply(ScalarOp::Mul, position, kernel.size(x.strides[axis]));
}

ExprId tuple_offset(KernelBuilder& kernel, const View& indices, size_t rank, const View& x, size_t first_axis,
                    ExprId skip) {
  ExprId sum = kNone;
  for (int64_t i = 0; i < indices.shape.back().pin(); ++i) {
    const ExprId term = offset_along(kernel, padded_to_rank(selected(indices, indices.rank() - 1, i), rank),
                                     x, first_axis + i, skip);
    sum = sum == kNone ? term : kernel.apply(ScalarOp::Add, sum, term);
  }
  return sum;
}

View replace_axes(View view, size_t axis, size_t count, size_t added) {
  for (size_t i = 0; i < count; ++i) view = selected(view, axis, 0);
  for (size_t i = 0; i < added; ++i) view = with_axis(view, axis);
  return view;
}

bool has_usable_indices(const LoweringContext& node) {
  return arithmetic_type(node.operands[1].type) != DataType::Undefined;
}

}  // namespace tickgraph
