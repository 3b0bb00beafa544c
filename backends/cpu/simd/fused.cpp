#include <bit>
#include <cmath>
#include <numbers>

// clang-format off
#include <tickgraph/backends/cpu/simd/targets.h>
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tickgraph/backends/cpu/simd/fused.cpp"
#include <hwy/foreach_target.h>
#include <tickgraph/backends/cpu/kernels/fused_routines.h>
#include <tickgraph/backends/cpu/simd/vector-inl.h>
#include <tickgraph/base/stop.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {
namespace {

/// `Op::of` takes a vector of `In`, and two of `Out` that each hold one number of its row.
template <class Op, class In, class Out = float, bool kIsCostly = false>
void map_by_rows(const Instruction& instruction, const Tile& tile) {
  const hn::ScalableTag<Out> tag;
  const hn::Rebind<In, decltype(tag)> inputs;
  constexpr int64_t kWidth = HWY_MAX_LANES_D(decltype(tag));
  const int64_t columns = tile.counts[instruction.columns];
  const int64_t last = columns - kWidth;
  Upcoming upcoming = tile.upcoming;
  for (int64_t row = 0; row < tile.counts[instruction.rows]; ++row) {
    const auto* in = tile.row<const In>(instruction.in[0], row);
    const auto a = hn::Set(tag, *tile.row<const Out>(instruction.in[1], row));
    const auto b = hn::Set(tag, *tile.row<const Out>(instruction.in[2], row));
    auto* out = tile.row<Out>(instruction.out, row);
    if (last < 0) {
      hn::StoreN(Op::of(hn::LoadN(inputs, in, columns), a, b), tag, out, columns);
      continue;
    }
    // The last vector may overlap the one before it. It is computed first, since `out` may also be `in`.
    const auto ending = Op::of(hn::LoadU(inputs, in + last), a, b);
    int64_t done = 0;
    HWY_UNROLL(4)
    for (; done < last; done += kWidth) {
      if constexpr (kIsCostly) upcoming.fetch(kWidth);
      hn::StoreU(Op::of(hn::LoadU(inputs, in + done), a, b), tag, out + done);
    }
    if constexpr (kIsCostly) upcoming.fetch(columns - done);
    hn::StoreU(ending, tag, out + last);
  }
}

struct CenterAndScale {
  static HWY_INLINE Vector of(Vector x, Vector center, Vector scale) {
    return hn::Mul(hn::Sub(x, center), scale);
  }
  template <class Bytes>
  static HWY_INLINE Vector of(Bytes x, Vector center, Vector scale) {
    return of(hn::ConvertTo(kFloats, hn::PromoteTo(kIntegers, x)), center, scale);
  }
};

struct SubtractTwice {
  static HWY_INLINE Vector of(Vector x, Vector a, Vector b) { return hn::Sub(hn::Sub(x, a), b); }
};

struct ShiftedExp {
  static HWY_INLINE Vector of(Vector x, Vector shift, Vector /*unused*/) {
    return exponential(hn::Sub(x, shift));
  }
};

struct Gelu {
  static HWY_INLINE Vector of(Vector x, Vector /*unused*/, Vector /*unused*/) {
    // A tiny x leaves the gate at a half, and would only make each step of the way slow with denormals.
    const Vector felt = hn::IfThenZeroElse(hn::Lt(hn::Abs(x), splat(0x1p-30F)), x);
    const Vector erf = error_function(hn::Mul(felt, splat(std::numbers::sqrt2_v<float> / 2)));
    return hn::Mul(x, hn::MulAdd(erf, splat(0.5F), splat(0.5F)));
  }
};

struct ClampDoubles {
  using V = hn::Vec<hn::ScalableTag<double>>;
  static HWY_INLINE V of(V x, V low, V high) {
    return hn::IfThenElse(hn::IsNaN(x), x, hn::Min(high, hn::Max(low, x)));
  }
};

Operation center_and_scale(DataType type) {
  if (type == DataType::Float32) return map_by_rows<CenterAndScale, float>;
  return type == DataType::Int8 ? map_by_rows<CenterAndScale, int8_t> : map_by_rows<CenterAndScale, uint8_t>;
}

/// Looks in the sixteenths of a table of bytes that `kCount` pairs from `kFirst` on hold. The two of a pair
/// lie half the table apart, and an index with its top bit set gives 0.
template <int kFirst, int kCount, class V>
HWY_INLINE V look_up_pairs(const uint8_t* table, V x, V lower, V upper) {
  const hn::DFromV<V> tag;
  if constexpr (kCount == 1) {
    return hn::Or(hn::TableLookupBytesOr0(hn::LoadDup128(tag, table + 16 * kFirst), lower),
                  hn::TableLookupBytesOr0(hn::LoadDup128(tag, table + 16 * kFirst + 128), upper));
  } else {
    constexpr int kHalf = kCount / 2;
    return hn::IfThenElse(hn::TestBit(x, hn::Set(tag, 16 * kHalf)),
                          look_up_pairs<kFirst + kHalf, kHalf>(table, x, lower, upper),
                          look_up_pairs<kFirst, kHalf>(table, x, lower, upper));
  }
}

/// Looks up whole vectors of bytes, if they are wide enough to gain, and gives how far it got.
HWY_INLINE int64_t look_up_vectors(const uint8_t* table, const uint8_t* in, uint8_t* out, int64_t count) {
  const hn::ScalableTag<uint8_t> tag;
  constexpr int64_t kWidth = HWY_MAX_LANES_D(decltype(tag));
  int64_t done = 0;
  for (; kWidth >= 32 && done + kWidth <= count; done += kWidth) {
    const auto x = hn::LoadU(tag, in + done);
    const auto lower = hn::And(x, hn::Set(tag, 0x8F));
    hn::StoreU(look_up_pairs<0, 8>(table, x, lower, hn::Xor(lower, hn::Set(tag, 0x80))), tag, out + done);
  }
  return done;
}

template <size_t kSize>
void look_up_tile(const Instruction& instruction, const Tile& tile) {
  const int64_t columns = tile.counts[instruction.columns];
  const auto* table = tile.row<const uint8_t>(instruction.in[1], 0);
  for (int64_t row = 0; row < tile.counts[instruction.rows]; ++row) {
    const auto* in = tile.row<const uint8_t>(instruction.in[0], row);
    auto* out = tile.row<uint8_t>(instruction.out, row);
    const int64_t done = kSize == 1 ? look_up_vectors(table, in, out, columns) : 0;
    HWY_UNROLL(8)
    for (int64_t i = done; i < columns; ++i) hwy::CopyBytes<kSize>(table + in[i] * kSize, out + i * kSize);
  }
}

Operation look_up_bytes(int64_t element_size) {
  if (element_size <= 2) return element_size == 1 ? look_up_tile<1> : look_up_tile<2>;
  return element_size == 4 ? look_up_tile<4> : look_up_tile<8>;
}

/// Lays a few of the columns' vectors side by side in a panel, and then takes it past each row's vector with
/// the sums in registers, as a matmul does.
template <PairTerm kTerm, class T>
class PairSums {
  using Tag = hn::ScalableTag<T>;
  using V = hn::Vec<Tag>;
  static constexpr int64_t kWidth = HWY_MAX_LANES_D(Tag);
  static constexpr int kVectors = 2;
  static constexpr int kBlockRows = 4;
  static constexpr int64_t kPanelColumns = kVectors * kWidth;
  static constexpr int64_t kPanelDepth = 128;

