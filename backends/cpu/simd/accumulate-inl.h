// Included once for each target, as Highway's own headers are.
#if defined(TICKGRAPH_SIMD_ACCUMULATE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TICKGRAPH_SIMD_ACCUMULATE_INL_H
#undef TICKGRAPH_SIMD_ACCUMULATE_INL_H
#else
#define TICKGRAPH_SIMD_ACCUMULATE_INL_H
#endif

#include <tickgraph/backends/cpu/address.h>
#include <tickgraph/backends/cpu/contractions/gemm.h>
#include <tickgraph/backends/cpu/simd/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {

/// Visits rows in order, line by line.
template <class T>
class RowCursor {
 public:
  HWY_INLINE RowCursor(const Rows<T>& rows, int64_t line_length)
      : row_(rows.first), line_(rows.first), rows_(rows), line_length_(line_length), left_(line_length) {}

  HWY_INLINE T* next() {
    if (left_ == 0) [[unlikely]] {
      row_ = line_ += rows_.line_stride;
      left_ = line_length_;
    }
    --left_;
    return std::exchange(row_, row_ + rows_.stride);
  }

  template <int kCount>
  HWY_INLINE void next(T* (&rows)[kCount]) {
    if (left_ >= kCount) [[likely]] {
      left_ -= kCount;
      HWY_UNROLL(8)
      for (T*& row : rows) row = std::exchange(row_, row_ + rows_.stride);
    } else {
      for (T*& row : rows) row = next();
    }
  }

 private:
  T* row_;
  T* line_;
  const Rows<T>& rows_;
  int64_t line_length_;
  int64_t left_;
};

/// Applies the epilogue to a vector of sums and stores it, for results in one line.
HWY_INLINE void finish_vector(Vector sum, const Results& results, int64_t row, int64_t column) {
  const int64_t lanes = results.columns - column;
  if (results.bias != nullptr) sum = hn::Add(sum, load(results.bias + column, lanes));
  if (results.addend.first != nullptr)
    sum = hn::Add(sum, load(results.addend.first + row * results.addend.stride + column, lanes));
  store(clamp(sum, splat(results.low), splat(results.high)),
        results.out.first + row * results.out.stride + column, lanes);
}

inline constexpr int64_t kCacheLine = 64;

/// Memory to bring nearer while other work goes on, `step` bytes for each row of weights that is used.
struct Lookahead {
  const char* next = nullptr;
  int64_t step = 0;
  /// Instead, the weights that are in use are read in streams.
  bool is_cold = false;
};

/// How the 32-bit elements of two operands add to a sum.
struct FloatTerms {
  static HWY_INLINE Vector add(Vector a, Vector b, Vector sum) { return hn::MulAdd(a, b, sum); }
};

/// The same in an unrolled loop, for rows with adjacent elements and a whole packed panel.
struct UnrolledTerms {
  static constexpr int64_t kRowsPerTrip = 4;

  static HWY_INLINE Vector add(Vector a, Vector b, Vector sum) {
#if HWY_TARGET == HWY_AVX2
    // Left to choose the form, GCC 14 moves the sums of an unrolled loop between registers, and spills them.
    asm("vfmadd231ps %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
    return sum;
#else
    return hn::MulAdd(a, b, sum);
#endif
  }
};

/// The widest panel, and the most rows, whose sums leave registers for the operands.
inline constexpr int kPanelVectors = HWY_REGISTERS >= 32 ? 4 : 2;
inline constexpr int64_t kPanelWidth = kPanelVectors * kLanes;
constexpr int most_rows(int vectors) { return vectors == kPanelVectors ? 6 : 8; }

/// With more rows than this, arithmetic and not memory sets the pace.
inline constexpr int kMostStreamedRows = 4;

/// Calls `use(row, stream)` for each row of some weights that `kRows` rows are about to meet. Several
/// stretches of them advance side by side, since a prefetcher keeps only so much of each on its way. That is
/// up to a fifth quicker than asking early for one stream. On AVX2 the prefetcher is best left to itself.
template <int kRows, int64_t kRowBytes, class T, class Use>
HWY_INLINE void read_in_streams(const T* weights, int64_t stride, int64_t depth, const Use& use) {
  constexpr int kStreams = kRows <= 2 ? 2 * kPanelVectors : kPanelVectors;
  constexpr int64_t kNearBytes = 1024;
  const int64_t length = depth / kStreams;
  for (int64_t first = 0; first < length; ++first) {
    HWY_UNROLL(8)
    for (int stream = 0; stream < kStreams; ++stream) {
      const int64_t row = first + stream * length;
      HWY_UNROLL(4)
      for (int64_t byte = 0; HWY_TARGET != HWY_AVX2 && byte < kRowBytes; byte += kCacheLine)
        __builtin_prefetch(displaced(weights + row * stride, kNearBytes + byte), 0, 2);
      use(row, stream);
    }
  }
  for (int64_t row = kStreams * length; row < depth; ++row) use(row, 0);
}

/// A block of sums that stays in registers.
template <int kRows, int kVectors, class Terms = FloatTerms>
struct Sums {
  /// A block too small to keep the multipliers busy takes turns between several sets of sums.
  static constexpr int kSets = kRows * kVectors <= 2 ? 4 : kRows * kVectors <= 4 ? 2 : 1;

