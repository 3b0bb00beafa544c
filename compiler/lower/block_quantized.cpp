#include <tickgraph/compiler/lower/expansion.h>
#include <tickgraph/compiler/lower/lowering.h>
#include <tickgraph/graph/ops/half.h>
#include <tickgraph/graph/ops/math/block_quantized.h>

namespace tickgraph {
namespace {

/// With more rows than this, unpacking the weights once for a tiled matmul beats unpacking them for each row.
constexpr int64_t kMostRowsUnpackedInPlace = 8;

/// Rows of blocks, as dense matrices.
struct BlockRows {
  op::BlockFormat format;
  View codes;
  View scales;
  View zeros;
};

/// Reads weights in a kernel whose last three axes are a row, a block and a byte of that block. The kernel
/// handles each code of the byte in turn, so that it loads the byte once and divides nothing.
class BlockReader {
 public:
  /// The kernel covers `blocks` blocks from `first` on, and `bytes` bytes of each.
  BlockReader(KernelBuilder& kernel, const Emitter& emit, size_t rank, const BlockRows& rows, int64_t first,
              int64_t blocks, int64_t bytes)
      : kernel_(kernel), format_(rows.format) {
    const auto by_block = [&](const View& view) { return with_axis(sliced(view, 1, first, blocks), 2); };
    const View start = selected(rows.codes, 1, first * format_.block_bytes());
    byte_ = kernel.load(with_axis(with_axis(start, 1, blocks, format_.block_bytes()), 2, bytes, 1));
    scale = kernel.load(by_block(rows.scales));
    const DataType type = kernel.type_of(scale);
    if (!rows.zeros) {
      zero_ = kernel.constant(type, format_.middle_code());
    } else if (emit.type_of(rows.zeros) != DataType::UInt8 || format_.bits == 8) {
      zero_ = kernel.cast(kernel.load(by_block(rows.zeros)), type);
    } else {
      Affine at{first * format_.bits, Dims(rank, 0)};
      at.strides[rank - 2] = format_.bits;
      const ExprId bit = kernel.index(at);
      const ExprId packed = kernel.load(with_axis(sliced(rows.zeros, 1, 0, 1), 2),
                                        kernel.apply(ScalarOp::ShiftRight, bit, kernel.size(3)));
      const ExprId shift = kernel.cast(kernel.apply(ScalarOp::And, bit, kernel.size(7)), DataType::Int32);
      zero_ = code_of(kernel.apply(ScalarOp::ShiftRight, packed, shift));
    }
  }

  /// That code of the byte, less its zero point.
  ExprId centered(int64_t position) {
    const ExprId shift = kernel_.constant(DataType::Int32, static_cast<double>(position * format_.bits));
    const ExprId shifted = position == 0 ? byte_ : kernel_.apply(ScalarOp::ShiftRight, byte_, shift);
    return kernel_.apply(ScalarOp::Sub, code_of(shifted), zero_);
  }

  ExprId scale = kNone;

 private:
  ExprId code_of(ExprId low_bits) {
    const ExprId mask = kernel_.constant(DataType::Int32, format_.largest_code());
    return kernel_.cast(kernel_.apply(ScalarOp::And, low_bits, mask), kernel_.type_of(scale));
  }

