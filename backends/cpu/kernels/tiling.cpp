#include <tickgraph/backends/cpu/kernels/idioms.h>
#include <tickgraph/backends/cpu/kernels/tiling.h>

namespace tickgraph::cpu {
namespace {

using Axes = std::vector<AxisGroup::Axis>;

constexpr int64_t kTilePoints = 2048;
/// A longer reduction takes several tiles, and several passes over them.
constexpr int64_t kLongestReduction = 8192;
/// Rows shorter than this waste most of a vector, so several axes are laid end to end instead.
constexpr int64_t kShortestRow = 8;
/// The width of a tile that is read down its columns, and of one that cannot reach their ends anyway.
constexpr int64_t kNarrowColumns = 64;
constexpr int64_t kWideColumns = 256;
/// Chunks are a multiple of the widest vector where they can be.
constexpr int64_t kChunkMultiple = 16;

int64_t points_of(const Axes& axes) {
  int64_t points = 1;
  for (const auto& axis : axes) points *= axis.extent;
  return points;
}

/// How many loads walk adjacent elements along `axis`, and also move along `other`.
int adjacent_loads(const Kernel& kernel, const Sizes& sizes, size_t axis, size_t other) {
  return static_cast<int>(std::ranges::count_if(kernel.exprs, [&](const Expr& expr) {
    return expr.kind == ExprKind::Load && sizes(expr.at.strides[axis]) == 1 &&
           sizes(expr.at.strides[other]) != 0;
  }));
}

/// Whether a gather's offsets differ along `along`, and are the same all along `across` but for where they
/// start.
bool shares_offsets(const Kernel& kernel, const Sizes& sizes, size_t along, size_t across) {
  std::vector<Spread> spreads;
  for (const Expr& expr : kernel.exprs) {
    if (expr.kind == ExprKind::Load && expr.args[0] != kNone) {
      const Expr& offset = kernel.exprs[expr.args[0]];
      const bool adds_row_starts = applies(offset, ScalarOp::Add) && spreads[offset.args[0]] == kByRow;
      if (spreads[adds_row_starts ? offset.args[1] : expr.args[0]] == kByColumn) return true;
    }
    Spread spread = kUniform;
    if (!expr.at.strides.empty())
      spread = (sizes(expr.at.strides[along]) != 0 ? kByColumn : kUniform) |
               (sizes(expr.at.strides[across]) != 0 ? kByRow : kUniform);
    for (const ExprId arg : expr.args) spread |= arg != kNone ? spreads[arg] : kUniform;
    spreads.push_back(spread);
  }
  return false;
}

Tiling tile_map(const Kernel& kernel, const Sizes& sizes, Axes axes) {
  if (axes.empty()) return {};
  const AxisGroup::Axis last = axes.back();
  // A tile takes as much of the cache for any type, and a table of offsets takes some too.
  int64_t widest = last.extent < kShortestRow ? sizeof(int64_t) : 1;
  for (const Expr& expr : kernel.exprs) widest = std::max<int64_t>(widest, element_size(expr.type));
  const int64_t points = kTilePoints * int64_t{sizeof(float)} / widest;
  // The offsets are then worked out once for several rows.
  const auto gathers_from_rows = [&](const AxisGroup::Axis& across) {
    return shares_offsets(kernel, sizes, last.index, across.index);
  };
  const bool only_gathers = kernel.exprs.back().kind == ExprKind::Load &&
                            element_size(kernel.exprs.back().type) == sizeof(float) && axes.size() > 1 &&
                            axes.end()[-2].extent >= kNarrowColumns && gathers_from_rows(axes.end()[-2]);
  if (last.extent < kShortestRow && !only_gathers) {
    // The fewer axes a row takes, the simpler the pattern in which it reads, which all the rows then share.
    Axes row;
    const auto is_enough = [&] {
      return points_of(row) >= (gathers_from_rows(axes.back()) ? kShortestRow : kNarrowColumns);
    };
    for (; !axes.empty() && !is_enough(); axes.pop_back()) row.insert(row.begin(), axes.back());
    AxisGroup columns(std::move(row), points);
    return {AxisGroup(std::move(axes), points / columns.points()), columns};
  }

  axes.pop_back();
  const auto transposed = std::ranges::find_if(axes, [&](const auto& axis) {
    const bool fills_tile = axis.extent >= 4 || last.extent >= kWideColumns;
    return fills_tile && adjacent_loads(kernel, sizes, axis.index, last.index) > 0;
  });
  const bool transposes = transposed != axes.end();
  if (transposes) std::rotate(transposed, transposed + 1, axes.end());
  const bool needs_rows = transposes || (!axes.empty() && gathers_from_rows(axes.back()));
  const int64_t width =
      needs_rows ? std::max(transposes ? kNarrowColumns : kWideColumns, kTilePoints / axes.back().extent)
                 : points;
  AxisGroup columns({last}, width);
  return {AxisGroup(std::move(axes), (needs_rows ? kTilePoints : points) / columns.points(),
                    needs_rows ? 1 : SIZE_MAX),
          columns};
}

Tiling tile_pairwise(const Pairwise& pairwise, Axes outer, int64_t depth) {
  if (pairwise.is_transposed) std::swap(outer.back(), outer.end()[-2]);
  const AxisGroup::Axis last = outer.back();
  outer.pop_back();
  // Each tile lays its columns' vectors out afresh, which many rows must repay.
  AxisGroup columns({last}, kNarrowColumns);
  return {AxisGroup(std::move(outer), 2 * kTilePoints / columns.points(), 1), columns, kUniform, pairwise,
          depth};
}

int64_t count_reductions(const Kernel& kernel) {
  return std::ranges::count(kernel.exprs, ExprKind::Reduce, &Expr::kind);
}

bool reduces_down_columns(const Kernel& kernel, const Sizes& sizes, const Axes& outer, const Axes& inner) {
  if (outer.empty()) return false;
  // Each reduction along a row must combine the lanes of a vector, whereas one transposition serves them all.
  if (points_of(inner) < kShortestRow * (count_reductions(kernel) > 1 ? 4 : 1))
    return points_of(outer) > points_of(inner);
  const size_t across = outer.back().index;
  const size_t along = inner.back().index;
  // A few columns leave most of each vector empty. Gathering each of them is quicker, unless the kernel is a
  // plain reduction or must scatter them again.
  const bool is_too_narrow = points_of(outer) < kShortestRow && count_reductions(kernel) > 1 &&
                             std::ranges::all_of(kernel.stores, [&](const Store& store) {
                               return sizes(store.at.strides[along]) == 0;
                             });
  return outer.back().extent >= 4 && !is_too_narrow &&
         adjacent_loads(kernel, sizes, across, along) > adjacent_loads(kernel, sizes, along, across);
}

Tiling tile_reduction(const Kernel& kernel, const Sizes& sizes, Axes outer, Axes inner) {
  const int64_t length = points_of(inner);
  if (reduces_down_columns(kernel, sizes, outer, inner)) {
    // A plain reduction does better with a few columns where they lie than with more that it must gather.
    const bool is_plain = kernel.exprs[1].kind == ExprKind::Reduce && count_reductions(kernel) == 1 &&
                          length >= kNarrowColumns &&
                          adjacent_loads(kernel, sizes, outer.back().index, inner.back().index) > 0;
    const size_t max_axes = outer.back().extent >= kShortestRow || is_plain ? 1 : SIZE_MAX;
    const bool fits = length * std::min(kNarrowColumns, points_of(outer)) <= 2 * kTilePoints;
    AxisGroup columns(std::move(outer), fits ? std::max(kNarrowColumns, kTilePoints / length) : kWideColumns,
                      max_axes);
    return {AxisGroup(std::move(inner), fits ? length : kTilePoints / columns.points()), columns, kByRow};
  }
  // Axes that were not merged lie apart in memory, so laying long ones end to end would only need a table.
  // Shorter ones do if several rows fill the tile, and no later reduction must go over the tiles again.
  const int64_t run = inner.back().extent;
  const bool fills_tile =
      run >= 2 * kChunkMultiple && run * points_of(outer) >= kWideColumns && count_reductions(kernel) == 1;
  const size_t max_axes = run >= kWideColumns || fills_tile ? 1 : SIZE_MAX;
  AxisGroup columns(std::move(inner), length <= kLongestReduction ? length : kTilePoints, max_axes);
  return {AxisGroup(std::move(outer), kTilePoints / columns.points()), columns, kByColumn};
}

}  // namespace

AxisGroup::AxisGroup(std::vector<Axis> axes, int64_t limit, size_t max_axes) : axes_(std::move(axes)) {
  for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
    const bool open = tiles_ == 1 && static_cast<size_t>(axis - axes_.rbegin()) < max_axes;
    const int64_t room = open ? std::max<int64_t>(1, limit / points_) : 1;
    axis->chunk = std::min(axis->extent, room);
    if (room < axis->extent && room > kChunkMultiple) axis->chunk -= room % kChunkMultiple;
    axis->tiles = divide_up(axis->extent, axis->chunk);
    points_ *= axis->chunk;
    tiles_ *= axis->tiles;
  }
}

