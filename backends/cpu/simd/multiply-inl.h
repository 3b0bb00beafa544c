// Included once for each target, as Highway's own headers are.
#if defined(TICKGRAPH_SIMD_MULTIPLY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TICKGRAPH_SIMD_MULTIPLY_INL_H
#undef TICKGRAPH_SIMD_MULTIPLY_INL_H
#else
#define TICKGRAPH_SIMD_MULTIPLY_INL_H
#endif

#include <tickgraph/backends/cpu/simd/accumulate-inl.h>

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {

/// The rows of a panel that are used at one time.
inline constexpr int64_t kPassDepth = 512;
/// The weights that are used at one time. They and the next lot stay in the second cache while each tile of
/// rows meets them all, so a row is fetched once for several panels.
inline constexpr int64_t kPassFloats = 32 << 10;

/// The results of more rows than this are unlikely to be in the cache.
inline constexpr int64_t kMostCachedRows = 96;

/// One pass of all the rows over some panels of one width.
struct Pass {
  HWY_INLINE Pass(const Gemm& gemm, const Results& into)
      : results(into),
        in(gemm.in, into.line_length),
        out(into.out, into.line_length),
        addend(into.addend, into.line_length),
        in_step(gemm.in_step),
        clamps(into.low != Results().low || into.high != Results().high) {}

  const Results& results;
  RowCursor<const float> in;
  RowCursor<float> out;
  RowCursor<const float> addend;
  int64_t in_step;
  bool clamps;
  /// Whether a tile asks for the memory of its results before it starts on them.
  bool fetches_results = false;
  std::span<const DepthRun> depth_runs;
  const float* weights = nullptr;
  int64_t weight_stride = 0;
  /// How far a panel lies from the one before it, for each of that one's columns.
  int64_t column_stride = 0;
  /// For the first panel.
  Lookahead ahead;
};

template <int kVectors, class T, int kRows>
HWY_INLINE void fetch_tile(T* const (&rows)[kRows], int64_t column) {
  HWY_UNROLL(8)
  for (T* const row : rows) {
    HWY_UNROLL(4)
    for (int64_t byte = 0; byte < kVectors * kLanes * 4; byte += kCacheLine)
      __builtin_prefetch(displaced(row + column, byte), 0, 3);
  }
}

/// Adds the addend to a tile's sums, clamps them and stores them.
template <int kRows, int kVectors, class Terms>
HWY_INLINE void finish_tile(const Pass& pass, const Sums<kRows, kVectors, Terms>& sums,
                            const float* const (&addend)[kRows], float* const (&out)[kRows], int64_t column,
                            int64_t last_lanes) {
  const auto each = [&](const auto& visit) TICKGRAPH_INLINE_LAMBDA {
    HWY_UNROLL(32)
    for (int i = 0; i < kRows * kVectors; ++i)
      visit(i / kVectors, i % kVectors, i % kVectors + 1 < kVectors ? kLanes : last_lanes);
  };
  Vector totals[kRows][kVectors];
  each([&](int row, int vector, int64_t)
           TICKGRAPH_INLINE_LAMBDA { totals[row][vector] = sums.at(row, vector); });
  if (pass.results.addend.first != nullptr) {
    each([&](int row, int vector, int64_t lanes) TICKGRAPH_INLINE_LAMBDA {
      totals[row][vector] = hn::Add(totals[row][vector], load(addend[row] + column + vector * kLanes, lanes));
    });
  }
  if (pass.clamps) {
    const Vector low = splat(pass.results.low);
    const Vector high = splat(pass.results.high);
    each([&](int row, int vector, int64_t)
             TICKGRAPH_INLINE_LAMBDA { totals[row][vector] = clamp(totals[row][vector], low, high); });
  }
  if (HWY_TARGET <= HWY_AVX3 && kVectors == 1 && last_lanes <= 4) {
    // A wide store would span two cache lines, whatever its mask.
    const hn::Full128<float> narrow;
    return each([&](int row, int vector, int64_t lanes) TICKGRAPH_INLINE_LAMBDA {
      hn::StoreN(hn::ResizeBitCast(narrow, totals[row][vector]), narrow, out[row] + column, lanes);
    });
  }
  each([&](int row, int vector, int64_t lanes) TICKGRAPH_INLINE_LAMBDA {
    store(totals[row][vector], out[row] + column + vector * kLanes, lanes);
  });
}

template <class Terms, int kRows, int kVectors>
void multiply_tiles(Pass& pass, int64_t tiles) {
  const Results& results = pass.results;
  const int64_t columns = results.columns;
  const int64_t last_lanes = columns - (kVectors - 1) * kLanes;
  for (; tiles > 0; --tiles) {
    const float* in[kRows];
    const float* addend[kRows] = {};
    float* out[kRows];
    pass.in.next(in);
    pass.out.next(out);
    if (results.addend.first != nullptr) pass.addend.next(addend);
    const Lookahead start = pass.ahead;
    for (int64_t column = 0; column < columns; column += kPanelWidth) {
      Sums<kRows, kVectors, Terms> sums([&](int vector) TICKGRAPH_INLINE_LAMBDA {
        const int64_t lanes = vector + 1 < kVectors ? kLanes : last_lanes;
        return results.bias != nullptr ? load(results.bias + column + vector * kLanes, lanes) : splat(0);
      });
      if (pass.fetches_results) {
        fetch_tile<kVectors>(out, column);
        if (results.addend.first != nullptr) fetch_tile<kVectors>(addend, column);
      }
      const int64_t panel = column * pass.column_stride;
      Lookahead ahead = start;
      ahead.next += panel * static_cast<int64_t>(sizeof(float));
      for (const DepthRun& run : pass.depth_runs) {
        sums.add(in, run.offset, pass.in_step, run.depth,
                 pass.weights + panel + run.weight_row * pass.weight_stride, pass.weight_stride, ahead);
      }
      if (column == 0) pass.ahead.next = ahead.next;
      finish_tile(pass, sums, addend, out, column, last_lanes);
    }
  }
}

using TileFunction = void (*)(Pass&, int64_t);

template <class Terms, int kRows, int kVectors>
constexpr TileFunction tile_function() {
  if constexpr (kRows <= most_rows(kVectors)) return multiply_tiles<Terms, kRows, kVectors>;
  return nullptr;
}

/// By vectors and then rows, each less one.
template <class Terms>
inline constexpr auto kTileFunctions = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return std::array{tile_function<Terms, kIndex % 8 + 1, kIndex / 8 + 1>()...};
}(std::make_integer_sequence<int, 8 * kPanelVectors>());

