#include <algorithm>
#include <cstdlib>
#include <numeric>

#include <tickgraph/memory/convert.h>
#include <tickgraph/program/view.h>

namespace tickgraph {
namespace {

bool moves_along(const View& view, size_t axis) {
  return !view.shape[axis].same(1) && !view.strides[axis].same(0);
}

}  // namespace

Dims row_major_strides(const Dims& shape) {
  Dims strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

bool is_empty(const Dims& shape) {
  return std::ranges::any_of(shape, [](const Dim& size) { return !size.is_counted() && size == 0; });
}

bool is_dense(const View& view) {
  Dim expected = 1;
  for (size_t axis = view.rank(); axis-- > 0;) {
    if (!view.shape[axis].same(1) && !view.strides[axis].same(expected)) return false;
    expected *= view.shape[axis];
  }
  return true;
}

bool is_uniform(const View& view) {
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    if (moves_along(view, axis)) return false;
  }
  return true;
}

bool is_fixed(const Program& program, const View& view) {
  return program.is_constant(view) && view.offset.is_constant() &&
         std::ranges::all_of(view.shape, &Dim::is_constant) &&
         std::ranges::all_of(view.strides, &Dim::is_constant);
}

bool is_unit_matrix(const Program& program, const View& weights) {
  if (!is_fixed(program, weights) || !is_dense(weights)) return false;
  const int64_t cells = weights.shape[0].hint();
  if (!weights.shape[1].same(1) || !product(std::span(weights.shape).subspan(2)).same(cells)) return false;
  const std::vector<double> values = to_reals(program.buffers[weights.buffer].constant);
  for (int64_t i = 0; i < cells * cells; ++i)
    if (values[weights.offset.hint() + i] != (i % (cells + 1) == 0 ? 1 : 0)) return false;
  return true;
}

bool same(const View& a, const View& b) {
  return a.buffer == b.buffer && a.offset.same(b.offset) && same(a.shape, b.shape) &&
         same(broadcast(a, a.shape).strides, broadcast(b, b.shape).strides);
}

View permuted(const View& view, std::span<const size_t> order) {
  View result{view.buffer, view.offset};
  for (const size_t axis : order) {
    result.shape.push_back(view.shape[axis]);
    result.strides.push_back(view.strides[axis]);
  }
  return result;
}

View moved_axis(const View& view, size_t from, size_t to) {
  return with_axis(selected(view, from, 0), to, view.shape[from], view.strides[from]);
}

View broadcast(const View& view, const Dims& shape) {
  View result{view.buffer, view.offset, shape, Dims(shape.size(), 0)};
  const size_t added = shape.size() - view.rank();
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis].is_counted() || view.shape[axis] != 1)
      result.strides[added + axis] = view.strides[axis];
  }
  return result;
}

View sliced(View view, size_t axis, const Dim& start, const Dim& count, int64_t step) {
  view.offset += start * view.strides[axis];
  view.shape[axis] = count;
  view.strides[axis] *= step;
  return view;
}

View selected(View view, size_t axis, const Dim& position) {
  view.offset += position * view.strides[axis];
  view.shape.erase(view.shape.begin() + axis);
  view.strides.erase(view.strides.begin() + axis);
  return view;
}

View with_axis(View view, size_t axis, const Dim& size, const Dim& stride) {
  view.shape.insert(view.shape.begin() + axis, size);
  view.strides.insert(view.strides.begin() + axis, stride);
  return view;
}

View split_axis(View view, size_t axis, const Dim& outer, const Dim& inner) {
  const Dim outer_stride = view.strides[axis] * inner;
  view.shape[axis] = inner;
  return with_axis(std::move(view), axis, outer, outer_stride);
}

std::optional<View> reshaped(const View& view, const Dims& shape) {
  View result{view.buffer, view.offset, shape, row_major_strides(shape)};
  if (is_dense(view)) return result;

  // From the fastest axis up, each run of old axes that steps evenly is divided among new axes.
  size_t next = shape.size();
  for (size_t axis = view.rank(); axis-- > 0;) {
    if (view.shape[axis].same(1)) continue;
    const Dim stride = view.strides[axis];
    Dim run = view.shape[axis];
    while (axis > 0 && (view.shape[axis - 1].same(1) || view.strides[axis - 1].same(stride * run)))
      run *= view.shape[--axis];
    Dim covered = 1;
    while (next > 0 && covered.hint() < run.hint()) {
      result.strides[--next] = stride * covered;
      covered *= shape[next];
    }
    if (covered.hint() != run.hint() || covered != run) return std::nullopt;
  }
  return result;
}

std::vector<size_t> memory_order(const View& view) {
  std::vector<size_t> order(view.rank());
  std::iota(order.begin(), order.end(), 0);
  std::vector<size_t> places;
  std::ranges::copy_if(order, std::back_inserter(places),
                       [&](size_t axis) { return moves_along(view, axis); });
  std::vector<size_t> moving = places;
  std::ranges::stable_sort(moving, std::greater(),
                           [&](size_t axis) { return std::abs(view.strides[axis].hint()); });
  for (size_t i = 0; i < places.size(); ++i) order[places[i]] = moving[i];
  return order;
}

}  // namespace tickgraph
