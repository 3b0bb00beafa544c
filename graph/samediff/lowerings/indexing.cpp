#include <tickgraph/graph/ops/math/cumulative.h>
#include <tickgraph/graph/ops/math/ordering.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/graph/samediff/lowerings/lowerings.h>

namespace tickgraph::samediff {
namespace {

/// Beyond any axis, in either direction.
constexpr int64_t kBeyond = 2 * kMaxElements;

Term where_true(Term mask) { return flattened(emit(op::NonZero{}, {flattened(mask)})); }

/// x with one first axis in place of those that `indices` has.
Term rows_like(Term x, Term indices) {
  return reshape(x, {extent(indices), slice(shape(x), 0, rank(indices), {kBeyond})});
}

Term slice_box(const Call& call) {
  const Term x = call.input(0);
  const size_t half = call.source().integers.size() / 2;
  const Term begin = call.has(2) ? call.sizes(1) : call.ints(call.integers(0, half));
  const Term size = call.has(2) ? call.sizes(2) : call.ints(call.integers(half, half));
  return emit(op::Slice{}, {x, begin, select(less(size, 0), shape(x), begin + size)});
}

Term strided_slice(const Call& call) {
  enum Mask : size_t { kOpenBegin, kEllipsis, kOpenEnd, kNewAxis, kShrink, kMasks };
  const size_t listed = call.integers_from(kMasks).size() / 3;
  const std::vector<int64_t> strides =
      call.has(3) ? call.fixed(3) : call.integers(kMasks + 2 * listed, listed);
  const Term begins = call.has(3) ? call.sizes(1) : call.ints(call.integers(kMasks, listed));
  const Term ends = call.has(3) ? call.sizes(2) : call.ints(call.integers(kMasks + listed, listed));
  const auto count = std::ssize(strides);
  if (strides.size() > 2 * kMaxRank) fail(ErrorCode::InvalidModel, "it slices ", count, " axes");
  const auto is = [&](Mask mask, int64_t position) { return (call.integer(mask, 0) >> position & 1) != 0; };
  int64_t ellipsis = 0;
  while (ellipsis < count && !is(kEllipsis, ellipsis)) ++ellipsis;

  Term x = call.input(0);
  std::vector<int64_t> shrunk;
  std::vector<int64_t> added;
  // Axes before the ellipsis count up from 0, and those after it down from -1.
  const auto walk = [&](int64_t position, int64_t step) {
    int64_t axis = std::min<int64_t>(step, 0);
    for (int64_t result_axis = axis; position != ellipsis; position += step) {
      const auto bound = [&](Term bounds) { return slice(bounds, 0, {position}, {position + 1}); };
      const int64_t far = strides[position] < 0 ? -kBeyond : kBeyond;
      if (is(kNewAxis, position)) {
        added.push_back(result_axis);
        result_axis += step;
        continue;
      }
      if (is(kShrink, position)) {
        x = gather(x, bound(begins), axis);
        shrunk.push_back(axis);
      } else {
        x = slice(x, axis, is(kOpenBegin, position) ? call.ints({-far}) : bound(begins),
                  is(kOpenEnd, position) ? call.ints({far}) : bound(ends), strides[position]);
        result_axis += step;
      }
      axis += step;
    }
  };
  walk(0, 1);
  if (ellipsis < count) walk(count - 1, -1);
  if (!shrunk.empty()) x = squeeze(x, shrunk);
  return added.empty() ? x : unsqueeze(x, added);
}

Term take(const Call& call) {
  return gather(call.input(0), call.has(1) ? call.indices(1) : call.ints(call.integers_from(1)),
                call.has(2) ? call.fixed_integer(2) : call.integer(0, 0));
}

Term take_points(const Call& call) { return emit(op::GatherND{}, {call.input(0), call.indices(1)}); }

template <op::ScatterMode mode>
Term put_points(const Call& call) {
  return emit(op::ScatterND{mode}, {call.input(0), call.indices(1), call.like(2, call.input(0))});
}

/// A condition with fewer axes picks whole rows. With no choices, it gives the coordinates of what is true.
Term choose(const Call& call) {
  if (!call.has(1)) return transpose(emit(op::NonZero{}, {call.input(0)}), {});
  const Term x = call.input(1);
  return select(aligned(truth(call.input(0)), x, 0), x, call.like(2, x));
}

Term one_hot(const Call& call) {
  const int64_t axis = call.integer(0, -1);
  const Term indices = unsqueeze(call.indices(0), {axis});
  const Term depth = call.has(1) ? call.sizes(1) : call.ints({call.integer(1)});
  const DataType type = call.output_type(DataType::Float32);
  const Term on = call.has(2) ? call.input(2) : call.number(call.real(0, 1), type);
  const Term off = call.has(3) ? call.like(3, on) : literal(call.real(1, 0), on);
  return select(equal(indices, aligned(iota(depth), indices, axis)), on, off);
}

Terms list_difference(const Call& call) {
  const Term x = flattened(call.input(0));
  const Term found =
      reduce(op::ReduceKind::Max, equal(unsqueeze(x, {1}), flattened(call.like(1, x))), {1}, false);
  const Term missing = where_true(~found);
  return {gather(x, missing), cast(missing, call.output_type(DataType::Int64, 1))};
}

Terms partition(const Call& call) {
  const Term numbers = call.indices(1);
  const Term rows = rows_like(call.input(0), numbers);
  Terms parts(call.output_count(0));
  for (size_t part = 0; part < parts.size(); ++part)
    parts[part] = gather(rows, where_true(equal(numbers, static_cast<double>(part))));
  return parts;
}

Term stitch(const Call& call) {
  const size_t count = call.input_count() / 2;
  const Term first = call.input(count);
  Terms places;
  Terms rows;
  for (size_t part = 0; part < count; ++part) {
    places.push_back(call.sizes(part));
    rows.push_back(rows_like(call.like(count + part, first), call.input(part)));
  }
  const Term place = concat(places, 0);
  const Term data = concat(rows, 0);
  const Term length = maximum(reduce(op::ReduceKind::Max, place, {0}), -1) + 1;
  return emit(op::ScatterND{},
              {expand(literal(0, data), {length, shape(data, 1)}), unsqueeze(place, {1}), data});
}

Term diagonal(const Call& call) {
  const Term x = call.input(0);
  const Term places = iota(minimum(dim(x, -2), dim(x, -1))) * (dim(x, -1) + 1);
  return gather(reshape(x, {shape(x, 0, -2), extent(x, -2)}), places, -1);
}

template <bool product>
Term cumulative(const Call& call) {
  const op::Cumulative running{product, call.integer(0, 0) != 0, call.integer(1, 0) != 0};
  const Term x = call.input(0);
  if (call.has(1)) return emit(running, {x, call.sizes(1)});
  if (call.has_integer(3)) fail(ErrorCode::Unsupported, "more than one axis");
  if (call.has_integer(2)) return emit(running, {x, call.ints({call.integer(2)})});
  return reshape(emit(running, {flattened(x), call.ints({0})}), shape(x));
}

Terms top_k(const Call& call) {
  const Terms best =
      emit(op::TopK{}, {call.input(0), call.has(1) ? call.sizes(1) : call.ints({call.integer(0, 1)})}, 2);
  return {best[0], cast(best[1], call.output_type(DataType::Int64, 1))};
}

constexpr ImportRule kIndexingLowerings[] = {
    {"cumprod", cumulative<true>},
    {"cumsum", cumulative<false>},
    {"dynamic_partition", partition},
    {"dynamic_stitch", stitch},
    {"gather", take},
    {"gather_nd", take_points},
    {"listdiff", list_difference},
    {"matrix_diag_part", diagonal},
    {"onehot", one_hot},
    {"scatter_nd_add", put_points<op::ScatterMode::Add>},
    {"scatter_nd_update", put_points<op::ScatterMode::Replace>},
    {"select", choose},
    {"slice", slice_box},
    {"strided_slice", strided_slice},
    {"top_k", top_k},
    {"Where", choose},
};

}  // namespace

ImportRules indexing_lowerings() { return kIndexingLowerings; }

}  // namespace tickgraph::samediff
