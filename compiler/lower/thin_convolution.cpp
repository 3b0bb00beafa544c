#include <cmath>

#include <tickgraph/compiler/lower/encodings.h>
#include <tickgraph/compiler/lower/overlay.h>
#include <tickgraph/compiler/lower/thin_convolution.h>

namespace tickgraph {
namespace {

class ThinConvolution {
 public:
  ThinConvolution(const LoweringContext& node, View x, std::span<const op::WindowAxis> axes, int64_t groups,
                  bool is_transposed)
      : node_(node),
        emit_(node.emit),
        x_(std::move(x)),
        axes_(axes),
        groups_(groups),
        inputs_(x_.shape[1] / groups),
        outputs_(node.shape()[1] / groups),
        is_transposed_(is_transposed) {}

  /// The result, or no view if none of the ways suits.
  View emit() const {
    if (!inputs_.is_constant() || !outputs_.is_constant()) return {};
    const bool is_thin = outputs_ <= kFewChannels;
    if ((is_thin || node_.ends_model) && only_mixes_planes()) return mix_planes();
    if (suits_overlay()) return overlay_mixed_planes();
    if ((is_thin || spares_transposing_back()) && suits_box_copies()) return convolve_planes();
    return is_thin && is_quicker_by_group() ? convolve_each_group() : View{};
  }

 private:
  bool only_mixes_planes() const {
    constexpr int64_t kLeastPixels = 64;
    for (size_t i = 0; i < axes_.size(); ++i) {
      const op::WindowAxis& axis = axes_[i];
      const bool picks_cells = axis.kernel == 1 && axis.pad_before.same(0) && axis.pad_after.same(0);
      if (!(is_transposed_ ? axis.is_identity(x_.shape[2 + i]) : picks_cells)) return false;
    }
    return is_dense(x_) && pixels().hint() >= kLeastPixels;
  }

  /// As the weights times the planes, so that vectors run across the pixels and nothing is transposed.
  View mix_planes() const {
    View planes = x_;
    for (size_t i = 0; i < axes_.size(); ++i)
      planes = sliced(planes, 2 + i, 0, axes_[i].output, axes_[i].stride);
    View result = emit_.reshape(multiply_planes(planes), {x_.shape[0], node_.shape()[1], pixels()});
    if (node_.input(2)) result = emit_map(emit_, ScalarOp::Add, result, with_axis(node_.input(2), 1));
    return emit_.reshape(result, node_.shape());
  }

  /// Whether the sums over the input channels are long enough to pay for a pass over each cell of the blocks.
  bool suits_overlay() const {
    constexpr int64_t kMostOutputs = 24;
    constexpr int64_t kMostCachedFloats = 1 << 20;
    if (!is_transposed_ || outputs_ > kMostOutputs || !is_dense(x_) || !has_small_blocks(axes_)) return false;
    // As measured. More output channels fill the other ways' vectors, and a stride slows the passes down.
    const double least_inputs = (axes_.back().stride > 1 ? 24 : 12) * std::sqrt(outputs_.hint());
    // The blocks of the whole image are held at once.
    return static_cast<double>(inputs_.hint()) >= least_inputs &&
           (outputs_ * cells() <= inputs_ || product(block_shape()) <= kMostCachedFloats);
  }

  /// The weights times the planes give a plane for each cell of each output channel's block.
  View overlay_mixed_planes() const {
    return overlay_blocks(node_, emit_.reshape(multiply_planes(x_), block_shape()), axes_);
  }

  /// The weights times `planes` [N, C, spatial...], as [N, groups, outputs * cells, pixels]. Only a
  /// transposed convolution may have several cells.
  View multiply_planes(const View& planes) const {
    const View& filters = node_.input(1);
    const View weights =
        is_transposed_ ? moved_axis(emit_.reshape(filters, {groups_, inputs_, outputs_ * cells()}), 1, 2)
                       : emit_.reshape(filters, {groups_, outputs_, inputs_});
    const View flat =
        emit_.reshape(planes, {x_.shape[0], groups_, inputs_, product(std::span(planes.shape).subspan(2))});
    return inputs_.same(1) ? emit_map(emit_, ScalarOp::Mul, emit_cast(emit_, flat, node_.type()), weights)
                           : emit_plain(emit_, plan_matmul(emit_, with_axis(weights, 0, x_.shape[0]), flat,
                                                           node_.type()));
  }

