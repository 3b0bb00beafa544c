#include <algorithm>
#include <bit>

#include <tickgraph/backends/cuda/contractions/softmax_attention.h>

namespace tickgraph::cuda {
namespace {

constexpr int kQueriesInTile = 64;
/// A warp takes 16 queries.
constexpr int kThreadsInTile = 2 * kQueriesInTile;

/// The expression whose softmax the kernel stores, or kNone.
ExprId find_logit(const Kernel& kernel) {
  using enum ScalarOp;
  const auto argument = [&](ExprId id, ExprKind kind, ScalarOp function, size_t index = 0) {
    const bool matches =
        id != kNone && kernel.exprs[id].kind == kind && kernel.exprs[id].function == function;
    return matches ? kernel.exprs[id].args[index] : kNone;
  };
  ExprId share = kernel.stores[0].value;
  while (kernel.exprs[share].kind == ExprKind::Cast && is_float(kernel.exprs[share].type))
    share = kernel.exprs[share].args[0];
  // It is the weight over the total, or the weight times one over the total.
  ExprId weight = argument(share, ExprKind::Apply, Div);
  ExprId quotient = share;
  if (weight == kNone) {
    weight = argument(share, ExprKind::Apply, Mul);
    quotient = argument(share, ExprKind::Apply, Mul, 1);
    const ExprId one = argument(quotient, ExprKind::Apply, Div);
    if (one == kNone || kernel.exprs[one].kind != ExprKind::Constant || kernel.exprs[one].real != 1)
      return kNone;
  }
  const ExprId shifted = argument(weight, ExprKind::Apply, Exp);
  const ExprId logit = argument(shifted, ExprKind::Apply, Sub);
  const bool is_softmax =
      argument(argument(quotient, ExprKind::Apply, Div, 1), ExprKind::Reduce, Add) == weight &&
      argument(argument(shifted, ExprKind::Apply, Sub, 1), ExprKind::Reduce, Max) == logit;
  return is_softmax ? logit : kNone;
}

}  // namespace

std::optional<gpu::Function> logit_function(const Kernel& row_kernel, BufferId scores) {
  const ExprId logit = find_logit(row_kernel);
  if (logit == kNone || row_kernel.exprs[logit].type != DataType::Float32) return std::nullopt;
  const Affine one_place{0, Dims(row_kernel.extents.size(), 0)};
  Kernel kernel{.extents = row_kernel.extents,
                .exprs = {row_kernel.exprs.begin(), row_kernel.exprs.begin() + logit + 1},
                .stores = {{scores, one_place, logit}}};
  for (Expr& expr : kernel.exprs) {
    if (expr.kind == ExprKind::Reduce || (expr.buffer == scores && !is_float(expr.type))) return std::nullopt;
    if (expr.buffer != scores) continue;
    expr.type = DataType::Float32;
    expr.at = one_place;
  }
  return gpu::print_function(kernel, {.points = gpu::Points::One});
}

std::string SoftmaxTiles::call(bool has_bias, bool has_addend, bool nan_as_zero) const {
  return text("tg_attend_by_softmax<", depth, ", ", features, ", ", has_bias, ", ", has_addend, ", ",
              nan_as_zero, '>');
}

std::string SoftmaxTiles::launch_bounds() const {
  // Narrow heads wait on memory most of the time, and need few enough registers for this many to take turns.
  constexpr int kNarrowHeadThreadBlocks = 6;
  return text(kThreadsInTile, ", ",
              !is_exact && std::max(depth, features) == 32 ? kNarrowHeadThreadBlocks : 0);
}

Grid SoftmaxTiles::grid(int64_t heads, int64_t queries) const {
  return {.thread_blocks = heads * ((queries - 1) / kQueriesInTile + 1),
          .threads = kThreadsInTile,
          .shared_bytes = shared_bytes};
}

std::optional<SoftmaxTiles> softmax_tiles(DataType type, int64_t depth, int64_t features,
                                          const DeviceTraits& device) {
  constexpr size_t kKeys = 64;
  constexpr size_t kWidestHead = 128;
  constexpr size_t kPaddingBytes = 16;
  SoftmaxTiles tiles{std::bit_ceil(std::max<size_t>(depth, 32)),
                     std::bit_ceil(std::max<size_t>(features, 32)), type == DataType::Float32};
  const size_t bytes = element_size(type);
  tiles.shared_bytes = (kQueriesInTile + 2 * kKeys) * (tiles.depth * bytes + kPaddingBytes) +
                       2 * kKeys * (tiles.features * bytes + kPaddingBytes) +
                       (tiles.is_exact ? kQueriesInTile * (kKeys * bytes + kPaddingBytes) : 0);
  const bool fits = device.architecture >= kOldestTiledArchitecture &&
                    std::max(tiles.depth, tiles.features) <= kWidestHead &&
                    tiles.shared_bytes <= device.shared_bytes;
  return fits ? std::optional(tiles) : std::nullopt;
}

std::optional<SoftmaxTiles> softmax_tiles(const TiledProblem& query_key, const TiledProblem& weight_value,
                                          const DeviceTraits& device) {
  const bool is_tf32 = query_key.type() == DataType::Float32 && !query_key.is_exact();
  if (is_tf32 || !query_key.has_vectors_along_depth() || !weight_value.has_vectors_along_columns())
    return std::nullopt;
  return softmax_tiles(query_key.type(), query_key.depth(), weight_value.columns(), device);
}

}  // namespace tickgraph::cuda
