#pragma once

#include <tickgraph/compiler/lower/lowering.h>

/// What the rules for gathers and scatters share. The indices are a node's second input.
namespace tickgraph {

bool has_usable_indices(const LoweringContext& node);
/// The elements of constant indices that need no more memory than they have already, or none.
std::vector<int64_t> constant_indices(Emitter& emit, const View& indices);
/// The affine map that gives these values over a row-major box, if there is one.
std::optional<Affine> fit_affine(std::span<const int64_t> values, const Shape& box);

/// The view with axes of size 1 added after its own, up to that rank.
View padded_to_rank(View view, size_t rank);
/// Replaces `count` axes from `axis` on with `added` axes of size 1.
View replace_axes(View view, size_t axis, size_t count, size_t added);

/// The checked offset in x of the position on `axis` that `indices` names, `skip` elements further on.
ExprId offset_along(KernelBuilder& kernel, const View& indices, const View& x, size_t axis,
                    ExprId skip = kNone);
/// The same for the tuples on the last axis of `indices`, which start at `first_axis`.
ExprId tuple_offset(KernelBuilder& kernel, const View& indices, size_t rank, const View& x, size_t first_axis,
                    ExprId skip = kNone);

}  // namespace tickgraph
