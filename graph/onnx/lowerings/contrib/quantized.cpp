#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/onnx/lowerings/quantized_parts.h>
#include <tickgraph/graph/ops/math/matmul.h>

namespace tickgraph::onnx_import {
namespace {

/// The real values of an input that is followed by its scale and its zero point.
Term dequantized(const Call& call, size_t input) {
  return centered(call.input(input), call.optional(input + 2)) * call.input(input + 1);
}

/// Rounds, and adds the zero point at that input if there is one.
Term shifted_steps(const Call& call, Term steps, size_t zero) {
  return to_steps(steps, call.optional(zero) ? call.input(zero) : literal(0, call.input(0)));
}

/// With the scale at that input, and the zero point after it.
Term requantized(const Call& call, Term y, size_t scale) {
  return shifted_steps(call, y / call.input(scale), scale + 1);
}

Term matmul_to_float(const Call& call) {
  const Term factor = per_row(call.input(2)) * call.input(3);
  const Term product =
      scaled_matmul({call.input(0), call.input(1), call.optional(4), call.optional(5)}, real(factor));
  return plus(cast_like(product, factor), call.optional(6));
}

Term dynamic_matmul(const Call& call) {
  const Terms a = quantize_to_range(call.input(0));
  return plus(scaled_matmul({a[0], call.input(1), a[2], call.optional(3)}, a[1] * call.input(2)),
              call.optional(4));
}

/// An input like that of `dequantized`, in steps of the scale at input `unit`. Dividing the scales spares a
/// division for each element.
Term rescaled(const Call& call, size_t input, size_t unit) {
  return centered(call.input(input), call.optional(input + 2)) * (call.input(input + 1) / call.input(unit));
}

template <ScalarOp function>
Term linear_binary(const Call& call) {
  const Term a = rescaled(call, 0, 6);
  const Term b = function == ScalarOp::Add ? rescaled(call, 3, 6) : dequantized(call, 3);
  return shifted_steps(call, elementwise(function, a, b), 7);
}

/// A function of one byte is a table. A negative byte counts from its end, where the cast put that value.
Term tabulated(const Call& call, std::string_view op) {
  const Term x = call.input(0);
  const DataType type = call.type(x);
  if (type != DataType::Int8 && type != DataType::UInt8)
    return requantized(call, call.as(op, {dequantized(call, 0)})[0], 3);
  const Term values = centered(cast_like(iota(call.ints({256})), x), call.optional(2)) * call.input(1);
  return gather(requantized(call, call.as(op, {values})[0], 3), cast(x, DataType::Int32));
}
Term linear_sigmoid(const Call& call) { return tabulated(call, "Sigmoid"); }
Term linear_leaky_relu(const Call& call) { return tabulated(call, "LeakyRelu"); }

Term linear_softmax(const Call& call) {
  const Term x = dequantized(call, 0);
  const int64_t axis = call.integer("axis", -1);
  if (call.integer("opset") >= 13) return requantized(call, emit(op::Softmax{axis}, {x}), 3);
  const Term rows = reshape(x, {shape(x, 0, axis), extent(x, axis)});
  return requantized(call, reshape(emit(op::Softmax{}, {rows}), shape(x)), 3);
}

Term linear_where(const Call& call) {
  const Term if_true = dequantized(call, 1);
  return requantized(call, select(call.input(0), if_true, dequantized(call, 4)), 7);
}

Term linear_concat(const Call& call) {
  Terms parts;
  for (size_t i = 2; i < call.inputs().size(); i += 3) parts.push_back(dequantized(call, i));
  return to_steps(call.as("Concat", parts)[0] / call.input(0), call.input(1));
}

Term linear_pool(const Call& call, std::string_view op) {
  const Term x = dequantized(call, 0);
  if (!call.flag("channels_last")) return requantized(call, call.as(op, {x})[0], 3);
  const Term y = call.as(op, {swap_axes(move_axis_first(x, -1), 0, 1)})[0];
  return requantized(call, move_first_axis(swap_axes(y, 0, 1), -1), 3);
}
Term linear_average(const Call& call) { return linear_pool(call, "AveragePool"); }
Term linear_global_average(const Call& call) { return linear_pool(call, "GlobalAveragePool"); }

/// Gives floats unless the result has a scale.
Term linear_gemm(const Call& call) {
  const auto operand = [&](size_t input, std::string_view flag) {
    return call.flag(flag) ? transpose(call.input(input), {1, 0}) : call.input(input);
  };
  const Term a = operand(0, "transA");
  const Term sums = plus(emit(op::QuantizedMatMul{}, {a, operand(3, "transB"), call.input(2), call.input(5)}),
                         call.optional(6));
  const Term factor = times(call.input(1) * call.input(4), call.real("alpha", 1));
  return call.optional(7) ? to_steps(real(sums) * (factor / call.input(7)), call.input(8))
                          : real(sums) * factor;
}

/// The cell runs on floats: only its weights, which are stored transposed, were rounded.
Terms dynamic_lstm(const Call& call) {
  Terms inputs;
  for (size_t i = 0; i < 8; ++i) inputs.push_back(call.optional(i));
  for (const size_t i : {1, 2}) {
    const Term weights = transpose(call.input(i), {0, 2, 1});
    const auto parameter = [&](size_t input) { return aligned(call.input(input), weights, 0); };
    inputs[i] = centered(weights, parameter(7 + 2 * i)) * parameter(6 + 2 * i);
  }
  return call.as("LSTM", inputs);
}

/// Inputs 2 to 6 are tables and weights. Their scales start at input 8, and their zero points at 13.
Terms quantized_embed_layer_norm(const Call& call) {
  Terms inputs;
  for (size_t i = 0; i < 8; ++i) inputs.push_back(call.optional(i));
  for (size_t i = 2; i <= 6; ++i) {
    if (inputs[i]) inputs[i] = centered(inputs[i], call.input(i + 11)) * call.input(i + 6);
  }
  return call.as("com.microsoft:EmbedLayerNormalization", inputs);
}

constexpr ImportRule kContribQuantizedLowerings[] = {
    {"com.microsoft:DynamicQuantizeLSTM", dynamic_lstm},
    {"com.microsoft:DynamicQuantizeMatMul", dynamic_matmul},
    {"com.microsoft:MatMulIntegerToFloat", matmul_to_float},
    {"com.microsoft:QEmbedLayerNormalization", quantized_embed_layer_norm},
    {"com.microsoft:QGemm", linear_gemm},
    {"com.microsoft:QLinearAdd", linear_binary<ScalarOp::Add>},
    {"com.microsoft:QLinearAveragePool", linear_average},
    {"com.microsoft:QLinearConcat", linear_concat},
    {"com.microsoft:QLinearGlobalAveragePool", linear_global_average},
    {"com.microsoft:QLinearLeakyRelu", linear_leaky_relu},
    {"com.microsoft:QLinearMul", linear_binary<ScalarOp::Mul>},
    {"com.microsoft:QLinearSigmoid", linear_sigmoid},
    {"com.microsoft:QLinearSoftmax", linear_softmax},
    {"com.microsoft:QLinearWhere", linear_where},
};

}  // namespace

ImportRules contrib_quantized_lowerings() { return kContribQuantizedLowerings; }

}  // namespace tickgraph::onnx_import
