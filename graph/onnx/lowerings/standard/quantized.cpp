#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/onnx/lowerings/quantized_parts.h>
#include <tickgraph/graph/onnx/lowerings/stored_weights.h>
#include <tickgraph/graph/ops/basic.h>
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
  const DataType stated = call.data_type("output_dtype", DataType::UInt8);
  const DataType to = zero ? call.known_type(call.input(2)) : stated;
  const Term scale = spread(call, call.input(1));
  const DataType precision = call.data_type("precision", call.type(scale));
  const bool halves = precision == DataType::Float16 || precision == DataType::BFloat16;
  const Term scaled = halves ? real(cast(cast(call.input(0), precision) / cast(scale, precision), precision))
                             : real(call.input(0)) / real(scale);
  const Term steps = is_float(to) ? scaled : rounded(scaled);
  return emit(op::Cast{to, call.flag("saturate", true)}, {zero ? steps + real(zero) : steps});
}

/// A stored matrix stays packed as blocks, unless its bytes may meet others in an integer matmul. Bytes with
/// one scale are left as well, since nothing tells along which axis they will be read.
std::optional<QuantizedValue> as_blocks(const Call& call) {
  const int64_t block_size = call.integer("block_size", 0);
  const int64_t axis = call.integer("axis", 1);
  const DataType to = call.data_type("output_dtype");
  const bool suits_floats =
      call.quantized_values().only_weights() && call.value(call.input(1)).elements() > 1;
  if ((block_size == 0 && type_info(call.type(call.input(0))).bits >= 8 && !suits_floats) || axis < -2 ||
      axis > 1 || (to != DataType::Undefined && to != call.type(call.input(1))))
    return std::nullopt;
  // Blocks run along the axis. Without them, a scale serves a line across it.
  return pack_blocks(call, call.input(0), call.input(1), call.optional(2),
                     block_size != 0 ? axis : (axis + 3) % 2, block_size);
}

/// Bytes with one stored Float32 scale, or one for each position along an axis, suit the integer ops.
std::optional<QuantizedValue> as_bytes(const Call& call) {
  const DataType type = call.type(call.input(0));
  const Tensor scale = call.value(call.input(1));
  const Tensor zero = call.optional(2) ? call.value(call.input(2)) : Tensor();
  if ((type != DataType::Int8 && type != DataType::UInt8) || call.flag("block_size") ||
      scale.type() != DataType::Float32 || scale.rank() > 1 ||
      call.data_type("output_dtype", DataType::Float32) != DataType::Float32 ||
      (call.optional(2) && (zero.type() != type || zero.elements() != scale.elements())))
    return std::nullopt;
  QuantizedValue bytes{emit(op::Identity{}, {call.input(0)}), call.input(1), call.optional(2)};
  if (scale.elements() != 1) bytes.axis = call.integer("axis", 1);
  if (const Tensor stored = call.value(call.input(0)); stored.defined()) {
    bytes.rank = std::ssize(stored.shape());
    if (bytes.axis && *bytes.axis < 0) *bytes.axis += *bytes.rank;
  }
  return bytes;
}

Term dequantize(const Call& call) {
  if (const std::optional<QuantizedValue> matrix = as_blocks(call)) return unpack_blocks(call, *matrix);
  const std::optional<QuantizedValue> bytes = as_bytes(call);
  const Term wide =
      centered(call.input(0), spread(call, call.optional(2))) * real(spread(call, call.input(1)));
  const DataType to = call.data_type("output_dtype");
  const Term y = to == DataType::Undefined ? cast_like(wide, call.input(1)) : cast(wide, to);
  if (bytes) call.quantized_values().note(y, *bytes);
  return y;
}

Term integer_matmul(const Call& call) {
  return emit(op::QuantizedMatMul{}, {call.input(0), call.input(1), call.optional(2), call.optional(3)});
}

Terms dynamic_quantize(const Call& call) { return quantize_to_range(call.input(0)); }

Term linear_matmul(const Call& call) {
  const Term factor = per_row(real(call.input(1))) * real(call.input(4)) / real(call.input(6));
  return to_steps(scaled_matmul({call.input(0), call.input(3), call.input(2), call.input(5)}, factor),
                  call.input(7));
}

constexpr ImportRule kQuantizedLowerings[] = {
    {"DequantizeLinear", dequantize},
    {"DynamicQuantizeLinear", dynamic_quantize},
    {"MatMulInteger", integer_matmul},
    {"QLinearMatMul", linear_matmul},
    {"QuantizeLinear", quantize},
    {"com.microsoft:DequantizeLinear", dequantize},
    {"com.microsoft:QuantizeLinear", quantize},
};

}  // namespace

ImportRules quantized_lowerings() { return kQuantizedLowerings; }

}  // namespace tickgraph::onnx_import
