#include <numeric>

#include <tickgraph/graph/onnx/lowerings/stored_weights.h>
#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/layers/quantized_conv.h>
#include <tickgraph/graph/ops/math/block_quantized.h>
#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/graph/ops/strided.h>

namespace tickgraph::onnx_import {
namespace {

/// Back ends have fast kernels for blocks of a multiple of this size.
constexpr int64_t kBlockGrain = 16;
/// A row with one scale repeats it for each block of this size.
constexpr int64_t kRepeatedBlockSize = 128;

/// Each row of a matrix of integers, as `bytes` bytes of codes. A signed integer is moved up by half its
/// range, which flips its top bit.
Tensor pack_rows(const Strided& from, int64_t rows, int64_t length, int64_t bytes) {
  const op::BlockFormat format{.bits = type_info(from.tensor.type()).bits};
  const int flip = is_signed(from.tensor.type()) ? format.middle_code() : 0;
  const int mask = format.largest_code();
  const int64_t row_stride = from.strides[0];
  const int64_t stride = from.strides[1];
  const auto* steps = from.tensor.data<uint8_t>();
  Tensor packed = Tensor::zeros(DataType::UInt8, {rows, bytes});
  auto* codes = packed.data<uint8_t>();
  // A few columns at a time, so that a transposed matrix is read from the cache.
  constexpr int64_t kColumns = 64;
  for (int64_t first = 0; first < length; first += kColumns) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = first; i < std::min(length, first + kColumns); ++i) {
        const int64_t bit = i * format.bits;
        codes[row * bytes + (bit >> 3)] |= ((steps[row * row_stride + i * stride] ^ flip) & mask)
                                           << (bit & 7);
      }
    }
  }
  return packed;
}

Term identity(Term x) { return emit(op::Identity{}, {x}); }

bool is_whole_tensor(const QuantizedValue* value) {
  return value != nullptr && !value->blocks && !value->axis;
}

}  // namespace

std::optional<QuantizedValue> pack_blocks(const Call& call, Term steps, Term scale, Term zero, int64_t axis,
                                          int64_t block_size) {
  const Tensor stored = call.value(steps);
  const Tensor scales = call.value(scale);
  const Tensor zeros = zero ? call.value(zero) : Tensor();
  if (!stored.defined() || !scales.defined() || !is_integer(stored.type()) ||
      type_info(stored.type()).bits > 8 || stored.rank() != 2 || stored.elements() == 0 || axis < -2 ||
      axis > 1 || !is_float(scales.type()) || element_size(scales.type()) < 2 ||
      block_size % kBlockGrain != 0 || block_size < 0 || block_size > INT32_MAX ||
      (zero && (zeros.type() != stored.type() || zeros.shape() != scales.shape())))
    return std::nullopt;

  const size_t along = (axis + 2) % 2;
  const int64_t rows = stored.shape()[1 - along];
  const int64_t length = stored.shape()[along];
  const op::BlockFormat format{type_info(stored.type()).bits,
                               block_size == 0 ? kRepeatedBlockSize : block_size};
  const int64_t blocks = (length + format.block_size - 1) / format.block_size;
  const auto by_row = [&](const Shape& shape) {
    return along == 1 ? Shape{shape[1], 1} : Shape{1, shape[1]};
  };
  Shape strides{scales.elements() == 1 ? 0 : 1, 0};
  if (block_size == 0) {
    if (scales.elements() != 1 && scales.shape() != Shape{rows}) return std::nullopt;
  } else {
    if (scales.shape() != (along == 1 ? Shape{rows, blocks} : Shape{blocks, rows})) return std::nullopt;
    // Padding a row to whole blocks must not make it much longer.
    if (block_size > length + kRepeatedBlockSize) return std::nullopt;
    strides = by_row(scales.shape());
  }

  const std::string recipe = text(along, ' ', block_size, ' ', rows, ' ', blocks);
  const auto repacked = [&](Term original, const std::function<Tensor()>& make) {
    return call.quantized_values().repacked(original, recipe, make);
  };
  QuantizedValue matrix{.axis = along, .rank = 2, .blocks = format, .length = length};
  matrix.codes = identity(repacked(steps, [&] {
    return pack_rows({stored, 0, by_row(stored.shape())}, rows, length, blocks * format.block_bytes());
  }));
  matrix.scale = repacked(scale, [&] {
    Tensor result = Tensor::allocate(scales.type(), {rows, blocks});
    copy_strided({scales, 0, strides}, result);
    return result;
  });
  if (zero) {
    matrix.zero = repacked(
        zero, [&] { return pack_rows({zeros, 0, strides}, rows, blocks, format.bytes_for(blocks)); });
  } else if (!is_signed(stored.type())) {
    matrix.zero = expand(call.constant(Tensor::scalar<uint8_t>(0)), {rows, format.bytes_for(blocks)});
  }
  return matrix;
}

