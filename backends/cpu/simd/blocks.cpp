// Matmuls of block-quantised weights, which are read where they are stored, a chunk of columns at a time.
//
// A few rows are multiplied by dot products: a vector holds successive 32-bit words of one column's codes,
// and the row is laid out to match. For more rows, the chunk is transposed and unpacked into scratch memory,
// so that a vector holds one word of each of several columns.
#include <bit>
#include <cstring>
#include <numeric>

#include <tickgraph/backends/cpu/contractions/block_gemm.h>
#include <tickgraph/backends/cpu/contractions/half_gemm.h>
#include <tickgraph/base/checked.h>
#include <tickgraph/base/stop.h>

// clang-format off
#include <tickgraph/backends/cpu/simd/targets.h>
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tickgraph/backends/cpu/simd/blocks.cpp"
#include <hwy/foreach_target.h>
#include <tickgraph/backends/cpu/simd/block_workspace-inl.h>
#if HWY_ARCH_ARM_A64
#include <tickgraph/backends/cpu/simd/block_strips-inl.h>
#endif
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {
namespace {

/// Dot products that share the loads of a row.
constexpr int kDots = 4;
/// Each sum of a tile takes two registers: one for integers and one for floats.
constexpr int kMostTileRows = HWY_ARCH_ARM_A64 ? 4 : HWY_REGISTERS >= 32 ? 6 : 3;
/// Codes are asked for twice, in the order of memory: this early into the second cache, which keeps memory
/// busy, and shortly before their use into the first.
constexpr int64_t kDotLookaheadBytes = 8192;
constexpr int64_t kDotNearBytes = 1536;

/// Up to 32 products for each lane. With Dot::Pairs the codes have at most 4 bits, so 16 bits hold each half.
template <Dot kDot>
class GroupSum {
 public:
  HWY_INLINE void start(Words first) { sum_ = kDot == Dot::Pairs ? hn::Zero(kIntegers) : first; }

  HWY_INLINE void add(Words codes, Words steps) {
    if constexpr (kDot == Dot::Pairs) {
      add_small_quads(codes, steps, sum_);
    } else {
      add_quads<kDot>(codes, steps, sum_);
    }
  }

  HWY_INLINE Words total(Words first) const {
    return kDot == Dot::Pairs ? hn::Add(first, add_short_pairs(hn::BitCast(kShorts, sum_))) : sum_;
  }

 private:
  Words sum_;
};

/// kChunkWidth columns, each followed by at least `Workspace::span` vectors that may be read. `zeros` may be
/// null.
struct Chunk {
  const uint8_t* codes = nullptr;
  const float* scales = nullptr;
  const float* zeros = nullptr;
};

template <int kBits>
void decode_zeros(const uint8_t* HWY_RESTRICT from, int64_t rows, int64_t blocks, float* HWY_RESTRICT to) {
  constexpr int kPerByte = 8 / kBits;
  if (blocks % kPerByte == 0) blocks *= std::exchange(rows, 1);
  const auto code = [](uint8_t byte, int64_t index) {
    return static_cast<float>(byte >> index * kBits & ((1 << kBits) - 1));
  };
  for (; rows > 0; --rows, from += divide_up(blocks, kPerByte), to += blocks) {
    const int64_t whole = blocks / kPerByte;
    for (int64_t byte = 0; byte < whole; ++byte)
      for (int index = 0; index < kPerByte; ++index) to[byte * kPerByte + index] = code(from[byte], index);
    for (int64_t index = 0; index < blocks % kPerByte; ++index)
      to[whole * kPerByte + index] = code(from[whole], index);
  }
}

template <int kBits>
Chunk open_chunk(const BlockGemm& gemm, const Routines& routines, const Workspace& space, int64_t first) {
  const int64_t row_bytes = gemm.sizes.row_bytes();
  const int64_t blocks = gemm.sizes.blocks;
  const int64_t columns = std::min(kChunkWidth, gemm.all_columns - first);
  poll_stop(gemm.results.rows * gemm.sizes.depth);
  const int64_t columns_after = gemm.all_columns - first - kChunkWidth;
  const auto as_floats = [&](const std::byte* all, DataType type, float* copy) -> const float* {
    const std::byte* from = all + first * blocks * static_cast<int64_t>(type == DataType::Float32 ? 4 : 2);
    if (type == DataType::Float32 && columns_after * blocks >= kLanes)
      return reinterpret_cast<const float*>(from);
    if (type == DataType::Float32) {
      std::memcpy(copy, from, columns * blocks * sizeof(float));
    } else {
      half_routines(routines, type)->widen(reinterpret_cast<const uint16_t*>(from), columns * blocks, copy);
    }
    std::fill(copy + columns * blocks, copy + kChunkWidth * blocks, 0.0F);
    return copy;
  };
  Chunk chunk{gemm.codes + first * row_bytes, as_floats(gemm.scales, gemm.scale_type, space.scales)};
  if (columns_after * row_bytes < space.span * kVectorBytes) {
    std::memcpy(space.codes, chunk.codes, columns * row_bytes);
    chunk.codes = space.codes;
  }
  if (gemm.zero_type == DataType::UInt8) {
    decode_zeros<kBits>(reinterpret_cast<const uint8_t*>(gemm.zeros) + first * divide_up(blocks, 8 / kBits),
                        columns, blocks, space.zeros);
    std::fill(space.zeros + columns * blocks, space.zeros + kChunkWidth * blocks, 0.0F);
    chunk.zeros = space.zeros;
  } else if (gemm.zeros != nullptr) {
    chunk.zeros = as_floats(gemm.zeros, gemm.zero_type, space.zeros);
  }
  return chunk;
}

/// What `byte_plane` takes from each code, and so what the zero points must lose too.
constexpr int32_t code_bias(int64_t bits) { return bits == 8 ? kUnsignedBias : 0; }

int32_t offset_factor(const BlockGemm& gemm) {
  return gemm.zeros != nullptr ? 1 : code_bias(gemm.sizes.format.bits) - gemm.sizes.format.middle_code();
}

/// Rounds a row, so that the largest magnitude of each group becomes 127. A group that is not finite gets a
/// scale that is not, either.
template <int64_t kGroup>
void round_groups(const float* from, int64_t groups, int32_t factor, int8_t* steps, float* scales,
                  int32_t* offsets) {
  constexpr int kParts = kGroup / kLanes;
  const hn::Rebind<int8_t, Floats> step_lanes;
  for (int64_t group = 0; group < groups; ++group, from += kGroup, steps += kGroup) {
    // The bits of magnitudes are in the order of their values, with NaN last.
    Words largest = hn::Zero(kIntegers);
    HWY_UNROLL(8)
    for (int part = 0; part < kParts; ++part)
      largest = hn::Max(largest, hn::BitCast(kIntegers, hn::Abs(load(from + part * kLanes))));
    constexpr float kSmallest = 128 * std::numeric_limits<float>::min();
    const float magnitude = std::max(std::bit_cast<float>(hn::ReduceMax(kIntegers, largest)), kSmallest);
    const Vector per_step = splat(127 / magnitude);
    Words sum = hn::Zero(kIntegers);
    HWY_UNROLL(8)
    for (int part = 0; part < kParts; ++part) {
      const Words rounded = hn::NearestInt(hn::Mul(load(from + part * kLanes), per_step));
      hn::StoreU(hn::DemoteTo(step_lanes, rounded), step_lanes, steps + part * kLanes);
      sum = hn::Add(sum, rounded);
    }
    scales[group] = magnitude > kSmallest || magnitude != magnitude ? magnitude / 127 : 0;
    offsets[group] = static_cast<int32_t>(int64_t{hn::ReduceSum(kIntegers, sum)} * factor);
  }
}

/// A row with zeros after it, up to `length`.
const float* padded_row(const BlockGemm& gemm, const Workspace& space, int64_t row, int64_t length) {
  const float* from = gemm.in.first + row * gemm.in.stride;
  if (gemm.sizes.depth == length) return from;
  std::fill(std::copy_n(from, gemm.sizes.depth, space.line), space.line + length, 0.0F);
  return space.line;
}

int8_t* round_row(const BlockGemm& gemm, const Workspace& space, int64_t row) {
  int8_t* steps = space.steps + row * space.row_length;
  (group_size(gemm.sizes) == 32 ? round_groups<32>
                                : round_groups<16>)(padded_row(gemm, space, row, gemm.sizes.padded_depth()),
                                                    space.groups, offset_factor(gemm), steps,
                                                    space.group_scales + row * space.groups,
                                                    space.group_offsets + row * space.groups);
  std::fill(steps + gemm.sizes.padded_depth(), steps + space.row_length, 0);
  return steps;
}

/// Plane p of some words holds code p of each of their bytes.
template <int kBits>
HWY_INLINE Words byte_plane(Words codes, int plane) {
  if constexpr (kBits == 8) return less_bias(codes);
  // Arm can shift bytes, so the last plane needs no mask.
  if (HWY_ARCH_ARM_A64 && plane == 8 / kBits - 1)
    return hn::BitCast(kIntegers, hn::ShiftRight<8 - kBits>(hn::BitCast(kUnsignedBytes, codes)));
  return hn::And(hn::ShiftRightSame(codes, plane * kBits),
                 hn::Set(kIntegers, static_cast<int32_t>(((1U << kBits) - 1) * 0x01010101U)));
}

/// Code `index` of each word, as a float.
template <int kBits>
HWY_INLINE Vector word_code(Words codes, int index) {
  return hn::ConvertTo(
      kFloats, hn::And(hn::ShiftRightSame(codes, index * kBits), hn::Set(kIntegers, (1 << kBits) - 1)));
}

template <int kBits>
void find_span_blocks(const BlockSizes& sizes, const Workspace& space) {
  const int64_t block_spans = sizes.format.block_size * kBits / kWordBits / space.span;
  for (int64_t span = 0, block = 0, left = block_spans; span < space.spans; ++span) {
    if (span % kLanes == 0) space.first_blocks[span / kLanes] = static_cast<int32_t>(block);
    space.span_blocks[span] = static_cast<int32_t>(block - space.first_blocks[span / kLanes]);
    if (--left > 0 || block + 1 == sizes.blocks) continue;
    ++block;
    left = block_spans;
  }
}

/// Lays a row out so that each vector of codes meets its planes one after the other.
template <int kBits>
void lay_out_for_dots(const BlockGemm& gemm, const Workspace& space, int64_t row) {
  constexpr int64_t kWordCodes = kWordBits / kBits;
  if (!gemm.sizes.rounds) {
    const float* from = padded_row(gemm, space, row, space.row_length);
    for (int64_t at = 0; at < space.row_length; at += kWordCodes * kLanes)
      transpose(from + at, kWordCodes, space.planes + row * space.row_length + at, kLanes, kWordCodes,
                kLanes);
    return;
  }
  int8_t* steps = round_row(gemm, space, row);
  const int64_t words = space.vectors * kLanes;
  const int64_t spans = space.spans;
  int32_t* offsets = space.span_offsets + row * spans;
  const Words ones = hn::BitCast(kIntegers, hn::Set(kUnsignedBytes, 1));
  for (int64_t word = 0; word < words; word += kLanes, steps += kWordCodes * kLanes) {
    hn::Vec<decltype(kSignedBytes)> planes[4];
    if constexpr (kBits == 8) planes[0] = hn::LoadU(kSignedBytes, steps);
    if constexpr (kBits == 4) hn::LoadInterleaved2(kSignedBytes, steps, planes[0], planes[1]);
    if constexpr (kBits == 2)
      hn::LoadInterleaved4(kSignedBytes, steps, planes[0], planes[1], planes[2], planes[3]);
    Words sum = hn::Zero(kIntegers);
    for (int plane = 0; plane < 8 / kBits; ++plane) {
      hn::StoreU(planes[plane], kSignedBytes, steps + plane * kVectorBytes);
      add_quads<Dot::Pairs>(ones, hn::BitCast(kIntegers, planes[plane]), sum);
    }
    sum = hn::Mul(sum, hn::Set(kIntegers, offset_factor(gemm)));
    if (kWideSpan == 1 || space.span == 1) {
      store_words(sum, offsets + word);
    } else {
      offsets[word / kWideSpan] = hn::ReduceSum(kIntegers, sum);
    }
  }
  const int shift = std::countr_zero<uint64_t>(group_size(gemm.sizes) / kWordCodes / space.span);
  const float* scales = space.group_scales + row * space.groups;
  for (int64_t span = 0; span < spans; ++span)
    space.span_scales[row * spans + span] = scales[std::min(span >> shift, space.groups - 1)];
}

template <class Tag>
HWY_INLINE void store_sum_of_quarters(Tag tag, hn::Vec<Tag> x, float* to) {
  if constexpr (HWY_MAX_LANES_D(Tag) == kDots) {
    hn::StoreU(x, tag, to);
  } else {
    const hn::Half<Tag> half;
    store_sum_of_quarters(half, hn::Add(hn::LowerHalf(half, x), hn::UpperHalf(half, x)), to);
  }
}

/// Stores the sum of each vector's lanes.
HWY_INLINE void store_totals(const Vector (&sums)[kDots], float* to) {
  const hn::Repartition<uint64_t, Floats> pairs;
  const auto fold = [&](Vector a, Vector b) TICKGRAPH_INLINE_LAMBDA {
    return hn::BitCast(pairs,
                       hn::Add(hn::InterleaveLower(kFloats, a, b), hn::InterleaveUpper(kFloats, a, b)));
  };
  const auto first = fold(sums[0], sums[1]);
  const auto second = fold(sums[2], sums[3]);
  store_sum_of_quarters(kFloats,
                        hn::Add(hn::BitCast(kFloats, hn::InterleaveLower(pairs, first, second)),
                                hn::BitCast(kFloats, hn::InterleaveUpper(pairs, first, second))),
                        to);
}

/// What a row that was not rounded adds up to with each word of the columns' codes.
template <int kBits, bool kZeros>
HWY_INLINE void dot_floats(const Words (&codes)[kDots], const Vector (&zeros)[kDots], const float* planes,
                           Vector (&terms)[kDots]) {
  constexpr float kMiddle = 1 << (kBits - 1);
  HWY_UNROLL(16)
  for (int index = 0; index < kWordBits / kBits; ++index) {
    const Vector x = load(planes + index * kLanes);
    HWY_UNROLL(4)
    for (int dot = 0; dot < kDots; ++dot) {
      Vector weight = hn::Sub(word_code<kBits>(codes[dot], index), kZeros ? zeros[dot] : splat(kMiddle));
#if HWY_TARGET <= HWY_AVX3
      if constexpr (kBits <= 4 && !kZeros) {
        // A permutation reads only the low 4 bits of its indices, and so does all of that at once.
        const Vector table = hn::Sub(word_code<kBits>(hn::Iota(kIntegers, 0), 0), splat(kMiddle));
        weight = hn::TableLookupLanes(
            table, hn::Indices512<float>{hn::ShiftRightSame(codes[dot], index * kBits).raw});
      }
#endif
      terms[dot] = index == 0 ? hn::Mul(weight, x) : hn::MulAdd(weight, x, terms[dot]);
    }
  }
}

/// What a rounded row adds to `first` with each word of codes.
template <int kBits, Dot kDot>
HWY_INLINE Words dot_words(Words codes, const int8_t* steps, Words first) {
  GroupSum<kDot> sum;
  sum.start(first);
  HWY_UNROLL(4)
  for (int plane = 0; plane < 8 / kBits; ++plane)
    sum.add(byte_plane<kBits>(codes, plane), load_words(steps + plane * kVectorBytes));
  return sum.total(first);
}

/// The same with each of four vectors, for vectors of four lanes.
template <int kBits, Dot kDot>
HWY_INLINE Words dot_vectors(const uint8_t* codes, const int8_t* steps, Words first) {
  const auto part = [&](int vector) TICKGRAPH_INLINE_LAMBDA {
    return dot_words<kBits, kDot>(load_words(codes + vector * kVectorBytes),
                                  steps + vector * (8 / kBits) * kVectorBytes, hn::Zero(kIntegers));
  };
  return hn::Add(first, add_neighbours(add_neighbours(part(0), part(1)), add_neighbours(part(2), part(3))));
}

/// One row times each column of a chunk.
template <int kBits, Dot kDot, bool kRounds, bool kZeros, int kSpan = 1>
void dot_chunk(const BlockSizes& sizes, const Workspace& space, const Chunk& chunk, int64_t row,
               float* totals) {
  const int64_t row_bytes = sizes.row_bytes();
  const int64_t blocks = sizes.blocks;
  const int64_t spans = space.spans;
  const int64_t columns_ahead = divide_up(kDotLookaheadBytes, kDots * row_bytes) * kDots;
  const int64_t near_bytes = std::max(kDotNearBytes, kDots * row_bytes);
  for (int64_t column = 0; column < kChunkWidth; column += kDots) {
    for (int64_t at = 0; at < kDots * blocks; at += kCacheLine / sizeof(float))
      __builtin_prefetch(displaced(chunk.scales, ((column + columns_ahead) * blocks + at) * 4), 0, 3);
    Vector sums[kDots];
    HWY_UNROLL(4)
    for (Vector& sum : sums) sum = splat(0);
    for (int64_t span = 0; span < spans; span += kLanes) {
      const auto lanes = hn::IndicesFromVec(kFloats, load_words(space.span_blocks + span));
      const int64_t first_block = column * blocks + space.first_blocks[span / kLanes];
      const auto by_span = [&](const float* by_block, int dot) TICKGRAPH_INLINE_LAMBDA {
        return hn::TableLookupLanes(load(by_block + first_block + dot * blocks), lanes);
      };
      const auto codes_of = [&](int dot) TICKGRAPH_INLINE_LAMBDA {
        return chunk.codes + (column + dot) * row_bytes + span * 4 * kSpan;
      };
      Words codes[kDots];
      Vector zeros[kDots];
      Vector terms[kDots];
      HWY_UNROLL(4)
      for (int dot = 0; dot < kDots; ++dot) {
        const uint8_t* in_order =
            chunk.codes + column * row_bytes + (span * 4 * kDots + dot * kVectorBytes) * kSpan;
        if (HWY_ARCH_X86 || dot * kSpan * kVectorBytes % kCacheLine == 0) {
          __builtin_prefetch(displaced(in_order, columns_ahead * row_bytes), 0, 2);
          __builtin_prefetch(displaced(in_order, near_bytes), 0, 3);
        }
        codes[dot] = load_words(codes_of(dot));
        zeros[dot] = kZeros ? by_span(chunk.zeros, dot) : splat(0);
      }
      const int64_t first_code = row * space.row_length + span * (kSpan * kWordBits / kBits);
      if constexpr (kRounds) {
        const Words offsets = load_words(space.span_offsets + row * spans + span);
        const Words first = kZeros ? hn::Zero(kIntegers) : offsets;
        HWY_UNROLL(4)
        for (int dot = 0; dot < kDots; ++dot) {
          const int8_t* steps = space.steps + first_code;
          Vector total =
              hn::ConvertTo(kFloats, kSpan == 1 ? dot_words<kBits, kDot>(codes[dot], steps, first)
                                                : dot_vectors<kBits, kDot>(codes_of(dot), steps, first));
          if constexpr (code_bias(kBits) != 0) zeros[dot] = hn::Sub(zeros[dot], splat(code_bias(kBits)));
          if constexpr (kZeros) total = hn::NegMulAdd(zeros[dot], hn::ConvertTo(kFloats, offsets), total);
          terms[dot] = hn::Mul(total, load(space.span_scales + row * spans + span));
        }
      } else {
        dot_floats<kBits, kZeros>(codes, zeros, space.planes + first_code, terms);
      }
      HWY_UNROLL(4)
      for (int dot = 0; dot < kDots; ++dot)
        sums[dot] = hn::MulAdd(terms[dot], by_span(chunk.scales, dot), sums[dot]);
    }
    store_totals(sums, totals + column);
  }
}

template <int kBits, Dot kDot>
void multiply_by_dots(const BlockGemm& gemm, const Routines& routines, const Workspace& space) {
  constexpr std::array kForms{dot_chunk<kBits, Dot::Exact, false, false>,
                              dot_chunk<kBits, Dot::Exact, false, true>,
                              dot_chunk<kBits, kDot, true, false>,
                              dot_chunk<kBits, kDot, true, true>,
                              dot_chunk<kBits, kDot, true, false, kWideSpan>,
                              dot_chunk<kBits, kDot, true, true, kWideSpan>};
  const auto dot = kForms[(space.span > 1 ? 4 : gemm.sizes.rounds ? 2 : 0) + (gemm.zeros != nullptr ? 1 : 0)];
  const Results& results = gemm.results;
  // The first codes come in while the rows are laid out.
  for (int64_t at = 0; at < kDotLookaheadBytes; at += kCacheLine)
    __builtin_prefetch(displaced(gemm.codes, gemm.first_column * gemm.sizes.row_bytes() + at), 0, 2);
  find_span_blocks<kBits>(gemm.sizes, space);
  for (int64_t row = 0; row < results.rows; ++row) lay_out_for_dots<kBits>(gemm, space, row);
  for (int64_t column = 0; column < results.columns; column += kChunkWidth) {
    const Chunk chunk = open_chunk<kBits>(gemm, routines, space, gemm.first_column + column);
    for (int64_t row = 0; row < results.rows; ++row) {
      float totals[kChunkWidth];
      dot(gemm.sizes, space, chunk, row, totals);
      for (int64_t at = 0; at < std::min(kChunkWidth, results.columns - column); at += kLanes)
        finish_vector(load(totals + at), results, row, column + at);
    }
  }
}

/// Rounded rows times an unpacked chunk, whose results these are.
template <Dot kDot, bool kZeros, int kRows>
void multiply_block_tile(const BlockSizes& sizes, const Workspace& space, const Results& results,
                         int64_t first_row, Lookahead& lookahead) {
  constexpr int kSums = kRows * kChunkVectors;
  RoundedRows in(sizes, space, first_row);
  const float* codes = space.unpacked;
  Lookahead ahead = lookahead;
  Vector totals[kSums];
  HWY_UNROLL(16)
  for (Vector& total : totals) total = splat(0);
  for (int64_t group = 0, at = 0, left = in.block_groups; group < in.groups; ++group, in.next_group()) {
    __builtin_prefetch(std::exchange(ahead.next, ahead.next + ahead.step), 0, 2);
    const auto offset = [&](int row) TICKGRAPH_INLINE_LAMBDA {
      return hn::Set(kIntegers, in.group_offsets[row * in.groups]);
    };
    const auto first = [&](int row)
                           TICKGRAPH_INLINE_LAMBDA { return kZeros ? hn::Zero(kIntegers) : offset(row); };
    GroupSum<kDot> sums[kSums];
    HWY_UNROLL(16)
    for (int i = 0; i < kSums; ++i) sums[i].start(first(i / kChunkVectors));
    const auto add_sixteen = [&]() TICKGRAPH_INLINE_LAMBDA {
      HWY_UNROLL(4)
      for (int quad = 0; quad < 4; ++quad, in.steps += 4, codes += kChunkWidth) {
        HWY_UNROLL(16)
        for (int i = 0; i < kSums; ++i)
          sums[i].add(load_words(codes + i % kChunkVectors * kLanes),
                      splat_word(in.steps + i / kChunkVectors * in.row_length));
      }
    };
    add_sixteen();
    if (in.group_length == 32) add_sixteen();
    HWY_UNROLL(16)
    for (int i = 0; i < kSums; ++i) {
      const int row = i / kChunkVectors;
      const int64_t column = at + i % kChunkVectors * kLanes;
      Vector sum = hn::ConvertTo(kFloats, sums[i].total(first(row)));
      if constexpr (kZeros)
        sum = hn::NegMulAdd(load(space.zeros_by_column + column), hn::ConvertTo(kFloats, offset(row)), sum);
      totals[i] = hn::MulAdd(hn::Mul(sum, splat(in.group_scales[row * in.groups])),
                             load(space.scales_by_column + column), totals[i]);
    }
    if (--left > 0) continue;
    left = in.block_groups;
    at += kChunkWidth;
  }
  lookahead = ahead;
  HWY_UNROLL(16)
  for (int i = 0; i < kSums; ++i) {
    if (i % kChunkVectors * kLanes < results.columns)
      finish_vector(totals[i], results, first_row + i / kChunkVectors, i % kChunkVectors * kLanes);
  }
}

template <Dot kDot>
void multiply_rounded_chunk(const BlockGemm& gemm, const Routines& /*routines*/, const Workspace& space,
                            const Results& results, const void* next) {
  static constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{std::array{multiply_block_tile<kDot, false, kIndex + 1>...},
                      std::array{multiply_block_tile<kDot, true, kIndex + 1>...}};
  }(std::make_integer_sequence<int, kMostTileRows>());
  const int64_t tiles = divide_up(results.rows, kMostTileRows);
  const int64_t taller = results.rows % tiles;
  const int64_t least_rows = results.rows / tiles;
  Lookahead ahead{
      static_cast<const char*>(next),
      std::min(kCacheLine, divide_up(kChunkWidth * gemm.sizes.row_bytes(), tiles * space.groups))};
  for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
    const int64_t rows = least_rows + (tile < taller ? 1 : 0);
    kTiles[gemm.zeros != nullptr ? 1 : 0][rows - 1](gemm.sizes, space, results, row, ahead);
    row += rows;
  }
}

