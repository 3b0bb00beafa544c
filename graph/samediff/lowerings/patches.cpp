#include <tickgraph/graph/ops/layers/window.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/graph/samediff/lowerings/lowerings.h>

// The legacy ops on windows of [batch, channel, height, width]. Their sizes stand among the reals, in pairs
// of height and width.
namespace tickgraph::samediff {
namespace {

std::vector<int64_t> pair_at(const Call& call, size_t first) {
  return {call.whole_real(first), call.whole_real(first + 1)};
}

/// Im2col and Pooling2D start with the kernel, strides, padding and dilation, and whether to pad to the same.
op::Window window_of(const Call& call) {
  op::Window window{pair_at(call, 2), pair_at(call, 6)};
  if (call.real(8, 0) != 0) {
    window.auto_pad = op::AutoPad::SameUpper;
  } else {
    window.pads = {call.whole_real(4), call.whole_real(5), call.whole_real(4), call.whole_real(5)};
  }
  window.validate();
  return window;
}

/// Where along an axis each tap of each window lies, as [taps, windows].
Term tap_positions(const Call& call, Term taps, Term windows, int64_t stride, int64_t dilation) {
  return unsqueeze(iota(taps) * call.ints({dilation}), {1}) + iota(windows) * call.ints({stride});
}

/// Gives [batch, channel, kernel height, kernel width, height, width]. The last real fills the padding.
Term image_to_columns(const Call& call) {
  const op::Window window = window_of(call);
  Term x = call.input(0);
  for (const int64_t i : {1, 0}) {
    const Term size = dim(x, 2 + i);
    const Term taps = call.ints({call.whole_real(i)});
    const Term stride = call.ints({window.strides[i]});
    const Term reach = (taps - 1) * call.ints({window.dilations[i]}) + 1;
    const Term padding = window.pads.empty() ? maximum((size - 1) / stride * stride + reach - size, 0)
                                             : call.ints({2 * window.pads[i]});
    const Term padded = emit(op::Pad{}, {x, concat({padding / 2, padding - padding / 2}, 0),
                                         literal(call.real(9, 0), x), call.ints({2 + i})});
    const Term windows = (size + padding - reach) / stride + 1;
    x = gather(padded, tap_positions(call, taps, windows, window.strides[i], window.dilations[i]), 2 + i);
  }
  return swap_axes(x, 3, 4);
}

/// Adds up what Im2col spread. The reals are the strides, the padding, the image's size and the dilation.
Term columns_to_image(const Call& call) {
  Term x = swap_axes(call.input(0), 3, 4);
  for (const int64_t i : {0, 1}) {
    const int64_t dilation = call.has_real(6 + i) ? call.whole_real(6 + i) : 1;
    const Term places = tap_positions(call, dim(x, 2), dim(x, 3), call.whole_real(i), dilation);
    const Term cells = iota(call.ints({call.whole_real(4 + i)})) + call.ints({call.whole_real(2 + i)});
    const Term hits = cast_like(equal(unsqueeze(flattened(places), {1}), cells), x);
    const Term rows = reshape(x, {shape(x, 0, 2), extent(x, 2, 4), extent(x, 4)});
    x = reshape(matmul(swap_axes(rows, 2, 3), hits), {shape(x, 0, 2), shape(x, 4), shape(cells)});
  }
  return x;
}

/// After the window come the kind and its argument: whether an average counts the padding, or a norm's power.
Term pool_patches(const Call& call) {
  enum Kind : int64_t { kMax, kAverage, kNorm };
  const auto pooled = [&](op::PoolKind kind, Term x) {
    return emit(op::Pool{kind, pair_at(call, 0), window_of(call)}, {x});
  };
  const Term x = call.input(0);
  const double argument = call.real(10, 0);
  switch (call.whole_real(9)) {
    case kMax: return pooled(op::PoolKind::Max, x);
    case kAverage: return pooled(argument == 0 ? op::PoolKind::Average : op::PoolKind::AverageWithPadding, x);
    case kNorm: {
      const Term mean =
          pooled(op::PoolKind::AverageWithPadding, elementwise(ScalarOp::Pow, abs(x), argument));
      return elementwise(ScalarOp::Pow, mean * (call.real(0) * call.real(1)), 1 / argument);
    }
    default: fail(ErrorCode::Unsupported, "the kind ", call.real(9));
  }
}

constexpr ImportRule kPatchLowerings[] = {
    {"Col2Im", columns_to_image}, {"Im2col", image_to_columns}, {"Pooling2D", pool_patches}};

}  // namespace

ImportRules patch_lowerings() { return kPatchLowerings; }

}  // namespace tickgraph::samediff
