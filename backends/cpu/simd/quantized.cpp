// Matmuls and convolutions of 8-bit integers.
#include <cstring>

#include <tickgraph/backends/cpu/contractions/integer_gemm.h>
#include <tickgraph/backends/cpu/simd/amx.h>

// clang-format off
#include <tickgraph/backends/cpu/simd/targets.h>
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tickgraph/backends/cpu/simd/quantized.cpp"
#include <hwy/foreach_target.h>
#include <tickgraph/backends/cpu/simd/requantizer-inl.h>
#if HWY_ARCH_ARM_A64
#include <tickgraph/backends/cpu/simd/row_pairs-inl.h>
#endif
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {
namespace {

/// Without an instruction that does it all, multiplying bytes takes registers of its own.
constexpr int most_byte_rows(Dot dot) { return dot == Dot::Native ? 6 : 4; }
constexpr int kWindowPixels = 8;

template <Dot kDot, int kRows, int kVectors>
void multiply_byte_tile(const IntegerGemm& gemm, RowCursor<const float>& cursor, Lookahead& lookahead,
                        Requantizer& requantizer) {
  constexpr int64_t kRowBytes = kVectors * kVectorBytes;
  const float* in[kRows];
  cursor.next(in);
  Words sums[kRows][kVectors];
  HWY_UNROLL(32)
  for (int i = 0; i < kRows * kVectors; ++i)
    sums[i / kVectors][i % kVectors] = load_words(requantizer.first_sums + i % kVectors * kLanes);
  Lookahead ahead = lookahead;
  for (const DepthRun& run : gemm.rows.depth_runs) {
    const int8_t* weights = gemm.panel + run.weight_row * kRowBytes;
    const auto add_quad = [&](int64_t quad, int /*stream*/) TICKGRAPH_INLINE_LAMBDA {
      Words factors[kVectors];
      HWY_UNROLL(4)
      for (int vector = 0; vector < kVectors; ++vector)
        factors[vector] = load_words(weights + quad * kRowBytes + vector * kVectorBytes);
      HWY_UNROLL(8)
      for (int row = 0; row < kRows; ++row) {
        const Words x = less_bias(splat_word(in[row] + run.offset + quad));
        HWY_UNROLL(4)
        for (int vector = 0; vector < kVectors; ++vector)
          add_quads<kDot>(x, factors[vector], sums[row][vector]);
      }
    };
    // Two rows use a row of weights too briefly for one request to keep up.
    if constexpr (kRows <= 2) {
      read_in_streams<kRows, kRowBytes>(weights, kRowBytes, run.depth, add_quad);
    } else {
      for (int64_t quad = 0; quad != run.depth; ++quad) {
        __builtin_prefetch(std::exchange(ahead.next, ahead.next + ahead.step), 0, 2);
        add_quad(quad, 0);
      }
    }
  }
  lookahead = ahead;
  HWY_UNROLL(32)
  for (int i = 0; i < kRows * kVectors; ++i)
    store_words(sums[i / kVectors][i % kVectors], &requantizer.tile[i / kVectors][i % kVectors * kLanes]);
}

template <Dot kDot>
void multiply_bytes_by(const IntegerGemm& gemm) {
  constexpr int kRows = most_byte_rows(kDot);
  static constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{multiply_byte_tile<kDot, kIndex % kRows + 1, kIndex / kRows + 1>...};
  }(std::make_integer_sequence<int, kRows * kPanelVectors>());
  const IntegerResults& results = gemm.results;
  const int64_t vectors = divide_up(results.columns, kLanes);
  const int64_t row_bytes = vectors * kVectorBytes;
  const auto* column_sums = reinterpret_cast<const int32_t*>(gemm.panel + gemm.quads * row_bytes);
  Requantizer requantizer(results, gemm.rows, column_sums);
  RowCursor<const float> in(gemm.rows.in, results.line_length);

  // One tile asks for the weights that it is about to use. More tiles ask for the next panel's.
  constexpr int64_t kLookaheadBytes = 4096;
  const int64_t tiles = divide_up(results.rows, kRows);
  Lookahead ahead{
      reinterpret_cast<const char*>(gemm.panel) + (tiles == 1 ? kLookaheadBytes : gemm.quads * row_bytes),
      divide_up(row_bytes, tiles)};
  if (tiles > 1) ahead.step = std::min(ahead.step, kCacheLine);
  const int64_t taller = results.rows % tiles;
  const int64_t least_rows = results.rows / tiles;
  for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
    const int64_t rows = least_rows + (tile < taller ? 1 : 0);
    kTiles[(vectors - 1) * kRows + rows - 1](gemm, in, ahead, requantizer);
    finish_byte_tile(gemm, column_sums, requantizer, row, rows);
    row += rows;
  }
}