#if HWY_ARCH_ARM_A64
template <>
void multiply_rounded_chunk<Dot::Native>(const BlockGemm& gemm, const Routines& routines,
                                         const Workspace& space, const Results& results, const void* next) {
  routines.has_i8mm ? multiply_block_strips<MatrixForm>(gemm, space, results, next)
                    : multiply_block_strips<DotForm>(gemm, space, results, next);
}
#endif

/// Puts the steps of a rounded row in the order in which `unpack_bytes` leaves the codes of each word.
template <int kBits>
void order_by_plane(int8_t* steps, int64_t count) {
  constexpr int kPlanes = 8 / kBits;
  constexpr int kWordCodes = kWordBits / kBits;
  int8_t order[16];
  for (int i = 0; i < 16; ++i)
    order[i] = static_cast<int8_t>(i / kWordCodes * kWordCodes + i % 4 * kPlanes + i % kWordCodes / 4);
  const auto indices = hn::LoadDup128(kSignedBytes, order);
  for (int64_t at = 0; kPlanes > 1 && at < count; at += kVectorBytes)
    hn::StoreU(hn::TableLookupBytes(hn::LoadU(kSignedBytes, steps + at), indices), kSignedBytes, steps + at);
}

template <int kBits>
void unpack_bytes(const BlockSizes& sizes, const Workspace& space) {
  constexpr int kPlanes = 8 / kBits;
  const float* from = space.words_by_column;
  float* to = space.unpacked;
  for (int64_t left = sizes.row_bytes() / 4; left > 0;
       --left, from += kChunkWidth, to += kPlanes * kChunkWidth) {
    HWY_UNROLL(8)
    for (int i = 0; i < kPlanes * kChunkVectors; ++i)
      store_words(byte_plane<kBits>(load_words(from + i % kChunkVectors * kLanes), i / kChunkVectors),
                  to + i * kLanes);
  }
}

