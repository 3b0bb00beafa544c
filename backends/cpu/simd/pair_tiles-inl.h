// Included once for each target, as Highway's own headers are.
#if defined(TICKGRAPH_SIMD_PAIR_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TICKGRAPH_SIMD_PAIR_TILES_INL_H
#undef TICKGRAPH_SIMD_PAIR_TILES_INL_H
#else
#define TICKGRAPH_SIMD_PAIR_TILES_INL_H
#endif

#include <tickgraph/backends/cpu/contractions/integer_gemm.h>
#include <tickgraph/backends/cpu/simd/accumulate-inl.h>
#include <tickgraph/backends/cpu/simd/amx.h>

#if HWY_TARGET == HWY_AVX3
HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {

/// A block of sums is up to two tiles down and two across.
inline constexpr int64_t kBlockSide = 2 * kAmxSide;

/// Applies the epilogue to a block of sums. That is done a few rows at a time while the tiles work on the
/// next block, which hides the wait for the output's memory.
class BlockWriter {
 public:
  HWY_INLINE explicit BlockWriter(const Results& results)
      : results_(results),
        out_(results.out, results.line_length),
        addend_(results.addend, results.line_length) {}

  /// The blocks from now on lie in the next `rows` rows.
  HWY_INLINE void go_down(int64_t rows) { new_rows_ = rows; }

  /// Takes on what is now in `sums`, as the results from that column on.
  HWY_INLINE void start(int64_t column) {
    if (new_rows_ > 0) rows_ = new_rows_;
    for (int64_t row = 0; row < new_rows_; ++row) {
      out_rows_[row] = out_.next();
      addend_rows_[row] = results_.addend.first != nullptr ? addend_.next() : nullptr;
    }
    new_rows_ = 0;
    column_ = column;
    written_ = 0;
  }

  /// Writes up to `count` more rows.
  HWY_INLINE void write(int64_t count) {
    const int64_t end = std::min(rows_, written_ + count);
    if (written_ == end) return;
    const Vector low = splat(results_.low);
    const Vector high = splat(results_.high);
    const int64_t columns = std::min(kBlockSide, results_.columns - column_);
    for (int64_t at = 0; at < columns; at += kLanes) {
      const int64_t column = column_ + at;
      const int64_t lanes = columns - at;
      const Vector bias = results_.bias != nullptr ? load(results_.bias + column, lanes) : splat(0);
      for (int64_t row = written_; row < end; ++row) {
        Vector sum = hn::Add(load(&sums[row][at]), bias);
        if (addend_rows_[row] != nullptr) sum = hn::Add(sum, load(addend_rows_[row] + column, lanes));
        store(clamp(sum, low, high), out_rows_[row] + column, lanes);
      }
    }
    written_ = end;
  }

  alignas(kCacheLine) float sums[kBlockSide][kBlockSide];

 private:
  const Results& results_;
  RowCursor<float> out_;
  RowCursor<const float> addend_;
  float* out_rows_[kBlockSide];
  const float* addend_rows_[kBlockSide];
  int64_t new_rows_ = 0;
  int64_t rows_ = 0;
  int64_t column_ = 0;
  int64_t written_ = 0;
};

/// Leaves the sums with the writer, once that is done with the block before. Tiles 0 to 3 hold sums, 4 and 5
/// rows, and 6 and 7 weights.
template <bool kTwoDown, bool kTwoAcross>
void multiply_pair_block(Rows<const float> in, Rows<const float> weights, int64_t pairs, Lookahead& ahead,
                         BlockWriter& writer) {
  constexpr int64_t kPairBytes = sizeof(float);
  const int64_t rows_per_step = divide_up(kBlockSide * kAmxSide, pairs);
  amx::zero<0>();
  if constexpr (kTwoAcross) amx::zero<1>();
  if constexpr (kTwoDown) amx::zero<2>();
  if constexpr (kTwoDown && kTwoAcross) amx::zero<3>();
  const char* next = ahead.next;
  for (int64_t pair = 0; pair < pairs; pair += kAmxSide, weights.first += kAmxSide * weights.stride) {
    amx::load<4>(in.first + pair, in.stride * kPairBytes);
    amx::stream<6>(weights.first, weights.stride * kPairBytes);
    amx::multiply_pairs<0, 4, 6>();
    if constexpr (kTwoAcross) {
      amx::stream<7>(weights.first + kAmxSide, weights.stride * kPairBytes);
      amx::multiply_pairs<1, 4, 7>();
    }
    if constexpr (kTwoDown) {
      amx::load<5>(in.first + kAmxSide * in.stride + pair, in.stride * kPairBytes);
      amx::multiply_pairs<2, 5, 6>();
    }
    if constexpr (kTwoDown && kTwoAcross) amx::multiply_pairs<3, 5, 7>();
    for (const char* end = next + ahead.step; next < end; next += kCacheLine) __builtin_prefetch(next, 0, 2);
    writer.write(rows_per_step);
  }
  ahead.next = next;
  constexpr int64_t kSumStride = sizeof(writer.sums[0]);
  amx::store<0>(&writer.sums[0][0], kSumStride);
  if constexpr (kTwoAcross) amx::store<1>(&writer.sums[0][kAmxSide], kSumStride);
  if constexpr (kTwoDown) amx::store<2>(&writer.sums[kAmxSide][0], kSumStride);
  if constexpr (kTwoDown && kTwoAcross) amx::store<3>(&writer.sums[kAmxSide][kAmxSide], kSumStride);
}

/// As `Routines::multiply_pairs`. Its one depth run is whole tiles, and the rows may be read on to a whole
/// tile.
inline void multiply_pair_tiles(const Gemm& gemm) {
  constexpr std::array kBlocks{multiply_pair_block<false, false>, multiply_pair_block<false, true>,
                               multiply_pair_block<true, false>, multiply_pair_block<true, true>};
  const DepthRun& run = gemm.depth_runs.front();
  const amx::Tiles tiles;
  for (int64_t first = 0; first < gemm.results.columns; first += kPanelWidth) {
    const Results results =
        gemm.results.of_columns(first, std::min(kPanelWidth, gemm.results.columns - first));
    const int64_t width = divide_up(results.columns, kLanes) * kLanes;
    const float* panel = gemm.weights + first * gemm.depth;
    const int64_t blocks = divide_up(results.rows, kBlockSide) * divide_up(results.columns, kBlockSide);
    // The next panel is fetched during this one.
    Lookahead ahead{reinterpret_cast<const char*>(panel + gemm.depth * width),
                    divide_up(kAmxSide * width * static_cast<int64_t>(sizeof(float)), blocks)};
    if (!gemm.streams || (gemm.is_last && first + kPanelWidth >= gemm.results.columns)) ahead.step = 0;
    BlockWriter writer(results);
    for (int64_t row = 0; row < results.rows; row += kBlockSide) {
      const int64_t rows = std::min(kBlockSide, results.rows - row);
      writer.go_down(rows);
      for (int64_t column = 0; column < results.columns; column += kBlockSide) {
        kBlocks[(rows > kAmxSide ? 2 : 0) + (results.columns - column > kAmxSide ? 1 : 0)](
            {gemm.in.first + row * gemm.in.stride, gemm.in.stride},
            {panel + run.weight_row * width + column, width}, run.depth, ahead, writer);
        writer.start(column);
      }
    }
    writer.write(kBlockSide);
  }
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
