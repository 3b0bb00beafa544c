// Matmuls and convolutions of 8-bit integers.
#include <atomic>
#include <cstring>

#include <tickgraph/backends/cpu/contractions/integer_gemm.h>
#include <tickgraph/base/os/processor.h>

#define TICKGRAPH_SIMD_EXTRA_TARGETS HWY_AVX3_DL
// clang-format off
#include <tickgraph/backends/cpu/simd/targets.h>
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tickgraph/backends/cpu/simd/quantized.cpp"
#include <hwy/foreach_target.h>
#include <tickgraph/backends/cpu/simd/accumulate-inl.h>
#include <tickgraph/backends/cpu/simd/quads-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {
namespace {

/// Without an instruction that does it all, multiplying bytes takes registers of its own.
constexpr int most_byte_rows(Dot dot) { return dot == Dot::Native ? 6 : 4; }
constexpr int kWindowPixels = 8;

/// Finishes tiles of sums in the order of their rows. What depends only on the column is worked out once.
class Requantizer {
 public:
  /// `column_sums` are those of the weights, less nothing.
  Requantizer(const IntegerResults& results, const IntegerRows& rows, const int32_t* column_sums)
      : results_(results),
        out_(results.out, results.line_length),
        addend_(results.addend, results.line_length) {
    for (int64_t column = 0; column < results.columns; column += kLanes) {
      const int64_t lanes = results.columns - column;
      const auto load_or = [&](const void* terms, float otherwise) TICKGRAPH_INLINE_LAMBDA {
        return terms != nullptr ? load(static_cast<const float*>(terms) + column, lanes) : splat(otherwise);
      };
      const Words shared_zero = hn::Set(kIntegers, rows.zeros == nullptr ? rows.zero : 0);
      store_words(hn::NegMulAdd(shared_zero, load_words(column_sums + column),
                                hn::BitCast(kIntegers, load_or(results.sum_bias, 0))),
                  first_sums + column);
      const bool is_uniform = results.factor != nullptr && results.factor_stride == 0;
      store(is_uniform ? splat(*results.factor) : load_or(results.factor, 1), factors_ + column);
      store(load_or(results.bias, 0), biases_ + column);
    }
  }

  void finish(int64_t rows) {
    switch (results_.type) {
      case DataType::Int32: return finish_as<int32_t>(rows);
      case DataType::Float32: return finish_as<float>(rows);
      case DataType::Int8: return finish_as<int8_t>(rows);
      default: return finish_as<uint8_t>(rows);
    }
  }

  /// What each column's sum starts from.
  HWY_ALIGN int32_t first_sums[kPanelWidth];
  HWY_ALIGN int32_t tile[2 * kAmxSide][kPanelWidth];

 private:
  template <class Out>
  void finish_as(int64_t rows) {
    if (results_.columns == kPanelWidth)
      return finish_rows<Out>(rows, std::integral_constant<int64_t, kPanelWidth>());
    finish_rows<Out>(rows, results_.columns);
  }

  template <class Out>
  HWY_INLINE void finish_rows(int64_t rows, auto columns) {
    const Vector zero = splat(results_.zero);
    Vector low = splat(results_.low);
    Vector high = splat(results_.high);
    if constexpr (sizeof(Out) == 1) {
      // Saturating is one more clamp. Its bounds are whole numbers, so it may come before the rounding.
      const Vector least = hn::Sub(splat(hwy::LimitsMin<Out>()), zero);
      const Vector most = hn::Sub(splat(hwy::LimitsMax<Out>()), zero);
      low = clamp(low, least, most);
      high = clamp(high, least, most);
    }
    const bool rounds = results_.rounds;
    // A store of bytes might change these for all that the compiler knows, so it would load them for each
    // row.
    Vector factors[kPanelVectors];
    Vector biases[kPanelVectors];
    HWY_UNROLL(4)
    for (int vector = 0; vector < kPanelVectors; ++vector) {
      factors[vector] = vector * kLanes < columns ? load(factors_ + vector * kLanes) : zero;
      biases[vector] = vector * kLanes < columns ? load(biases_ + vector * kLanes) : zero;
    }
    for (int64_t row = 0; row < rows; ++row) {
      auto* out = reinterpret_cast<Out*>(out_.next());
      const float* addend = results_.addend.first != nullptr ? addend_.next() : nullptr;
      HWY_UNROLL(4)
      for (int64_t column = 0; column < kPanelWidth; column += kLanes) {
        if (column >= columns) break;
        const int64_t lanes = columns - column;
        const Words sum = load_words(&tile[row][column]);
        if constexpr (std::is_same_v<Out, int32_t>) {
          store(hn::BitCast(kFloats, sum), reinterpret_cast<float*>(out + column), lanes);
        } else {
          Vector y =
              hn::MulAdd(hn::ConvertTo(kFloats, sum), factors[column / kLanes], biases[column / kLanes]);
          if (addend != nullptr) y = hn::Add(y, load(addend + column, lanes));
          y = clamp(y, low, high);
          if constexpr (sizeof(Out) == 1) {
            store_steps(y, zero, reinterpret_cast<uint8_t*>(out + column), lanes);
          } else {
            store(rounds ? hn::Add(hn::Round(y), zero) : y, out + column, lanes);
          }
        }
      }
    }
  }