 public:
  static void run(const Instruction& instruction, const Tile& tile) {
    const int64_t depth = instruction.column_table[0];
    const int64_t row_step = instruction.column_table[1];
    const int64_t column_step = instruction.column_table[2];
    const int64_t rows = tile.counts[kByRow];
    const int64_t columns = tile.counts[kByColumn];
    HWY_ALIGN T panel[kPanelDepth * kPanelColumns];
    for (int64_t first = 0; first < depth; first += kPanelDepth) {
      Block block{.panel = panel,
                  .depth = std::min(kPanelDepth, depth - first),
                  .in_stride = instruction.in[0].row_stride,
                  .in_step = row_step,
                  .out_stride = instruction.out.row_stride,
                  .continues = first > 0};
      poll_stop(rows * columns * block.depth / kWidth);
      for (int64_t column = 0; column < columns; column += kPanelColumns) {
        block.columns = std::min(kPanelColumns, columns - column);
        pack(&tile.at<const T>(instruction.in[1], 0, column) + first * column_step,
             instruction.in[1].column_stride / int64_t{sizeof(T)}, column_step, block, panel);
        for (int64_t row = 0; row < rows;) {
          const T* in = tile.row<const T>(instruction.in[0], row) + first * row_step;
          T* out = &tile.at<T>(instruction.out, row, column);
          row +=
              rows - row >= kBlockRows ? sum_rows<kBlockRows>(block, in, out) : sum_rows<1>(block, in, out);
        }
      }
    }
  }