  Dims block_shape() const {
    Dims shape = x_.shape;
    shape[1] = cells();
    shape.insert(shape.begin() + 1, node_.shape()[1]);
    return shape;
  }

  /// A model's output must have its channels first again, which takes as long as a short sum.
  bool spares_transposing_back() const {
    constexpr int64_t kMostTerms = 256;
    return node_.ends_model && !is_transposed_ &&
           product(std::span(node_.inputs[1].shape).subspan(1)).hint() <= kMostTerms;
  }

  /// The planes must be large, also beside their windows, since a box of each is copied with its margins.
  bool suits_box_copies() const {
    constexpr int64_t kLeastPixels = 256;
    constexpr int64_t kMostPhases = 16;
    constexpr int64_t kMostTaps = 4096;
    if (axes_.size() > 3 || !is_dense(x_) || emit_.type_of(x_) != DataType::Float32 ||
        emit_.type_of(node_.input(1)) != DataType::Float32)
      return false;
    double phases = 1;
    double taps = 1;
    for (const op::WindowAxis& axis : axes_) {
      const int64_t outputs = axis.output.hint();
      const double reach = static_cast<double>(axis.kernel - 1) * static_cast<double>(axis.dilation);
      // Windows that hang over the edge are computed whole, and a transposed convolution has many.
      if (reach > static_cast<double>(outputs) * (is_transposed_ ? 0.25 : static_cast<double>(axis.stride)))
        return false;
      phases *= static_cast<double>(axis.stride);
      taps *= static_cast<double>(axis.kernel);
    }
    return phases <= kMostPhases && taps <= kMostTaps && pixels().hint() >= kLeastPixels;
  }

  View convolve_planes() const {
    View result = emit_.temporary(node_.type(), node_.shape());
    ConvStep step{.x = moved_axis(x_, 1, x_.rank() - 1),
                  .weights = node_.input(1),
                  .out = moved_axis(result, 1, result.rank() - 1),
                  .axes = {axes_.begin(), axes_.end()},
                  .groups = groups_,
                  .transposed = is_transposed_,
                  .is_planar = true};
    if (node_.input(2)) step.epilogue.bias = emit_.dense(node_.input(2));
    emit_.emit(std::move(step));
    return result;
  }

  /// A CPU adds up the windows of a transposed convolution of a single group.
  bool is_quicker_by_group() const {
    constexpr int64_t kMostGroups = 8;
    return is_transposed_ && groups_ > 1 && groups_ <= kMostGroups && inputs_ > outputs_;
  }

  View convolve_each_group() const {
    View result = emit_.temporary(node_.type(), node_.shape());
    for (int64_t group = 0; group < groups_; ++group) {
      const auto part = [&](const View& view, size_t axis, const Dim& size) {
        return sliced(view, axis, size * group, size);
      };
      const View planes = moved_axis(part(result, 1, outputs_), 1, result.rank() - 1);
      ConvStep step{.x = channels_last(emit_, part(x_, 1, inputs_)),
                    .weights = part(node_.input(1), 0, inputs_),
                    .out = emit_.temporary(node_.type(), planes.shape),
                    .axes = {axes_.begin(), axes_.end()},
                    .transposed = true};
      if (node_.input(2)) step.epilogue.bias = emit_.dense(part(node_.input(2), 0, outputs_));
      emit_.copy(emit_plain(emit_, step), planes);
    }
    return result;
  }

  Dim cells() const { return product(std::span(node_.inputs[1].shape).subspan(2)); }
  Dim pixels() const { return product(std::span(node_.shape()).subspan(2)); }

  const LoweringContext& node_;
  Emitter& emit_;
  View x_;
  std::span<const op::WindowAxis> axes_;
  int64_t groups_;
  /// The channels of each group.
  Dim inputs_;
  Dim outputs_;
  bool is_transposed_;
};

}  // namespace

View channels_last(Emitter& emit, const View& x) {
  View view = emit.dense(moved_axis(x, 1, x.rank() - 1));
  view.strides = row_major_strides(view.shape);
  return view;
}

View emit_thin_convolution(const LoweringContext& node, const View& x, std::span<const op::WindowAxis> axes,
                           int64_t groups, bool is_transposed) {
  return ThinConvolution(node, x, axes, groups, is_transposed).emit();
}

}  // namespace tickgraph