  /// `y` is NaN, which gives 0, or in the range of the result's type less `zero`.
  static HWY_INLINE void store_steps(Vector y, Vector zero, uint8_t* to, int64_t lanes) {
    // Adding this rounds to the nearest even integer, and leaves that in the low bits.
    const Words rounded = hn::BitCast(kIntegers, hn::Add(y, splat(0x1.8p23F)));
    const Words steps = hn::IfThenElseZero(hn::RebindMask(kIntegers, hn::Eq(y, y)),
                                           hn::Add(rounded, hn::ConvertInRangeTo(kIntegers, zero)));
    const auto bytes = hn::TruncateTo(kLaneBytes, hn::BitCast(hn::RebindToUnsigned<Floats>(), steps));
    lanes >= kLanes ? hn::StoreU(bytes, kLaneBytes, to) : hn::StoreN(bytes, kLaneBytes, to, lanes);
  }

  const IntegerResults& results_;
  RowCursor<std::byte> out_;
  RowCursor<const float> addend_;
  HWY_ALIGN float factors_[kPanelWidth];
  HWY_ALIGN float biases_[kPanelWidth];
};

template <Dot kDot, int kRows, int kVectors>
void multiply_byte_tile(const IntegerGemm& gemm, RowCursor<const float>& cursor, Lookahead& lookahead,
                        Requantizer& requantizer) {
  // Few rows use a row of weights so briefly that each of its cache lines must be asked for.
  constexpr int kRequests = kRows <= 2 ? (kVectors * kVectorBytes + kCacheLine - 1) / kCacheLine : 1;
  const float* in[kRows];
  cursor.next(in);
  Words sums[kRows][kVectors];
  HWY_UNROLL(32)
  for (int i = 0; i < kRows * kVectors; ++i)
    sums[i / kVectors][i % kVectors] = load_words(requantizer.first_sums + i % kVectors * kLanes);
  Lookahead ahead = lookahead;
  for (const DepthRun& run : gemm.rows.depth_runs) {
    const int8_t* weights = gemm.panel + run.weight_row * kVectors * kVectorBytes;
    for (int64_t at = run.offset, end = at + run.depth; at != end; ++at, weights += kVectors * kVectorBytes) {
      HWY_UNROLL(4)
      for (int line = 0; line < kRequests; ++line)
        __builtin_prefetch(std::exchange(ahead.next, ahead.next + ahead.step), 0, 2);
      Words factors[kVectors];
      HWY_UNROLL(4)
      for (int vector = 0; vector < kVectors; ++vector)
        factors[vector] = load_words(weights + vector * kVectorBytes);
      HWY_UNROLL(8)
      for (int row = 0; row < kRows; ++row) {
        const Words x = splat_word(in[row] + at);
        HWY_UNROLL(4)
        for (int vector = 0; vector < kVectors; ++vector)
          add_quads<kDot>(x, factors[vector], sums[row][vector]);
      }
    }
  }
  lookahead = ahead;
  HWY_UNROLL(32)
  for (int i = 0; i < kRows * kVectors; ++i)
    store_words(sums[i / kVectors][i % kVectors], &requantizer.tile[i / kVectors][i % kVectors * kLanes]);
}

/// Takes each row's term times each column's from the tile.
void subtract_products(Requantizer& requantizer, int64_t rows, int64_t columns, const int32_t* row_terms,
                       const int32_t* column_terms) {
  for (int64_t column = 0; column < columns; column += kLanes) {
    const Words terms = load_words(column_terms + column);
    for (int64_t row = 0; row < rows; ++row) {
      int32_t* sums = &requantizer.tile[row][column];
      store_words(hn::NegMulAdd(hn::Set(kIntegers, row_terms[row]), terms, load_words(sums)), sums);
    }
  }
}

/// Takes from a tile's sums what the zero points of rows and columns ask for, and finishes them.
void finish_byte_tile(const IntegerGemm& gemm, const int32_t* column_sums, Requantizer& requantizer,
                      int64_t first_row, int64_t rows) {
  const int64_t columns = gemm.results.columns;
  if (gemm.rows.zeros != nullptr)
    subtract_products(requantizer, rows, columns, gemm.rows.zeros + first_row, column_sums);
  if (gemm.column_zeros != nullptr)
    subtract_products(requantizer, rows, columns, gemm.row_sums + first_row, gemm.column_zeros);
  requantizer.finish(rows);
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
  if (tiles > 1 || results.rows <= 2) ahead.step = std::min(ahead.step, kCacheLine);
  const int64_t taller = results.rows % tiles;
  const int64_t least_rows = results.rows / tiles;
  for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
    const int64_t rows = least_rows + (tile < taller ? 1 : 0);
    kTiles[(vectors - 1) * kRows + rows - 1](gemm, in, ahead, requantizer);
    finish_byte_tile(gemm, column_sums, requantizer, row, rows);
    row += rows;
  }
}

