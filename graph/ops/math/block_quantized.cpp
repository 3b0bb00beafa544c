#include <numeric>

#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/half.h>
#include <tickgraph/graph/ops/math/block_quantized.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::op {
namespace {

void visit_format(BlockFormat& format, FieldVisitor& visit) {
  visit("bits", format.bits);
  visit("block_size", format.block_size);
}

void validate_format(const BlockFormat& format) {
  if (format.bits != 2 && format.bits != 4 && format.bits != 8)
    fail(ErrorCode::InvalidModel, "expected 2, 4 or 8 bits for a code, got ", format.bits);
  if (format.block_size < 1 || format.block_size > INT32_MAX ||
      format.block_size % format.codes_per_byte() != 0) {
    fail(ErrorCode::InvalidModel, "expected a block of ", format.bits, "-bit codes to fill whole bytes, got ",
         format.block_size, " codes");
  }
}

/// Checks the codes, the scales and maybe the zero points.
void check_blocks(const BlockFormat& format, Operands parts) {
  expect_type(parts[0], DataType::UInt8, "the codes");
  expect_rank_at_least(parts[0], 1, "the codes");
  expect_float(parts[1], "the scales");
  Dims shape = parts[0].shape;
  shape.back() = ceil_div(shape.back(), format.block_bytes());
  expect_shape(parts[1], shape, "the scales");
  if (!has(parts, 2)) return;
  if (parts[2].type == DataType::UInt8) {
    shape.back() = ceil_div(shape.back(), format.codes_per_byte());
  } else {
    expect_type(parts[2], parts[1].type, "zero points that are not uint8");
  }
  expect_shape(parts[2], shape, "the zero points");
}

/// The first weights of a row. The codes are input `first`.
void decode_row(const BlockFormat& format, const Evaluation& call, size_t first, int64_t row,
                std::span<double> weights) {
  const auto start = [&](const Tensor& part) { return row * part.shape()[part.rank() - 1]; };
  const auto zero_of = [&](int64_t block) -> double {
    if (!call.has(first + 2)) return format.middle_code();
    const Tensor& zeros = call.input(first + 2);
    return zeros.type() == DataType::UInt8 ? format.code_at(zeros.data<uint8_t>() + start(zeros), block)
                                           : read_real(zeros, start(zeros) + block);
  };
  poll_stop(std::ssize(weights) * 8);
  const uint8_t* codes = call.input(first).data<uint8_t>() + start(call.input(first));
  const Tensor& scales = call.input(first + 1);
  for (int64_t block = 0, at = 0; at < std::ssize(weights); ++block) {
    const double scale = read_real(scales, start(scales) + block);
    const double zero = zero_of(block);
    for (const int64_t end = std::min(at + format.block_size, std::ssize(weights)); at < end; ++at)
      weights[at] = (format.code_at(codes, at) - zero) * scale;
  }
}

}  // namespace

void BlockDequantize::fields(FieldVisitor& visit) { visit_format(format, visit); }

void BlockDequantize::validate() const { validate_format(format); }

TensorTypes BlockDequantize::infer(Operands inputs, size_t /*outputs*/) const {
  check_blocks(format, inputs);
  Dims shape = inputs[0].shape;
  shape.back() *= format.codes_per_byte();
  return {{inputs[1].type, shape}};
}

void BlockDequantize::evaluate(Evaluation& call) const {
  const Tensor& out = call.output();
  if (out.elements() == 0) return;
  std::vector<double> weights(out.shape()[out.rank() - 1]);
  for (int64_t row = 0; row < out.elements() / std::ssize(weights); ++row) {
    decode_row(format, call, 0, row, weights);
    write_reals(out, row * std::ssize(weights), weights);
  }
}

void BlockMatMul::fields(FieldVisitor& visit) {
  visit_format(format, visit);
  visit("depth", depth);
  visit("may_round", may_round);
}

void BlockMatMul::validate() const {
  validate_format(format);
  if (depth < 1 || depth > kMaxElements)
    fail(ErrorCode::InvalidModel, "expected a positive depth, got ", depth);
}

TensorTypes BlockMatMul::infer(Operands inputs, size_t /*outputs*/) const {
  const Operand& a = inputs[0];
  expect_rank_at_least(a, 1, "the left operand");
  const Dims& stored = inputs[1].shape;
  if (const Dim bytes = ceil_div(Dim(depth), format.block_size) * format.block_bytes();
      stored.size() != 2 || stored[1] != bytes) {
    fail(ErrorCode::RunFailed, "expected rows of ", bytes, " bytes for ", depth, " weights of ", format.bits,
         " bits in blocks of ", format.block_size, ", got ", inputs[1]);
  }
  check_blocks(format, inputs.subspan(1));
  if (a.type != DataType::Float32 || !is_half(inputs[2].type))
    expect_type(a, inputs[2].type, "the left operand");
  if (a.shape.back() != depth)
    fail(ErrorCode::RunFailed, "cannot multiply ", a, " by rows of ", depth,
         " weights: the inner sizes differ");
  Dims shape(a.shape.begin(), a.shape.end() - 1);
  shape.push_back(stored[0]);
  return {{a.type, shape}};
}

void BlockMatMul::evaluate(Evaluation& call) const {
  const Tensor& out = call.output();
  if (out.elements() == 0) return;
  const std::vector<double> a = to_reals(call.input(0));
  const int64_t columns = call.input(1).shape()[0];
  std::vector<double> weights(depth);
  for (int64_t column = 0; column < columns; ++column) {
    decode_row(format, call, 1, column, weights);
    for (int64_t row = 0; row < out.elements() / columns; ++row) {
      poll_stop(depth);
      write_real(out, row * columns + column,
                 std::inner_product(weights.begin(), weights.end(), a.begin() + row * depth, 0.0));
    }
  }
}

}  // namespace tickgraph::op
