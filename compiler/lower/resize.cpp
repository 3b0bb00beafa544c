#include <tickgraph/compiler/lower/resampling.h>
#include <tickgraph/graph/ops/layers/resize.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph {
namespace {

/// More taps would make too long a kernel, so a further one adds them to the sum.
constexpr int64_t kResizeTapsPerKernel = 8;
constexpr int64_t kMaxResizeTaps = 8 * kResizeTapsPerKernel;
/// Planning makes a table as long as each resized axis, and is under no memory limit or timeout.
constexpr int64_t kLongestResizedAxis = 1 << 20;
/// Fewer adjacent channels would leave most of a vector empty.
constexpr int64_t kLeastVectorChannels = 8;

/// The axes that have several positions, the fastest-moving last.
std::vector<size_t> moving_axes(const View& x) {
  std::vector<size_t> order = memory_order(x);
  std::erase_if(order, [&](size_t axis) { return x.shape[axis].same(1); });
  return order;
}

/// The axis of a few interleaved channels, such as an image's colours, if they alone move faster than `axis`.
std::optional<size_t> interleaved_axis(const View& x, size_t axis) {
  const std::vector<size_t> order = moving_axes(x);
  if (order.size() < 2 || order.end()[-2] != axis) return std::nullopt;
  const Dim& channels = x.shape[order.back()];
  const bool is_dense = x.strides[order.back()].same(1) && x.strides[axis].same(channels);
  return is_dense && channels.is_constant() && channels < kLeastVectorChannels ? std::optional(order.back())
                                                                               : std::nullopt;
}

/// What one tap reads for all the outputs along an axis, if it reads in even steps. Otherwise no view.
View evenly_tapped(const View& x, size_t axis, const op::AxisTaps& taps, int64_t tap) {
  const int64_t count = std::ssize(taps.positions) / taps.taps;
  const auto position = [&](int64_t output) { return taps.positions[output * taps.taps + tap]; };
  const int64_t step = count > 1 ? position(1) - position(0) : 1;
  for (int64_t i = 1; i < count; ++i)
    if (position(i) - position(i - 1) != step) return {};
  return step > 0 ? sliced(x, axis, position(0), count, step) : View{};
}

/// Resizes one axis. Its tables have an entry for each interleaved channel too, so that a kernel sees the
/// pixels of a line and their channels as one long axis.
class AxisResizer {
 public:
  AxisResizer(Emitter& emit, const View& x, size_t axis, std::optional<size_t> channel_axis,
              const op::AxisTaps& taps, Dims shape)
      : emit_(emit),
        x_(x),
        axis_(axis),
        taps_(taps),
        channel_axis_(channel_axis),
        channels_(channel_axis_ ? x.shape[*channel_axis_].hint() : 1),
        count_(shape[axis].hint()),
        shape_(std::move(shape)) {}

  /// Only the start of each line, of the input or of such starts along other axes.
  View line_starts(const View& view) const {
    const View first = sliced(view, axis_, 0, 1);
    return channel_axis_ ? sliced(first, *channel_axis_, 0, 1) : first;
  }

  /// From there to a tap.
  ExprId offset(KernelBuilder& kernel, int64_t tap) const {
    std::vector<int64_t> entries(count_ * channels_);
    for (int64_t i = 0; i < std::ssize(entries); ++i)
      entries[i] = taps_.positions[i / channels_ * taps_.taps + tap] * channels_ + i % channels_;
    const ExprId position = kernel.load(table(Tensor::vector(entries)));
    const Dim& stride = x_.strides[channel_axis_.value_or(axis_)];
    return stride.same(1) ? position : kernel.apply(ScalarOp::Mul, position, kernel.size(stride));
  }

  View interpolated(DataType type) const {
    View result;
    for (int64_t first = 0; first < taps_.taps; first += kResizeTapsPerKernel) {
      KernelBuilder kernel(emit_, shape_);
      ExprId sum = result ? kernel.load(result) : kNone;
      for (int64_t tap = first; tap < std::min(first + kResizeTapsPerKernel, taps_.taps); ++tap) {
        const View even = evenly_tapped(x_, axis_, taps_, tap);
        const ExprId pixel =
            kernel.cast(even ? kernel.load(even) : kernel.load(line_starts(x_), offset(kernel, tap)), type);
        const ExprId term = kernel.apply(ScalarOp::Mul, pixel, kernel.load(weights(tap, type)));
        sum = sum == kNone ? term : kernel.apply(ScalarOp::Add, sum, term);
      }
      result = emit_.temporary_like(type, shape_, x_);
      kernel.store(result, sum);
      kernel.emit();
    }
    return result;
  }

 private:
  View table(const Tensor& entries) const {
    View view{emit_.constant(entries).buffer, 0, shape_, Dims(shape_.size(), 0)};
    view.strides[axis_] = channels_;
    if (channel_axis_) view.strides[*channel_axis_] = 1;
    return view;
  }

  View weights(int64_t tap, DataType type) const {
    std::vector<double> entries(count_ * channels_);
    for (int64_t i = 0; i < std::ssize(entries); ++i)
      entries[i] = taps_.weights[i / channels_ * taps_.taps + tap];
    if (std::ranges::adjacent_find(entries, std::not_equal_to()) == entries.end())
      return emit_.constant(converted(Tensor::scalar(entries.front()), type));
    return table(converted(Tensor::vector(entries), type));
  }

