#include <bit>
#include <cstring>

// clang-format off
#include <tickgraph/backends/cpu/simd/targets.h>
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tickgraph/backends/cpu/simd/moves.cpp"
#include <hwy/foreach_target.h>
#include <tickgraph/backends/cpu/kernels/move_routines.h>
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

/// From `kPiece` to twice as many bytes, as two pieces that may overlap.
template <int64_t kPiece>
HWY_INLINE void copy_two_pieces(const uint8_t* from, uint8_t* to, int64_t bytes) {
  const hn::FixedTag<uint8_t, kPiece> tag;
  const auto last = hn::LoadU(tag, from + bytes - kPiece);
  hn::StoreU(hn::LoadU(tag, from), tag, to);
  hn::StoreU(last, tag, to + bytes - kPiece);
}

/// Fewer than `2 * kPiece` bytes, for which a call of memmove would take longer than the copy.
template <int64_t kPiece>
HWY_INLINE void copy_few_bytes(const uint8_t* from, uint8_t* to, int64_t bytes) {
  if (bytes >= kPiece) return copy_two_pieces<kPiece>(from, to, bytes);
  if constexpr (kPiece > 1) copy_few_bytes<kPiece / 2>(from, to, bytes);
}

HWY_INLINE void copy_bytes(const uint8_t* from, uint8_t* to, int64_t bytes) {
  const hn::ScalableTag<uint8_t> tag;
  const int64_t last = bytes - static_cast<int64_t>(sizeof(Vector));
  if (last < 0) return copy_few_bytes<sizeof(Vector) / 2>(from, to, bytes);
  if (bytes > 512) return static_cast<void>(std::memmove(to, from, bytes));
  for (int64_t i = 0; i < last; i += sizeof(Vector)) hn::StoreU(hn::LoadU(tag, from + i), tag, to + i);
  hn::StoreU(hn::LoadU(tag, from + last), tag, to + last);
}

template <Move kDirection, int64_t kPiece = sizeof(Vector)>
void copy_runs(const Instruction& instruction, const Tile& tile) {
  constexpr bool kReads = kDirection == Move::Read;
  const StridedTile memory_grid = kReads ? instruction.in[0] : instruction.out;
  const StridedTile other_grid = kReads ? instruction.out : instruction.in[0];
  const int64_t columns = tile.counts[instruction.columns];
  const int64_t run = instruction.run_length;
  const int64_t bytes = run * other_grid.column_stride;
  if constexpr (kPiece > 2) {
    if (bytes < kPiece) return copy_runs<kDirection, kPiece / 2>(instruction, tile);
  }
  const int64_t* table = instruction.column_table;
  for (int64_t row = 0; row < tile.counts[instruction.rows]; ++row) {
    uint8_t* memory = displaced(tile.row<uint8_t>(memory_grid, 0), instruction.row_offset(memory_grid, row));
    auto* other = tile.row<uint8_t>(other_grid, row);
    for (int64_t column = 0; column < columns; column += run, other += bytes) {
      const uint8_t* from = kReads ? displaced(memory, table[column]) : other;
      uint8_t* to = kReads ? other : displaced(memory, table[column]);
      kPiece < sizeof(Vector) ? copy_two_pieces<kPiece>(from, to, bytes) : copy_bytes(from, to, bytes);
    }
  }
}

void repeat_run(const Instruction& instruction, const Tile& tile) {
  const int64_t bytes = tile.counts[instruction.columns] * instruction.out.column_stride;
  const int64_t run = instruction.run_length * instruction.out.column_stride;
  const auto* from = tile.row<const uint8_t>(instruction.in[0], 0);
  for (int64_t row = 0; row < tile.counts[instruction.rows]; ++row) {
    auto* to = tile.row<uint8_t>(instruction.out, row);
    copy_bytes(displaced(from, instruction.row_offset(instruction.in[0], row)), to, run);
    for (int64_t done = run; done < bytes; done *= 2) copy_bytes(to, to + done, std::min(done, bytes - done));
  }
}

template <class T>
HWY_INLINE void fill(const uint8_t* from, uint8_t* to, int64_t bytes) {
  T element = 0;
  std::memcpy(&element, from, sizeof(T));
  const hn::ScalableTag<uint8_t> tag;
  const auto pattern = hn::BitCast(tag, hn::Set(hn::ScalableTag<T>(), element));
  const int64_t last = bytes - static_cast<int64_t>(sizeof(Vector));
  if (last < 0) return hn::StoreN(pattern, tag, to, bytes);
  for (int64_t i = 0; i < last; i += sizeof(Vector)) hn::StoreU(pattern, tag, to + i);
  hn::StoreU(pattern, tag, to + last);
}