template <int kBits>
void unpack_floats(const BlockSizes& sizes, const Workspace& space, bool has_zeros) {
  constexpr int kWordCodes = kWordBits / kBits;
  const int64_t block_words = sizes.format.block_size / kWordCodes;
  for (int64_t at = 0; at < sizes.blocks * kChunkWidth; at += kLanes) {
    const Vector scale = load(space.scales_by_column + at);
    const Vector zero = has_zeros ? load(space.zeros_by_column + at) : splat(1 << (kBits - 1));
    const int64_t first_word = at / kChunkWidth * block_words;
    const float* from = space.words_by_column + first_word * kChunkWidth + at % kChunkWidth;
    float* to = space.unpacked + first_word * kWordCodes * kChunkWidth + at % kChunkWidth;
    for (int64_t left = block_words; left > 0; --left, from += kChunkWidth) {
      const Words codes = load_words(from);
      HWY_UNROLL(16)
      for (int index = 0; index < kWordCodes; ++index, to += kChunkWidth)
        store(hn::Mul(hn::Sub(word_code<kBits>(codes, index), zero), scale), to);
    }
  }
}

template <int kBits, Dot kDot>
void multiply_by_tiles(const BlockGemm& gemm, const Routines& routines, const Workspace& space) {
  const BlockSizes& sizes = gemm.sizes;
  const int64_t words = sizes.row_bytes() / 4;
  for (int64_t row = 0; sizes.rounds && row < gemm.results.rows; ++row)
    order_by_plane<kBits>(round_row(gemm, space, row), space.row_length);
#if HWY_ARCH_ARM_A64
  if (kDot == Dot::Native && sizes.rounds) pair_rounded_rows(space, gemm.results.rows);
#endif
  for (int64_t column = 0; column < gemm.results.columns; column += kChunkWidth) {
    const Chunk chunk = open_chunk<kBits>(gemm, routines, space, gemm.first_column + column);
    transpose(reinterpret_cast<const float*>(chunk.codes), words, space.words_by_column, kChunkWidth, words,
              kChunkWidth);
    transpose(chunk.scales, sizes.blocks, space.scales_by_column, kChunkWidth, sizes.blocks, kChunkWidth);
    if (chunk.zeros != nullptr)
      transpose(chunk.zeros, sizes.blocks, space.zeros_by_column, kChunkWidth, sizes.blocks, kChunkWidth);
    const Results results =
        gemm.results.of_columns(column, std::min(kChunkWidth, gemm.results.columns - column));
    const uint8_t* next = displaced(chunk.codes, kChunkWidth * sizes.row_bytes());
    if (sizes.rounds) {
      unpack_bytes<kBits>(sizes, space);
      if (code_bias(kBits) != 0 && chunk.zeros != nullptr) {
        for (float& zero : std::span(space.zeros_by_column, sizes.blocks * kChunkWidth))
          zero -= code_bias(kBits);
      }
      multiply_rounded_chunk<kDot>(gemm, routines, space, results, next);
    } else {
      unpack_floats<kBits>(sizes, space, chunk.zeros != nullptr);
      const DepthRun run{.depth = sizes.depth};
      routines.multiply({.in = gemm.in,
                         .depth_runs = {&run, 1},
                         .weights = space.unpacked,
                         .depth = sizes.depth,
                         .weight_stride = kChunkWidth,
                         .upcoming = {next, kChunkWidth * kBits / 8},
                         .results = results});
    }
  }
}