/// Makes each row one run, less the bias, with zeros after it up to a whole vector.
[[maybe_unused]] void gather_rows(const IntegerRows& rows, int64_t count, int64_t line_length, int64_t quads,
                                  float* to) {
  RowCursor<const float> cursor(rows.in, line_length);
  for (; count > 0; --count, to += staged_row_stride(quads)) {
    const float* in = cursor.next();
    store(splat(0), to + (quads - 1) / kLanes * kLanes);
    for (const DepthRun& run : rows.depth_runs) {
      for (int64_t at = 0; at < run.depth; at += kLanes) {
        const Words bytes = less_bias(hn::BitCast(kIntegers, load(in + run.offset + at, run.depth - at)));
        store(hn::BitCast(kFloats, bytes), to + run.weight_row + at, run.depth - at);
      }
    }
  }
}

#if HWY_TARGET == HWY_AVX3
/// One or two tiles down by one or two across. Tiles 0 to 3 hold sums, 4 and 5 rows, and 6 and 7 weights.
template <bool kTwoDown, bool kTwoAcross>
void multiply_amx_block(const IntegerGemm& gemm, const float* in, int64_t column, int64_t row_bytes,
                        Lookahead& ahead, Requantizer& requantizer) {
  const int64_t stride = staged_row_stride(gemm.quads);
  const int32_t* first = requantizer.first_sums + column;
  amx::load<0>(first, 0);
  if constexpr (kTwoAcross) amx::load<1>(first + kAmxSide, 0);
  if constexpr (kTwoDown) amx::load<2>(first, 0);
  if constexpr (kTwoDown && kTwoAcross) amx::load<3>(first + kAmxSide, 0);
  const int8_t* weights = gemm.panel + column * kQuad;
  for (int64_t quad = 0; quad < gemm.quads; quad += kAmxSide, weights += kAmxSide * row_bytes) {
    amx::load<4>(in + quad, stride * kQuad);
    amx::load<6>(weights, row_bytes);
    amx::multiply_quads<0, 4, 6>();
    if constexpr (kTwoAcross) {
      amx::load<7>(weights + kVectorBytes, row_bytes);
      amx::multiply_quads<1, 4, 7>();
    }
    if constexpr (kTwoDown) {
      amx::load<5>(in + kAmxSide * stride + quad, stride * kQuad);
      amx::multiply_quads<2, 5, 6>();
    }
    if constexpr (kTwoDown && kTwoAcross) amx::multiply_quads<3, 5, 7>();
    for (const char* end = ahead.next + ahead.step; ahead.next < end; ahead.next += kCacheLine)
      __builtin_prefetch(ahead.next, 0, 2);
  }
  constexpr int64_t kSumStride = sizeof(requantizer.tile[0]);
  amx::store<0>(&requantizer.tile[0][column], kSumStride);
  if constexpr (kTwoAcross) amx::store<1>(&requantizer.tile[0][column + kAmxSide], kSumStride);
  if constexpr (kTwoDown) amx::store<2>(&requantizer.tile[kAmxSide][column], kSumStride);
  if constexpr (kTwoDown && kTwoAcross)
    amx::store<3>(&requantizer.tile[kAmxSide][column + kAmxSide], kSumStride);
}

