#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/onnx/lowerings/quantized_parts.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/math/matmul.h>

namespace tickgraph::onnx_import {
namespace {

/// A scale or zero point, for the whole of x, for each position along an axis, or for each block along it.
Term spread(const Call& call, Term parameter) {
  if (!parameter) return {};
  const Term x = call.input(0);
  const int64_t axis = call.integer("axis", 1);
  if (call.flag("block_size"))
    return gather(parameter, iota(dim(x, axis)) / call.ints({call.count("block_size")}), axis);
  const Tensor stored = call.value(parameter);
  return stored.defined() && stored.elements() == 1 ? reshape(parameter, {}) : aligned(parameter, x, axis);
}

Term quantize(const Call& call) {
  const Term zero = spread(call, call.optional(2));
  const DataType to = zero ? call.known_type(call.input(2)) : call.data_type("output_dtype", DataType::UInt8);
  const Term scale = spread(call, call.input(1));
  const DataType precision = call.data_type("precision", call.type(scale));
  const bool halves = precision == DataType::Float16 || precision == DataType::BFloat16;
  const Term scaled = halves ? real(cast(call.input(0), precision) / cast(scale, precision))
                             : real(call.input(0)) / real(scale);
  const Term steps = is_float(to) ? scaled : rounded(scaled);
  return emit(op::Cast{to, call.flag("saturate", true)}, {zero ? steps + real(zero) : steps});
}

Term dequantize(const Call& call) {
  const Term y = centered(call.input(0), spread(call, call.optional(2))) * real(spread(call, call.input(1)));
  const DataType to = call.data_type("output_dtype");
  return to == DataType::Undefined ? cast_like(y, call.input(1)) : cast(y, to);
}

Terms dynamic_quantize(const Call& call) { return quantize_to_range(call.input(0)); }

Term linear_matmul(const Call& call) {
  const Term factor = per_row(real(call.input(1))) * real(call.input(4)) / real(call.input(6));
  return to_steps(scaled_matmul({call.input(0), call.input(3), call.input(2), call.input(5)}, factor),
                  call.input(7));
}

Term centered_weights(Term weights, Term zero) {
  return centered(weights, zero ? aligned(zero, weights, 0) : zero);
}

/// Float32 holds the sums exactly if the weights are cut into two digits, for up to 4,096 terms and
/// in practice far more. Unlike integers, it has fast kernels on every device.
Term integer_conv(const Call& call) {
  const Term x = centered(call.input(0), call.optional(2));
  const Term weights = centered_weights(call.input(1), call.optional(3));
  const Term high = rounded(weights / 16);
  const auto sums = [&](Term digits) {
    return cast(rounded(call.as("Conv", {x, digits})[0]), DataType::Int32);
  };
  return sums(high) * 16 + sums(weights - high * 16);
}

Term linear_conv(const Call& call) {
  const Term bias = call.optional(8) ? real(call.input(8)) : Term();
  const Term sums = call.as("Conv", {centered(call.input(0), call.input(2)),
                                     centered_weights(call.input(3), call.input(5)), bias})[0];
  return to_steps(sums * aligned(call.input(1) * call.input(4) / call.input(6), sums, 1), call.input(7));
}

constexpr ImportRule kQuantizedLowerings[] = {
    {"ConvInteger", integer_conv},
    {"DequantizeLinear", dequantize},
    {"DynamicQuantizeLinear", dynamic_quantize},
    {"MatMulInteger", same_as<op::QuantizedMatMul>},
    {"QLinearConv", linear_conv},
    {"QLinearMatMul", linear_matmul},
    {"QuantizeLinear", quantize},
    {"com.microsoft:DequantizeLinear", dequantize},
    {"com.microsoft:QuantizeLinear", quantize},
};

}  // namespace

ImportRules quantized_lowerings() { return kQuantizedLowerings; }

}  // namespace tickgraph::onnx_import
