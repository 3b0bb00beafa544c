#include <cmath>

#include <tickgraph/compiler/lower/index_maps.h>
#include <tickgraph/compiler/lower/resampling.h>
#include <tickgraph/graph/ops/layers/sampling.h>

namespace tickgraph {
namespace {

/// More would make too long a kernel.
constexpr double kMaxGridTaps = 16;
/// A Float32 holds every position of such an axis, and its mirror image.
constexpr int64_t kLongestSampledAxis = 1 << 22;

/// A pixel, as an offset in the input. One that lies outside has the weight 0, and the offset of another.
struct GridTap {
  ExprId offset = kNone;
  ExprId weight = kNone;
};

/// Follows op::GridSample's reference kernel along one axis of the input, in the float type `real`.
class GridAxis {
  using enum ScalarOp;

 public:
  GridAxis(KernelBuilder& kernel, const op::GridSample& op, DataType real, const Dim& size, const Dim& stride)
      : kernel_(kernel),
        op_(op),
        real_(real),
        stride_(stride),
        margin_(op.align_corners ? 0 : 0.5),
        last_(kernel.cast(kernel.size(size - 1), real)),
        span_(kernel.cast(kernel.size(op.align_corners ? size - 1 : size), real)) {}

  /// Of a coordinate from -1 to 1.
  std::vector<GridTap> taps(ExprId coordinate) {
    const ExprId half_span = with(Mul, span_, 0.5);
    const ExprId x = with(Sub, kernel_.apply(Mul, with(Add, coordinate, 1), half_span), margin_);
    if (op_.mode == op::ResizeMode::Nearest) return {tap(kernel_.apply(Round, padded(x)), number(1))};
    const ExprId below = kernel_.apply(Floor, x);
    const ExprId past = kernel_.apply(Sub, x, below);
    const ExprId before = kernel_.apply(Sub, number(1), past);
    const auto at = [&](int step, ExprId weight) {
      return tap(padded(step == 0 ? below : with(Add, below, step)), weight);
    };
    if (op_.mode == op::ResizeMode::Linear) return {at(0, before), at(1, past)};
    return {at(-1, far_weight(past, before)), at(0, near_weight(past)), at(1, near_weight(before)),
            at(2, far_weight(before, past))};
  }

 private:
  static constexpr double kCubicA = -0.75;

  ExprId number(double value) { return kernel_.constant(real_, value); }
  ExprId with(ScalarOp function, ExprId x, double value) { return kernel_.apply(function, x, number(value)); }
  ExprId clamped(ExprId x) { return kernel_.apply(Min, with(Max, x, 0), last_); }

  ExprId near_weight(ExprId distance) {
    const ExprId square = kernel_.apply(Mul, distance, distance);
    const ExprId slope = with(Add, with(Mul, distance, kCubicA + 2), -(kCubicA + 3));
    return with(Add, kernel_.apply(Mul, slope, square), 1);
  }
  /// At the distance `1 + excess`, which is `2 - rest`.
  ExprId far_weight(ExprId excess, ExprId rest) {
    const ExprId square = kernel_.apply(Mul, rest, rest);
    return kernel_.apply(Mul, with(Mul, excess, kCubicA), square);
  }

  ExprId padded(ExprId x) {
    if (op_.padding == op::GridPadding::Zeros) return x;
    if (op_.padding == op::GridPadding::Border) return clamped(x);
    // The mirror images repeat, so x is as far from an edge as from the nearest start of a period.
    const ExprId period = with(Max, with(Mul, span_, 2), 1);
    const ExprId from_edge = with(Add, x, margin_);
    const ExprId start =
        kernel_.apply(Mul, kernel_.apply(Round, kernel_.apply(Div, from_edge, period)), period);
    return clamped(with(Sub, kernel_.apply(Abs, kernel_.apply(Sub, from_edge, start)), margin_));
  }