/// Rows that were not staged go to `kByVectors`.
template <auto kByVectors>
void multiply_bytes_by_amx(const IntegerGemm& gemm) {
  if (gemm.staged == nullptr) return kByVectors(gemm);
  constexpr std::array kBlocks{multiply_amx_block<false, false>, multiply_amx_block<false, true>,
                               multiply_amx_block<true, false>, multiply_amx_block<true, true>};
  constexpr int64_t kBlockSide = 2 * kAmxSide;
  const IntegerResults& results = gemm.results;
  const int64_t row_bytes = divide_up(results.columns, kLanes) * kVectorBytes;
  const auto* column_sums = reinterpret_cast<const int32_t*>(gemm.panel + gemm.quads * row_bytes);
  Requantizer requantizer(results, gemm.rows, column_sums);
  const int64_t blocks = divide_up(results.rows, kBlockSide) * divide_up(results.columns, kBlockSide);
  Lookahead ahead{reinterpret_cast<const char*>(column_sums), divide_up(kAmxSide * row_bytes, blocks)};
  const amx::Tiles tiles;
  for (int64_t row = 0; row < results.rows; row += kBlockSide) {
    const int64_t rows = std::min(kBlockSide, results.rows - row);
    for (int64_t column = 0; column < results.columns; column += kBlockSide) {
      kBlocks[(rows > kAmxSide ? 2 : 0) + (results.columns - column > kAmxSide ? 1 : 0)](
          gemm, gemm.staged + row * staged_row_stride(gemm.quads), column, row_bytes, ahead, requantizer);
    }
    finish_byte_tile(gemm, column_sums, requantizer, row, rows);
  }
}

bool stage_rows(const IntegerRows& rows, int64_t count, int64_t line_length, int64_t quads, float* to) {
  if (!tiles_are_granted()) return false;
  gather_rows(rows, count, line_length, quads, to);
  return true;
}
#elif HWY_ARCH_ARM_A64
bool stage_row_pairs(const IntegerRows& rows, int64_t count, int64_t line_length, int64_t quads, float* to) {
  gather_rows(rows, count, line_length, quads, to);
  interleave_row_pairs(reinterpret_cast<int8_t*>(to), count, quads * kQuad, staged_row_stride(quads) * kQuad);
  return true;
}

/// Staged rows times one strip of a panel. What it reads past the last quad or column lies within the panel,
/// and meets zeros or gives sums that nothing uses.
template <class Form, int kPairs>
void multiply_byte_strip(const IntegerGemm& gemm, const float* in, int64_t column, int64_t row_bytes,
                         Lookahead& lookahead, Requantizer& requantizer) {
  const int64_t stride = staged_row_stride(gemm.quads);
  const int8_t* weights = gemm.panel + column * kQuad;
  StripWords sums[kPairs];
  HWY_UNROLL(32)
  for (int i = 0; i < kPairs * kPairSums; ++i)
    sums[i / kPairSums][i % kPairSums] = Form::by_column(requantizer.first_sums + column, i % kPairSums);
  Lookahead ahead = lookahead;
  // Successive vectors of a pair lie in its two rows by turns.
  for (int64_t left = gemm.quads, step = stride; left > 0; left -= 2, in += step, step = kLanes - step) {
    __builtin_prefetch(std::exchange(ahead.next, ahead.next + ahead.step), 0, 2);
    StripWords factors{load_words(weights), load_words(weights + kVectorBytes),
                       load_words(weights + row_bytes), load_words(weights + row_bytes + kVectorBytes)};
    weights += 2 * row_bytes;
    Form::arrange(factors);
    HWY_UNROLL(8)
    for (int pair = 0; pair < kPairs; ++pair)
      Form::add(load_words(in + 2 * pair * stride), factors, sums[pair]);
  }
  lookahead = ahead;
  HWY_UNROLL(32)
  for (int i = 0; i < kPairs * kPairSums; ++i) {
    store_words(Form::part_of_row(sums[i / kPairSums], i / 2 % 2, i % 2),
                &requantizer.tile[i / 2][column + i % 2 * kLanes]);
  }
}

