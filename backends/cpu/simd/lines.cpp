// clang-format off
#include <tickgraph/backends/cpu/simd/targets.h>
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tickgraph/backends/cpu/simd/lines.cpp"
#include <hwy/foreach_target.h>
#include <tickgraph/backends/cpu/line_routines.h>
#include <tickgraph/backends/cpu/simd/accumulate-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {
namespace {

using Kind = ChannelWindow::Kind;

/// The results from `first` on: `kVectors` whole vectors, or one of `lanes`. With `kHalves`, only the even
/// ones.
template <Kind kKind, int kVectors, bool kHalves = false>
HWY_INLINE void combine_block(const LineCombination& lines, int64_t first, int64_t lanes) {
  Vector totals[kVectors];
  HWY_UNROLL(8)
  for (Vector& total : totals) total = splat(kKind == Kind::Max ? Results().low : 0);
  for (const int64_t offset : lines.offsets) {
    HWY_UNROLL(8)
    for (int vector = 0; vector < kVectors; ++vector) {
      const Vector x = load(lines.in + offset + first + vector * kLanes, lanes);
      totals[vector] = kKind == Kind::Max ? maximum(x, totals[vector]) : hn::Add(x, totals[vector]);
    }
  }
  HWY_UNROLL(8)
  for (int vector = 0; vector < kVectors; ++vector) {
    const int64_t at = first + vector * kLanes;
    Vector& total = totals[vector];
    if (kKind == Kind::Sum && lines.divisors != nullptr)
      total = hn::Div(total, hn::Mul(load(lines.divisors + at, lanes), splat(lines.divisor)));
    if constexpr (!kHalves) store(total, lines.out + at, lanes);
    if (kHalves && vector % 2 == 1)
      store(hn::ConcatEven(kFloats, total, totals[vector & ~1]), lines.out + (at - kLanes) / 2);
  }
}

template <Kind kKind>
void combine_as(const LineCombination& HWY_RESTRICT lines) {
  constexpr int kBlock = 4;
  int64_t done = 0;
  if (lines.halves) {
    for (; done + 2 * kLanes <= lines.length; done += 2 * kLanes)
      combine_block<kKind, 4, true>(lines, 2 * done, kLanes);
    for (; done < lines.length; done += kLanes)
      combine_block<kKind, 2, true>(lines, 2 * std::min(done, lines.length - kLanes), kLanes);
    return;
  }
  for (; done + kBlock * kLanes <= lines.length; done += kBlock * kLanes)
    combine_block<kKind, kBlock>(lines, done, kLanes);
  for (; done + kLanes <= lines.length; done += kLanes) combine_block<kKind, 1>(lines, done, kLanes);
  if (done == lines.length) return;
  // The last vector overlaps the one before it.
  const int64_t first = std::max<int64_t>(lines.length - kLanes, 0);
  combine_block<kKind, 1>(lines, first, lines.length - first);
}

void combine(const LineCombination& lines) {
  lines.kind == Kind::Max ? combine_as<Kind::Max>(lines) : combine_as<Kind::Sum>(lines);
}

template <int kOutputs>
void filter_planes(const PlaneFilter& given) {
  constexpr int kVectors = kPanelVectors * (kOutputs <= 2 ? 4 : kOutputs <= 4 ? 3 : 2) / 2;
  static_assert(kVectors * kLanes <= PlaneFilter::kOverrun);
  const auto [in, weights, channels, taps, results] = given;
  for (int64_t column = 0; column < results.columns; column += kVectors * kLanes) {
    Vector sums[kOutputs][kVectors];
    HWY_UNROLL(32)
    for (int i = 0; i < kOutputs * kVectors; ++i)
      sums[i / kVectors][i % kVectors] = splat(results.bias != nullptr ? results.bias[i / kVectors] : 0);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float* plane = in.first + channel * in.stride + column;
      const float* filters = weights.first + channel * weights.stride;
      for (const PlaneFilter::Tap& tap : taps) {
        const float* cells = plane + tap.offset;
        Vector x[kVectors];
        HWY_UNROLL(8)
        for (int vector = 0; vector < kVectors; ++vector) x[vector] = load(cells + vector * kLanes);
        HWY_UNROLL(32)
        for (int i = 0; i < kOutputs * kVectors; ++i) {
          Vector& sum = sums[i / kVectors][i % kVectors];
          sum = hn::MulAdd(x[i % kVectors], splat(filters[tap.weight + i / kVectors]), sum);
        }
      }
    }
    HWY_UNROLL(32)
    for (int i = 0; i < kOutputs * kVectors; ++i) {
      store(clamp(sums[i / kVectors][i % kVectors], splat(results.low), splat(results.high)),
            results.out.first + i / kVectors * results.out.stride + column + i % kVectors * kLanes);
    }
  }
}