  Vector sets[kSets][kRows][kVectors];

  template <class First>
  HWY_INLINE explicit Sums(const First& first) {
    HWY_UNROLL(32)
    for (int i = 0; i < kSets * kRows * kVectors; ++i) {
      const int set = i / (kRows * kVectors);
      sets[set][i / kVectors % kRows][i % kVectors] = set == 0 ? first(i % kVectors) : splat(0);
    }
  }

  /// Adds `depth` elements of each row, from `offset` on and `step` apart, times as many rows of weights.
  HWY_INLINE void add(const float* const (&rows)[kRows], int64_t offset, int64_t step, int64_t depth,
                      const float* weights, int64_t weight_stride, Lookahead& ahead) {
    const float* const end = weights + depth * weight_stride;
    if (kRows <= kMostStreamedRows && ahead.is_cold) {
      return read_in_streams<kRows, kVectors * sizeof(Vector)>(
          weights, weight_stride, depth, [&](int64_t row, int stream) TICKGRAPH_INLINE_LAMBDA {
            add_row(sets[stream % kSets], rows, offset + row * step, weights + row * weight_stride);
          });
    }
    if constexpr (kSets > 1) {
      for (; depth >= kSets; depth -= kSets) {
        HWY_UNROLL(4)
        for (int set = 0; set < kSets; ++set, offset += step, weights += weight_stride)
          add_row(sets[set], rows, offset, weights);
      }
    }
    if constexpr (std::is_same_v<Terms, UnrolledTerms>) {
      constexpr int64_t kTrip = UnrolledTerms::kRowsPerTrip;
      const int64_t ahead_step = kTrip * ahead.step;
      for (const int64_t last = offset + depth - kTrip; offset <= last; offset += kTrip) {
        __builtin_prefetch(std::exchange(ahead.next, ahead.next + ahead_step), 0, 2);
        HWY_UNROLL(4)
        for (int i = 0; i < kTrip; ++i, weights += kPanelWidth) add_row(sets[0], rows, offset + i, weights);
      }
    }
    for (; weights != end; offset += step, weights += weight_stride) {
      if constexpr (kSets == 1) {
        __builtin_prefetch(ahead.next, 0, 2);
        ahead.next += ahead.step;
      }
      add_row(sets[0], rows, offset, weights);
    }
  }

  HWY_INLINE Vector at(int row, int vector) const {
    const auto set = [&](int index) TICKGRAPH_INLINE_LAMBDA { return sets[index % kSets][row][vector]; };
    if constexpr (kSets == 4) return hn::Add(hn::Add(set(0), set(1)), hn::Add(set(2), set(3)));
    return kSets == 2 ? hn::Add(set(0), set(1)) : set(0);
  }

 private:
  static HWY_INLINE void add_row(Vector (&sums)[kRows][kVectors], const float* const (&rows)[kRows],
                                 int64_t offset, const float* weights) {
    Vector factors[kVectors];
    HWY_UNROLL(4)
    for (int vector = 0; vector < kVectors; ++vector) factors[vector] = load(weights + vector * kLanes);
    HWY_UNROLL(8)
    for (int row = 0; row < kRows; ++row) {
      const Vector x = splat(rows[row][offset]);
      HWY_UNROLL(4)
      for (int vector = 0; vector < kVectors; ++vector)
        sums[row][vector] = Terms::add(x, factors[vector], sums[row][vector]);
    }
  }
};

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