/// As `transpose` does for floats, in squares whose side is 128 bits, or less if the matrix is narrower.
template <class T, int kSide = 16 / sizeof(T)>
void transpose_squares(const T* from, int64_t from_stride, T* to, int64_t to_stride, int64_t rows,
                       int64_t columns) {
  constexpr int kHalf = kSide / 2;
  constexpr int kRounds = std::countr_zero(unsigned{kSide});
  const hn::FixedTag<T, kSide> tag;
  if (rows < kSide || columns < kSide) {
    if constexpr (kSide > 4)
      return transpose_squares<T, kHalf>(from, from_stride, to, to_stride, rows, columns);
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = 0; column < columns; ++column)
        hwy::CopyBytes<sizeof(T)>(from + column * from_stride + row, to + row * to_stride + column);
    return;
  }
  for (int64_t next_column = 0; next_column < columns; next_column += kSide) {
    const int64_t column = std::min(next_column, columns - kSide);
    for (int64_t next_row = 0; next_row < rows; next_row += kSide) {
      const int64_t row = std::min(next_row, rows - kSide);
      hn::Vec<decltype(tag)> lines[kRounds + 1][kSide];
      HWY_UNROLL(16)
      for (int i = 0; i < kSide; ++i) lines[0][i] = hn::LoadU(tag, from + (column + i) * from_stride + row);
      // Each perfect shuffle of the square moves one bit of an element's row into its column.
      HWY_UNROLL(32)
      for (int i = 0; i < kRounds * kHalf; ++i) {
        const auto* line = &lines[i / kHalf][i % kHalf];
        lines[i / kHalf + 1][i % kHalf * 2] = hn::InterleaveLower(tag, line[0], line[kHalf]);
        lines[i / kHalf + 1][i % kHalf * 2 + 1] = hn::InterleaveUpper(tag, line[0], line[kHalf]);
      }
      HWY_UNROLL(16)
      for (int i = 0; i < kSide; ++i) hn::StoreU(lines[kRounds][i], tag, to + (row + i) * to_stride + column);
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

template <class T, int kRuns>
void interleave(const Instruction& instruction, const Tile& tile) {
  const hn::ScalableTag<T> tag;
  constexpr int64_t kWidth = HWY_MAX_LANES_D(decltype(tag));
  const int64_t length = tile.counts[instruction.columns] / kRuns;
  const int64_t apart = instruction.column_table[1];
  for (int64_t row = 0; row < tile.counts[instruction.rows]; ++row) {
    const T* from =
        displaced(tile.row<const T>(instruction.in[0], 0), instruction.row_offset(instruction.in[0], row));
    auto* to = tile.row<T>(instruction.out, row);
    if (length < kWidth) {
      for (int64_t i = 0; i < length; ++i)
        for (int index = 0; index < kRuns; ++index)
          std::memcpy(to++, displaced(from, index * apart) + i, sizeof(T));
      continue;
    }
    for (int64_t next = 0; next < length; next += kWidth) {
      const int64_t i = std::min(next, length - kWidth);
      const auto run = [&](int index) TICKGRAPH_INLINE_LAMBDA {
        return hn::LoadU(tag, displaced(from, index * apart) + i);
      };
      if constexpr (kRuns == 2) hn::StoreInterleaved2(run(0), run(1), tag, to + i * kRuns);
      if constexpr (kRuns == 3) hn::StoreInterleaved3(run(0), run(1), run(2), tag, to + i * kRuns);
      if constexpr (kRuns == 4) hn::StoreInterleaved4(run(0), run(1), run(2), run(3), tag, to + i * kRuns);
    }
  }
}

template <class T, int kStride>
HWY_INLINE void read_skipping(const uint8_t* from_bytes, uint8_t* to_bytes, int64_t bytes) {
  const hn::ScalableTag<T> tag;
  constexpr int64_t kWidth = HWY_MAX_LANES_D(decltype(tag));
  const auto* from = reinterpret_cast<const T*>(from_bytes);
  auto* to = reinterpret_cast<T*>(to_bytes);
  const int64_t count = bytes / static_cast<int64_t>(sizeof(T));
  // The vectors read on to the next element that is wanted, so the last one is left out of them.
  const int64_t last = count - 1 - kWidth;
  int64_t done = 0;
  while (last >= 0 && done < count - 1) {
    done = std::min(done, last);
    hn::Vec<decltype(tag)> parts[4];
    const T* first = from + done * kStride;
    if constexpr (kStride == 2) hn::LoadInterleaved2(tag, first, parts[0], parts[1]);
    if constexpr (kStride == 3) hn::LoadInterleaved3(tag, first, parts[0], parts[1], parts[2]);
    if constexpr (kStride == 4) hn::LoadInterleaved4(tag, first, parts[0], parts[1], parts[2], parts[3]);
    hn::StoreU(parts[0], tag, to + done);
    done += kWidth;
  }
  for (; done < count; ++done) std::memcpy(to + done, from + done * kStride, sizeof(T));
}

/// Takes a vector of floats from a stretch that is at most two vectors long.
struct [[gnu::may_alias]] Shuffle {
  /// In floats.
  int64_t first = 0;
  int64_t length = 0;
  int32_t lanes[kLanes] = {};

  /// False if the offsets, in steps of `unit`, lie too far apart.
  HWY_INLINE bool plan(const int64_t* offsets, int64_t unit) {
    if (std::abs(offsets[kLanes - 1] - offsets[0]) >= 2 * kLanes * unit) return false;
    int64_t low = offsets[0];
    int64_t high = low;
    HWY_UNROLL(16)
    for (int64_t i = 1; i < kLanes; ++i) {
      low = std::min(low, offsets[i]);
      high = std::max(high, offsets[i]);
    }
    first = low / unit;
    length = (high - low) / unit + 1;
    for (int64_t i = 0; i < kLanes; ++i) lanes[i] = static_cast<int32_t>((offsets[i] - low) / unit);
    return length <= 2 * kLanes;
  }

  HWY_INLINE Vector read(const float* row) const {
    const auto indices = hn::SetTableIndices(kFloats, lanes);
    if (length <= kLanes) return hn::TableLookupLanes(hn::LoadN(kFloats, row + first, length), indices);
    return hn::TwoTablesLookupLanes(kFloats, load(row + first),
                                    hn::LoadN(kFloats, row + first + kLanes, length - kLanes), indices);
  }
};
constexpr int64_t kShuffleWords = sizeof(Shuffle) / sizeof(int64_t);

std::vector<int64_t> plan_shuffles(std::span<const int64_t> column_table) {
  const int64_t columns = std::ssize(column_table);
  std::vector<int64_t> words(divide_up(columns, kLanes) * kShuffleWords);
  for (int64_t column = 0; column < columns; column += kLanes) {
    int64_t offsets[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) offsets[i] = column_table[std::min(column + i, columns - 1)];
    Shuffle shuffle;
    if (!shuffle.plan(offsets, sizeof(float))) return {};
    std::memcpy(&words[column / kLanes * kShuffleWords], &shuffle, sizeof(shuffle));
  }
  return words;
}

void read_shuffled(const Instruction& instruction, const Tile& tile) {
  const int64_t columns = tile.counts[instruction.columns];
  for (int64_t row = 0; row < tile.counts[instruction.rows]; ++row) {
    const auto* from = displaced(tile.row<const float>(instruction.in[0], 0),
                                 instruction.row_offset(instruction.in[0], row));
    auto* to = tile.row<float>(instruction.out, row);
    const auto* shuffle = reinterpret_cast<const Shuffle*>(instruction.column_table);
    int64_t column = 0;
    for (; column + kLanes <= columns; column += kLanes) store((shuffle++)->read(from), to + column);
    // A whole shuffle might read past the end of a short tile.
    for (int64_t i = 0; column + i < columns; ++i)
      std::memcpy(to + column + i, from + shuffle->first + shuffle->lanes[i], sizeof(float));
  }
}

/// A vector of each of some rows, at the same offsets.
HWY_INLINE void gather_vector(std::span<const float* const> rows, const int64_t* offsets, int64_t lanes,
                              float* to, int64_t to_stride) {
  if (Shuffle shuffle; lanes == kLanes && shuffle.plan(offsets, 1)) {
    for (const float* row : rows) store(shuffle.read(row), std::exchange(to, displaced(to, to_stride)));
    return;
  }
  // A few offsets at a time stay in registers for all the rows.
  const auto gather = [&]<int kCount>(int64_t first) TICKGRAPH_INLINE_LAMBDA {
    int64_t held[kCount];
    HWY_UNROLL(4)
    for (int i = 0; i < kCount; ++i) held[i] = offsets[first + i];
    float* out = to + first;
    for (const float* row : rows) {
      HWY_UNROLL(4)
      for (int i = 0; i < kCount; ++i) std::memcpy(out + i, row + held[i], sizeof(float));
      out = displaced(out, to_stride);
    }
  };
  int64_t done = 0;
  for (; done + 4 <= lanes; done += 4) gather.template operator()<4>(done);
  for (; done < lanes; ++done) gather.template operator()<1>(done);
}

void gather_columns(const Instruction& instruction, const Tile& tile) {
  constexpr int64_t kRowsTogether = 32;
  const int64_t columns = tile.counts[instruction.columns];
  const auto* offsets = tile.row<const int64_t>(instruction.in[1], 0);
  for (int64_t first = 0; first < tile.counts[instruction.rows]; first += kRowsTogether) {
    const float* rows[kRowsTogether];
    const int64_t count = std::min(kRowsTogether, tile.counts[instruction.rows] - first);
    for (int64_t i = 0; i < count; ++i)
      rows[i] = tile.row<const float>(instruction.in[0], first + i) +
                *tile.row<const int64_t>(instruction.in[2], first + i);
    auto* to = tile.row<float>(instruction.out, first);
    for (int64_t column = 0; column < columns; column += kLanes)
      gather_vector({rows, rows + count}, offsets + column, std::min(kLanes, columns - column), to + column,
                    instruction.out.row_stride);
  }
}

/// T is unsigned, so that positions wrap.
template <class T>
void write_positions(const Instruction& instruction, const Tile& tile) {
  const hn::ScalableTag<T> tag;
  constexpr int64_t kWidth = HWY_MAX_LANES_D(decltype(tag));
  const StridedTile in = instruction.in[0];
  const int64_t columns = tile.counts[instruction.columns];
  const auto stride = static_cast<T>(in.column_stride);
  const auto steps = hn::Mul(hn::Iota(tag, 0), hn::Set(tag, stride));
  const auto leap = hn::Set(tag, static_cast<T>(kWidth * stride));
  for (int64_t row = 0; row < tile.counts[instruction.rows]; ++row) {
    const auto first =
        static_cast<T>(tile.bases[in.address.base] + in.address.offset + instruction.row_offset(in, row));
    auto* out = tile.row<T>(instruction.out, row);
    auto positions = hn::Add(hn::Set(tag, first), steps);
    int64_t column = 0;
    HWY_UNROLL(4)
    for (; column + kWidth <= columns; column += kWidth, positions = hn::Add(positions, leap))
      hn::StoreU(positions, tag, out + column);
    if (column < columns) hn::StoreN(positions, tag, out + column, columns - column);
  }
}

template <class T, Operation kTranspose = transpose_tile<T, transpose_squares<T>>>
constexpr MoveRoutines::Sized kSized{
    .fill = {move_rows<Move::Read, fill<T>>, move_rows<Move::Write, fill<T>>},
    .transpose = kTranspose,
    .interleave = {interleave<T, 2>, interleave<T, 3>, interleave<T, 4>},
    .skip = {move_rows<Move::Read, read_skipping<T, 2>>, move_rows<Move::Read, read_skipping<T, 3>>,
             move_rows<Move::Read, read_skipping<T, 4>>}};

}  // namespace

void add_moves(Routines& routines) {
  static constexpr MoveRoutines kRoutines{
      .copy = {move_rows<Move::Read, copy_bytes>, move_rows<Move::Write, copy_bytes>},
      .copy_runs = {copy_runs<Move::Read>, copy_runs<Move::Write>},
      .repeat_run = repeat_run,
      .by_size = {kSized<uint8_t>, kSized<uint16_t>, kSized<uint32_t, transpose_tile<float, transpose>>,
                  kSized<uint64_t>},
      .shuffle = read_shuffled,
      .plan_shuffles = plan_shuffles,
      .gather_columns = gather_columns,
      .positions = write_positions<uint64_t>,
      .narrow_positions = write_positions<uint32_t>};
  routines.moves = &kRoutines;
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tickgraph::cpu::simd {
TICKGRAPH_SIMD_ENTRY(add_moves)
}  // namespace tickgraph::cpu::simd
#endif
