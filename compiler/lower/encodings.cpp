#include <tickgraph/compiler/lower/encodings.h>
#include <tickgraph/compiler/lower/expansion.h>
#include <tickgraph/compiler/lower/index_maps.h>
#include <tickgraph/compiler/lower/lowering.h>
#include <tickgraph/graph/ops/half.h>

namespace tickgraph {
namespace {

/// Int32 holds a sum of this many products of 8-bit integers less their zero points.
constexpr int64_t kMostExactTerms = INT32_MAX / (255 * 255);

View& input_of(MatMulStep& step) { return step.a; }
View& input_of(ConvStep& step) { return step.x; }
View& weights_of(MatMulStep& step) { return step.b; }
View& weights_of(ConvStep& step) { return step.weights; }

/// With size 1 on each axis along which it is broadcast.
View without_repeats(View view) {
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    if (view.strides[axis].same(0)) view.shape[axis] = 1;
  }
  return view;
}

/// The view's elements in another type. An axis that is broadcast stays so.
View retyped(Emitter& emit, const View& view, DataType type) {
  if (!view || emit.type_of(view) == type) return view;
  View result = emit_cast(emit, without_repeats(view), type);
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    if (view.strides[axis].same(0)) result.strides[axis] = 0;
  }
  result.shape = view.shape;
  return result;
}

/// Restores what a step asks of its operands' strides, after they were replaced.
void restride(Emitter& emit, MatMulStep& step) {
  const MatMulStep planned = plan_matmul(emit, step.a, step.b, emit.type_of(step.out));
  step.a = planned.a;
  step.b = planned.b;
}

void restride(Emitter& emit, ConvStep& step) {
  step.x = emit.dense(step.x);
  step.x.strides = row_major_strides(step.x.shape);
}

/// Whether the back end would take the step if its operands were Float32. Nothing is converted to find out.
template <class CoarseStep>
bool takes_as_floats(Emitter& emit, CoarseStep step) {
  for (View* view : {&input_of(step), &weights_of(step), &step.out}) {
    const BufferRole role = emit.program().buffers[view->buffer].role;
    view->buffer = emit.temporary(DataType::Float32, {emit.program().buffers[view->buffer].length}).buffer;
    if (role == BufferRole::Constant) emit.program().buffers.back().role = role;
  }
  return emit.takes(step);
}

/// Widens weights on each run, into memory that the next step's can reuse.
View widened_in_run(Emitter& emit, const View& weights) {
  const View wide = emit.temporary_like(DataType::Float32, weights.shape, weights);
  KernelBuilder kernel(emit, wide.shape);
  kernel.store(wide, kernel.load(weights));
  kernel.emit();
  return wide;
}

template <class CoarseStep>
View emit_plain_step(Emitter& emit, CoarseStep step) {
  const DataType type = arithmetic_type(emit.type_of(step.out));
  View& weights = weights_of(step);
  const auto is_like_result = [&](const View& view) { return emit.type_of(view) == emit.type_of(step.out); };
  const bool has_one_type = is_like_result(input_of(step)) && is_like_result(weights);
  if (has_one_type && type == emit.type_of(step.out)) {
    emit_or_expand(emit, step);
    return step.out;
  }
  const bool stays_narrow = is_half(emit.type_of(weights)) && is_fixed(emit.program(), weights);
  if (stays_narrow && has_one_type && emit.takes(step)) {
    emit.emit(step);
    return step.out;
  }
  if (is_float(type)) input_of(step) = retyped(emit, input_of(step), type);
  step.epilogue.bias = retyped(emit, step.epilogue.bias, type);
  step.out = emit.temporary(type, step.out.shape);
  if (is_float(type) && !stays_narrow) weights = retyped(emit, weights, type);
  restride(emit, step);
  if (stays_narrow && !emit.takes(step) && takes_as_floats(emit, step)) {
    // A back end takes a convolution only with constant weights.
    const bool is_matrix = std::is_same_v<CoarseStep, MatMulStep> && weights.rank() == 2;
    weights = is_matrix ? widened_in_run(emit, weights) : retyped(emit, weights, type);
    restride(emit, step);
  }
  emit_or_expand(emit, step);
  return step.out;
}

