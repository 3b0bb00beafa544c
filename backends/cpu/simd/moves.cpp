#include <cstring>

// clang-format off
#include <tickgraph/backends/cpu/simd/targets.h>
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tickgraph/backends/cpu/simd/moves.cpp"
#include <hwy/foreach_target.h>
#include <tickgraph/backends/cpu/simd/vector-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {
namespace {

/// Calls `move(from, to, bytes)` for each row.
template <Move kDirection, void (*kMove)(const uint8_t*, uint8_t*, int64_t)>
void move_rows(const Instruction& instruction, const Tile& tile) {
  const int64_t bytes = tile.counts[instruction.columns] * instruction.out.column_stride;
  const int64_t rows = tile.counts[instruction.rows];
  const StridedTile in = instruction.in[0];
  const StridedTile out = instruction.out;
  const auto* from = tile.row<const uint8_t>(in, 0);
  auto* to = tile.row<uint8_t>(out, 0);
  for (int64_t row = 0; row < rows; ++row) {
    if constexpr (kDirection == Move::Read) {
      kMove(from + instruction.row_offset(in, row), to + row * out.row_stride, bytes);
    } else {
      kMove(from + row * in.row_stride, to + instruction.row_offset(out, row), bytes);
    }
  }
}

HWY_INLINE void copy_bytes(const uint8_t* from, uint8_t* to, int64_t bytes) {
  const hn::ScalableTag<uint8_t> tag;
  const int64_t last = bytes - static_cast<int64_t>(sizeof(Vector));
  if (last < 0 || bytes > 512) return static_cast<void>(std::memmove(to, from, bytes));
  for (int64_t i = 0; i < last; i += sizeof(Vector)) hn::StoreU(hn::LoadU(tag, from + i), tag, to + i);
  hn::StoreU(hn::LoadU(tag, from + last), tag, to + last);
}

HWY_INLINE void fill_words(const uint8_t* from, uint8_t* to, int64_t bytes) {
  float word = 0;
  std::memcpy(&word, from, sizeof(word));
  auto* out = reinterpret_cast<float*>(to);
  const int64_t count = bytes / static_cast<int64_t>(sizeof(word));
  for (int64_t i = 0; i < count - kLanes; i += kLanes) store(splat(word), out + i);
  store(splat(word), out + std::max<int64_t>(0, count - kLanes), count);
}

/// As `transpose` does for floats, in squares of 8.
void transpose_shorts(const uint16_t* from, int64_t from_stride, uint16_t* to, int64_t to_stride,
                      int64_t rows, int64_t columns) {
  constexpr int kSide = 8;
  const hn::Full128<uint16_t> tag;
  if (rows < kSide || columns < kSide) {
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = 0; column < columns; ++column)
        to[row * to_stride + column] = from[column * from_stride + row];
    return;
  }
  for (int64_t next_column = 0; next_column < columns; next_column += kSide) {
    const int64_t column = std::min(next_column, columns - kSide);
    for (int64_t next_row = 0; next_row < rows; next_row += kSide) {
      const int64_t row = std::min(next_row, rows - kSide);
      hn::Vec<decltype(tag)> lines[4][kSide];
      HWY_UNROLL(8)
      for (int i = 0; i < kSide; ++i) lines[0][i] = hn::LoadU(tag, from + (column + i) * from_stride + row);
      // Three perfect shuffles of 64 elements swap the three bits of their row with those of their column.
      HWY_UNROLL(12)
      for (int i = 0; i < 3 * kSide / 2; ++i) {
        const auto* line = &lines[i / 4][i % 4];
        lines[i / 4 + 1][i % 4 * 2] = hn::InterleaveLower(tag, line[0], line[4]);
        lines[i / 4 + 1][i % 4 * 2 + 1] = hn::InterleaveUpper(tag, line[0], line[4]);
      }
      HWY_UNROLL(8)
      for (int i = 0; i < kSide; ++i) hn::StoreU(lines[3][i], tag, to + (row + i) * to_stride + column);
    }
  }
}

template <class T, void (*kTranspose)(const T*, int64_t, T*, int64_t, int64_t, int64_t)>
void transpose_tile(const Instruction& instruction, const Tile& tile) {
  constexpr int64_t kSize = sizeof(T);
  const StridedTile& in = instruction.in[0];
  const StridedTile& out = instruction.out;
  const auto* from = tile.row<const T>(in, 0);
  auto* to = tile.row<T>(out, 0);
  const int64_t rows = tile.counts[kByRow];
  const int64_t columns = tile.counts[kByColumn];
  if (out.column_stride == kSize) {
    kTranspose(from, in.column_stride / kSize, to, out.row_stride / kSize, rows, columns);
  } else {
    kTranspose(from, in.row_stride / kSize, to, out.column_stride / kSize, columns, rows);
  }
}

template <int kRuns>
void interleave(const Instruction& instruction, const Tile& tile) {
  const int64_t length = tile.counts[instruction.columns] / kRuns;
  const auto* from = tile.row<const float>(instruction.in[0], 0);
  const int64_t apart = instruction.column_table[1];
  auto* to = tile.row<float>(instruction.out, 0);
  int64_t i = 0;
  const auto run = [&](int index)
                       TICKGRAPH_INLINE_LAMBDA { return load(displaced(from, index * apart) + i); };
  for (; i + kLanes <= length; i += kLanes, to += kRuns * kLanes) {
    if constexpr (kRuns == 2) hn::StoreInterleaved2(run(0), run(1), kFloats, to);
    if constexpr (kRuns == 3) hn::StoreInterleaved3(run(0), run(1), run(2), kFloats, to);
    if constexpr (kRuns == 4) hn::StoreInterleaved4(run(0), run(1), run(2), run(3), kFloats, to);
  }
  for (; i < length; ++i)
    for (int index = 0; index < kRuns; ++index)
      std::memcpy(to++, displaced(from, index * apart) + i, sizeof(float));
}

}  // namespace

void add_moves(Routines& routines) {
  routines.copy = {move_rows<Move::Read, copy_bytes>, move_rows<Move::Write, copy_bytes>};
  routines.fill = {move_rows<Move::Read, fill_words>, move_rows<Move::Write, fill_words>};
  routines.interleave = {interleave<2>, interleave<3>, interleave<4>};
  routines.transpose = transpose_tile<float, transpose>;
  routines.transpose_halves = transpose_tile<uint16_t, transpose_shorts>;
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tickgraph::cpu::simd {
TICKGRAPH_SIMD_ENTRY(add_moves)
}  // namespace tickgraph::cpu::simd
#endif
