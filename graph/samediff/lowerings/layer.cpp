#include <numeric>

#include <tickgraph/graph/ops/layers/window.h>
#include <tickgraph/graph/samediff/lowerings/lowerings.h>

// Linear algebra, convolution, pooling, normalisation and losses.
namespace tickgraph::samediff {
namespace {

using op::ReduceKind;

Term transposed_if(const Call& call, size_t argument, Term x) {
  return call.integer(argument, 0) != 0 ? swap_axes(x, -1, -2) : x;
}

Term product(const Call& call) {
  const Term a = call.input(0);
  return transposed_if(call, 2, matmul(transposed_if(call, 0, a), transposed_if(call, 1, call.like(1, a))));
}

Term scaled_matmul(const Call& call) { return times(product(call), call.real(0, 1)); }
Term matmul_plus_bias(const Call& call) { return product(call) + flattened(call.like(2, call.input(0))); }

Term contraction(const Call& call) {
  const std::vector<int64_t> left_axes = call.integers(1, call.integer(0));
  const size_t next = 1 + left_axes.size();
  const Term a = merge_in_front(call.input(0), left_axes);
  const Term b = merge_in_front(call.like(1, a), call.integers(next + 1, call.integer(next)));
  const auto matrix = [](Term x) { return reshape(x, {dim(x, 0), extent(x, 1)}); };
  return reshape(matmul(transpose(matrix(a), {}), matrix(b)), {shape(a, 1), shape(b, 1)});
}

/// An input with one number for each channel of x.
Term per_channel(const Call& call, size_t index, Term x, int64_t axis) {
  return aligned(flattened(call.like(index, x)), x, axis);
}

Term add_bias(const Call& call) {
  return call.input(0) + per_channel(call, 1, call.input(0), call.flag(0) ? 1 : -1);
}

Term parametric_relu(const Call& call) {
  const Term x = call.input(0);
  Term sizes = shape(x);
  std::vector<int64_t> shared = call.integers_from(0);
  shared.push_back(0);
  for (const int64_t axis : shared)
    sizes = select(equal(iota(rank(x)), elementwise(ScalarOp::Mod, call.ints({axis}), rank(x))), 1, sizes);
  return leaky(x, reshape(call.like(1, x), sizes));
}

/// The integers start with the kernel, strides, padding and dilation of each spatial axis, and a padding
/// mode.
class Sliding {
 public:
  /// Pools have a rule for the divisor between that mode and the layout.
  Sliding(const Call& call, size_t axes, bool is_pool)
      : call_(call), axes_(axes), layout_(4 * axes + (is_pool ? 2 : 1)) {}

  op::Window window() const {
    op::Window result{call_.integers(axes_, axes_), call_.integers(3 * axes_, axes_)};
    if (call_.choice(4 * axes_, 2, "the padding mode") == 1) {
      result.auto_pad = op::AutoPad::SameUpper;
      return result;
    }
    for (size_t i = 0; i < 2 * axes_; ++i) result.pads.push_back(call_.integer(2 * axes_ + i % axes_));
    return result;
  }

  /// Core ops have the channels second.
  Term input() const { return channels_last() ? channels_second(call_.input(0)) : call_.input(0); }
  Term output(Term y) const {
    std::vector<int64_t> order = numbers();
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    return channels_last() ? transpose(y, order) : y;
  }
  Term bias() const { return call_.has(2) ? flattened(call_.like(2, call_.input(0))) : Term(); }

  /// As [b, a, kernel...], from [kernel..., a, b], from that itself, or from [b, kernel..., a].
  Term weights() const {
    const Term stored = call_.like(1, call_.input(0));
    const size_t layout = weight_layout();
    if (layout != 0) return layout == 1 ? stored : channels_second(stored);
    std::vector<int64_t> order = numbers();
    std::rotate(order.begin(), order.end() - 2, order.end());
    std::swap(order[0], order[1]);
    return transpose(stored, order);
  }

  /// The size of `a` above, which must be known now.
  int64_t stored_channels() const {
    const Tensor stored = call_.stored(1);
    if (stored.rank() != axes_ + 2) fail(ErrorCode::Unsupported, "weights that are not stored in the file");
    const size_t places[] = {axes_, 1, axes_ + 1};
    return stored.shape()[places[weight_layout()]];
  }

 private:
  bool channels_last() const { return call_.integer(layout_, 0) != 0; }
  size_t weight_layout() const {
    return call_.floats_only() && !channels_last() ? 1 : call_.choice(layout_ + 1, 3, "the weight layout");
  }