 private:
  /// Strides are in bytes from row to row, and the step is in elements along a vector.
  struct Block {
    const T* panel = nullptr;
    int64_t depth = 0;
    int64_t columns = 0;
    int64_t in_stride = 0;
    int64_t in_step = 0;
    int64_t out_stride = 0;
    bool continues = false;
  };

  static HWY_INLINE void pack(const T* from, int64_t stride, int64_t step, const Block& block, T* panel) {
    if (block.columns < kPanelColumns) std::fill_n(panel, block.depth * kPanelColumns, 0);
    if constexpr (std::is_same_v<T, float>) {
      if (step == 1) return transpose(from, stride, panel, kPanelColumns, block.depth, block.columns);
    }
    for (int64_t column = 0; column < block.columns; ++column) {
      HWY_UNROLL(4)
      for (int64_t i = 0; i < block.depth; ++i)
        panel[i * kPanelColumns + column] = from[column * stride + i * step];
    }
  }

  static HWY_INLINE V add_term(V a, V b, V sum) {
    if constexpr (kTerm == PairTerm::Product) return hn::MulAdd(a, b, sum);
    const V difference = hn::Sub(a, b);
    return kTerm == PairTerm::SquaredDifference ? hn::MulAdd(difference, difference, sum)
                                                : hn::Add(hn::Abs(difference), sum);
  }

  static HWY_NOINLINE void finish_part(V sum, T* out, int64_t count, bool continues) {
    hn::StoreN(continues ? hn::Add(sum, hn::LoadN(Tag(), out, count)) : sum, Tag(), out, count);
  }