bool AxisGroup::ragged() const {
  return std::ranges::any_of(axes_, [](const Axis& axis) { return axis.extent % axis.chunk != 0; });
}

std::optional<int64_t> AxisGroup::stride(const int64_t* strides) const {
  if (points_ == 1) return 0;
  const int64_t step = strides[axes_.back().index];
  int64_t expected = step;
  for (auto axis = axes_.rbegin(); axis != axes_.rend() && axis->chunk > 1; ++axis) {
    if (strides[axis->index] != expected) return std::nullopt;
    expected *= axis->chunk;
  }
  return step;
}

std::vector<int64_t> AxisGroup::offsets(const int64_t* strides) const {
  std::vector<int64_t> offsets(points_);
  int64_t filled = 1;
  for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
    const int64_t stride = strides[axis->index];
    for (int64_t point = filled; point < filled * axis->chunk; ++point)
      offsets[point] = offsets[point - filled] + stride;
    filled *= axis->chunk;
  }
  return offsets;
}

Tiling choose_tiling(const Kernel& kernel, const Sizes& sizes) {
  Axes outer;
  Axes inner;
  for (size_t axis = 0; axis < kernel.extents.size(); ++axis) {
    const int64_t extent = sizes(kernel.extents[axis]);
    if (extent > 1) (axis < kernel.outer_rank() ? outer : inner).push_back({axis, extent});
  }
  if (inner.empty()) return tile_map(kernel, sizes, std::move(outer));
  if (const std::optional<Pairwise> pairwise = find_pairwise(kernel, sizes))
    return tile_pairwise(*pairwise, std::move(outer), points_of(inner));
  return tile_reduction(kernel, sizes, std::move(outer), std::move(inner));
}

}  // namespace tickgraph::cpu