template <class Form>
void multiply_bytes_by_pairs(const IntegerGemm& gemm) {
  if (gemm.staged == nullptr) return multiply_bytes_by<Dot::Native>(gemm);
  constexpr int kMostPairs = 6;
  static constexpr auto kStrips = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{multiply_byte_strip<Form, kIndex + 1>...};
  }(std::make_integer_sequence<int, kMostPairs>());
  const IntegerResults& results = gemm.results;
  const int64_t row_bytes = divide_up(results.columns, kLanes) * kVectorBytes;
  const auto* column_sums = reinterpret_cast<const int32_t*>(gemm.panel + gemm.quads * row_bytes);
  Requantizer requantizer(results, gemm.rows, column_sums);
  const int64_t tiles = divide_up(results.rows, 2 * kMostPairs);
  Lookahead ahead{reinterpret_cast<const char*>(column_sums), divide_up(row_bytes, tiles)};
  for (int64_t tile = 0; tile < tiles; ++tile) {
    const Range rows = Range::part(tile, tiles, results.rows, 2);
    for (int64_t column = 0; column < results.columns; column += kStripWidth) {
      kStrips[(rows.size() - 1) / 2](gemm, gemm.staged + rows.first * staged_row_stride(gemm.quads), column,
                                     row_bytes, ahead, requantizer);
    }
    finish_byte_tile(gemm, column_sums, requantizer, rows.first, rows.size());
  }
}
#endif

/// Quantisers give small weights when they are asked to reduce their range.
void multiply_bytes_without_dot(const IntegerGemm& gemm) {
#if HWY_ARCH_X86
  if (gemm.panel[(gemm.quads + 1) * divide_up(gemm.results.columns, kLanes) * kVectorBytes] != 0)
    return multiply_bytes_by<Dot::Pairs>(gemm);
#endif
  multiply_bytes_by<Dot::Exact>(gemm);
}

/// Each weight fits 16 bits.
HWY_INLINE Words add_products(hn::Vec<decltype(kLaneBytes)> bytes, Words weights, Words sum) {
#if HWY_ARCH_ARM_A64
  const hn::Rebind<int16_t, Floats> shorts;
  return Words(vmlal_s16(sum.raw, hn::PromoteTo(shorts, bytes).raw, vmovn_s32(weights.raw)));
#else
  // Each input has a zero in its upper half, so the weight's upper half adds nothing.
  const auto inputs = hn::BitCast(kShorts, hn::PromoteTo(kIntegers, bytes));
  return hn::Add(sum, hn::WidenMulPairwiseAdd(kIntegers, inputs, hn::BitCast(kShorts, weights)));
#endif
}

template <int kPixels>
HWY_INLINE void slide_byte_tile(const IntegerWindow& window, RowCursor<const float>& cursor,
                                Requantizer& requantizer) {
  const hn::Rebind<int8_t, Floats> signed_lanes;
  const float* in[kPixels];
  cursor.next(in);
  for (int64_t column = 0; column < window.results.columns; column += kLanes) {
    const Words zeros =
        window.column_zeros != nullptr ? load_words(window.column_zeros + column) : hn::Zero(kIntegers);
    Words sums[kPixels];
    HWY_UNROLL(8)
    for (Words& sum : sums) sum = load_words(requantizer.first_sums + column);
    for (const DepthRun& tap : window.rows.depth_runs) {
      const int8_t* weights = window.weights.first + tap.weight_row * window.weights.stride + column;
      const Words weight = hn::Sub(hn::PromoteTo(kIntegers, hn::LoadU(signed_lanes, weights)), zeros);
      HWY_UNROLL(8)
      for (int pixel = 0; pixel < kPixels; ++pixel) {
        const auto bytes =
            hn::LoadU(kLaneBytes, reinterpret_cast<const uint8_t*>(in[pixel] + tap.offset) + column);
        sums[pixel] = add_products(bytes, weight, sums[pixel]);
      }
    }
    HWY_UNROLL(8)
    for (int pixel = 0; pixel < kPixels; ++pixel) store_words(sums[pixel], &requantizer.tile[pixel][column]);
  }
  requantizer.finish(kPixels);
}

