#pragma once

#include <optional>

#include <tickgraph/program/program.h>

/// Views made from views. None of these moves data.
namespace tickgraph {

Dims row_major_strides(const Dims& shape);
/// A count is taken for more than 0, since the steps that depend on it do nothing if it is not.
bool is_empty(const Dims& shape);
/// Whether its elements are adjacent and in row-major order, for all sizes.
bool is_dense(const View& view);
/// Whether it shows one element everywhere.
bool is_uniform(const View& view);
/// Whether it shows the same constant elements at every size.
bool is_fixed(const Program& program, const View& view);
/// Whether a transposed convolution's weights make each input channel one cell of the window, as Col2Im's do.
bool is_unit_matrix(const Program& program, const View& weights);
bool same(const View& a, const View& b);

/// Axis i of the result is axis `order[i]` of the view.
View permuted(const View& view, std::span<const size_t> order);
/// Moves one axis to another place, keeping the order of the rest.
View moved_axis(const View& view, size_t from, size_t to);
/// NumPy's broadcasting, to a shape that the view is known to fit. Axes of size 1 get stride 0.
View broadcast(const View& view, const Dims& shape);
View sliced(View view, size_t axis, const Dim& start, const Dim& count, int64_t step = 1);
/// One position of an axis, without that axis.
View selected(View view, size_t axis, const Dim& position);
/// With a new axis before `axis`.
View with_axis(View view, size_t axis, const Dim& size = 1, const Dim& stride = 0);
/// Cuts an axis into `outer` runs of `inner`, which multiply to its size.
View split_axis(View view, size_t axis, const Dim& outer, const Dim& inner);
/// The same elements in row-major order under another shape, if strides can express that.
std::optional<View> reshaped(const View& view, const Dims& shape);

/// The axes from the slowest-moving to the fastest. Those that do not move keep their places.
std::vector<size_t> memory_order(const View& view);

}  // namespace tickgraph
