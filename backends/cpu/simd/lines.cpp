// clang-format off
#include <tickgraph/backends/cpu/simd/targets.h>
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tickgraph/backends/cpu/simd/lines.cpp"
#include <hwy/foreach_target.h>
#include <tickgraph/backends/cpu/line_routines.h>
#include <tickgraph/backends/cpu/simd/vector-inl.h>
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
  for (Vector& total : totals) total = splat(kKind == Kind::Max ? Results().low : lines.bias);
  const float* weight = lines.weights.first;
  for (const int64_t offset : lines.offsets) {
    HWY_UNROLL(8)
    for (int vector = 0; vector < kVectors; ++vector) {
      const Vector x = load(lines.in + offset + first + vector * kLanes, lanes);
      Vector& total = totals[vector];
      if constexpr (kKind == Kind::Weighted) total = hn::MulAdd(x, splat(*weight), total);
      if constexpr (kKind == Kind::Sum) total = hn::Add(x, total);
      if constexpr (kKind == Kind::Max) total = maximum(x, total);
    }
    if constexpr (kKind == Kind::Weighted) weight += lines.weights.stride;
  }
  HWY_UNROLL(8)
  for (int vector = 0; vector < kVectors; ++vector) {
    const int64_t at = first + vector * kLanes;
    Vector& total = totals[vector];
    if (kKind == Kind::Sum && lines.divisors != nullptr)
      total = hn::Div(total, hn::Mul(load(lines.divisors + at, lanes), splat(lines.divisor)));
    if constexpr (kKind == Kind::Weighted) {
      if (lines.addend != nullptr) total = hn::Add(total, load(lines.addend + at, lanes));
      total = clamp(total, splat(lines.low), splat(lines.high));
    }
    if constexpr (!kHalves) store(total, lines.out + at, lanes);
    if (kHalves && vector % 2 == 1)
      store(hn::ConcatEven(kFloats, total, totals[vector & ~1]), lines.out + (at - kLanes) / 2);
  }
}

template <Kind kKind>
void combine_as(const LineCombination& HWY_RESTRICT lines) {
  constexpr int kBlock = 4;
  int64_t done = 0;
  if (kKind != Kind::Weighted && lines.halves) {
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
  // The last vector overlaps the one before it, unless that has replaced what it would read.
  const bool overlaps = done > 0 && lines.out != lines.in && lines.out != lines.addend;
  const int64_t first = overlaps ? lines.length - kLanes : done;
  combine_block<kKind, 1>(lines, first, lines.length - first);
}

void combine(const LineCombination& lines) {
  switch (lines.kind) {
    case Kind::Weighted: return combine_as<Kind::Weighted>(lines);
    case Kind::Sum: return combine_as<Kind::Sum>(lines);
    case Kind::Max: return combine_as<Kind::Max>(lines);
  }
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
  static constexpr LineRoutines kRoutines{kOrdering<float>,   kOrdering<double>, kOrdering<int32_t>,
                                          kOrdering<int64_t>, combine,           add_runs};
  routines.lines = &kRoutines;
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tickgraph::cpu::simd {
TICKGRAPH_SIMD_ENTRY(add_lines)
}  // namespace tickgraph::cpu::simd
#endif