  GridTap tap(ExprId pixel, ExprId weight) {
    const ExprId inside = op_.padding == op::GridPadding::Zeros ? clamped(pixel) : pixel;
    // A NaN becomes position 0, and equals nothing.
    ExprId offset = kernel_.cast(kernel_.cast(inside, DataType::Int32), DataType::Int64);
    if (!stride_.same(1)) offset = kernel_.apply(Mul, offset, kernel_.size(stride_));
    const ExprId counts = kernel_.apply(Equal, inside, pixel);
    return {offset, kernel_.apply(Select, counts, weight, number(0))};
  }

  KernelBuilder& kernel_;
  const op::GridSample& op_;
  DataType real_;
  Dim stride_;
  double margin_;
  ExprId last_;
  /// In pixels, from the coordinate -1 to 1.
  ExprId span_;
};

std::vector<GridTap> crossed(KernelBuilder& kernel, std::span<const GridTap> outer,
                             std::span<const GridTap> inner) {
  std::vector<GridTap> taps;
  for (const GridTap& a : outer)
    for (const GridTap& b : inner)
      taps.push_back(
          {kernel.apply(ScalarOp::Add, a.offset, b.offset), kernel.apply(ScalarOp::Mul, a.weight, b.weight)});
  return taps;
}

bool suits_grid_kernel(const LoweringContext& node, op::ResizeMode mode) {
  const auto sizes = std::span(node.inputs[0].shape).subspan(2);
  const int taps_per_axis = mode == op::ResizeMode::Nearest ? 1 : mode == op::ResizeMode::Linear ? 2 : 4;
  return node.is_arithmetic() && is_float(node.type()) && is_float(node.operands[1].type) &&
         std::pow(taps_per_axis, sizes.size()) <= kMaxGridTaps &&
         std::ranges::all_of(sizes, [](const Dim& size) { return size <= kLongestSampledAxis; });
}

}  // namespace

Views lower_grid_sample(const LoweringContext& node) {
  using enum ScalarOp;
  constexpr int64_t kLeastAdjacentChannels = 8;
  const auto& op = node.attributes<op::GridSample>();
  if (!suits_grid_kernel(node, op.mode)) return {};
  const View& x = node.inputs[0];
  const View& grid = node.inputs[1];
  const size_t axes = x.rank() - 2;
  const DataType type = arithmetic_type(node.type());
  // An error in the last digit could choose another pixel as the nearest.
  const bool needs_doubles = op.mode == op::ResizeMode::Nearest || type == DataType::Float64;
  const DataType real = needs_doubles ? DataType::Float64 : arithmetic_type(node.operands[1].type);
  const bool is_channels_last = x.strides[1].same(1) && x.shape[1].hint() >= kLeastAdjacentChannels;
  const View result = is_channels_last ? node.emit.temporary_like(node.type(), node.shape(), x)
                                       : node.emit.temporary(node.type(), node.shape());

  KernelBuilder kernel(node.emit, result.shape);
  std::vector<GridTap> taps;
  for (size_t i = 0; i < axes; ++i) {
    // A point lists its coordinates from the last axis to the first.
    const View coordinates =
        with_axis(selected(grid, grid.rank() - 1, static_cast<int64_t>(axes - 1 - i)), 1);
    const std::vector<GridTap> along = GridAxis(kernel, op, real, x.shape[2 + i], x.strides[2 + i])
                                           .taps(kernel.cast(kernel.load(coordinates), real));
    taps = i == 0 ? along : crossed(kernel, taps, along);
  }
  const ExprId zero = kernel.constant(type, 0);
  ExprId sum = kNone;
  for (const GridTap& tap : taps) {
    const ExprId weight = kernel.cast(tap.weight, type);
    ExprId pixel = kernel.load(replace_axes(x, 2, axes, axes), tap.offset);
    // The pixel that stands in for the padding may be infinite.
    if (op.padding == op::GridPadding::Zeros)
      pixel = kernel.apply(Select, kernel.apply(Equal, weight, zero), zero, pixel);
    const ExprId term = kernel.apply(Mul, pixel, weight);
    sum = sum == kNone ? term : kernel.apply(Add, sum, term);
  }
  kernel.store(result, sum);
  kernel.emit();
  return {result};
}

}  // namespace tickgraph
