#pragma once

#include <tickgraph/backends/cpu/contractions/gemm.h>
#include <tickgraph/graph/ops/math/block_format.h>

/// What the vector routines for block-quantised weights are given. They read the weights as they are stored.
namespace tickgraph::cpu {

struct Routines;

/// The routines take blocks of a multiple of this size, so that no 32-bit word of codes spans two.
inline constexpr int64_t kBlockSizeGrain = 16;

/// The sizes of a block matmul, from which its scratch memory follows.
struct BlockSizes {
  op::BlockFormat format;
  int64_t depth = 0;
  int64_t blocks = 0;
  /// Whether the rows are rounded to 8 bits.
  bool rounds = false;

  int64_t row_bytes() const { return blocks * format.block_bytes(); }
  int64_t padded_depth() const { return blocks * format.block_size; }
};

/// Rows with adjacent columns, times some of the rows of blocks.
struct BlockGemm {
  BlockSizes sizes;
  Rows<const float> in;
  /// These start at the first of all `all_columns` rows of blocks. `zeros` may be null.
  const uint8_t* codes = nullptr;
  const std::byte* scales = nullptr;
  const std::byte* zeros = nullptr;
  DataType scale_type = DataType::Float32;
  DataType zero_type = DataType::Undefined;
  int64_t all_columns = 0;
  /// The row of blocks that gives the first column of `results`.
  int64_t first_column = 0;
  Results results;
  std::byte* scratch = nullptr;
};

struct BlockRoutines {
  /// Columns are best divided among threads in multiples of this.
  int64_t chunk_width = 0;
  /// For up to that many rows.
  size_t (*scratch_bytes)(const BlockSizes& sizes, int64_t rows) = nullptr;
  void (*multiply)(const BlockGemm& gemm, const Routines& routines) = nullptr;
};

}  // namespace tickgraph::cpu
