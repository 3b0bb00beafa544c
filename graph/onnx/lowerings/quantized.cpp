#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/ops/elementwise.h>
#include <tickgraph/graph/ops/matmul.h>

namespace tickgraph::onnx_import {
namespace {

Term real(Term x) { return cast(x, DataType::Float32); }
Term rounded(Term x) { return elementwise(ScalarOp::Round, x); }
Term centered(Term x, Term zero) { return zero ? real(x) - real(zero) : real(x); }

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

/// The conversion to an integer saturates.
Term to_steps(Term scaled, Term zero) { return cast_like(rounded(scaled) + real(zero), zero); }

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

/// x as UInt8 over its own range, with the scale and the zero point.
Terms quantize_to_range(Term x) {
  const Term low = minimum(emit(op::Reduce{op::ReduceKind::Min}, {x}), 0);
  const Term high = maximum(emit(op::Reduce{op::ReduceKind::Max}, {x}), 0);
  const Term scale = select(equal(high, low), 1, (high - low) / 255);
  const Term zero = cast(rounded(-low / scale), DataType::UInt8);
  return {to_steps(x / scale, zero), scale, zero};
}

Terms dynamic_quantize(const Call& call) { return quantize_to_range(call.input(0)); }

/// A vector has an entry for each row; any other rank broadcasts as it is.
Term per_row(Term scale) {
  const Term is_vector = maximum(minimum(rank(scale), 2 - rank(scale)), 0);
  return reshape(scale, {shape(scale), expand(Ints{1}.beside(scale), is_vector)});
}

Term linear_matmul(const Call& call) {
  const Term factor = per_row(real(call.input(1))) * real(call.input(4)) / real(call.input(6));
  return to_steps(scaled_product({call.input(0), call.input(3), call.input(2), call.input(5)}, factor),
                  call.input(7));
}

Term matmul_to_float(const Call& call) {
  const Term factor = per_row(call.input(2)) * call.input(3);
  const Term product =
      scaled_product({call.input(0), call.input(1), call.optional(4), call.optional(5)}, real(factor));
  return plus(cast_like(product, factor), call.optional(6));
}

Term dynamic_matmul(const Call& call) {
  const Terms a = quantize_to_range(call.input(0));
  return plus(scaled_product({a[0], call.input(1), a[2], call.optional(3)}, a[1] * call.input(2)),
              call.optional(4));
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
    return cast(rounded(convolve(call, x, digits, {})), DataType::Int32);
  };
  return sums(high) * 16 + sums(weights - high * 16);
}

Term linear_conv(const Call& call) {
  const Term bias = call.optional(8) ? real(call.input(8)) : Term();
  const Term sums = convolve(call, centered(call.input(0), call.input(2)),
                             centered_weights(call.input(3), call.input(5)), bias);
  return to_steps(sums * aligned(call.input(1) * call.input(4) / call.input(6), sums, 1), call.input(7));
}

/// The first `count` numbers of `bits` bits in each of `rows` rows of bytes, lowest bits first.
Term unpacked(const Call& call, Term bytes, int64_t bits, int64_t rows, Term count) {
  std::vector<uint8_t> shifts;
  for (int64_t shift = 0; shift < 8; shift += bits) shifts.push_back(shift);
  const Term shifted =
      elementwise(ScalarOp::ShiftRight, unsqueeze(bytes, {-1}), call.constant(Tensor::vector(shifts)));
  return slice(reshape(shifted & literal((1 << bits) - 1, bytes), {rows, -1}), 1, {0}, count);
}

Term matmul_n_bits(const Call& call) {
  const int64_t bits = call.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) fail(ErrorCode::Unsupported, bits, " bits");
  if (call.optional(4) || call.flag("weight_prepacked")) fail(ErrorCode::Unsupported, "reordered weights");
  const int64_t columns = call.count("N");
  const int64_t block = call.count("block_size");
  const Term blocks = call.ints({(call.count("K") + block - 1) / block});
  const Term padded_depth = blocks * call.ints({block});
  const Term scales = reshape(call.input(2), {columns, blocks, 1});
  Term zeros = literal(1 << (bits - 1), scales);
  if (const Term given = call.optional(3)) {
    const bool packed = call.known_type(given) == DataType::UInt8;
    zeros = reshape(cast_like(packed ? unpacked(call, given, bits, columns, blocks) : given, scales),
                    shape(scales));
  }
  const Term steps =
      reshape(unpacked(call, call.input(1), bits, columns, padded_depth), {columns, blocks, block});
  const Term weights = reshape((cast_like(steps, scales) - zeros) * scales, {columns, padded_depth});
  return plus(matmul(call.input(0), transpose(slice(weights, 1, {0}, {call.count("K")}), {1, 0})),
              call.optional(5));
}

/// (a, its scale and zero point, b, its scale and zero point, the result's scale and zero point)
template <ScalarOp function>
Term linear_binary(const Call& call) {
  const auto operand = [&](size_t first) {
    return centered(call.input(first), call.optional(first + 2)) * call.input(first + 1);
  };
  const Term a = operand(0);
  const Term zero = call.optional(7) ? call.input(7) : literal(0, call.input(0));
  return to_steps(elementwise(function, a, operand(3)) / call.input(6), zero);
}

Term linear_global_average(const Call& call) {
  const Term x = centered(call.input(0), call.input(2));
  const Term axes = call.flag("channels_last") ? axes_from(x, 2) - 1 : axes_from(x, 2);
  return to_steps(reduce(op::ReduceKind::Mean, x, axes) * (call.input(1) / call.input(3)), call.input(4));
}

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

constexpr Lowering kLowerings[] = {
    {"ConvInteger", integer_conv},
    {"DequantizeLinear", dequantize},
    {"DynamicQuantizeLinear", dynamic_quantize},
    {"MatMulInteger", same_as<op::QuantizedMatMul>},
    {"QLinearConv", linear_conv},
    {"QLinearMatMul", linear_matmul},
    {"QuantizeLinear", quantize},
    {"com.microsoft:DequantizeLinear", dequantize},
    {"com.microsoft:DynamicQuantizeMatMul", dynamic_matmul},
    {"com.microsoft:MatMulIntegerToFloat", matmul_to_float},
    {"com.microsoft:MatMulNBits", matmul_n_bits},
    {"com.microsoft:QGemm", linear_gemm},
    {"com.microsoft:QLinearAdd", linear_binary<ScalarOp::Add>},
    {"com.microsoft:QLinearGlobalAveragePool", linear_global_average},
    {"com.microsoft:QLinearMul", linear_binary<ScalarOp::Mul>},
    {"com.microsoft:QuantizeLinear", quantize},
};

}  // namespace

Term scaled_product(const Terms& operands, Term factor) {
  return real(emit(op::QuantizedMatMul{}, operands)) * factor;
}

Lowerings quantized_lowerings() { return kLowerings; }

}  // namespace tickgraph::onnx_import