void filter(const PlaneFilter& filter) {
  constexpr std::array<void (*)(const PlaneFilter&), PlaneFilter::kMostOutputs> kByOutputs{
      filter_planes<1>, filter_planes<2>, filter_planes<3>,
      filter_planes<4>, filter_planes<5>, filter_planes<6>};
  kByOutputs[filter.results.rows - 1](filter);
}

void copy_lines(Rows<const float> from, Rows<float> to, int64_t lines, int64_t length) {
  const auto each_line = [&](const auto& copy) TICKGRAPH_INLINE_LAMBDA {
    for (; lines > 0; --lines, from.first += from.line_stride, to.first += to.line_stride) copy();
  };
  const int64_t last = length - kLanes;
  if (from.stride == 1 && to.stride == 1 && last >= 0) {
    each_line([&]() TICKGRAPH_INLINE_LAMBDA {
      for (int64_t i = 0; i < last; i += kLanes) store(load(from.first + i), to.first + i);
      store(load(from.first + last), to.first + last);
    });
  } else if (from.stride == 1 && to.stride == 1 && HWY_TARGET <= HWY_AVX3) {
    each_line([&]() TICKGRAPH_INLINE_LAMBDA { store_part(load_part(from.first, length), to.first, length); });
  } else if (from.stride == 2 && to.stride == 1 && last > 0) {
    each_line([&]() TICKGRAPH_INLINE_LAMBDA {
      for (int64_t i = 0; i < last; i += kLanes)
        store(hn::ConcatEven(kFloats, load(from.first + 2 * i + kLanes), load(from.first + 2 * i)),
              to.first + i);
      // What follows the last element may not be there to read.
      const float* ending = from.first + 2 * last - 1;
      store(hn::ConcatOdd(kFloats, load(ending + kLanes), load(ending)), to.first + last);
    });
  } else {
    each_line([&]() TICKGRAPH_INLINE_LAMBDA {
      HWY_UNROLL(4)
      for (int64_t i = 0; i < length; ++i) to.first[i * to.stride] = from.first[i * from.stride];
    });
  }
}

void finish(const Results& given) {
  const Results results = given;
  for (int64_t column = 0; column < results.columns; column += kLanes)
    finish_vector(load(results.out.first + column, results.columns - column), results, 0, column);
}

/// Adds as many columns of the runs from `first` on as fill the tag's vectors, and gives where those end.
template <class Tag>
HWY_INLINE int64_t add_columns(Tag tag, const RunAddition& runs, int64_t first) {
  constexpr int64_t kWidth = HWY_MAX_LANES_D(Tag);
  const auto [from, to, count, length] = runs;
  const int64_t end = first + (length - first) / kWidth * kWidth;
  if (end == first) return end;
  // A load waits long for a recent store that it overlaps only in part, so such runs take different turns.
  const int64_t turns = to.stride % kWidth == 0 ? 1 : std::min(count, divide_up(end - first, to.stride));
  for (int64_t turn = 0; turn < turns; ++turn) {
    for (int64_t run = turn; run < count; run += turns) {
      float* sums = to.first + run * to.stride;
      const float* terms = from.first + run * from.stride;
      for (int64_t i = first; i < end; i += kWidth)
        hn::StoreU(hn::Add(hn::LoadU(tag, sums + i), hn::LoadU(tag, terms + i)), tag, sums + i);
    }
  }
  return end;
}

void add_runs(const RunAddition& runs) {
  const auto [from, to, count, length] = runs;
  int64_t done = add_columns(kFloats, runs, 0);
  done = add_columns(hn::Full128<float>(), runs, done);
  done = add_columns(hn::Full64<float>(), runs, done);
  // Run by run, each sum would wait for the one before it where they overlap.
  for (int64_t i = done; i < length; ++i) {
    HWY_UNROLL(4)
    for (int64_t run = 0; run < count; ++run)
      to.first[run * to.stride + i] += from.first[run * from.stride + i];
  }
}