  KernelBuilder& kernel_;
  op::BlockFormat format_;
  ExprId byte_ = kNone;
  ExprId zero_ = kNone;
};

/// Every weight, as a dense matrix of that type.
View unpack_rows(Emitter& emit, const BlockRows& rows, DataType type) {
  const op::BlockFormat& format = rows.format;
  const int64_t row_bytes = rows.codes.shape[1].pin();
  const int64_t per_byte = format.codes_per_byte();
  const View result = emit.temporary(type, {rows.codes.shape[0], row_bytes * per_byte});
  const auto unpack = [&](int64_t first, int64_t blocks, int64_t bytes) {
    if (blocks == 0 || bytes == 0) return;
    KernelBuilder kernel(emit, {result.shape[0], blocks, bytes});
    BlockReader weights(kernel, emit, 3, rows, first, blocks, bytes);
    for (int64_t position = 0; position < per_byte; ++position) {
      const View start = selected(result, 1, first * format.block_size + position);
      kernel.store(with_axis(with_axis(start, 1, blocks, format.block_size), 2, bytes, per_byte),
                   kernel.apply(ScalarOp::Mul, weights.centered(position), weights.scale));
    }
    kernel.emit();
  };
  unpack(0, row_bytes / format.block_bytes(), format.block_bytes());
  unpack(row_bytes / format.block_bytes(), 1, row_bytes % format.block_bytes());
  return result;
}

/// A dense matrix whose rows are the view's last axis, or none.
View as_dense_rows(Emitter& emit, const View& view) {
  if (!view) return {};
  const Dims shape{product(std::span(view.shape).first(view.rank() - 1)), view.shape.back()};
  const View dense = emit.dense(view);
  return {dense.buffer, dense.offset, shape, row_major_strides(shape)};
}

BlockRows block_rows(const LoweringContext& node, const op::BlockFormat& format, size_t first) {
  const View codes = as_dense_rows(node.emit, node.input(first));
  const View scales = as_dense_rows(node.emit, node.input(first + 1));
  return {format, codes, scales, as_dense_rows(node.emit, node.input(first + 2))};
}

Views lower_block_dequantize(const LoweringContext& node) {
  if (!node.is_arithmetic()) return {};
  const BlockRows rows = block_rows(node, node.attributes<op::BlockDequantize>().format, 0);
  return {node.emit.reshape(unpack_rows(node.emit, rows, node.type()), node.shape())};
}

/// Unpacks the weights into a temporary for a MatMulStep, if there are enough rows and the back end takes
/// that.
bool multiply_unpacked(Emitter& emit, const BlockMatMulStep& step, const BlockRows& rows) {
  const Emitter::Mark start = emit.mark();
  const View weights = sliced(unpack_rows(emit, rows, emit.type_of(step.out)), 1, 0, step.a.shape[1]);
  const MatMulStep matmul{step.a, moved_axis(weights, 0, 1), step.out};
  if (!emit.takes(matmul) || step.a.shape[0] <= kMostRowsUnpackedInPlace) {
    emit.roll_back(start);
    return false;
  }
  emit.emit(matmul);
  return true;
}

Views lower_block_matmul(const LoweringContext& node) {
  if (!node.is_arithmetic()) return {};
  Emitter& emit = node.emit;
  const auto& matmul = node.attributes<op::BlockMatMul>();
  const BlockRows rows = block_rows(node, matmul.format, 1);
  const auto step_in = [&](DataType type) {
    const View a = as_dense_rows(emit, emit_cast(emit, node.input(0), type));
    const View out = emit.temporary(type, {a.shape[0], rows.codes.shape[0]});
    return BlockMatMulStep{a, rows.codes, rows.scales, rows.zeros, out, matmul.format, matmul.may_round};
  };
  if (is_half(node.type())) {
    const Emitter::Mark start = emit.mark();
    const BlockMatMulStep narrow = step_in(node.type());
    const bool is_taken = emit.takes(narrow);
    if (is_taken) emit.emit(narrow);
    if (is_taken || multiply_unpacked(emit, narrow, rows)) return {emit.reshape(narrow.out, node.shape())};
    emit.roll_back(start);
  }
  const BlockMatMulStep step = step_in(arithmetic_type(node.type()));
  emit_or_expand(emit, step);
  return {emit_cast(emit, emit.reshape(step.out, node.shape()), node.type())};
}

}  // namespace

void expand(Emitter& emit, const BlockMatMulStep& step) {
  const op::BlockFormat& format = step.format;
  const BlockRows rows{format, step.codes, step.scales, step.zeros};
  // Comparing first guards the number of rows, whatever the back end makes of these.
  if (step.a.shape[0] > kMostRowsUnpackedInPlace && multiply_unpacked(emit, step, rows)) return;

  const int64_t depth = step.a.shape[1].pin();
  const int64_t blocks = step.scales.shape[1].pin();
  const int64_t per_byte = format.codes_per_byte();
  const Dims extents{step.out.shape[0], step.out.shape[1], blocks, format.block_bytes()};
  KernelBuilder kernel(emit, extents, {2, 3});
  BlockReader weights(kernel, emit, extents.size(), rows, 0, blocks, format.block_bytes());
  ExprId terms = kNone;
  for (int64_t position = 0; position < per_byte; ++position) {
    const Affine at{position, {0, 0, format.block_size, per_byte}};
    const ExprId inside = depth % format.block_size == 0
                              ? kNone
                              : kernel.apply(ScalarOp::Less, kernel.index(at), kernel.size(depth));
    const View a{step.a.buffer,
                 step.a.offset + position,
                 extents,
                 {step.a.strides[0], 0, format.block_size, per_byte}};
    const ExprId term =
        kernel.apply(ScalarOp::Mul, kernel.load(a, kNone, inside), weights.centered(position));
    terms = terms == kNone ? term : kernel.apply(ScalarOp::Add, terms, term);
  }
  kernel.store(with_axis(with_axis(step.out, 2), 3),
               kernel.reduce(ScalarOp::Add, kernel.apply(ScalarOp::Mul, terms, weights.scale)));
  kernel.emit();
}

LoweringRules block_quantized_rules() {
  static constexpr auto kRules = std::to_array<LoweringRules::value_type>({
      {op::BlockDequantize::kTraits.name, lower_block_dequantize},
      {op::BlockMatMul::kTraits.name, lower_block_matmul},
  });
  return kRules;
}

}  // namespace tickgraph
