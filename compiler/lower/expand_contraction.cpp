#include <numeric>

#include <tickgraph/compiler/lower/expansion.h>
#include <tickgraph/compiler/lower/lowering.h>

namespace tickgraph {
namespace {

std::vector<size_t> axes_from(size_t first, size_t end) {
  std::vector<size_t> axes(end - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

/// Constant weights are laid out afresh, so that each row of the kernel reads them in order.
View relaid(Emitter& emit, const View& weights) {
  return emit.is_constant(weights) ? emit.dense(weights) : weights;
}

/// Addresses the input of a sliding window. The kernel's axes are the batch, the output's spatial axes,
/// `channel_rank` axes of channels, the window's axes, and maybe more.
class WindowReader {
 public:
  WindowReader(KernelBuilder& kernel, const Dims& extents, size_t channel_rank, const View& x,
               std::span<const op::WindowAxis> axes)
      : kernel_(kernel),
        x_(x),
        axes_(axes),
        first_tap_(1 + axes.size() + channel_rank),
        view{x.buffer, x.offset, extents, Dims(extents.size(), 0)} {
    view.strides[0] = x.strides[0];
  }

  void slide() {
    for (size_t i = 0; i < axes_.size(); ++i) {
      const op::WindowAxis& axis = axes_[i];
      const Affine at = position(i, axis.stride, axis.dilation, -axis.pad_before);
      move_by(i, at);
      if (axis.pad_before > 0) require_at_least(at, 0);
      if (last_position(i) >= x_.shape[1 + i]) require_below(at, x_.shape[1 + i]);
    }
  }

  /// For a transposed convolution: finds the input that each tap sends to the output position.
  void slide_backwards() {
    for (size_t i = 0; i < axes_.size(); ++i) {
      const op::WindowAxis& axis = axes_[i];
      const Affine at = position(i, 1, -axis.dilation, axis.pad_before);
      require_at_least(at, 0);
      require_below(at, x_.shape[1 + i] * axis.stride);
      if (axis.stride == 1) {
        move_by(i, at);
        continue;
      }
      const ExprId spread = kernel_.index(at);
      const ExprId stride = kernel_.size(axis.stride);
      require(kernel_.apply(ScalarOp::Equal, kernel_.apply(ScalarOp::Rem, spread, stride), kernel_.size(0)));
      const ExprId step = kernel_.apply(ScalarOp::Mul, kernel_.apply(ScalarOp::Div, spread, stride),
                                        kernel_.size(x_.strides[1 + i]));
      offset = offset == kNone ? step : kernel_.apply(ScalarOp::Add, offset, step);
    }
  }

  /// Leaves in `inside` whether the tap lies in the padded input.
  void bound_by_padding() {
    inside = kNone;
    for (size_t i = 0; i < axes_.size(); ++i) {
      const Dim end = x_.shape[1 + i] + axes_[i].pad_after;
      if (last_position(i) >= end)
        require_below(position(i, axes_[i].stride, axes_[i].dilation, -axes_[i].pad_before), end);
    }
  }

 private:
  Dim last_position(size_t i) const {
    const op::WindowAxis& axis = axes_[i];
    return (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation - axis.pad_before;
  }
  Affine position(size_t i, int64_t per_output, int64_t per_tap, const Dim& start) const {
    Affine at{start, Dims(view.rank(), 0)};
    at.strides[1 + i] = per_output;
    at.strides[first_tap_ + i] = per_tap;
    return at;
  }
  void move_by(size_t i, const Affine& at) {
    view.offset += at.offset * x_.strides[1 + i];
    for (const size_t axis : {1 + i, first_tap_ + i})
      view.strides[axis] = at.strides[axis] * x_.strides[1 + i];
  }
  void require(ExprId condition) {
    inside = inside == kNone ? condition : kernel_.apply(ScalarOp::And, inside, condition);
  }
  void require_at_least(const Affine& at, const Dim& low) {
    require(kernel_.apply(ScalarOp::LessEqual, kernel_.size(low), kernel_.index(at)));
  }
  void require_below(const Affine& at, const Dim& end) {
    require(kernel_.apply(ScalarOp::Less, kernel_.index(at), kernel_.size(end)));
  }

  KernelBuilder& kernel_;
  const View& x_;
  std::span<const op::WindowAxis> axes_;
  size_t first_tap_;

 public:
  View view;
  ExprId offset = kNone;
  /// kNone if every tap is inside.
  ExprId inside = kNone;
};

View with_trailing_axes(View view, size_t count) {
  for (size_t i = 0; i < count; ++i) view = with_axis(view, view.rank());
  return view;
}

/// Applies what follows a sum. `place` puts a view with an element for each channel on the kernel's axes.
template <class CoarseStep, class Place>
ExprId finish_sum(KernelBuilder& kernel, ExprId sum, const CoarseStep& step, const Place& place) {
  const Requantization& after = step.requantization;
  if (after.sum_bias) sum = kernel.apply(ScalarOp::Add, sum, kernel.load(place(after.sum_bias)));
  if (after.factor)
    sum = kernel.apply(ScalarOp::Mul, kernel.cast(sum, DataType::Float32), kernel.load(place(after.factor)));
  return step.epilogue.bias ? kernel.apply(ScalarOp::Add, sum, kernel.load(place(step.epilogue.bias))) : sum;
}

}  // namespace

void expand(Emitter& emit, const MatMulStep& step) {
  const size_t rank = step.out.rank();
  Dims extents = step.out.shape;
  extents.push_back(step.a.shape.back());
  KernelBuilder kernel(emit, extents, {rank});
  ExprId a = kernel.load(with_axis(step.a, rank - 1));
  ExprId b = kernel.load(with_axis(relaid(emit, moved_axis(step.b, rank - 1, rank - 2)), rank - 2));
  if (step.a_zero) a = kernel.apply(ScalarOp::Sub, a, kernel.load(with_trailing_axes(step.a_zero, 2)));
  if (step.b_zero) b = kernel.apply(ScalarOp::Sub, b, kernel.load(with_trailing_axes(step.b_zero, 1)));
  const ExprId sum = kernel.reduce(ScalarOp::Add, kernel.apply(ScalarOp::Mul, a, b));
  const auto place = [](const View& view) { return with_trailing_axes(view, 1); };
  kernel.store(place(step.out), finish_sum(kernel, sum, step, place));
  kernel.emit();
}

void expand(Emitter& emit, const ConvStep& step) {
  const size_t spatial = step.axes.size();
  const Dim inputs = step.x.shape.back() / step.groups;
  const Dim outputs = step.out.shape.back() / step.groups;

  // Weights become [group, output, taps..., input], and the kernel's axes [batch, spatial..., those].
  View weights = split_axis(step.weights, 0, step.groups, step.transposed ? inputs : outputs);
  weights = relaid(emit, moved_axis(weights, step.transposed ? 1 : 2, weights.rank() - 1));
  Dims extents(step.out.shape.begin(), step.out.shape.end() - 1);
  extents.insert(extents.end(), weights.shape.begin(), weights.shape.end());
  KernelBuilder kernel(emit, extents, axes_from(spatial + 3, extents.size()));

  WindowReader x(kernel, extents, 2, step.x, step.axes);
  x.view.strides[spatial + 1] = inputs;
  x.view.strides.back() = 1;
  step.transposed ? x.slide_backwards() : x.slide();
  const auto by_group = [&](const View& view) {
    return with_trailing_axes(split_axis(view, view.rank() - 1, step.groups, outputs), spatial + 1);
  };
  ExprId input = kernel.load(x.view, x.offset, x.inside);
  if (step.x_zero) {
    input = kernel.apply(ScalarOp::Sub, input, kernel.load(step.x_zero));
    if (x.inside != kNone)
      input = kernel.apply(ScalarOp::Select, x.inside, input, kernel.constant(DataType::Int32, 0));
  }
  ExprId weight = kernel.load(weights);
  if (step.weight_zero) weight = kernel.apply(ScalarOp::Sub, weight, kernel.load(by_group(step.weight_zero)));
  const ExprId sum = kernel.reduce(ScalarOp::Add, kernel.apply(ScalarOp::Mul, input, weight));
  kernel.store(by_group(step.out), finish_sum(kernel, sum, step, by_group));
  kernel.emit();
}

void expand(Emitter& emit, const PoolStep& step) {
  Dims extents = step.out.shape;
  Dim taps = 1;
  for (const op::WindowAxis& axis : step.axes) taps *= extents.emplace_back(axis.kernel);
  KernelBuilder kernel(emit, extents, axes_from(step.out.rank(), extents.size()));

  WindowReader x(kernel, extents, 1, step.x, step.axes);
  x.view.strides[step.out.rank() - 1] = 1;
  x.slide();
  ExprId value = kernel.load(x.view, kNone, x.inside);
  const DataType type = kernel.type_of(value);
  if (step.kind == op::PoolKind::Max) {
    if (x.inside != kNone)
      value = kernel.apply(ScalarOp::Select, x.inside, value,
                           kernel.constant(type, -std::numeric_limits<double>::infinity()));
    value = kernel.reduce(ScalarOp::Max, value);
  } else {
    if (step.kind == op::PoolKind::AverageWithPadding) x.bound_by_padding();
    const ExprId count = x.inside == kNone ? kernel.cast(kernel.size(taps), type)
                                           : kernel.reduce(ScalarOp::Add, kernel.cast(x.inside, type));
    value = kernel.apply(ScalarOp::Div, kernel.reduce(ScalarOp::Add, value), count);
  }
  kernel.store(with_trailing_axes(step.out, step.axes.size()), value);
  kernel.emit();
}

}  // namespace tickgraph