Term unpack_blocks(const Call& call, const QuantizedValue& matrix) {
  Term rows = emit(op::BlockDequantize{*matrix.blocks}, {matrix.codes, matrix.scale, matrix.zero});
  rows = slice(rows, 1, {0}, {matrix.length});
  const Term value = matrix.axis == 1 ? rows : transpose(rows, {1, 0});
  call.quantized_values().note(value, matrix);
  return value;
}

Term gather_rows(const QuantizedValue& matrix, Term indices) {
  const Term codes = gather(matrix.codes, indices);
  const Term scales = gather(matrix.scale, indices);
  const Term zeros = matrix.zero ? gather(matrix.zero, indices) : Term();
  return slice(emit(op::BlockDequantize{*matrix.blocks}, {codes, scales, zeros}), -1, {0}, {matrix.length});
}

Term transpose_as_stored(const Call& call, Term x, std::vector<int64_t> perm) {
  const Term result = transpose(x, perm);
  const QuantizedValue* noted = call.quantized_values().find(x);
  if (noted == nullptr) return result;
  QuantizedValue moved = *noted;
  if (perm.empty() && moved.rank) {
    perm.resize(*moved.rank);
    std::iota(perm.rbegin(), perm.rend(), 0);
  }
  if (moved.blocks && perm != std::vector<int64_t>{1, 0}) return result;
  if (moved.axis) {
    const auto place = std::ranges::find(perm, *moved.axis + (*moved.axis < 0 ? std::ssize(perm) : 0));
    if (place == perm.end()) return result;
    moved.axis = place - perm.begin();
    moved.rank = std::ssize(perm);
  }
  moved.codes = moved.blocks ? identity(moved.codes) : transpose(moved.codes, perm);
  call.quantized_values().note(result, moved);
  return result;
}

Term matmul_as_stored(const Call& call, Term a, Term b) {
  const QuantizedValue* left = call.quantized_values().find(a);
  const QuantizedValue* right = call.quantized_values().find(b);
  if (right == nullptr) return matmul(a, b);
  if (right->blocks) {
    if (right->axis != 0) return matmul(a, b);
    return emit(op::BlockMatMul{*right->blocks, right->length}, {a, right->codes, right->scale, right->zero});
  }
  const bool scales_columns = !right->axis || (right->rank >= 2 && right->axis == *right->rank - 1);
  if (!is_whole_tensor(left) || !scales_columns) return matmul(a, b);
  return emit(op::QuantizedMatMul{},
              {left->codes, right->codes, left->zero, right->zero, left->scale * right->scale});
}

Term conv_as_stored(const Call& call, const op::Conv& conv, Term x, Term weights, Term bias) {
  const QuantizedValue* image = call.quantized_values().find(x);
  const QuantizedValue* filters = call.quantized_values().find(weights);
  if (!is_whole_tensor(image) || filters == nullptr || filters->blocks || filters->axis.value_or(0) != 0)
    return emit(conv, {x, weights, bias});
  const Term y = emit(op::QuantizedConv{conv}, {image->codes, filters->codes, image->zero, filters->zero,
                                                Term(), image->scale * filters->scale});
  return bias ? y + aligned(reshape(bias, dim(y, 1)), y, 1) : y;
}

Term gather_as_stored(const Call& call, Term x, Term indices, int64_t axis) {
  const QuantizedValue* table = call.quantized_values().find(x);
  const bool takes_rows = table != nullptr && table->blocks && table->axis == 1 && (axis == 0 || axis == -2);
  return takes_rows ? gather_rows(*table, indices) : gather(x, indices, axis);
}

}  // namespace tickgraph::onnx_import