  std::vector<int64_t> numbers() const {
    std::vector<int64_t> order(axes_ + 2);
    std::iota(order.begin(), order.end(), 0);
    return order;
  }

  Term channels_second(Term x) const {
    std::vector<int64_t> order = numbers();
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
    return transpose(x, order);
  }

  const Call& call_;
  size_t axes_;
  size_t layout_;
};

template <class Convolution, size_t axes>
Term convolve(const Call& call) {
  const Sliding sliding(call, axes, false);
  return sliding.output(
      emit(Convolution{sliding.window()}, {sliding.input(), sliding.weights(), sliding.bias()}));
}

Term convolve_depthwise(const Call& call) {
  const Sliding sliding(call, 2, false);
  const Term weights = swap_axes(sliding.weights(), 0, 1);
  return sliding.output(
      emit(op::Conv{sliding.window(), sliding.stored_channels()},
           {sliding.input(), reshape(weights, {-1, 1, shape(weights, 2)}), sliding.bias()}));
}

template <bool average, size_t axes>
Term pool(const Call& call) {
  const Sliding sliding(call, axes, true);
  const op::PoolKind kind = !average                             ? op::PoolKind::Max
                            : call.integer(4 * axes + 1, 0) == 0 ? op::PoolKind::Average
                                                                 : op::PoolKind::AverageWithPadding;
  return sliding.output(emit(op::Pool{kind, call.integers(0, axes), sliding.window()}, {sliding.input()}));
}

/// With several channel axes, the statistics have the rank of x.
Term batch_norm(const Call& call) {
  const Term x = call.input(0);
  size_t next = 1;
  const auto statistic = [&] {
    return call.has_integer(3) ? call.like(next++, x) : per_channel(call, next++, x, call.integer(2, -1));
  };
  const Term mean = statistic();
  Term scale = 1 / sqrt(statistic() + call.real(0));
  if (call.integer(0) != 0) scale = scale * statistic();
  const Term shift = call.integer(1) != 0 ? statistic() - mean * scale : -mean * scale;
  return x * scale + shift;
}

Term layer_norm(const Call& call) {
  const Term x = call.input(0);
  const std::vector<int64_t> axes = call.integers_from(0);
  const int64_t channels = call.flag(0, true) ? 1 : -1;
  const Term centred = x - reduce(ReduceKind::Mean, x, axes);
  const Term scaled = safe_divide(centred, sqrt(reduce(ReduceKind::Mean, square(centred), axes))) *
                      per_channel(call, 1, x, channels);
  return call.has(2) ? scaled + per_channel(call, 2, x, channels) : scaled;
}

Term softmax_cross_entropy(const Call& call) {
  enum Reduction : size_t { kEach, kTotal, kByWeight, kByNonZeroWeight, kReductions };
  const Term logits = call.input(0);
  const double smoothing = call.real(0, 0);
  const Term labels = call.like(2, logits) * (1 - smoothing) + smoothing / cast_like(dim(logits, -1), logits);
  const Term losses =
      -reduce(ReduceKind::Sum, labels * emit(op::Softmax{.log = true}, {logits}), {-1}, false);
  const Term weights = expand(call.like(1, logits), shape(losses));
  const auto total = [](Term x) { return emit(op::Reduce{ReduceKind::Sum}, {x}); };
  switch (call.choice(0, kReductions, "the reduction")) {
    case kEach: return losses * weights;
    case kTotal: return total(losses * weights);
    case kByWeight: return safe_divide(total(losses * weights), total(weights));
    default: return safe_divide(total(losses * weights), total(cast_like(truth(weights), logits)));
  }
}

constexpr ImportRule kLayerLowerings[] = {
    {"avgpool2d", pool<true, 2>},
    {"avgpool3dnew", pool<true, 3>},
    {"batchnorm", batch_norm},
    {"biasadd", add_bias},
    {"conv1d", convolve<op::Conv, 1>},
    {"conv2d", convolve<op::Conv, 2>},
    {"conv3dnew", convolve<op::Conv, 3>},
    {"deconv2d", convolve<op::ConvTranspose, 2>},
    {"depthwise_conv2d", convolve_depthwise},
    {"layer_norm", layer_norm},
    {"matmul", scaled_matmul},
    {"maxpool2d", pool<false, 2>},
    {"maxpool3dnew", pool<false, 3>},
    {"prelu", parametric_relu},
    {"softmax_cross_entropy_loss", softmax_cross_entropy},
    {"tensormmul", contraction},
    {"xw_plus_b", matmul_plus_bias},
};

}  // namespace

ImportRules layer_lowerings() { return kLayerLowerings; }

}  // namespace tickgraph::samediff