  template <int kRows>
  static HWY_INLINE int sum_rows(const Block& block, const T* in, T* out) {
    const Tag tag;
    V sums[kRows * kVectors];
    HWY_UNROLL(8)
    for (V& sum : sums) sum = hn::Zero(tag);
    for (int64_t i = 0; i < block.depth; ++i) {
      HWY_UNROLL(8)
      for (int at = 0; at < kRows * kVectors; ++at) {
        const V a = hn::Set(tag, displaced(in, at / kVectors * block.in_stride)[i * block.in_step]);
        sums[at] =
            add_term(a, hn::Load(tag, block.panel + i * kPanelColumns + at % kVectors * kWidth), sums[at]);
      }
    }
    HWY_UNROLL(8)
    for (int at = 0; at < kRows * kVectors; ++at) {
      const int64_t column = at % kVectors * kWidth;
      T* to = displaced(out, at / kVectors * block.out_stride + column * int64_t{sizeof(T)});
      if (column + kWidth <= block.columns) [[likely]] {
        hn::StoreU(block.continues ? hn::Add(sums[at], hn::LoadU(tag, to)) : sums[at], tag, to);
      } else if (column < block.columns) {
        finish_part(sums[at], to, block.columns - column, block.continues);
      }
    }
    return kRows;
  }
};

template <class T>
Operation sum_pairs_of(PairTerm term) {
  using enum PairTerm;
  if (term == Product) return PairSums<Product, T>::run;
  return term == SquaredDifference ? PairSums<SquaredDifference, T>::run
                                   : PairSums<AbsoluteDifference, T>::run;
}

Operation sum_pairs(PairTerm term, DataType type) {
  return type == DataType::Float32 ? sum_pairs_of<float>(term) : sum_pairs_of<double>(term);
}

/// A bit for each of up to 64 elements that equals `wanted` or is NaN. Where they lie changes no branch.
template <class T>
HWY_INLINE uint64_t mark_matches(const T* elements, int64_t count, T wanted) {
  const hn::CappedTag<T, 8> tag;
  constexpr int64_t kWidth = HWY_MAX_LANES_D(decltype(tag));
  uint64_t bits = 0;
  if (count < kWidth) {
    for (int64_t i = 0; i < count; ++i)
      bits |= uint64_t{elements[i] == wanted || std::isnan(elements[i])} << i;
    return bits;
  }
  for (int64_t next = 0; next < count; next += kWidth) {
    const int64_t first = std::min(next, count - kWidth);
    const auto x = hn::LoadU(tag, elements + first);
    auto found = hn::Eq(x, hn::Set(tag, wanted));
    if constexpr (hwy::IsFloat<T>()) found = hn::Or(found, hn::IsNaN(x));
    bits |= hn::BitsFromMask(tag, found) << first;
  }
  return bits;
}

/// The first or last column whose element equals `wanted` or is NaN, or -1.
template <bool kFirst, class T>
HWY_INLINE int64_t search_row(const T* row, int64_t columns, T wanted) {
  constexpr int64_t kMarked = 64;
  const hn::CappedTag<T, kMarked / 2> tag;
  constexpr int64_t kWidth = HWY_MAX_LANES_D(decltype(tag));
  const auto bound = hn::Set(tag, wanted);
  int64_t passed = 0;
  for (; columns - passed > kMarked; passed += 2 * kWidth) {
    const T* pair = row + (kFirst ? passed : columns - passed - 2 * kWidth);
    const auto a = hn::LoadU(tag, pair);
    const auto b = hn::LoadU(tag, pair + kWidth);
    auto found = hn::Or(hn::Eq(a, bound), hn::Eq(b, bound));
    if constexpr (hwy::IsFloat<T>()) found = hn::Or(found, hn::IsEitherNaN(a, b));
    if (!hn::AllFalse(tag, found)) break;
  }
  const int64_t count = std::min(kMarked, columns - passed);
  const int64_t first = kFirst ? passed : columns - passed - count;
  const uint64_t bits = mark_matches(row + first, count, wanted);
  return bits == 0 ? -1 : first + (kFirst ? std::countr_zero(bits) : 63 - std::countl_zero(bits));
}

template <bool kFirst, class T>
void search_tile(const Instruction& instruction, const Tile& tile) {
  constexpr int32_t kNowhere = kFirst ? INT32_MAX : -1;
  const Address& start = instruction.in[2].address;
  const auto first = static_cast<int64_t>(tile.bases[start.base] + start.offset);
  auto* out = tile.row<int32_t>(instruction.out, 0);
  for (int64_t row = 0; row < tile.counts[kByRow]; ++row) {
    if (!tile.continues) out[row] = kNowhere;
    // A row's tiles come in order.
    if (kFirst && out[row] != kNowhere) continue;
    const int64_t column =
        search_row<kFirst>(tile.row<const T>(instruction.in[0], row), tile.counts[kByColumn],
                           *tile.row<const T>(instruction.in[1], row));
    if (column >= 0) out[row] = static_cast<int32_t>(first + column);
  }
}

Operation search_rows(ScalarOp function, DataType type) {
  const auto of = [&]<class T>(T) -> Operation {
    return function == ScalarOp::Min ? search_tile<true, T> : search_tile<false, T>;
  };
  if (type == DataType::Float32) return of(float{});
  if (type == DataType::Float64) return of(double{});
  if (element_size(type) == 2) return of(uint16_t{});
  return type == DataType::Int64 ? of(int64_t{}) : type == DataType::Int32 ? of(int32_t{}) : of(uint8_t{});
}

template <ScalarOp kFunction>
void sum_terms(const Instruction& instruction, const Tile& tile) {
  constexpr int kChains = 4;
  const auto add_term = [](Vector a, Vector b, Vector sum) TICKGRAPH_INLINE_LAMBDA {
    return kFunction == ScalarOp::Mul ? hn::MulAdd(a, b, sum) : hn::Add(hn::Sub(a, b), sum);
  };
  const int64_t columns = tile.counts[kByColumn];
  auto* out = tile.row<float>(instruction.out, 0);
  for (int64_t row = 0; row < tile.counts[kByRow]; ++row) {
    const auto* a = tile.row<const float>(instruction.in[0], row);
    const auto* b = tile.row<const float>(instruction.in[1], row);
    Vector sums[kChains] = {splat(0), splat(0), splat(0), splat(0)};
    int64_t i = 0;
    for (; i + kChains * kLanes <= columns; i += kChains * kLanes) {
      HWY_UNROLL(4)
      for (int chain = 0; chain < kChains; ++chain)
        sums[chain] = add_term(load(a + i + chain * kLanes), load(b + i + chain * kLanes), sums[chain]);
    }
    Vector sum = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
    for (; i + kLanes <= columns; i += kLanes) sum = add_term(load(a + i), load(b + i), sum);
    if (i < columns)
      sum = add_term(hn::LoadN(kFloats, a + i, columns - i), hn::LoadN(kFloats, b + i, columns - i), sum);
    out[row] = (tile.continues ? out[row] : 0) + hn::ReduceSum(kFloats, sum);
  }
}

void sum_widened(const Instruction& instruction, const Tile& tile) {
  const hn::ScalableTag<int64_t> tag;
  constexpr int64_t kWidth = HWY_MAX_LANES_D(decltype(tag));
  const bool along_rows = instruction.out.column_stride == 0;
  const int64_t rows = tile.counts[kByRow];
  const int64_t columns = tile.counts[kByColumn];
  const int64_t whole = columns / kWidth * kWidth;
  const int64_t stride = instruction.in[0].row_stride;
  const auto* in = tile.row<const int32_t>(instruction.in[0], 0);
  auto* out = tile.row<int64_t>(instruction.out, 0);
  const auto widened = [&](int64_t row, int64_t column) TICKGRAPH_INLINE_LAMBDA {
    return hn::PromoteTo(
        tag, hn::LoadU(hn::Rebind<int32_t, decltype(tag)>(), displaced(in, row * stride) + column));
  };
  if (!tile.continues) std::fill_n(out, along_rows ? rows : columns, 0);
  if (along_rows) {
    for (int64_t row = 0; row < rows; ++row) {
      auto sum = hn::Zero(tag);
      HWY_UNROLL(4)
      for (int64_t column = 0; column < whole; column += kWidth) sum = hn::Add(sum, widened(row, column));
      out[row] += hn::ReduceSum(tag, sum);
    }
  } else {
    for (int64_t column = 0; column < whole; column += kWidth) {
      auto sum = hn::LoadU(tag, out + column);
      HWY_UNROLL(4)
      for (int64_t row = 0; row < rows; ++row) sum = hn::Add(sum, widened(row, column));
      hn::StoreU(sum, tag, out + column);
    }
  }
  for (int64_t column = whole; column < columns; ++column)
    for (int64_t row = 0; row < rows; ++row)
      out[along_rows ? row : column] += displaced(in, row * stride)[column];
}

}  // namespace

/// elements.cpp lists it among its own.
extern const FusedRoutines kFusedRoutines{.center_and_scale = center_and_scale,
                                          .subtract_twice = map_by_rows<SubtractTwice, float>,
                                          .shifted_exp = map_by_rows<ShiftedExp, float, float, true>,
                                          .clamp_doubles = map_by_rows<ClampDoubles, double, double>,
                                          .gelu = map_by_rows<Gelu, float, float, true>,
                                          .look_up_bytes = look_up_bytes,
                                          .sum_pairs = sum_pairs,
                                          .search_rows = search_rows,
                                          .sum_products = sum_terms<ScalarOp::Mul>,
                                          .sum_differences = sum_terms<ScalarOp::Sub>,
                                          .sum_widened = sum_widened};

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