#if HWY_TARGET == HWY_AVX3_DL
template <int kTile>
HWY_INLINE void load_amx(const void* from, int64_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "n"(kTile) : "memory");
}

template <int kTile>
HWY_INLINE void store_amx(void* to, int64_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "n"(kTile) : "memory");
}

template <int kSums, int kRows, int kWeights>
HWY_INLINE void multiply_amx() {
  asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "n"(kSums), "n"(kRows), "n"(kWeights));
}

/// One or two tiles down by one or two across. Tiles 0 to 3 hold sums, 4 and 5 rows, and 6 and 7 weights.
template <bool kTwoDown, bool kTwoAcross>
void multiply_amx_block(const IntegerGemm& gemm, const float* in, int64_t column, int64_t row_bytes,
                        Lookahead& ahead, Requantizer& requantizer) {
  const int64_t stride = amx_row_stride(gemm.quads);
  const int32_t* first = requantizer.first_sums + column;
  load_amx<0>(first, 0);
  if constexpr (kTwoAcross) load_amx<1>(first + kAmxSide, 0);
  if constexpr (kTwoDown) load_amx<2>(first, 0);
  if constexpr (kTwoDown && kTwoAcross) load_amx<3>(first + kAmxSide, 0);
  const int8_t* weights = gemm.panel + column * kQuad;
  for (int64_t quad = 0; quad < gemm.quads; quad += kAmxSide, weights += kAmxSide * row_bytes) {
    load_amx<4>(in + quad, stride * kQuad);
    load_amx<6>(weights, row_bytes);
    multiply_amx<0, 4, 6>();
    if constexpr (kTwoAcross) {
      load_amx<7>(weights + kVectorBytes, row_bytes);
      multiply_amx<1, 4, 7>();
    }
    if constexpr (kTwoDown) {
      load_amx<5>(in + kAmxSide * stride + quad, stride * kQuad);
      multiply_amx<2, 5, 6>();
    }
    if constexpr (kTwoDown && kTwoAcross) multiply_amx<3, 5, 7>();
    for (const char* end = ahead.next + ahead.step; ahead.next < end; ahead.next += kCacheLine)
      __builtin_prefetch(ahead.next, 0, 2);
  }
  constexpr int64_t kSumStride = sizeof(requantizer.tile[0]);
  store_amx<0>(&requantizer.tile[0][column], kSumStride);
  if constexpr (kTwoAcross) store_amx<1>(&requantizer.tile[0][column + kAmxSide], kSumStride);
  if constexpr (kTwoDown) store_amx<2>(&requantizer.tile[kAmxSide][column], kSumStride);
  if constexpr (kTwoDown && kTwoAcross)
    store_amx<3>(&requantizer.tile[kAmxSide][column + kAmxSide], kSumStride);
}