void slide_bytes(const IntegerWindow& window) {
  const hn::Rebind<int8_t, Floats> signed_lanes;
  const IntegerResults& results = window.results;
  int32_t centered_sums[kPanelWidth];
  for (int64_t column = 0; column < results.columns; column += kLanes) {
    const Words zeros =
        window.column_zeros != nullptr ? load_words(window.column_zeros + column) : hn::Zero(kIntegers);
    Words sum = hn::Zero(kIntegers);
    for (const DepthRun& tap : window.rows.depth_runs) {
      const int8_t* weights = window.weights.first + tap.weight_row * window.weights.stride + column;
      sum = hn::Add(sum, hn::Sub(hn::PromoteTo(kIntegers, hn::LoadU(signed_lanes, weights)), zeros));
    }
    store_words(sum, centered_sums + column);
  }
  Requantizer requantizer(results, window.rows, centered_sums, 0);
  RowCursor<const float> in(window.rows.in, results.line_length);
  int64_t left = results.rows;
  for (; left >= kWindowPixels; left -= kWindowPixels)
    slide_byte_tile<kWindowPixels>(window, in, requantizer);
  for (; left > 0; --left) slide_byte_tile<1>(window, in, requantizer);
}

void sum_byte_rows(const IntegerRows& rows, int64_t count, int64_t line_length, int32_t* sums) {
  const hn::Repartition<uint64_t, Floats> totals;
  RowCursor<const float> cursor(rows.in, line_length);
  uint64_t depth = 0;
  for (const DepthRun& run : rows.depth_runs) depth += run.depth * kQuad;
  for (int64_t row = 0; row < count; ++row) {
    const float* in = cursor.next();
    auto total = hn::Zero(totals);
    for (const DepthRun& run : rows.depth_runs) {
      for (int64_t at = 0; at < run.depth; at += kLanes)
        total = hn::Add(total,
                        hn::SumsOf8(hn::BitCast(kUnsignedBytes, load(in + run.offset + at, run.depth - at))));
    }
    sums[row] = static_cast<int32_t>(hn::ReduceSum(totals, total) -
                                     depth * (rows.zeros != nullptr ? rows.zeros[row] : rows.zero));
  }
}

void copy_byte_rows(const ByteMatrix& given, uint8_t padding, uint8_t* to, int64_t to_stride) {
  ByteMatrix from = given;
  if (from.column_stride == 1 && from.row_stride == from.columns && to_stride == from.columns)
    to_stride = from.columns *= std::exchange(from.rows, 1);
  const auto flip = hn::Set(kUnsignedBytes, from.flip);
  for (; from.rows > 0; --from.rows, from.first += from.row_stride, to += to_stride) {
    int64_t i = 0;
    for (; from.column_stride == 1 && i + kVectorBytes <= from.columns; i += kVectorBytes)
      hn::StoreU(hn::Xor(hn::LoadU(kUnsignedBytes, from.first + i), flip), kUnsignedBytes, to + i);
    for (; i < to_stride; ++i)
      to[i] = i < from.columns ? from.first[i * from.column_stride] ^ from.flip : padding;
  }
}