template <int kBits, Dot kDot>
void multiply_codes(const BlockGemm& gemm, const Routines& routines) {
  const Workspace space(gemm.sizes, gemm.results.rows, gemm.scratch);
  gemm.results.rows <= most_dot_rows(gemm.sizes) ? multiply_by_dots<kBits, kDot>(gemm, routines, space)
                                                 : multiply_by_tiles<kBits, kDot>(gemm, routines, space);
}

template <bool kByteDot>
void multiply_blocks(const BlockGemm& gemm, const Routines& routines) {
  switch (gemm.sizes.format.bits) {
    case 2: return multiply_codes<2, kByteDot ? Dot::Native : Dot::Pairs>(gemm, routines);
    case 4: return multiply_codes<4, kByteDot ? Dot::Native : Dot::Pairs>(gemm, routines);
    default: return multiply_codes<8, kByteDot ? Dot::Native : Dot::Exact>(gemm, routines);
  }
}

size_t block_scratch_bytes(const BlockSizes& sizes, int64_t rows) {
  return Workspace(sizes, rows, nullptr).bytes;
}

template <bool kByteDot>
constexpr BlockRoutines kBlockRoutines{kChunkWidth, block_scratch_bytes, multiply_blocks<kByteDot>};

}  // namespace

void add_blocks(Routines& routines) {
  routines.blocks = &kBlockRoutines<false>;
  if (routines.has_byte_dot) routines.blocks = &kBlockRoutines<kMayHaveByteDot>;
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tickgraph::cpu::simd {
TICKGRAPH_SIMD_ENTRY(add_blocks)
}  // namespace tickgraph::cpu::simd
#endif
