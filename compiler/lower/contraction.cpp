#include <utility>

#include <tickgraph/compiler/lower/encodings.h>
#include <tickgraph/compiler/lower/expansion.h>
#include <tickgraph/compiler/lower/lowering.h>
#include <tickgraph/compiler/lower/overlay.h>
#include <tickgraph/graph/ops/layers/quantized_conv.h>
#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/graph/ops/shape_rules.h>

namespace tickgraph {
namespace {

/// The view as matrices with adjacent rows or columns that do not overlap, copied if it must be.
View as_matrices(Emitter& emit, View view) {
  const size_t row = view.rank() - 2;
  const size_t column = view.rank() - 1;
  const auto fits = [&](size_t along, size_t across) {
    if (!view.shape[along].same(1) && !view.strides[along].same(1)) return false;
    if (!view.shape[across].same(1) && view.strides[across] < view.shape[along]) return false;
    view.strides[along] = 1;
    if (view.shape[across].same(1)) view.strides[across] = view.shape[along];
    return true;
  };
  const bool forwards = std::ranges::none_of(view.strides, [](const Dim& stride) { return stride < 0; });
  if (forwards && (fits(column, row) || fits(row, column))) return view;
  view = emit.dense(view);
  view.strides = row_major_strides(view.shape);
  return view;
}

Views finish(const LoweringContext& node, const View& result) {
  return {emit_cast(node.emit, result, node.type())};
}

/// A zero point or a scale as one value for each of `count` rows or columns, or none if it also varies by
/// batch.
View per_line(Emitter& emit, const View& values, const Dim& count) {
  const Dim elements = product(values.shape);
  const bool is_vector =
      std::ranges::any_of(values.shape, [&](const Dim& size) { return size.same(elements); });
  if (elements != 1 && (!is_vector || elements != count)) return {};
  return broadcast(emit.reshape(values, {elements}), {count});
}

/// Whether it multiplies so many tiny matrices that a CPU's vectors are better laid across the batch.
bool is_batch_of_tiny_matrices(const LoweringContext& node, const MatMulStep& step) {
  constexpr int64_t kLeastBatch = 64;
  constexpr int64_t kMostProducts = 128;
  const Dims sizes{step.a.shape.end()[-2], step.a.shape.back(), step.b.shape.back()};
  const auto is_tiny = [](const Dim& size) { return size.is_constant() && size < 8; };
  return !node.is_discrete_device && node.op.is<op::MatMul>() && std::ranges::all_of(sizes, is_tiny) &&
         product(sizes) <= kMostProducts &&
         product(std::span(step.out.shape).first(step.out.rank() - 2)).hint() >= kLeastBatch;
}

Views lower_matmul(const LoweringContext& node) {
  if (!node.is_arithmetic() || node.type() == DataType::Bool) return {};
  View a = node.input(0);
  View b = node.input(1);
  if (a.rank() == 1) a = with_axis(a, 0);
  if (b.rank() == 1) b = with_axis(b, 1);
  const Dims batch =
      broadcast_shapes({a.shape.begin(), a.shape.end() - 2}, {b.shape.begin(), b.shape.end() - 2});
  const auto over_batch = [&](const View& matrices) {
    Dims shape = batch;
    shape.insert(shape.end(), matrices.shape.end() - 2, matrices.shape.end());
    return broadcast(matrices, shape);
  };
  a = over_batch(a);
  b = over_batch(b);

  // With one b for the whole batch, the batch is just more rows.
  const bool one_b =
      std::all_of(b.strides.begin(), b.strides.end() - 2, [](const Dim& stride) { return stride.same(0); });
  if (one_b && (!node.input(2) || is_uniform(node.input(2)))) {
    a = node.emit.reshape(a, {product(batch) * a.shape[batch.size()], a.shape.back()});
    while (b.rank() > 2) b = selected(b, 0, 0);
  }
  MatMulStep step = plan_matmul(node.emit, a, b, node.type());
  if (is_batch_of_tiny_matrices(node, step)) {
    expand(node.emit, step);
    return {node.emit.reshape(step.out, node.shape())};
  }
  const Dim& columns = b.shape.back();
  if (node.input(2)) step.a_zero = per_line(node.emit, node.input(2), a.shape[a.rank() - 2]);
  if (node.input(3)) step.b_zero = per_line(node.emit, node.input(3), columns);
  if ((node.input(2) && !step.a_zero) || (node.input(3) && !step.b_zero)) return {};
  if (const View scale = node.input(op::QuantizedMatMul::kScale)) {
    step.requantization.factor = per_line(node.emit, node.emit.dense(scale), columns);
    if (!step.requantization.factor) return {};
  }
  const bool is_quantized = node.op.is<op::QuantizedMatMul>();
  const View result = is_quantized ? emit_quantized(node.emit, step) : emit_plain(node.emit, step);
  return finish(node, node.emit.reshape(result, node.shape()));
}

View channels_last(Emitter& emit, const View& x) {
  View view = emit.dense(moved_axis(x, 1, x.rank() - 1));
  view.strides = row_major_strides(view.shape);
  return view;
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
  constexpr int64_t kShortestLine = 32;
  constexpr int64_t kMostLines = 64;
  if (node.is_discrete_device || node.emit.type_of(x) != DataType::Float32 || axes.size() > 3 ||
      x.shape[1].same(1) || !is_dense(x))
    return false;
  int64_t lines = 1;
  for (const op::WindowAxis& axis : axes.first(axes.size() - 1)) lines *= axis.kernel;
  const op::WindowAxis& along = axes.back();
  return lines <= kMostLines && along.stride <= 2 && along.kernel * along.dilation <= along.output.hint() &&
         along.output.hint() >= kShortestLine;
}

/// A depthwise convolution of a few planes, such as a blur of an image's colours, as one for each plane.
View filter_planes(const LoweringContext& node, const View& x, const std::vector<op::WindowAxis>& axes) {
  Emitter& emit = node.emit;
  View result = emit.temporary(node.type(), node.shape());
  for (int64_t channel = 0; channel < x.shape[1].hint(); ++channel) {
    const View plane = moved_axis(sliced(result, 1, channel, 1), 1, result.rank() - 1);
    ConvStep step{.x = channels_last(emit, sliced(x, 1, channel, 1)),
                  .weights = sliced(node.input(1), 0, channel, 1),
                  .out = emit.temporary(node.type(), plane.shape),
                  .axes = axes};
    if (node.input(2)) step.epilogue.bias = emit.dense(sliced(node.input(2), 0, channel, 1));
    emit.copy(emit_plain(emit, step), plane);
  }
  return result;
}

template <class Convolution>
Views lower_conv(const LoweringContext& node) {
  if (!node.is_arithmetic() || node.type() == DataType::Bool) return {};
  const auto& conv = node.attributes<Convolution>();
  constexpr bool kTransposed = std::is_same_v<Convolution, op::ConvTranspose>;
  std::vector<op::WindowAxis> axes = conv.axes(node.operands);
  if (kTransposed && conv.groups == 1) {
    if (const View image = overlay_small_blocks(node, axes)) return {image};
  }
  const View x = kTransposed ? node.input(0) : without_padding(node.emit, node.input(0), axes);
  constexpr int64_t kMostFilteredPlanes = 4;
  if (!kTransposed && conv.groups <= kMostFilteredPlanes && node.type() == DataType::Float32 &&
      x.shape[1].same(conv.groups) && node.shape()[1].same(conv.groups) && axes.back().stride == 1 &&
      suits_planes(node, x, axes))
    return {filter_planes(node, x, axes)};
  ConvStep step{.x = channels_last(node.emit, x),
                .weights = node.input(1),
                .out = channels_last_result(node, node.type()),
                .axes = std::move(axes),
                .groups = conv.groups,
                .transposed = kTransposed};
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
    if (axis.kernel == 1 && axis.stride == 1 && axis.output.same(size)) continue;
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
  const View image = channels_last(emit, x);
  const bool separates = pool.kind == op::PoolKind::Max && !node.is_discrete_device && x.shape[1].hint() > 4;
  const View result = separates ? emit_max_pool(emit, image, axes) : emit_pool(emit, image, axes, pool.kind);
  return finish(node, moved_axis(result, result.rank() - 1, 1));
}

}  // namespace

MatMulStep plan_matmul(Emitter& emit, View a, View b, DataType result_type) {
  for (size_t axis = a.rank() - 2; axis-- > 0;) {
    if (!a.shape[axis].same(1)) continue;
    a = selected(a, axis, 0);
    b = selected(b, axis, 0);
  }
  Dims shape = a.shape;
  shape.back() = b.shape.back();
  // The two are equal by a guard; with one spelling a kernel can drop or merge the axis.
  a.shape.back() = b.shape[b.rank() - 2] =
      a.shape.back().is_constant() ? a.shape.back() : b.shape[b.rank() - 2];
  return {as_matrices(emit, std::move(a)), as_matrices(emit, std::move(b)),
          emit.temporary(result_type, shape)};
}

LoweringRules contraction_rules() {
  static constexpr auto kRules = std::to_array<LoweringRules::value_type>({
      {op::MatMul::kTraits.name, lower_matmul},
      {op::QuantizedMatMul::kTraits.name, lower_matmul},
      {op::Conv::kTraits.name, lower_conv<op::Conv>},
      {op::ConvTranspose::kTraits.name, lower_conv<op::ConvTranspose>},
      {op::QuantizedConv::kTraits.name, lower_quantized_conv},
      {op::Pool::kTraits.name, lower_pool},
  });
  return kRules;
}

}  // namespace tickgraph