/// AVX2's tiles are so small that counting takes a fifth of their instructions. That shows on narrow cores,
/// and on one that runs two threads. An unrolled loop takes longer to start, though.
inline bool pays_to_unroll(const Pass& pass) {
  constexpr int64_t kLeastDepth = 96;
  return pass.in_step == 1 && pass.weight_stride == kPanelWidth &&
         pass.ahead.step * UnrolledTerms::kRowsPerTrip <= kCacheLine && !pass.depth_runs.empty() &&
         pass.depth_runs.front().depth >= kLeastDepth;
}

template <class Terms>
void run_pass(const Gemm& gemm, const Results& results, const float* panel,
              std::span<const DepthRun> depth_runs, bool ends_panels) {
  const auto vectors = static_cast<int>(divide_up(std::min(results.columns, kPanelWidth), kLanes));
  Pass pass(gemm, results);
  pass.depth_runs = depth_runs;
  pass.weights = panel;
  pass.weight_stride = gemm.weight_stride != 0 ? gemm.weight_stride : vectors * kLanes;
  pass.column_stride = gemm.weight_stride != 0 ? 1 : gemm.depth;
  pass.ahead.next = reinterpret_cast<const char*>(panel);
  const int64_t tiles = vectors == kPanelVectors ? divide_up(results.rows, most_rows(kPanelVectors))
                                                 : divide_up(results.rows, most_rows(1));
  const bool ends_gemm =
      ends_panels && results.out.first + results.columns == gemm.results.out.first + gemm.results.columns;
  if (gemm.streams && !depth_runs.empty() && !(gemm.is_last && ends_gemm)) {
    const int64_t row_bytes = pass.weight_stride * static_cast<int64_t>(sizeof(float));
    const int64_t rows_before_next = ends_panels ? divide_up(results.columns, kPanelWidth) * gemm.depth
                                                 : depth_runs.back().weight_row + depth_runs.back().depth;
    pass.ahead = {pass.ahead.next + rows_before_next * row_bytes,
                  std::min(kCacheLine, divide_up(row_bytes, tiles))};
  }
  if (const Rows<const uint8_t>& next = gemm.upcoming; next.first != nullptr && !depth_runs.empty()) {
    pass.ahead = {reinterpret_cast<const char*>(next.first) + depth_runs.front().weight_row * next.stride,
                  std::min(kCacheLine, divide_up(next.stride, tiles))};
  }
  pass.fetches_results = results.rows > kMostCachedRows;
  pass.ahead.is_cold = gemm.is_cold && tiles == 1;
  const TileFunction* by_rows = &kTileFunctions<Terms>[(vectors - 1) * 8];
  if (tiles == 1) return by_rows[results.rows - 1](pass, 1);
  const int64_t rows = results.rows / tiles;
  const int64_t taller = results.rows % tiles;
#if HWY_TARGET == HWY_AVX2
  if (std::is_same_v<Terms, FloatTerms> && vectors == kPanelVectors && rows >= 5 && pays_to_unroll(pass)) {
    const int64_t tallest = rows == 6 ? tiles : taller;
    multiply_tiles<UnrolledTerms, 6, kPanelVectors>(pass, tallest);
    return multiply_tiles<UnrolledTerms, 5, kPanelVectors>(pass, tiles - tallest);
  }
#endif
  if (taller > 0) by_rows[rows](pass, taller);
  by_rows[rows - 1](pass, tiles - taller);
}

