// Rounded rows times an unpacked chunk of blocks, with Arm64's dot-product or I8MM instructions.
//
// Included once for each target, as Highway's own headers are.
#if defined(TICKGRAPH_SIMD_BLOCK_STRIPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TICKGRAPH_SIMD_BLOCK_STRIPS_INL_H
#undef TICKGRAPH_SIMD_BLOCK_STRIPS_INL_H
#else
#define TICKGRAPH_SIMD_BLOCK_STRIPS_INL_H
#endif

#include <tickgraph/backends/cpu/simd/block_workspace-inl.h>
#include <tickgraph/backends/cpu/simd/row_pairs-inl.h>

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {

static_assert(kChunkWidth == kStripWidth);

/// An odd last row gets a partner whose scales are zero.
inline void pair_rounded_rows(const Workspace& space, int64_t rows) {
  if (rows % 2 != 0) std::fill_n(space.group_scales + rows * space.groups, space.groups, 0.0F);
  interleave_row_pairs(space.steps, rows, space.row_length, space.row_length);
}

template <class Form, bool kZeros, int kPairs>
void multiply_block_strip(const BlockSizes& sizes, const Workspace& space, const Results& results,
                          int64_t first_row, Lookahead& lookahead) {
  constexpr int kSums = kPairs * kPairSums;
  RoundedRows in(sizes, space, first_row);
  const float* codes = space.unpacked;
  const float* scales = space.scales_by_column;
  const float* zeros = space.zeros_by_column;
  const auto by_row = [&](const auto* values, int i) TICKGRAPH_INLINE_LAMBDA {
    const auto* first = values + i / kPairSums * 2 * in.groups;
    return Form::by_row(first[0], first[in.groups], i % kPairSums);
  };
  const auto by_column = [&](const float* values, int i) TICKGRAPH_INLINE_LAMBDA {
    return hn::BitCast(kFloats, Form::by_column(values, i % kPairSums));
  };
  Lookahead ahead = lookahead;
  Vector totals[kPairs][kPairSums];
  HWY_UNROLL(16)
  for (int i = 0; i < kSums; ++i) totals[i / kPairSums][i % kPairSums] = splat(0);
  for (int64_t group = 0, left = in.block_groups; group < in.groups; ++group, in.next_group()) {
    __builtin_prefetch(std::exchange(ahead.next, ahead.next + ahead.step), 0, 2);
    StripWords sums[kPairs];
    HWY_UNROLL(16)
    for (int i = 0; i < kSums; ++i)
      sums[i / kPairSums][i % kPairSums] = kZeros ? hn::Zero(kIntegers) : by_row(in.group_offsets, i);
    const auto add_sixteen = [&]() TICKGRAPH_INLINE_LAMBDA {
      HWY_UNROLL(2)
      for (int half = 0; half < 2; ++half, codes += 2 * kStripWidth) {
        const StripWords factors{load_words(codes), load_words(codes + kLanes),
                                 load_words(codes + 2 * kLanes), load_words(codes + 3 * kLanes)};
        HWY_UNROLL(4)
        for (int pair = 0; pair < kPairs; ++pair)
          Form::add(load_words(in.steps + (2 * pair + half) * in.row_length), factors, sums[pair]);
      }
      in.steps += kVectorBytes;
    };
    add_sixteen();
    if (in.group_length == 32) add_sixteen();
    HWY_UNROLL(16)
    for (int i = 0; i < kSums; ++i) {
      Vector sum = hn::ConvertTo(kFloats, sums[i / kPairSums][i % kPairSums]);
      if constexpr (kZeros)
        sum = hn::NegMulAdd(by_column(zeros, i), hn::ConvertTo(kFloats, by_row(in.group_offsets, i)), sum);
      Vector& total = totals[i / kPairSums][i % kPairSums];
      total = hn::MulAdd(hn::Mul(sum, by_row(in.group_scales, i)), by_column(scales, i), total);
    }
    if (--left > 0) continue;
    left = in.block_groups;
    scales += kStripWidth;
    zeros += kStripWidth;
  }
  lookahead = ahead;
  Vector finished[kSums];
  HWY_UNROLL(16)
  for (int i = 0; i < kSums; ++i) finished[i] = Form::part_of_row(totals[i / kPairSums], i / 2 % 2, i % 2);
  for (int i = 0; i < kSums && first_row + i / 2 < results.rows; ++i) {
    if (i % 2 * kLanes < results.columns)
      finish_vector(finished[i], results, first_row + i / 2, i % 2 * kLanes);
  }
}

template <class Form>
void multiply_block_strips(const BlockGemm& gemm, const Workspace& space, const Results& results,
                           const void* next) {
  // Each sum takes two registers: one for integers and one for floats.
  constexpr int kMostPairs = 3;
  static constexpr auto kStrips = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{std::array{multiply_block_strip<Form, false, kIndex + 1>...},
                      std::array{multiply_block_strip<Form, true, kIndex + 1>...}};
  }(std::make_integer_sequence<int, kMostPairs>());
  if constexpr (std::is_same_v<Form, MatrixForm>) {
    const float* end = space.unpacked + gemm.sizes.padded_depth() / 4 * kStripWidth;
    for (float* at = space.unpacked; at < end; at += 2 * kStripWidth) {
      StripWords codes{load_words(at), load_words(at + kLanes), load_words(at + 2 * kLanes),
                       load_words(at + 3 * kLanes)};
      Form::arrange(codes);
      HWY_UNROLL(4)
      for (int i = 0; i < kPairSums; ++i) store_words(codes[i], at + i * kLanes);
    }
  }
  const int64_t tiles = divide_up(results.rows, 2 * kMostPairs);
  Lookahead ahead{
      static_cast<const char*>(next),
      std::min(kCacheLine, divide_up(kChunkWidth * gemm.sizes.row_bytes(), tiles * space.groups))};
  for (int64_t tile = 0; tile < tiles; ++tile) {
    const Range rows = Range::part(tile, tiles, results.rows, 2);
    kStrips[gemm.zeros != nullptr ? 1 : 0][(rows.size() - 1) / 2](gemm.sizes, space, results, rows.first,
                                                                  ahead);
  }
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
