// clang-format off
#include <tickgraph/runtime/cpu/simd/targets.h>
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tickgraph/runtime/cpu/simd/products.cpp"
#include <hwy/foreach_target.h>
#include <tickgraph/runtime/cpu/simd/accumulate-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {
namespace {

/// The rows of a panel that are used at one time, so that they and the next lot stay in the second cache.
constexpr int64_t kPassDepth = 512;

/// One pass of all the rows over one panel.
struct Pass {
  HWY_INLINE Pass(const Product& product, const Results& into)
      : results(into),
        in(product.in, into.line_length),
        out(into.out, into.line_length),
        addend(into.addend, into.line_length),
        in_step(product.in_step) {}

  const Results& results;
  RowCursor<const float> in;
  RowCursor<float> out;
  RowCursor<const float> addend;
  int64_t in_step;
  std::span<const Segment> segments;
  const float* weights = nullptr;
  int64_t weight_stride = 0;
  Lookahead ahead;
};

template <int kRows, int kVectors>
void multiply_tiles(Pass& pass, int64_t tiles) {
  const Results& results = pass.results;
  const int64_t last_lanes = results.columns - (kVectors - 1) * kLanes;
  const auto lanes = [&](int vector)
                         TICKGRAPH_INLINE_LAMBDA { return vector + 1 < kVectors ? kLanes : last_lanes; };
  for (; tiles > 0; --tiles) {
    const float* in[kRows];
    pass.in.next(in);
    Sums<kRows, kVectors> sums([&](int vector) TICKGRAPH_INLINE_LAMBDA {
      return results.bias != nullptr ? load(results.bias + vector * kLanes, lanes(vector)) : splat(0);
    });
    Lookahead ahead = pass.ahead;
    for (const Segment& segment : pass.segments) {
      sums.add(in, segment.offset, pass.in_step, segment.depth,
               pass.weights + segment.weight_row * pass.weight_stride, pass.weight_stride, ahead);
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

template <int kRows, int kVectors>
constexpr TileFunction tile_function() {
  if constexpr (kRows <= most_rows(kVectors)) return multiply_tiles<kRows, kVectors>;
  return nullptr;
}

/// By vectors and then rows, each less one.
constexpr auto kTileFunctions = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return std::array{tile_function<kIndex % 8 + 1, kIndex / 8 + 1>()...};
}(std::make_integer_sequence<int, 8 * kPanelVectors>());

void run_pass(const Product& product, const Results& results, const float* panel,
              std::span<const Segment> segments) {
  const auto vectors = static_cast<int>(divide_up(results.columns, kLanes));
  const TileFunction* by_rows = &kTileFunctions[(vectors - 1) * 8];
  Pass pass(product, results);
  pass.segments = segments;
  pass.weights = panel;
  pass.weight_stride = product.weight_stride != 0 ? product.weight_stride : vectors * kLanes;
  pass.ahead.next = reinterpret_cast<const char*>(panel);
  const int64_t tiles = vectors == kPanelVectors ? divide_up(results.rows, most_rows(kPanelVectors))
                                                 : divide_up(results.rows, most_rows(1));
  if (product.streams && !segments.empty()) {
    const int64_t row_bytes = pass.weight_stride * static_cast<int64_t>(sizeof(float));
    pass.ahead = {pass.ahead.next + (segments.back().weight_row + segments.back().depth) * row_bytes,
                  std::min(kCacheLine, divide_up(row_bytes, tiles))};
  }
  if (tiles == 1) return by_rows[results.rows - 1](pass, 1);
  const int64_t rows = results.rows / tiles;
  const int64_t taller = results.rows % tiles;
  if (taller > 0) by_rows[rows](pass, taller);
  by_rows[rows - 1](pass, tiles - taller);
}

/// Each pass after the first adds to what the one before it left in the output.
void run_passes(const Product& product, Results results, const float* panel) {
  const float low = std::exchange(results.low, Results().low);
  const float high = std::exchange(results.high, Results().high);
  const auto run = [&](std::span<const Segment> segments, bool is_last) {
    if (is_last) std::tie(results.low, results.high) = std::pair(low, high);
    run_pass(product, results, panel, segments);
    results.bias = nullptr;
    results.addend = {results.out.first, results.out.stride, results.out.line_stride};
  };
  for (std::span<const Segment> left = product.segments; !left.empty();) {
    size_t count = 1;
    int64_t depth = left.front().depth;
    while (count < left.size() && depth + left[count].depth <= kPassDepth) depth += left[count++].depth;
    if (depth <= kPassDepth) {
      run(left.first(count), count == left.size());
    } else {
      for (int64_t part = 0, parts = divide_up(depth, kPassDepth); part < parts; ++part) {
        const Range range = Range::part(part, parts, depth);
        const Segment piece{left.front().offset + range.first * product.in_step,
                            left.front().weight_row + range.first, range.size()};
        run({&piece, 1}, left.size() == 1 && range.end == depth);
      }
    }
    left = left.subspan(count);
  }
}

void multiply(const Product& product) {
  const Results& all = product.results;
  const bool in_passes =
      product.depth > kPassDepth && all.rows > most_rows(kPanelVectors) && !product.segments.empty();
  for (int64_t column = 0; column < all.columns; column += kPanelWidth) {
    const Results results = all.of_columns(column, std::min(kPanelWidth, all.columns - column));
    const float* panel = product.weights + column * (product.weight_stride != 0 ? 1 : product.depth);
    in_passes ? run_passes(product, results, panel) : run_pass(product, results, panel, product.segments);
  }
}

template <int kRows>
HWY_INLINE void dot_rows(const Dots& dots, int64_t first) {
  const Matrix& matrix = dots.matrix;
  const float* rows = matrix.first + first * matrix.row_stride;
  Vector sums[kRows];
  HWY_UNROLL(8)
  for (Vector& sum : sums) sum = splat(0);
  const auto add = [&](int64_t column, int64_t lanes) TICKGRAPH_INLINE_LAMBDA {
    const Vector x = load(dots.vector + column, lanes);
    HWY_UNROLL(8)
    for (int row = 0; row < kRows; ++row)
      sums[row] = hn::MulAdd(load(rows + row * matrix.row_stride + column, lanes), x, sums[row]);
  };
  int64_t column = 0;
  for (; column + kLanes <= matrix.columns; column += kLanes) add(column, kLanes);
  if (column < matrix.columns) add(column, matrix.columns - column);
  HWY_UNROLL(8)
  for (int row = 0; row < kRows; ++row)
    dots.out.first[(first + row) * dots.out.stride] = hn::ReduceSum(kFloats, sums[row]);
}

void dot(const Dots& dots) {
  const int64_t rows = dots.matrix.rows;
  int64_t row = 0;
  for (; row + 8 <= rows; row += 8) dot_rows<8>(dots, row);
  for (; row < rows; ++row) dot_rows<1>(dots, row);
  const bool clamps = dots.low != Results().low || dots.high != Results().high;
  if (!clamps && dots.factor.first == nullptr && dots.bias.first == nullptr && dots.addend.first == nullptr)
    return;
  for (row = 0; row < rows; ++row) {
    const auto term = [&](const Rows<const float>& terms, float otherwise) {
      return terms.first != nullptr ? terms.first[row * terms.stride] : otherwise;
    };
    float& out = dots.out.first[row * dots.out.stride];
    out = std::clamp(out * term(dots.factor, 1) + term(dots.bias, 0) + term(dots.addend, 0), dots.low,
                     dots.high);
  }
}

void pack(const Matrix& from, const float* factors, float* to, int64_t to_stride) {
  if (from.column_stride == 1 && factors == nullptr) {
    for (int64_t row = 0; row < from.rows; ++row) {
      for (int64_t column = 0; column < from.columns; column += kLanes)
        store(load(from.first + row * from.row_stride + column, from.columns - column),
              to + row * to_stride + column);
    }
    return;
  }
  if (from.row_stride == 1) {
    transpose(from.first, from.column_stride, to, to_stride, from.rows, from.columns);
  } else {
    for (int64_t row = 0; row < from.rows; ++row) {
      for (int64_t column = 0; column < from.columns; ++column)
        to[row * to_stride + column] = from.first[row * from.row_stride + column * from.column_stride];
    }
  }
  const int64_t first = factors != nullptr ? 0 : from.columns / kLanes * kLanes;
  for (int64_t column = first; column < from.columns; column += kLanes) {
    const int64_t lanes = std::min(kLanes, from.columns - column);
    const Vector factor = factors != nullptr ? load(factors + column, lanes) : splat(1);
    for (float* at = to + column; at < to + from.rows * to_stride; at += to_stride)
      store(hn::Mul(hn::IfThenElseZero(hn::FirstN(kFloats, lanes), load(at)), factor), at);
  }
}

}  // namespace

void add_products(Routines& routines) {
  routines.panel_width = kPanelWidth;
  routines.multiply = multiply;
  routines.dot = dot;
  routines.pack = pack;
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tickgraph::cpu::simd {
TICKGRAPH_SIMD_ENTRY(add_products)
}  // namespace tickgraph::cpu::simd
#endif
