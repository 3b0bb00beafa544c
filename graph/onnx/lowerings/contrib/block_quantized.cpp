#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/onnx/lowerings/quantized_parts.h>

namespace tickgraph::onnx_import {
namespace {

int64_t bits_of(const Call& call) {
  const int64_t bits = call.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) fail(ErrorCode::Unsupported, bits, " bits");
  return bits;
}

/// The first `count` numbers that share the bytes along the last axis, lowest bits first.
Term unpacked(const Call& call, Term bytes, Term count) {
  const int64_t bits = bits_of(call);
  if (bits == 8) return bytes;
  std::vector<uint8_t> shifts;
  for (int64_t shift = 0; shift < 8; shift += bits) shifts.push_back(shift);
  const Term shifted =
      elementwise(ScalarOp::ShiftRight, unsqueeze(bytes, {-1}), call.constant(Tensor::vector(shifts)));
  const Term numbers = shifted & literal((1 << bits) - 1, bytes);
  return slice(reshape(numbers, {shape(bytes, 0, -1), extent(numbers, -2)}), -1, {0}, count);
}

Term middle_step(const Call& call, Term like) { return literal(1 << (bits_of(call) - 1), like); }

Term matmul_n_bits(const Call& call) {
  if (call.optional(4) || call.flag("weight_prepacked")) fail(ErrorCode::Unsupported, "reordered weights");
  const int64_t columns = call.count("N");
  const int64_t block = call.count("block_size");
  const int64_t blocks = (call.count("K") + block - 1) / block;
  const Term scales = reshape(call.input(2), {columns, blocks, 1});
  Term zeros = middle_step(call, scales);
  if (Term given = call.optional(3)) {
    if (call.known_type(given) == DataType::UInt8)
      given = unpacked(call, reshape(given, {columns, -1}), call.ints({blocks}));
    zeros = reshape(cast_like(given, scales), {columns, blocks, 1});
  }
  const Term steps = unpacked(call, reshape(call.input(1), {columns, blocks, -1}), call.ints({block}));
  const Term weights = reshape((cast_like(steps, scales) - zeros) * scales, {columns, -1});
  return plus(matmul(call.input(0), transpose(slice(weights, 1, {0}, {call.count("K")}), {1, 0})),
              call.optional(5));
}

/// Each weight is one of 16 levels, times its block's largest magnitude. The high half of a byte comes first.
Term matmul_bnb4(const Call& call) {
  const std::vector<float> fp4{0, 1 / 192.0F,  2 / 3.0F,  1,  1 / 3.0F,  0.5F,  1 / 6.0F,  0.25F,
                               0, -1 / 192.0F, -2 / 3.0F, -1, -1 / 3.0F, -0.5F, -1 / 6.0F, -0.25F};
  const std::vector<float> nf4{
      -1,         -0.6961928F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
      0.0795803F, 0.1609302F,  0.2461123F,   0.33791524F,  0.44070983F,  0.562617F,    0.72295684F,   1};
  if (!call.flag("transB", true)) fail(ErrorCode::Unsupported, "transB = 0");
  const std::vector<float>& levels = call.flag("quant_type") ? nf4 : fp4;
  std::vector<float> pairs;
  for (size_t byte = 0; byte < 256; ++byte) pairs.insert(pairs.end(), {levels[byte / 16], levels[byte % 16]});
  const Term largest = call.input(2);
  const Term table = cast_like(call.constant(Tensor::of({256, 2}, pairs)), largest);
  const Term sizes = call.ints({call.count("N"), call.count("K")});
  const auto as_matrix = [&](Term all) {
    return reshape(slice(reshape(all, {-1}), 0, {0}, reduce(op::ReduceKind::Prod, sizes, {0})), sizes);
  };
  const Term weights = as_matrix(gather(table, cast(call.input(1), DataType::Int32))) *
                       as_matrix(expand(unsqueeze(largest, {-1}), {call.count("block_size")}));
  return matmul(call.input(0), transpose(weights, {1, 0}));
}

/// Only the rows that are asked for are unpacked.
Term gather_blocks(const Call& call) {
  const Tensor stored = call.value(call.input(0));
  const int64_t axis = call.integer("quantize_axis", 1);
  const bool along_last = axis == -1 || axis + 1 == std::ssize(stored.shape());
  if (call.flag("gather_axis") || !along_last)
    fail(ErrorCode::Unsupported,
         "blocks along another axis than the last, or gathering along another than the first");
  const bool packed = call.known_type(call.input(0)) == DataType::UInt8;
  const auto rows = [&](size_t input, Term count) {
    const Term picked = gather(call.input(input), call.input(1));
    return real(packed ? unpacked(call, picked, count) : picked);
  };
  const Term steps = rows(0, call.ints({INT64_MAX}));
  const Term scales = gather(call.input(2), call.input(1));
  const Term blocks =
      iota(dim(steps, -1)) / call.ints({call.has("block_size") ? call.count("block_size") : 128});
  Term zeros = packed ? middle_step(call, steps) : Term();
  if (call.optional(3)) zeros = gather(rows(3, dim(scales, -1)), blocks, -1);
  return cast_like(centered(steps, zeros) * real(gather(scales, blocks, -1)), scales);
}

constexpr ImportRule kBlockQuantizedLowerings[] = {
    {"com.microsoft:GatherBlockQuantized", gather_blocks},
    {"com.microsoft:MatMulBnb4", matmul_bnb4},
    {"com.microsoft:MatMulNBits", matmul_n_bits},
};

}  // namespace

ImportRules block_quantized_lowerings() { return kBlockQuantizedLowerings; }

}  // namespace tickgraph::onnx_import