void pack_quads(const ByteMatrix& given, int8_t* panel) {
  const ByteMatrix from = given;
  auto* to = reinterpret_cast<uint8_t*>(panel);
  const int64_t width = divide_up(from.columns, kLanes) * kLanes;
  const int64_t whole_quads = from.rows / kQuad;
  std::memset(to, 0, divide_up(from.rows, kQuad) * kQuad * width);
  // The vector code does this many columns of the whole quads.
  int64_t done = 0;
  if (from.column_stride == 1) {
    done = from.columns / kLanes * kLanes;
    for (int64_t quad = 0; quad < whole_quads; ++quad) {
      for (int64_t column = 0; column < done; column += kLanes) {
        const auto row = [&](int64_t index) TICKGRAPH_INLINE_LAMBDA {
          return hn::Xor(
              hn::LoadU(kLaneBytes, from.first + (quad * kQuad + index) * from.row_stride + column),
              hn::Set(kLaneBytes, from.flip));
        };
        hn::StoreInterleaved4(row(0), row(1), row(2), row(3), kLaneBytes,
                              to + (quad * width + column) * kQuad);
      }
    }
  } else if (from.row_stride == 1) {
    done = from.columns;
    const uint32_t flips = from.flip * 0x01010101U;
    for (int64_t column = 0; column < done; ++column) {
      for (int64_t quad = 0; quad < whole_quads; ++quad) {
        uint32_t word = 0;
        hwy::CopyBytes<kQuad>(from.first + column * from.column_stride + quad * kQuad, &word);
        word ^= flips;
        hwy::CopyBytes<kQuad>(&word, to + (quad * width + column) * kQuad);
      }
    }
  }
  for (int64_t row = done == from.columns ? whole_quads * kQuad : 0; row < from.rows; ++row) {
    uint8_t* quads = to + row / kQuad * kQuad * width + row % kQuad;
    for (int64_t column = row < whole_quads * kQuad ? done : 0; column < from.columns; ++column)
      quads[column * kQuad] = from.first[row * from.row_stride + column * from.column_stride] ^ from.flip;
  }
}

void finish_panel(int8_t* panel, int64_t quads, int64_t padded_columns) {
  const Words ones = hn::BitCast(kIntegers, hn::Set(kSignedBytes, 1));
  auto largest = hn::Zero(kShorts);
  for (int64_t column = 0; column < padded_columns; column += kLanes) {
    Words sum = hn::Zero(kIntegers);
    for (int64_t quad = 0; quad < quads; ++quad) {
      const Words weights = load_words(panel + (quad * padded_columns + column) * kQuad);
      add_quads<Dot::Pairs>(ones, weights, sum);
      const Words magnitudes = hn::BitCast(kIntegers, hn::Abs(hn::BitCast(kSignedBytes, weights)));
      largest = hn::Max(largest, multiply_byte_pairs(magnitudes, ones));
    }
    store_words(sum, panel + (quads * padded_columns + column) * kQuad);
  }
  panel[(quads + 1) * padded_columns * kQuad] = hn::ReduceMax(kShorts, largest) <= 128 ? 1 : 0;
}

template <auto kMultiply, auto kStageRows = nullptr>
constexpr IntegerRoutines kIntegerRoutines{kMultiply,  slide_bytes,  sum_byte_rows, copy_byte_rows,
                                           pack_quads, finish_panel, kStageRows};

}  // namespace

void add_quantized(Routines& routines) {
  routines.integers = &kIntegerRoutines<multiply_bytes_without_dot>;
#if HWY_TARGET <= HWY_AVX2
  if (routines.has_byte_dot) routines.integers = &kIntegerRoutines<multiply_bytes_by<Dot::Native>>;
#endif
#if HWY_TARGET == HWY_AVX3
  if (routines.has_byte_tiles) {
    routines.integers =
        routines.has_byte_dot
            ? &kIntegerRoutines<multiply_bytes_by_amx<multiply_bytes_by<Dot::Native>>, stage_rows>
            : &kIntegerRoutines<multiply_bytes_by_amx<multiply_bytes_without_dot>, stage_rows>;
  }
#elif HWY_ARCH_ARM_A64
  if (routines.has_byte_dot)
    routines.integers = &kIntegerRoutines<multiply_bytes_by_pairs<DotForm>, stage_row_pairs>;
  if (routines.has_i8mm)
    routines.integers = &kIntegerRoutines<multiply_bytes_by_pairs<MatrixForm>, stage_row_pairs>;
#endif
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tickgraph::cpu::simd {
TICKGRAPH_SIMD_ENTRY(add_quantized)
}  // namespace tickgraph::cpu::simd
#endif