/// As Float32, less the zero points, which have the view's last axes.
View centered_floats(Emitter& emit, const View& steps, const View& zero) {
  const View wide = retyped(emit, steps, DataType::Float32);
  return zero ? emit_map(emit, ScalarOp::Sub, wide, emit_cast(emit, without_repeats(zero), DataType::Float32))
              : wide;
}

/// Float32 holds the sums exactly if the weights are cut into two digits, for up to 4,096 terms and in
/// practice far more.
View sum_by_digits(Emitter& emit, ConvStep floats) {
  const View base = emit.constant(Tensor::scalar(16.0F));
  const View high = emit_map(emit, ScalarOp::Round, emit_map(emit, ScalarOp::Div, floats.weights, base));
  const View low = emit_map(emit, ScalarOp::Sub, floats.weights, emit_map(emit, ScalarOp::Mul, high, base));
  const auto sums = [&](const View& digits) {
    floats.weights = digits;
    floats.out = emit.temporary(DataType::Float32, floats.out.shape);
    emit_or_expand(emit, floats);
    return emit_cast(emit, emit_map(emit, ScalarOp::Round, floats.out), DataType::Int32);
  };
  const View upper = emit_map(emit, ScalarOp::Mul, sums(high), emit.constant(Tensor::scalar<int32_t>(16)));
  return emit_map(emit, ScalarOp::Add, upper, sums(low));
}

}  // namespace

View per_line(Emitter& emit, const View& values, const Dim& count) {
  const Dim elements = product(values.shape);
  const bool is_vector =
      std::ranges::any_of(values.shape, [&](const Dim& size) { return size.same(elements); });
  if (elements != 1 && (!is_vector || elements != count)) return {};
  return broadcast(emit.reshape(values, {elements}), {count});
}

View emit_plain(Emitter& emit, const MatMulStep& step) { return emit_plain_step(emit, step); }

View emit_plain(Emitter& emit, const ConvStep& step) { return emit_plain_step(emit, step); }

View emit_quantized(Emitter& emit, const MatMulStep& step) {
  const View& factor = step.requantization.factor;
  MatMulStep floats{step.a, step.b, step.out};
  if (!factor ||
      (step.a.shape.back() <= kMostExactTerms && (emit.takes(step) || !takes_as_floats(emit, floats)))) {
    emit_or_expand(emit, step);
    return step.out;
  }
  floats.a = centered_floats(emit, step.a, step.a_zero ? with_axis(step.a_zero, 1) : View{});
  floats.b =
      emit_map(emit, ScalarOp::Mul, centered_floats(emit, step.b, step.b_zero), without_repeats(factor));
  restride(emit, floats);
  return emit_plain(emit, floats);
}

View emit_quantized(Emitter& emit, const ConvStep& step) {
  const View& sum_bias = step.requantization.sum_bias;
  const View& factor = step.requantization.factor;
  ConvStep floats{step.x, step.weights, step.out, step.axes, step.groups};
  const bool may_wrap = factor && product(std::span(step.weights.shape).subspan(1)) > kMostExactTerms;
  if (!may_wrap && (emit.takes(step) || !takes_as_floats(emit, floats))) {
    emit_or_expand(emit, step);
    return step.out;
  }
  floats.x = centered_floats(emit, step.x, step.x_zero);
  floats.weights = centered_floats(
      emit, step.weights, step.weight_zero ? padded_to_rank(step.weight_zero, step.weights.rank()) : View{});
  restride(emit, floats);
  if (!factor) {
    const View sums = sum_by_digits(emit, floats);
    return sum_bias ? emit_map(emit, ScalarOp::Add, sums, sum_bias) : sums;
  }
  floats.epilogue.bias = retyped(emit, sum_bias, DataType::Float32);
  return emit_map(emit, ScalarOp::Mul, emit_plain(emit, floats), factor);
}

}  // namespace tickgraph
