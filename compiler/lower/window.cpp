#include <utility>

#include <tickgraph/compiler/lower/encodings.h>
#include <tickgraph/compiler/lower/expansion.h>
#include <tickgraph/compiler/lower/lowering.h>
#include <tickgraph/compiler/lower/overlay.h>
#include <tickgraph/compiler/lower/thin_convolution.h>
#include <tickgraph/graph/ops/layers/quantized_conv.h>

namespace tickgraph {
namespace {

Views finish(const LoweringContext& node, const View& result) {
  return {emit_cast(node.emit, result, node.type())};
}

View channels_last_result(const LoweringContext& node, DataType type) {
  Dims shape = node.shape();
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return node.emit.temporary(type, shape);
}

/// If `x` is some tensor with zeros around its spatial axes, that tensor, and `axes` then do the padding.
View without_padding(const Emitter& emit, const View& x, std::vector<op::WindowAxis>& axes) {
  const ZeroPadding* padding = emit.padding_of(x.buffer);
  if (padding == nullptr || !x.offset.same(0) || !product(x.shape).same(product(padding->padded.shape)))
    return x;
  const View& padded = padding->padded;
  View inside{padding->source.buffer, padding->source.offset, x.shape, x.strides};
  std::vector<op::WindowAxis> widened_axes = axes;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (x.shape[axis].same(1)) continue;
    size_t own = 0;
    while (own < padded.rank() &&
           !(padded.shape[own].same(x.shape[axis]) && padded.strides[own].same(x.strides[axis])))
      ++own;
    if (own == padded.rank()) return x;
    inside.shape[axis] = padding->source.shape[own];
    inside.strides[axis] = padding->source.strides[own];
    if (inside.shape[axis].same(x.shape[axis])) continue;
    if (axis < 2) return x;
    op::WindowAxis& window = widened_axes[axis - 2];
    window.pad_before += padding->before[own];
    window.pad_after += x.shape[axis] - inside.shape[axis] - padding->before[own];
  }
  axes = std::move(widened_axes);
  return inside;
}

/// Whether each channel of x is a dense plane whose lines are long enough for a CPU's vectors to run along
/// them. Taking the channels one by one then spares moving them last.
bool suits_planes(const LoweringContext& node, const View& x, std::span<const op::WindowAxis> axes) {
  constexpr int64_t kMostLines = 64;
  const bool has_few_channels = x.shape[1].hint() <= kFewChannels;
  if (node.is_discrete_device || node.emit.type_of(x) != DataType::Float32 || axes.size() > 3 ||
      x.shape[1].same(1) || !is_dense(x))
    return false;
  int64_t lines = 1;
  for (const op::WindowAxis& axis : axes.first(axes.size() - 1)) lines *= axis.kernel;
  const op::WindowAxis& along = axes.back();
  // A stride leaves more of the input to be moved for each output.
  const int64_t shortest_line = has_few_channels ? 16 : along.stride > 1 ? 20 : 32;
  return lines <= kMostLines && along.stride <= (has_few_channels ? 8 : 2) &&
         along.kernel * along.dilation <= along.output.hint() && along.output.hint() >= shortest_line;
}

/// Makes a convolution whose groups each turn one channel into a few a depthwise one, by repeating the
/// channels. It does nothing if that would copy more than it spares.
void repeat_channels(Emitter& emit, ConvStep& step) {
  const Dim& outputs = step.out.shape.back();
  if (step.groups == 1 || !step.x.shape.back().same(step.groups) || !outputs.is_constant()) return;
  const int64_t repeats = outputs.hint() / step.groups;
  double taps_per_input = 1;
  for (const op::WindowAxis& axis : step.axes)
    taps_per_input *=
        static_cast<double>(axis.kernel) / static_cast<double>(step.transposed ? 1 : axis.stride);
  if (repeats < 2 || repeats > kFewChannels || static_cast<double>(repeats) > 2 * taps_per_input) return;
  Dims shape = step.x.shape;
  shape.back() = outputs;
  step.x = emit.reshape(emit.dense(with_axis(step.x, step.x.rank(), repeats)), shape);
  step.x.strides = row_major_strides(shape);
  Dims filters = step.weights.shape;
  filters[0] = outputs;
  filters[1] = 1;
  step.weights = emit.reshape(step.weights, filters);
  step.groups = outputs.hint();
}

template <class Convolution>
Views lower_conv(const LoweringContext& node) {
  if (!node.is_arithmetic() || node.type() == DataType::Bool) return {};
  const auto& conv = node.attributes<Convolution>();
  constexpr bool kTransposed = std::is_same_v<Convolution, op::ConvTranspose>;
  std::vector<op::WindowAxis> axes = conv.axes(node.operands);
  if (kTransposed && conv.groups == 1 && !node.is_discrete_device && is_dense(node.inputs[0]) &&
      has_small_blocks(axes) && is_unit_matrix(node.emit.program(), node.inputs[1]))
    return {overlay_blocks(node, with_axis(node.input(0), 1), axes)};
  const View x = kTransposed ? node.input(0) : without_padding(node.emit, node.input(0), axes);
  const bool is_cpu_float = !node.is_discrete_device && node.type() == DataType::Float32;
  if (is_cpu_float) {
    if (const View result = emit_thin_convolution(node, x, axes, conv.groups, kTransposed)) return {result};
  }
  ConvStep step{.x = channels_last(node.emit, x),
                .weights = node.input(1),
                .out = channels_last_result(node, node.type()),
                .axes = std::move(axes),
                .groups = conv.groups,
                .transposed = kTransposed};
  if (is_cpu_float) repeat_channels(node.emit, step);
  if (node.input(2)) step.epilogue.bias = node.emit.dense(node.input(2));
  const View result = emit_plain(node.emit, step);
  return finish(node, moved_axis(result, result.rank() - 1, 1));
}

Views lower_quantized_conv(const LoweringContext& node) {
  using enum op::QuantizedConv::Input;
  Emitter& emit = node.emit;
  const auto& quantized = node.attributes<op::QuantizedConv>();
  ConvStep step{.x = channels_last(emit, node.input(kX)),
                .weights = node.input(kWeights),
                .out = channels_last_result(node, node.type()),
                .axes = quantized.axes(node.operands),
                .groups = quantized.conv.groups};
  if (node.input(kXZero)) step.x_zero = emit.reshape(node.input(kXZero), {});
  for (const auto& [input, view] : {std::pair(kWeightZero, &step.weight_zero),
                                    {kBias, &step.requantization.sum_bias},
                                    {kScale, &step.requantization.factor}}) {
    if (!node.input(input)) continue;
    *view = per_line(emit, emit.dense(node.input(input)), node.shape()[1]);
    if (!*view) return {};
  }
  const View result = emit_quantized(emit, step);
  return {moved_axis(result, result.rank() - 1, 1)};
}

/// Pools a channels-last image.
View emit_pool(Emitter& emit, const View& x, const std::vector<op::WindowAxis>& axes, op::PoolKind kind) {
  Dims shape = x.shape;
  for (size_t i = 0; i < axes.size(); ++i) shape[1 + i] = axes[i].output;
  View result = emit.temporary(emit.type_of(x), shape);
  emit_or_expand(emit, PoolStep{x, result, axes, kind});
  return result;
}

/// A large window's maximum is sooner found across its lines, and then along them.
View emit_max_pool(Emitter& emit, const View& x, const std::vector<op::WindowAxis>& axes) {
  constexpr double kTapsPerStep = 8;
  const size_t last = axes.size() - 1;
  double lines = 1;
  for (size_t i = 0; i < last; ++i) lines *= static_cast<double>(axes[i].kernel);
  const auto width = static_cast<double>(axes[last].kernel);
  if (lines * width <= lines * static_cast<double>(axes[last].stride) + width + kTapsPerStep)
    return emit_pool(emit, x, axes, op::PoolKind::Max);
  std::vector<op::WindowAxis> across = axes;
  std::vector<op::WindowAxis> along = axes;
  across[last] = {.output = x.shape[1 + last]};
  for (size_t i = 0; i < last; ++i) along[i] = {.output = axes[i].output};
  return emit_pool(emit, emit_pool(emit, x, across, op::PoolKind::Max), along, op::PoolKind::Max);
}

/// The axes of x that each window covers whole, if it takes single cells of all the others. Otherwise none.
std::vector<size_t> wholly_pooled_axes(const View& x, std::span<const op::WindowAxis> axes) {
  std::vector<size_t> whole;
  for (size_t i = 0; i < axes.size(); ++i) {
    const op::WindowAxis& axis = axes[i];
    const Dim& size = x.shape[2 + i];
    if (!axis.pad_before.same(0) || !axis.pad_after.same(0)) return {};
    if (axis.is_identity(size)) continue;
    if (!size.same(axis.kernel) || axis.dilation != 1 || !axis.output.same(1)) return {};
    whole.push_back(2 + i);
  }
  return whole;
}

/// A pool as a reduction, which reads x in whatever order it lies.
View reduce_pooled_axes(const LoweringContext& node, const View& x, const std::vector<size_t>& axes) {
  const bool is_max = node.attributes<op::Pool>().kind == op::PoolKind::Max;
  View result = node.emit.temporary_like(node.emit.type_of(x), node.shape(), x);
  KernelBuilder kernel(node.emit, x.shape, axes);
  const ExprId total = kernel.reduce(is_max ? ScalarOp::Max : ScalarOp::Add, kernel.load(x));
  Dim cells = 1;
  for (const size_t axis : axes) cells *= x.shape[axis];
  kernel.store(result, is_max ? total
                              : kernel.apply(ScalarOp::Div, total,
                                             kernel.cast(kernel.size(cells), kernel.type_of(total))));
  kernel.emit();
  return result;
}

/// If neither the channels nor the lines of x fill a CPU's vector, but its images together do, those as the
/// channels of one image. Otherwise x.
View small_images_as_channels(Emitter& emit, const View& x, std::span<const op::WindowAxis> axes) {
  constexpr int64_t kLanes = 16;
  if (x.shape[1].hint() > kFewChannels || axes.back().output.hint() >= kLanes ||
      x.shape[0].hint() * x.shape[1].hint() < kLanes || !is_dense(x))
    return x;
  Dims shape = x.shape;
  shape[1] *= std::exchange(shape[0], 1);
  return emit.reshape(x, shape);
}

Views lower_pool(const LoweringContext& node) {
  const auto& pool = node.attributes<op::Pool>();
  // A float holds any byte exactly.
  const bool widens_bytes = !node.is_discrete_device && pool.kind == op::PoolKind::Max &&
                            (node.type() == DataType::Int8 || node.type() == DataType::UInt8);
  if (!node.is_arithmetic() || (!is_float(node.type()) && !widens_bytes) || node.outputs.size() > 1)
    return {};
  const DataType type = widens_bytes ? DataType::Float32 : arithmetic_type(node.type());
  Emitter& emit = node.emit;
  const View x = emit_cast(emit, node.input(0), type);
  const std::vector<op::WindowAxis> axes = pool.axes(node.operands);
  if (const std::vector<size_t> whole = wholly_pooled_axes(x, axes);
      !whole.empty() && !node.is_discrete_device && is_dense(x))
    return finish(node, reduce_pooled_axes(node, x, whole));
  if (suits_planes(node, x, axes)) {
    Dims planes = x.shape;
    planes[0] *= std::exchange(planes[1], 1);
    const View result = emit_pool(emit, channels_last(emit, emit.reshape(x, planes)), axes, pool.kind);
    return finish(node, emit.reshape(result, node.shape()));
  }
  const View planes = node.is_discrete_device ? x : small_images_as_channels(emit, x, axes);
  const View image = channels_last(emit, planes);
  const bool separates =
      pool.kind == op::PoolKind::Max && !node.is_discrete_device && planes.shape[1].hint() > 4;
  View result = separates ? emit_max_pool(emit, image, axes) : emit_pool(emit, image, axes, pool.kind);
  result = moved_axis(result, result.rank() - 1, 1);
  return finish(node, same(planes, x) ? result : emit.reshape(result, node.shape()));
}

}  // namespace

LoweringRules window_rules() {
  static constexpr auto kRules = std::to_array<LoweringRules::value_type>({
      {op::Conv::kTraits.name, lower_conv<op::Conv>},
      {op::ConvTranspose::kTraits.name, lower_conv<op::ConvTranspose>},
      {op::QuantizedConv::kTraits.name, lower_quantized_conv},
      {op::Pool::kTraits.name, lower_pool},
  });
  return kRules;
}

}  // namespace tickgraph