  Emitter& emit_;
  const View& x_;
  size_t axis_;
  const op::AxisTaps& taps_;
  std::optional<size_t> channel_axis_;
  int64_t channels_;
  int64_t count_;
  /// Of the result.
  Dims shape_;
};

/// The slow axes copy whole runs, but a fast one gathers single elements. So it takes its turn when the image
/// is smallest: after the others have shrunk, and before they grow.
std::vector<size_t> resizing_order(const View& x, const Dims& shape, std::span<const op::AxisTaps> taps) {
  std::vector<size_t> order = memory_order(x);
  std::erase_if(order, [&](size_t axis) { return taps[axis].taps == 0; });
  const auto growing = std::ranges::stable_partition(
      order, [&](size_t axis) { return shape[axis].hint() < x.shape[axis].hint(); });
  std::ranges::reverse(growing);
  return order;
}

View interpolated(Emitter& emit, View x, const Dims& shape, std::span<const op::AxisTaps> taps,
                  DataType type) {
  for (const size_t axis : resizing_order(x, shape, taps)) {
    Dims partly = x.shape;
    partly[axis] = std::ssize(taps[axis].positions) / taps[axis].taps;
    x = AxisResizer(emit, x, axis, interleaved_axis(x, axis), taps[axis], std::move(partly))
            .interpolated(type);
  }
  return x;
}

/// An axis whose positions are evenly spaced is a view. One kernel gathers along all the others.
View nearest(Emitter& emit, View x, std::span<const op::AxisTaps> taps) {
  std::vector<size_t> gathered;
  Dims shape = x.shape;
  for (const size_t axis : memory_order(x)) {
    if (taps[axis].taps == 0) continue;
    shape[axis] = std::ssize(taps[axis].positions);
    if (const View even = evenly_tapped(x, axis, taps[axis], 0)) {
      x = even;
    } else {
      gathered.push_back(axis);
    }
  }
  if (gathered.empty()) return x;
  KernelBuilder kernel(emit, shape);
  View starts = x;
  ExprId offset = kNone;
  for (const size_t axis : gathered) {
    const std::optional<size_t> channels = axis == gathered.back() ? interleaved_axis(x, axis) : std::nullopt;
    const AxisResizer resizer(emit, x, axis, channels, taps[axis], shape);
    const ExprId own = resizer.offset(kernel, 0);
    offset = offset == kNone ? own : kernel.apply(ScalarOp::Add, offset, own);
    starts = resizer.line_starts(starts);
  }
  View result = emit.temporary_like(emit.type_of(x), shape, x);
  kernel.store(result, kernel.load_bits(starts, offset));
  kernel.emit();
  return result;
}

/// Sums as elements of the node's type.
View rounded(const LoweringContext& node, const View& x) {
  if (node.emit.type_of(x) == node.type() || is_float(node.type()))
    return emit_cast(node.emit, x, node.type());
  View result = node.emit.temporary_like(node.type(), x.shape, x);
  KernelBuilder kernel(node.emit, result.shape);
  kernel.store(result, kernel.apply(ScalarOp::Round, kernel.load(x)));
  kernel.emit();
  return result;
}

/// Puts the extrapolation value at these positions along one axis.
View extrapolated(const LoweringContext& node, const View& x, size_t axis, std::span<const int64_t> outside) {
  Emitter& emit = node.emit;
  const Tensor flags = Tensor::zeros(DataType::Bool, {x.shape[axis].hint()});
  for (const int64_t position : outside) flags.data<bool>()[position] = true;
  View is_outside{emit.constant(flags).buffer, 0, x.shape, Dims(x.rank(), 0)};
  is_outside.strides[axis] = 1;
  const Tensor value = converted(Tensor::scalar(node.attributes<op::Resize>().extrapolation), node.type());

  View result = emit.temporary_like(node.type(), x.shape, x);
  KernelBuilder kernel(emit, x.shape);
  const ExprId condition = kernel.load(is_outside);
  const ExprId filler = kernel.load(emit.constant(value));
  kernel.store(result, kernel.apply(ScalarOp::Select, condition, filler, kernel.load(x)));
  kernel.emit();
  return result;
}

}  // namespace

Views lower_resize_by_taps(const LoweringContext& node) {
  const auto& resize = node.attributes<op::Resize>();
  const bool is_nearest = resize.mode == op::ResizeMode::Nearest;
  const bool crops = resize.coordinates == op::ResizeCoordinates::TfCropAndResize;
  if ((crops || !is_nearest) && !node.is_arithmetic()) return {};

  View x = node.input(0);
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if ((crops || !node.shape()[axis].same(x.shape[axis])) && node.shape()[axis] > kLongestResizedAxis)
      return {};
  }
  const std::vector<op::AxisTaps> taps = resize.taps(node.operands);
  if (std::ranges::max(taps, {}, &op::AxisTaps::taps).taps > kMaxResizeTaps) return {};
  const DataType type = is_float(node.type())            ? arithmetic_type(node.type())
                        : element_size(node.type()) == 1 ? DataType::Float32
                                                         : DataType::Float64;
  x = is_nearest ? nearest(node.emit, x, taps)
                 : rounded(node, interpolated(node.emit, x, node.shape(), taps, type));
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (!taps[axis].outside.empty()) x = extrapolated(node, x, axis, taps[axis].outside);
  }
  return {x};
}

}  // namespace tickgraph
