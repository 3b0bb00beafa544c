#include <algorithm>
#include <bit>
#include <cmath>

#include <tickgraph/backends/gpu/mapping.h>

namespace tickgraph::gpu {
namespace {

/// Leaves room for the rows past the end that the last thread blocks count through.
constexpr double kNarrowLimit = 1 << 30;

int64_t hinted_product(std::span<const Dim> dims) {
  int64_t result = 1;
  // A length is short when it is compiled for, and will not stay so.
  constexpr int64_t kUsualLength = 512;
  for (const Dim& dim : dims)
    result *= dim.is_run_time() && !dim.is_counted() ? std::max(dim.hint(), kUsualLength) : dim.hint();
  return result;
}

/// Whether a load runs along the row and far from one row to the next, so that it takes neighbouring lanes
/// to use a whole line of memory.
bool reads_along_rows(const Kernel& kernel) {
  const size_t outer = kernel.outer_rank();
  return std::ranges::any_of(kernel.exprs, [&](const Expr& expr) {
    const Dims& strides = expr.at.strides;
    return expr.kind == ExprKind::Load && !strides.empty() && std::abs(strides.back().hint()) == 1 &&
           (outer == 0 || std::abs(strides[outer - 1].hint()) > 1);
  });
}

}  // namespace

int64_t hinted_rows(const Kernel& kernel) {
  return hinted_product(std::span(kernel.extents).first(kernel.outer_rank()));
}

int64_t hinted_row_length(const Kernel& kernel) {
  return hinted_product(std::span(kernel.extents).last(kernel.inner_rank));
}

int choose_lanes(const Kernel& kernel, int threads, int64_t total_threads) {
  if (kernel.inner_rank == 0) return 1;
  const auto length = static_cast<uint64_t>(std::max<int64_t>(hinted_row_length(kernel), 1));
  const auto fitting = static_cast<uint64_t>(total_threads / std::max<int64_t>(hinted_rows(kernel), 1));
  // A lane more costs a round of the reduction, and lanes beyond a warp cost two barriers as well.
  const uint64_t useful = std::max(std::min<uint64_t>(length / 2, 32), length / 8 >= 64 ? length / 4 : 1);
  uint64_t lanes = std::min(fitting, useful);
  if (reads_along_rows(kernel)) lanes = std::max(lanes, std::min<uint64_t>(length / 4, 32));
  return static_cast<int>(std::bit_floor(std::clamp<uint64_t>(lanes, 1, threads)));
}

bool is_packed(const Affine& at, ExprId offset) {
  return offset == kNone && !at.strides.empty() && at.strides.back().same(1);
}

bool can_pack(const Kernel& kernel, const Sizes& sizes) {
  const auto whole = [&](const Dim& dim) {
    return dim.is_run_time() ? dim.is_multiple_of(kPackPoints) : sizes(dim) % kPackPoints == 0;
  };
  if (kernel.extents.empty() || !whole(kernel.extents.back())) return false;
  // Any other access along the last axis would be spread over four times as many lines of memory.
  const auto suits = [&](const Affine& at, ExprId offset, ExprId guard) {
    if (at.strides.empty() || at.strides.back().same(0)) return true;
    return is_packed(at, offset) && guard == kNone && whole(at.offset) &&
           std::all_of(at.strides.begin(), at.strides.end() - 1, whole);
  };
  return std::ranges::all_of(kernel.exprs,
                             [&](const Expr& expr) {
                               return expr.kind != ExprKind::Load ||
                                      suits(expr.at, expr.args[0], expr.args[1]);
                             }) &&
         std::ranges::all_of(kernel.stores,
                             [&](const Store& store) { return suits(store.at, store.offset, kNone); });
}

bool needs_wide_indices(const Program& program, const Kernel& kernel, const Sizes& sizes) {
  const auto size = [&](const Dim& dim) { return std::abs(static_cast<double>(sizes(dim))); };
  const auto reaches_far = [&](const Affine& at, BufferId buffer) {
    double reach = size(at.offset);
    for (size_t axis = 0; axis < at.strides.size(); ++axis)
      reach += size(at.strides[axis]) * (size(kernel.extents[axis]) - 1);
    return reach >= kNarrowLimit || (buffer != kNone && size(program.buffers[buffer].length) >= kNarrowLimit);
  };
  double points = 1;
  for (const Dim& extent : kernel.extents) points *= size(extent);
  return points >= kNarrowLimit ||
         std::ranges::any_of(kernel.exprs, [&](const Expr& e) { return reaches_far(e.at, e.buffer); }) ||
         std::ranges::any_of(kernel.stores, [&](const Store& s) { return reaches_far(s.at, s.buffer); });
}

}  // namespace tickgraph::gpu