/// Each pass after the first adds to what the one before it left in the output.
template <class Terms>
void run_passes(const Gemm& gemm, Results results, const float* panel) {
  const float low = std::exchange(results.low, Results().low);
  const float high = std::exchange(results.high, Results().high);
  const auto run = [&](std::span<const DepthRun> depth_runs, bool is_last) {
    if (is_last) std::tie(results.low, results.high) = std::pair(low, high);
    run_pass<Terms>(gemm, results, panel, depth_runs, is_last);
    results.bias = nullptr;
    results.addend = {results.out.first, results.out.stride, results.out.line_stride};
  };
  for (std::span<const DepthRun> left = gemm.depth_runs; !left.empty();) {
    size_t count = 1;
    int64_t depth = left.front().depth;
    while (count < left.size() && depth + left[count].depth <= kPassDepth) depth += left[count++].depth;
    if (depth <= kPassDepth) {
      run(left.first(count), count == left.size());
    } else {
      for (int64_t part = 0, parts = divide_up(depth, kPassDepth); part < parts; ++part) {
        const Range range = Range::part(part, parts, depth);
        const DepthRun piece{left.front().offset + range.first * gemm.in_step,
                             left.front().weight_row + range.first, range.size()};
        run({&piece, 1}, left.size() == 1 && range.end == depth);
      }
    }
    left = left.subspan(count);
  }
}

inline int64_t panels_per_pass(const Gemm& gemm, bool in_passes) {
  // A few rows stay in the cache anyway, and wait for their weights, which should come in order.
  if (gemm.streams && gemm.results.rows <= 4 * most_rows(kPanelVectors)) return 1;
  if (gemm.results.columns * gemm.depth <= kPassFloats) return divide_up(gemm.results.columns, kPanelWidth);
  const int64_t depth = in_passes ? divide_up(gemm.depth, divide_up(gemm.depth, kPassDepth)) : gemm.depth;
  return std::max<int64_t>(kPassFloats / kPanelWidth / depth, 1);
}

template <class Terms>
void multiply(const Gemm& gemm) {
  const Results& all = gemm.results;
  const bool in_passes =
      gemm.depth > kPassDepth && all.rows > most_rows(kPanelVectors) && !gemm.depth_runs.empty();
  const int64_t most_panels = panels_per_pass(gemm, in_passes);
  for (int64_t column = 0, width = 0; column < all.columns; column += width) {
    const int64_t left = all.columns - column;
    width = left < kPanelWidth ? left : std::min(most_panels, left / kPanelWidth) * kPanelWidth;
    const Results results = all.of_columns(column, width);
    const float* panel = gemm.weights + column * (gemm.weight_stride != 0 ? 1 : gemm.depth);
    in_passes ? run_passes<Terms>(gemm, results, panel)
              : run_pass<Terms>(gemm, results, panel, gemm.depth_runs, true);
  }
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
