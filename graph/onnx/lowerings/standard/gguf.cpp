#include <cmath>

#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/ops/math/bit_cast.h>

namespace tickgraph::onnx_import {
namespace {

/// Reads the fields of GGUF's blocks. Every term here has one row for each block, and integers are Int32.
class GgufBlocks {
 public:
  GgufBlocks(const Call& call, Term bytes) : call_(call), bytes_(cast(bytes, DataType::Int32)) {}

  Term bytes(int64_t offset, int64_t count) const { return slice(bytes_, 1, {offset}, {offset + count}); }
  Term signed_bytes(int64_t offset, int64_t count) const {
    return cast(bytes(offset, count), DataType::Int8);
  }
  Term half(int64_t offset) const {
    return cast(emit(op::BitCast{DataType::Float16}, {cast(pair(offset), DataType::UInt16)}),
                DataType::Float32);
  }
  Term single(int64_t offset) const {
    return emit(op::BitCast{DataType::Float32}, {pair(offset) + pair(offset + 2) * 65536});
  }

  /// The codes of `bits` bits in some bytes. Each `run` of bytes gives the lowest code of each, then the
  /// next.
  Term codes(int64_t offset, int64_t count, int64_t bits, int64_t run) const {
    std::vector<int32_t> divisors;
    for (int64_t shift = 0; shift < 8; shift += bits) divisors.push_back(1 << shift);
    return elementwise(ScalarOp::Mod, planes(ScalarOp::Div, offset, count, run, divisors), 1 << bits);
  }

  /// Base 3, where a byte is a fraction of 256 whose leading digit comes first.
  Term trits(int64_t offset, int64_t count, const std::vector<int32_t>& powers) const {
    return elementwise(ScalarOp::Mod, planes(ScalarOp::Mul, offset, count, count, powers), 256) * 3 / 256;
  }

  Term look_up(const std::vector<float>& table, Term codes) const {
    return gather(call_.constant(Tensor::vector(table)), codes);
  }

 private:
  Term pair(int64_t offset) const { return bytes(offset, 1) + bytes(offset + 1, 1) * 256; }

  Term planes(ScalarOp function, int64_t offset, int64_t count, int64_t run,
              const std::vector<int32_t>& operands) const {
    const Term runs = reshape(bytes(offset, count), {dim(bytes_, 0), count / run, 1, run});
    const Term all = elementwise(function, runs, unsqueeze(call_.constant(Tensor::vector(operands)), {1}));
    return reshape(all, {dim(all, 0), extent(all, 1)});
  }

