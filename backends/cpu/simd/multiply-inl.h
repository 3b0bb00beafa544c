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

/// The rows of a panel that are used at one time, so that they and the next lot stay in the second cache.
inline constexpr int64_t kPassDepth = 512;

/// One pass of all the rows over one panel.
struct Pass {
  HWY_INLINE Pass(const Gemm& gemm, const Results& into)
      : results(into),
        in(gemm.in, into.line_length),
        out(into.out, into.line_length),
        addend(into.addend, into.line_length),
        in_step(gemm.in_step) {}

  const Results& results;
  RowCursor<const float> in;
  RowCursor<float> out;
  RowCursor<const float> addend;
  int64_t in_step;
  std::span<const DepthRun> depth_runs;
  const float* weights = nullptr;
  int64_t weight_stride = 0;
  Lookahead ahead;
};

template <class Terms, int kRows, int kVectors>
void multiply_tiles(Pass& pass, int64_t tiles) {
  const Results& results = pass.results;
  const int64_t last_lanes = results.columns - (kVectors - 1) * kLanes;
  const auto lanes = [&](int vector)
                         TICKGRAPH_INLINE_LAMBDA { return vector + 1 < kVectors ? kLanes : last_lanes; };
  for (; tiles > 0; --tiles) {
    const float* in[kRows];
    pass.in.next(in);
    Sums<kRows, kVectors, Terms> sums([&](int vector) TICKGRAPH_INLINE_LAMBDA {
      return results.bias != nullptr ? load(results.bias + vector * kLanes, lanes(vector)) : splat(0);
    });
    Lookahead ahead = pass.ahead;
    for (const DepthRun& depth_run : pass.depth_runs) {
      sums.add(in, depth_run.offset, pass.in_step, depth_run.depth,
               pass.weights + depth_run.weight_row * pass.weight_stride, pass.weight_stride, ahead);
    }
    pass.ahead = ahead;

    Vector totals[kRows][kVectors];
    HWY_UNROLL(32)
    for (int i = 0; i < kRows * kVectors; ++i)
      totals[i / kVectors][i % kVectors] = sums.at(i / kVectors, i % kVectors);
    if (results.addend.first != nullptr) {
      const float* addend[kRows];
      pass.addend.next(addend);
      HWY_UNROLL(32)
      for (int i = 0; i < kRows * kVectors; ++i) {
        Vector& total = totals[i / kVectors][i % kVectors];
        total = hn::Add(total, load(addend[i / kVectors] + i % kVectors * kLanes, lanes(i % kVectors)));
      }
    }
    float* out[kRows];
    pass.out.next(out);
    const Vector low = splat(results.low);
    const Vector high = splat(results.high);
    HWY_UNROLL(32)
    for (int i = 0; i < kRows * kVectors; ++i) {
      store(clamp(totals[i / kVectors][i % kVectors], low, high), out[i / kVectors] + i % kVectors * kLanes,
            lanes(i % kVectors));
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

template <class Terms>
void run_pass(const Gemm& gemm, const Results& results, const float* panel,
              std::span<const DepthRun> depth_runs) {
  const auto vectors = static_cast<int>(divide_up(results.columns, kLanes));
  const TileFunction* by_rows = &kTileFunctions<Terms>[(vectors - 1) * 8];
  Pass pass(gemm, results);
  pass.depth_runs = depth_runs;
  pass.weights = panel;
  pass.weight_stride = gemm.weight_stride != 0 ? gemm.weight_stride : vectors * kLanes;
  pass.ahead.next = reinterpret_cast<const char*>(panel);
  const int64_t tiles = vectors == kPanelVectors ? divide_up(results.rows, most_rows(kPanelVectors))
                                                 : divide_up(results.rows, most_rows(1));
  if (gemm.streams && !depth_runs.empty()) {
    const int64_t row_bytes = pass.weight_stride * static_cast<int64_t>(sizeof(float));
    pass.ahead = {pass.ahead.next + (depth_runs.back().weight_row + depth_runs.back().depth) * row_bytes,
                  std::min(kCacheLine, divide_up(row_bytes, tiles))};
  }
  if (const Rows<const uint8_t>& next = gemm.upcoming; next.first != nullptr && !depth_runs.empty()) {
    pass.ahead = {reinterpret_cast<const char*>(next.first) + depth_runs.front().weight_row * next.stride,
                  std::min(kCacheLine, divide_up(next.stride, tiles))};
  }
  pass.ahead.is_cold = gemm.is_cold && tiles == 1;
  if (tiles == 1) return by_rows[results.rows - 1](pass, 1);
  const int64_t rows = results.rows / tiles;
  const int64_t taller = results.rows % tiles;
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
    run_pass<Terms>(gemm, results, panel, depth_runs);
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

template <class Terms>
void multiply(const Gemm& gemm) {
  const Results& all = gemm.results;
  const bool in_passes =
      gemm.depth > kPassDepth && all.rows > most_rows(kPanelVectors) && !gemm.depth_runs.empty();
  for (int64_t column = 0; column < all.columns; column += kPanelWidth) {
    const Results results = all.of_columns(column, std::min(kPanelWidth, all.columns - column));
    const float* panel = gemm.weights + column * (gemm.weight_stride != 0 ? 1 : gemm.depth);
    in_passes ? run_passes<Terms>(gemm, results, panel)
              : run_pass<Terms>(gemm, results, panel, gemm.depth_runs);
  }
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