/// A vector of totals stays in a register for `kRows` rows.
template <int kRows, bool kMultiplies, class Tag, class T>
HWY_INLINE void accumulate_lanes(Tag tag, const Accumulation<T>& work, int64_t row, int64_t column) {
  const hn::Rebind<T, Tag> elements;
  hn::Vec<Tag> terms[kRows];
  HWY_UNROLL(4)
  for (int i = 0; i < kRows; ++i) {
    const auto x = hn::LoadU(elements, work.x.first + (row + i) * work.x.stride + column);
    if constexpr (std::is_same_v<T, float>) {
      terms[i] = hn::PromoteTo(tag, x);
    } else {
      terms[i] = x;
    }
  }
  auto total = hn::LoadU(tag, work.totals + column);
  HWY_UNROLL(4)
  for (int i = 0; i < kRows; ++i) {
    const auto before = total;
    total = kMultiplies ? hn::Mul(before, terms[i]) : hn::Add(before, terms[i]);
    T* out = work.out.first + (row + i) * work.out.stride + column;
    if constexpr (std::is_same_v<T, float>) {
      hn::StoreU(hn::DemoteTo(elements, work.writes_old ? before : total), elements, out);
    } else {
      hn::StoreU(work.writes_old ? before : total, tag, out);
    }
  }
  hn::StoreU(total, tag, work.totals + column);
}

template <int kRows, bool kMultiplies, class T>
HWY_INLINE void accumulate_rows(const Accumulation<T>& work, int64_t row) {
  using Tag = hn::ScalableTag<RunningTotal<T>>;
  constexpr int64_t kWidth = HWY_MAX_LANES_D(Tag);
  int64_t column = 0;
  for (; column + kWidth <= work.columns; column += kWidth)
    accumulate_lanes<kRows, kMultiplies>(Tag(), work, row, column);
  for (; column < work.columns; ++column)
    accumulate_lanes<kRows, kMultiplies>(hn::CappedTag<RunningTotal<T>, 1>(), work, row, column);
}

template <class T>
void accumulate(const Accumulation<T>& given) {
  constexpr int kTogether = 4;
  // No store can change a copy, so the compiler keeps it in registers.
  Accumulation<T> work = given;
  int64_t row = 0;
  if (!work.multiplies && !work.writes_old) {
    for (; row + kTogether <= work.rows; row += kTogether) accumulate_rows<kTogether, false>(work, row);
  }
  for (; row < work.rows; ++row)
    work.multiplies ? accumulate_rows<1, true>(work, row) : accumulate_rows<1, false>(work, row);
}

template <class T>
int64_t find_beyond(const T* x, int64_t count, T bound, bool larger) {
  const hn::ScalableTag<T> tag;
  constexpr int64_t kWidth = HWY_MAX_LANES_D(decltype(tag));
  const auto bounds = hn::Set(tag, bound);
  int64_t i = 0;
  for (; i + kWidth <= count; i += kWidth) {
    const auto values = hn::LoadU(tag, x + i);
    const auto is_beyond = larger ? hn::Not(hn::Le(values, bounds)) : hn::Lt(values, bounds);
    if (const intptr_t lane = hn::FindFirstTrue(tag, is_beyond); lane >= 0) return i + lane;
  }
  while (i < count && (larger ? x[i] <= bound : !(x[i] < bound))) ++i;
  return i;
}

template <class T>
constexpr OrderingRoutines<T> kOrdering{accumulate<T>, find_beyond<T>};

}  // namespace

void add_lines(Routines& routines) {
  static constexpr LineRoutines kRoutines{kOrdering<float>,
                                          kOrdering<double>,
                                          kOrdering<int32_t>,
                                          kOrdering<int64_t>,
                                          combine,
                                          filter,
                                          copy_lines,
                                          finish,
                                          add_runs};
  routines.lines = &kRoutines;
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tickgraph::cpu::simd {
TICKGRAPH_SIMD_ENTRY(add_lines)
}  // namespace tickgraph::cpu::simd
#endif
