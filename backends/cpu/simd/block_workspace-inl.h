// Included once for each target, as Highway's own headers are.
#if defined(TICKGRAPH_SIMD_BLOCK_WORKSPACE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TICKGRAPH_SIMD_BLOCK_WORKSPACE_INL_H
#undef TICKGRAPH_SIMD_BLOCK_WORKSPACE_INL_H
#else
#define TICKGRAPH_SIMD_BLOCK_WORKSPACE_INL_H
#endif

#include <numeric>

#include <tickgraph/backends/cpu/contractions/block_gemm.h>
#include <tickgraph/backends/cpu/simd/accumulate-inl.h>
#include <tickgraph/backends/cpu/simd/quads-inl.h>
#include <tickgraph/base/checked.h>

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {

inline constexpr int kChunkVectors = 2;
inline constexpr int64_t kChunkWidth = kChunkVectors * kLanes;
inline constexpr int64_t kWordBits = 32;

/// Up to this many rows, dot products are quicker than unpacking.
inline int64_t most_dot_rows(const BlockSizes& sizes) { return sizes.rounds ? 4 : 2; }

/// The neighbours of a row that are rounded with one scale.
inline int64_t group_size(const BlockSizes& sizes) { return std::gcd<int64_t>(sizes.format.block_size, 32); }

/// How many successive words of a column's codes one lane of a dot product stands for. With vectors as short
/// as Arm's, scaling each word would cost more than multiplying it, so a whole vector is added up first where
/// it lies within a group.
inline constexpr int kWideSpan = HWY_ARCH_ARM_A64 ? kLanes : 1;
inline int64_t span_of(const BlockSizes& sizes) {
  return sizes.rounds && group_size(sizes) * sizes.format.bits >= kWideSpan * kWordBits ? kWideSpan : 1;
}

/// One job's scratch memory. With no memory, it only measures.
struct Workspace {
  Workspace(const BlockSizes& sizes, int64_t rows, std::byte* memory)
      : span(span_of(sizes)),
        vectors(divide_up(sizes.row_bytes(), span * kVectorBytes) * span),
        spans(vectors * kLanes / span),
        row_length(vectors * kLanes * kWordBits / sizes.format.bits),
        groups(sizes.padded_depth() / group_size(sizes)),
        memory_(memory) {
    const int64_t chunk_blocks = kChunkWidth * sizes.blocks + kLanes;
    const int64_t dot_rows = std::min(rows, most_dot_rows(sizes));
    take(codes, kChunkWidth * sizes.row_bytes() + span * kVectorBytes);
    take(scales, chunk_blocks);
    take(zeros, chunk_blocks);
    take(first_blocks, vectors);
    take(span_blocks, spans);
    take(line, row_length);
    if (sizes.rounds) {
      // Arm's tiles take rows in pairs.
      const int64_t room = HWY_ARCH_ARM_A64 ? round_up<int64_t>(rows, 2) : rows;
      take(steps, room * row_length);
      take(group_scales, room * groups);
      take(group_offsets, room * groups);
      take(span_scales, dot_rows * spans);
      take(span_offsets, dot_rows * spans);
    } else {
      take(planes, dot_rows * row_length);
    }
    if (rows == dot_rows) return;
    take(words_by_column, kChunkWidth * sizes.row_bytes() / 4);
    take(scales_by_column, chunk_blocks);
    take(zeros_by_column, chunk_blocks);
    take(unpacked, kChunkWidth * sizes.padded_depth() / (sizes.rounds ? 4 : 1));
  }

  int64_t span;
  /// The vectors that cover a column's codes, and the spans and codes that they hold.
  int64_t vectors;
  int64_t spans;
  int64_t row_length;
  int64_t groups;
  size_t bytes = 0;

  /// For a chunk that cannot be read in place.
  uint8_t* codes = nullptr;
  float* scales = nullptr;
  float* zeros = nullptr;
  /// The block of the first of each kLanes spans, and of each span counted from there.
  int32_t* first_blocks = nullptr;
  int32_t* span_blocks = nullptr;
  /// A row on its way to another layout.
  float* line = nullptr;
  /// Rounded rows. An offset is the sum of the steps, times minus the zero point if all blocks share one.
  int8_t* steps = nullptr;
  float* group_scales = nullptr;
  int32_t* group_offsets = nullptr;
  float* span_scales = nullptr;
  int32_t* span_offsets = nullptr;
  /// Rows that are not rounded, for dot products.
  float* planes = nullptr;
  /// The transposed chunk.
  float* words_by_column = nullptr;
  float* scales_by_column = nullptr;
  float* zeros_by_column = nullptr;
  float* unpacked = nullptr;

 private:
  template <class T>
  void take(T*& part, int64_t count) {
    if (memory_ != nullptr) part = reinterpret_cast<T*>(memory_ + bytes);
    bytes += round_up<size_t>(count * sizeof(T), kCacheLine);
  }

  std::byte* memory_;
};

/// Where a tile has got to in a workspace's rounded rows. The pointers are into its first row.
struct RoundedRows {
  HWY_INLINE RoundedRows(const BlockSizes& sizes, const Workspace& space, int64_t first_row)
      : group_length(group_size(sizes)),
        block_groups(sizes.format.block_size / group_length),
        row_length(space.row_length),
        groups(space.groups),
        steps(space.steps + first_row * row_length),
        group_scales(space.group_scales + first_row * groups),
        group_offsets(space.group_offsets + first_row * groups) {}

  /// `steps` moves on as they are read.
  HWY_INLINE void next_group() {
    ++group_scales;
    ++group_offsets;
  }

  int64_t group_length;
  int64_t block_groups;
  int64_t row_length;
  int64_t groups;
  const int8_t* steps;
  const float* group_scales;
  const int32_t* group_offsets;
};

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