  const Call& call_;
  Term bytes_;
};

Term as_float(Term x) { return cast(x, DataType::Float32); }

/// `codes * scales + offsets`, where each scale and offset serves an equal run of the codes.
Term scaled_runs(Term codes, Term scales, Term offsets = {}) {
  const Term runs = reshape(as_float(codes), {shape(scales), dim(codes, 1) / dim(scales, 1)});
  return plus(runs * unsqueeze(scales, {2}), offsets ? unsqueeze(offsets, {2}) : Term());
}

Term five_bit_codes(const GgufBlocks& b, int64_t offset) {
  return b.codes(offset + 4, 16, 4, 16) + b.codes(offset, 4, 1, 1) * 16;
}

/// Q4_K and Q5_K have eight scales and eight minima of 6 bits. The last four of each are split over two
/// bytes.
Term with_six_bit_scales(const GgufBlocks& b, Term codes) {
  const Term nibbles = b.codes(12, 4, 4, 4);
  const auto factors = [&](int64_t which) {
    const Term first = b.bytes(4 + 4 * which, 4);
    const Term last = slice(nibbles, 1, {4 * which}, {4 * which + 4}) + first / 64 * 16;
    return as_float(concat({elementwise(ScalarOp::Mod, first, 64), last}, 1)) * b.half(2 * which);
  };
  return scaled_runs(codes, factors(0), -factors(1));
}

Term nonlinear_levels(const GgufBlocks& b, Term codes) {
  return b.look_up({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, codes);
}

/// Twice the values of a 4-bit float, so its scales are halved.
Term doubled_fp4(const GgufBlocks& b, Term codes) {
  return b.look_up({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, codes);
}

Term byte_scales(const GgufBlocks& b, int64_t count, float (*scale_of)(int byte)) {
  std::vector<float> table(256);
  for (int byte = 0; byte < 256; ++byte) table[byte] = scale_of(byte);
  return b.look_up(table, b.bytes(0, count));
}

float halved_e8m0(int byte) { return std::ldexp(1.0F, byte - 128); }

float halved_e4m3(int byte) {
  const int exponent = byte / 8 % 16;
  const auto steps = static_cast<float>(byte % 8 + (exponent == 0 ? 0 : 8));
  return byte == 127 ? 0 : std::ldexp(steps, std::max(exponent, 1) - 11);
}

struct GgufFormat {
  std::string_view name;
  int64_t elements;
  int64_t bytes;
  Term (*decode)(const GgufBlocks&);
};

constexpr GgufFormat kGgufFormats[] = {
    {"gguf:q1_0", 128, 18,
     [](const GgufBlocks& b) { return scaled_runs(b.codes(2, 16, 1, 1) * 2 - 1, b.half(0)); }},
    {"gguf:q2_0", 64, 18,
     [](const GgufBlocks& b) { return scaled_runs(b.codes(2, 16, 2, 1) - 1, b.half(0)); }},
    {"gguf:q4_0", 32, 18,
     [](const GgufBlocks& b) { return scaled_runs(b.codes(2, 16, 4, 16) - 8, b.half(0)); }},
    {"gguf:q4_1", 32, 20,
     [](const GgufBlocks& b) { return scaled_runs(b.codes(4, 16, 4, 16), b.half(0), b.half(2)); }},
    {"gguf:q5_0", 32, 22,
     [](const GgufBlocks& b) { return scaled_runs(five_bit_codes(b, 2) - 16, b.half(0)); }},
    {"gguf:q5_1", 32, 24,
     [](const GgufBlocks& b) { return scaled_runs(five_bit_codes(b, 4), b.half(0), b.half(2)); }},
    {"gguf:q8_0", 32, 34, [](const GgufBlocks& b) { return scaled_runs(b.signed_bytes(2, 32), b.half(0)); }},
    {"gguf:q8_1", 32, 36, [](const GgufBlocks& b) { return scaled_runs(b.signed_bytes(4, 32), b.half(0)); }},
    {"gguf:q2_k", 256, 84,
     [](const GgufBlocks& b) {
       const Terms factors = split(as_float(b.codes(0, 16, 4, 16)), 1, 2);
       return scaled_runs(b.codes(16, 64, 2, 32), factors[0] * b.half(80), -(factors[1] * b.half(82)));
     }},
    {"gguf:q3_k", 256, 110,
     [](const GgufBlocks& b) {
       const Term factors = as_float(b.codes(96, 8, 4, 8) + b.codes(104, 4, 2, 4) * 16 - 32);
       return scaled_runs(b.codes(32, 64, 2, 32) + b.codes(0, 32, 1, 32) * 4 - 4, factors * b.half(108));
     }},
    {"gguf:q4_k", 256, 144,
     [](const GgufBlocks& b) { return with_six_bit_scales(b, b.codes(16, 128, 4, 32)); }},
    {"gguf:q5_k", 256, 176,
     [](const GgufBlocks& b) {
       return with_six_bit_scales(b, b.codes(48, 128, 4, 32) + b.codes(16, 32, 1, 32) * 16);
     }},
    {"gguf:q6_k", 256, 210,
     [](const GgufBlocks& b) {
       const Term codes = b.codes(0, 128, 4, 64) + b.codes(128, 64, 2, 32) * 16 - 32;
       return scaled_runs(codes, as_float(b.signed_bytes(192, 16)) * b.half(208));
     }},
    {"gguf:q8_k", 256, 292,
     [](const GgufBlocks& b) { return scaled_runs(b.signed_bytes(4, 256), b.single(0)); }},
    {"gguf:iq4_nl", 32, 18,
     [](const GgufBlocks& b) { return scaled_runs(nonlinear_levels(b, b.codes(2, 16, 4, 16)), b.half(0)); }},
    {"gguf:iq4_xs", 256, 136,
     [](const GgufBlocks& b) {
       const Term factors = as_float(b.codes(4, 4, 4, 1) + b.codes(2, 2, 2, 1) * 16 - 32);
       return scaled_runs(nonlinear_levels(b, b.codes(8, 128, 4, 16)), factors * b.half(0));
     }},
    {"gguf:tq1_0", 256, 54,
     [](const GgufBlocks& b) {
       const std::vector<int32_t> five{1, 3, 9, 27, 81};
       const Terms parts{b.trits(0, 32, five), b.trits(32, 16, five), b.trits(48, 4, {1, 3, 9, 27})};
       return scaled_runs(concat(parts, 1) - 1, b.half(52));
     }},
    {"gguf:tq2_0", 256, 66,
     [](const GgufBlocks& b) { return scaled_runs(b.codes(0, 64, 2, 32) - 1, b.half(64)); }},
    {"gguf:mxfp4", 32, 17,
     [](const GgufBlocks& b) {
       return scaled_runs(doubled_fp4(b, b.codes(1, 16, 4, 16)), byte_scales(b, 1, halved_e8m0));
     }},
    {"gguf:nvfp4", 64, 36,
     [](const GgufBlocks& b) {
       return scaled_runs(doubled_fp4(b, b.codes(4, 32, 4, 8)), byte_scales(b, 4, halved_e4m3));
     }},
};

Term dequantize_packed(const Call& call) {
  const std::string name = call.string("format");
  const auto* format = std::ranges::find(kGgufFormats, name, &GgufFormat::name);
  if (format == std::end(kGgufFormats)) fail(ErrorCode::Unsupported, "the format '", name, "'");
  const std::vector<int64_t> sizes = call.integers("shape");
  if (sizes.empty() || std::ranges::min(sizes) < 0 || sizes.back() % format->elements != 0)
    fail(ErrorCode::InvalidModel, "the shape ", sizes, " does not end in whole blocks of ", format->elements);
  const int64_t blocks = Shape(std::span(sizes)).elements() / format->elements;
  const Term values = format->decode({call, reshape(call.input(0), {blocks, format->bytes})});
  return cast(reshape(values, sizes), call.data_type("output_dtype", DataType::Float32));
}

constexpr ImportRule kGgufLowerings[] = {
    {"DequantizePacked", dequantize_packed},
};

}  // namespace

ImportRules gguf_lowerings() { return kGgufLowerings; }

}  // namespace tickgraph::onnx_import
