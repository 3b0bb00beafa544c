#include <tickgraph/base/checked.h>
#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/onnx/lowerings/quantized_parts.h>
#include <tickgraph/graph/onnx/lowerings/stored_weights.h>
#include <tickgraph/graph/ops/layers/quantized_conv.h>
#include <tickgraph/graph/ops/layers/window.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/graph/ops/movement/layout.h>

namespace tickgraph::onnx_import {
namespace {

op::Window window(const Call& call) {
  op::Window result{.strides = call.integers("strides"), .dilations = call.integers("dilations")};
  // Exporters write both, and then `auto_pad` decides.
  call.ignore({"pads"});
  switch (call.choice("auto_pad", {"NOTSET", "", "SAME_UPPER", "SAME_LOWER", "VALID"})) {
    case 0:
    case 1: result.pads = call.integers("pads"); break;
    case 2: result.auto_pad = op::AutoPad::SameUpper; break;
    case 3: result.auto_pad = op::AutoPad::SameLower; break;
    default: break;
  }
  return result;
}

Term conv(const Call& call) {
  return conv_as_stored(call, {window(call), call.integer("group", 1)}, call.input(0), call.input(1),
                        call.optional(2));
}

Term integer_conv(const Call& call) {
  return emit(op::QuantizedConv{{window(call), call.integer("group", 1)}},
              {call.input(0), call.input(1), call.optional(2), call.optional(3)});
}

Term linear_conv(const Call& call) {
  const Term factor = real(call.input(1)) * real(call.input(4)) / real(call.input(6));
  return to_steps(
      emit(op::QuantizedConv{{window(call), call.integer("group", 1)}},
           {call.input(0), call.input(3), call.input(2), call.input(5), call.optional(8), factor}),
      call.input(7));
}

Term fused_conv(const Call& call) { return fused_activation(call, plus(conv(call), call.optional(3))); }

Term conv_transpose(const Call& call) {
  std::vector<int64_t> sizes = call.integers("output_shape");
  // Some exporters list the batch and the channels too.
  const size_t spatial = std::max(call.integers("kernel_shape").size(), call.integers("strides").size());
  if (spatial > 0 && sizes.size() == spatial + 2) sizes.erase(sizes.begin(), sizes.begin() + 2);
  return emit(
      op::ConvTranspose{window(call), call.integer("group", 1), call.integers("output_padding"), sizes},
      call.inputs());
}

op::Pool pool(const Call& call, op::PoolKind kind) {
  return {kind, call.integers("kernel_shape"), window(call), call.flag("ceil_mode"),
          call.flag("storage_order")};
}

Terms max_pool(const Call& call) {
  return emit(pool(call, op::PoolKind::Max), call.inputs(), call.wants(1) ? 2 : 1);
}

Term average_pool(const Call& call) {
  return emit(
      pool(call, call.flag("count_include_pad") ? op::PoolKind::AverageWithPadding : op::PoolKind::Average),
      call.inputs());
}

Term lp(const Call& call, const std::function<Term(Term)>& sum) {
  const double p = call.real("p", 2);
  return elementwise(ScalarOp::Pow, sum(elementwise(ScalarOp::Pow, abs(call.input(0)), p)), 1 / p);
}

/// A window's sum is its average times its cells. In ceil mode a last window may overhang the padding, so
/// the padding is widened to hold it.
Term lp_pool(const Call& call) {
  const op::Pool average = pool(call, op::PoolKind::AverageWithPadding);
  return lp(call, [&](Term x) {
    double cells = 1;
    for (const int64_t size : average.kernel) cells *= static_cast<double>(size);
    const Term means = emit(average, {x});
    if (!average.ceil_mode || average.window.auto_pad != op::AutoPad::Explicit) return means * cells;
    op::Pool padded = average;
    const size_t spatial = average.kernel.size();
    padded.ceil_mode = false;
    padded.window.pads.resize(2 * spatial);
    for (size_t i = 0; i < spatial && i < average.window.strides.size(); ++i) {
      padded.window.pads[spatial + i] =
          checked_add(padded.window.pads[spatial + i], average.window.strides[i] - 1);
    }
    return emit(op::Slice{}, {emit(padded, {x}), shape(means) * 0, shape(means)}) * cells;
  });
}

template <op::ReduceKind kind>
Term global_pool(const Call& call) {
  return reduce(kind, call.input(0), axes_from(call.input(0), 2));
}

Term global_lp_pool(const Call& call) {
  return lp(call, [](Term x) { return reduce(op::ReduceKind::Sum, x, axes_from(x, 2)); });
}

/// An attribute with an entry for each spatial axis, or a scalar for its default.
Term spatial(const Call& call, std::string_view name, int64_t otherwise) {
  const std::vector<int64_t> values = call.integers(name);
  return values.empty() ? call.constant(Tensor::scalar(otherwise)) : call.ints(values);
}

Term max_unpool(const Call& call) {
  const Term x = call.input(0);
  Term sizes = (shape(x, 2) - 1) * spatial(call, "strides", 1) + call.ints(call.integers("kernel_shape"));
  if (call.has("pads")) {
    const Terms pads = split(call.ints(call.integers("pads")), 0, 2);
    sizes = sizes - pads[0] - pads[1];
  }
  // The indices are positions in the result, whichever way its shape is given.
  const Term zeros =
      expand(literal(0, x), call.optional(2) ? Ints(call.input(2)) : Ints{shape(x, 0, 2), sizes});
  const auto flat = [](Term tensor) { return reshape(tensor, extent(tensor)); };
  return reshape(emit(op::ScatterElements{}, {flat(zeros), flat(call.input(1)), flat(x)}), shape(zeros));
}

/// Each channel's blocks are laid over one another by a transposed convolution with a unit matrix.
Term col2im(const Call& call) {
  const Term columns = call.input(0);
  const Term block = call.input(2);
  Term reach = call.input(1) - (block - 1) * spatial(call, "dilations", 1) - 1;
  if (call.has("pads")) {
    const Terms pads = split(call.ints(call.integers("pads")), 0, 2);
    reach = reach + pads[0] + pads[1];
  }
  const Term cells = reduce(op::ReduceKind::Prod, block, {0});
  const Term channels = dim(columns, 1) / cells;
  const Term blocks =
      reshape(columns, {dim(columns, 0) * channels, cells, reach / spatial(call, "strides", 1) + 1});
  const Term unit = reshape(cast_like(one_hot(iota(cells), cells), columns), {cells, 1, block});
  op::ConvTranspose overlay{window(call)};
  overlay.window.pads.clear();
  const Term whole = emit(overlay, {blocks, unit});
  const Term before = call.has("pads") ? split(call.ints(call.integers("pads")), 0, 2)[0] : block * 0;
  const Term amounts = Ints{0, 0, -before, 0, 0, call.input(1) + before - shape(whole, 2)}.beside(whole);
  return reshape(emit(op::Pad{}, {whole, amounts}), {dim(columns, 0), channels, call.input(1)});
}

/// A Conv would need the number of channels now, so each window is gathered, which fuses with its sum.
Terms causal_conv(const Call& call) {
  const Term x = call.input(0);
  const Term taps = dim(call.input(1), 2);
  const Term dilation = call.ints({call.has("dilation") ? call.count("dilation") : 1});
  const Term history = (taps - 1) * dilation;
  const Term past = call.optional(3)
                        ? checked(call.input(3), equal(dim(call.input(3), 2), history),
                                  "the past state does not have (kernel size - 1) * dilation entries")
                        : expand(literal(0, x), {shape(x, 0, 2), history});
  const Term whole = concat({past, x}, 2);
  const Term windows = gather(whole, unsqueeze(iota(dim(x, 2)), {1}) + iota(taps) * dilation, 2);
  Term y = reduce(op::ReduceKind::Sum, windows * call.input(1), {3}, false);
  if (call.optional(2)) y = y + unsqueeze(call.input(2), {1});
  if (call.choice("activation", {"none", "silu", "swish"}) > 0) y = y * sigmoid(y);
  return {y, slice(whole, 2, dim(x, 2), {INT64_MAX})};
}

constexpr ImportRule kWindowLowerings[] = {
    {"AveragePool", average_pool},
    {"CausalConvWithState", causal_conv},
    {"Col2Im", col2im},
    {"Conv", conv},
    {"ConvInteger", integer_conv},
    {"ConvTranspose", conv_transpose},
    {"GlobalAveragePool", global_pool<op::ReduceKind::Mean>},
    {"GlobalLpPool", global_lp_pool},
    {"GlobalMaxPool", global_pool<op::ReduceKind::Max>},
    {"LpPool", lp_pool},
    {"MaxPool", max_pool},
    {"MaxUnpool", max_unpool},
    {"QLinearConv", linear_conv},
    {"com.microsoft:FusedConv", fused_conv},
};

}  // namespace

ImportRules window_lowerings() { return kWindowLowerings; }

}  // namespace tickgraph::onnx_import