void multiply_bytes_by_amx(const IntegerGemm& gemm) {
  if (gemm.staged == nullptr) return multiply_bytes_by<Dot::Native>(gemm);
  struct alignas(kCacheLine) Configuration {
    uint8_t palette = 1;
    uint8_t reserved[15] = {};
    uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
    uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
  };
  static constexpr Configuration kFullTiles;
  constexpr std::array kBlocks{multiply_amx_block<false, false>, multiply_amx_block<false, true>,
                               multiply_amx_block<true, false>, multiply_amx_block<true, true>};
  constexpr int64_t kBlockSide = 2 * kAmxSide;
  const IntegerResults& results = gemm.results;
  const int64_t row_bytes = divide_up(results.columns, kLanes) * kVectorBytes;
  const auto* column_sums = reinterpret_cast<const int32_t*>(gemm.panel + gemm.quads * row_bytes);
  Requantizer requantizer(results, gemm.rows, column_sums);
  const int64_t blocks = divide_up(results.rows, kBlockSide) * divide_up(results.columns, kBlockSide);
  Lookahead ahead{reinterpret_cast<const char*>(column_sums), divide_up(kAmxSide * row_bytes, blocks)};
  asm volatile("ldtilecfg %0" : : "m"(kFullTiles));
  for (int64_t row = 0; row < results.rows; row += kBlockSide) {
    const int64_t rows = std::min(kBlockSide, results.rows - row);
    for (int64_t column = 0; column < results.columns; column += kBlockSide) {
      kBlocks[(rows > kAmxSide ? 2 : 0) + (results.columns - column > kAmxSide ? 1 : 0)](
          gemm, gemm.staged + row * amx_row_stride(gemm.quads), column, row_bytes, ahead, requantizer);
    }
    finish_byte_tile(gemm, column_sums, requantizer, row, rows);
  }
  asm volatile("tilerelease");
}

bool stage_rows(const IntegerRows& rows, int64_t count, int64_t line_length, int64_t quads, float* to) {
  static std::atomic<int> is_granted = -1;
  if (is_granted.load() < 0) is_granted = os::request_tile_registers() ? 1 : 0;
  if (is_granted.load() == 0) return false;
  RowCursor<const float> cursor(rows.in, line_length);
  for (; count > 0; --count, to += amx_row_stride(quads)) {
    const float* in = cursor.next();
    store(splat(0), to + (quads - 1) / kLanes * kLanes);
    for (const DepthRun& run : rows.depth_runs) {
      for (int64_t at = 0; at < run.depth; at += kLanes)
        store(load(in + run.offset + at, run.depth - at), to + run.weight_row + at, run.depth - at);
    }
  }
  return true;
}
#endif

/// Quantisers give small weights when they are asked to reduce their range.
[[maybe_unused]] void multiply_bytes_without_vnni(const IntegerGemm& gemm) {
  const bool is_small =
      gemm.panel[(gemm.quads + 1) * divide_up(gemm.results.columns, kLanes) * kVectorBytes] != 0;
  is_small ? multiply_bytes_by<Dot::Pairs>(gemm) : multiply_bytes_by<Dot::Exact>(gemm);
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
      // Each input has a zero in its upper half, so the weight's upper half adds nothing.
      const auto weight =
          hn::BitCast(kShorts, hn::Sub(hn::PromoteTo(kIntegers, hn::LoadU(signed_lanes, weights)), zeros));
      HWY_UNROLL(8)
      for (int pixel = 0; pixel < kPixels; ++pixel) {
        const auto bytes =
            hn::LoadU(kLaneBytes, reinterpret_cast<const uint8_t*>(in[pixel] + tap.offset) + column);
        const auto x = hn::BitCast(kShorts, hn::PromoteTo(kIntegers, bytes));
        sums[pixel] = hn::Add(sums[pixel], hn::WidenMulPairwiseAdd(kIntegers, x, weight));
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
  Requantizer requantizer(results, window.rows, centered_sums);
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

template <bool kVnni>
constexpr IntegerRoutines kIntegerRoutines{[] {
                                             if constexpr (kVnni) return multiply_bytes_by<Dot::Native>;
                                             if constexpr (!kVnni) return multiply_bytes_without_vnni;
                                           }(),
                                           slide_bytes,
                                           sum_byte_rows,
                                           copy_byte_rows,
                                           pack_quads,
                                           finish_panel};

}  // namespace

void add_quantized(Routines& routines) {
  routines.integers = &kIntegerRoutines<kAlwaysHasVnni>;
  if (routines.has_vnni) routines.integers = &kIntegerRoutines<kMayHaveVnni>;
#if HWY_TARGET == HWY_AVX3_DL
  static constexpr IntegerRoutines kWithAmx{
      multiply_bytes_by_amx, slide_bytes, sum_byte_rows, copy_byte_rows, pack_quads,
      finish_panel,          stage_rows};
  if (routines.has_amx) routines.integers = &kWithAmx;
#endif
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tickgraph::cpu::simd {
TICKGRAPH_SIMD_ENTRY(add_quantized)
}  // namespace tickgraph::cpu::simd
#endif
