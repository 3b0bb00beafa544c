// clang-format off
#include <tickgraph/backends/cpu/simd/targets.h>
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tickgraph/backends/cpu/simd/elements.cpp"
#include <hwy/foreach_target.h>
#include <tickgraph/backends/cpu/kernels/fused_routines.h>
#include <tickgraph/backends/cpu/simd/halves-inl.h>
#include <tickgraph/backends/cpu/simd/vector_loop-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {
namespace {

using enum ScalarOp;

/// A byte for each lane, 0 or 1.
template <class Tag>
HWY_INLINE auto to_bools(Tag /*tag*/, hn::Mask<Tag> mask) {
  const hn::RebindToUnsigned<Tag> words;
  const auto flags = hn::IfThenElseZero(hn::RebindMask(words, mask), hn::Set(words, 1));
  if constexpr (sizeof(hn::TFromD<Tag>) == 1) {
    return flags;
  } else {
    return hn::TruncateTo(hn::Rebind<uint8_t, Tag>(), flags);
  }
}

template <ScalarOp kFunction, class V>
HWY_INLINE V shifted(V x, V count) {
  const hn::DFromV<V> tag;
  const hn::RebindToUnsigned<decltype(tag)> words;
  const auto most = hn::Set(words, 8 * sizeof(hn::TFromV<V>) - 1);
  if constexpr (kFunction == ShiftRight && hwy::IsSigned<hn::TFromV<V>>()) {
    return hn::Shr(x, hn::BitCast(tag, hn::Min(hn::BitCast(words, count), most)));
  } else {
    const V bounded = hn::And(count, hn::BitCast(tag, most));
    return hn::IfThenElseZero(hn::Eq(bounded, count),
                              kFunction == ShiftLeft ? hn::Shl(x, bounded) : hn::Shr(x, bounded));
  }
}

/// The functions that give one of their operands, or add them.
template <ScalarOp kFunction, class V>
HWY_INLINE V combine(V a, V b) {
  if constexpr (kFunction == Add) {
    return hn::Add(a, b);
  } else if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    const V unordered = hn::VecFromMask(hn::DFromV<V>(), hn::IsEitherNaN(a, b));
    return hn::Or(kFunction == Min ? hn::Min(a, b) : hn::Max(a, b), unordered);
  } else {
    return kFunction == Min ? hn::Min(a, b) : hn::Max(a, b);
  }
}

template <ScalarOp kFunction, class T>
struct Exact {
  using Tag = LoopTag<T>;
  using V = hn::Vec<Tag>;
  static constexpr bool kIsPartial = false;

  static HWY_INLINE auto of(V x) {
    const Tag tag;
    const V zero = hn::Zero(tag);
    if constexpr (kFunction == Neg && hwy::IsFloat<T>()) return hn::Neg(x);
    if constexpr (kFunction == Neg && !hwy::IsFloat<T>()) return hn::Sub(zero, x);
    if constexpr (kFunction == Abs && hwy::IsSigned<T>()) return hn::Abs(x);
    if constexpr (kFunction == Abs && !hwy::IsSigned<T>()) return x;
    if constexpr (kFunction == Sign) {
      return hn::IfThenElse(hn::Gt(x, zero), hn::Set(tag, 1),
                            hn::IfThenElse(hn::Lt(x, zero), hn::Set(tag, static_cast<T>(-1)), x));
    }
    if constexpr (kFunction == Not) return hn::Not(x);
    if constexpr (kFunction == Floor) return hn::Floor(x);
    if constexpr (kFunction == Ceil) return hn::Ceil(x);
    if constexpr (kFunction == Round) return hn::Round(x);
    if constexpr (kFunction == Sqrt) return hn::Sqrt(x);
    if constexpr (kFunction == IsNan) return to_bools(tag, hn::IsNaN(x));
    if constexpr (kFunction == IsInf) return to_bools(tag, hn::IsInf(x));
  }

  static HWY_INLINE auto of(V a, V b) {
    if constexpr (kFunction == Add || kFunction == Min || kFunction == Max) return combine<kFunction>(a, b);
    if constexpr (kFunction == Sub) return hn::Sub(a, b);
    if constexpr (kFunction == Mul) return hn::Mul(a, b);
    if constexpr (kFunction == Div) return hn::Div(a, b);
    if constexpr (kFunction == And) return hn::And(a, b);
    if constexpr (kFunction == Or) return hn::Or(a, b);
    if constexpr (kFunction == Xor) return hn::Xor(a, b);
    if constexpr (kFunction == ShiftLeft || kFunction == ShiftRight) return shifted<kFunction>(a, b);
    if constexpr (kFunction == Equal) return to_bools(Tag(), hn::Eq(a, b));
    if constexpr (kFunction == Less) return to_bools(Tag(), hn::Lt(a, b));
    if constexpr (kFunction == LessEqual) return to_bools(Tag(), hn::Le(a, b));
  }
};

struct LogicalNot {
  using Tag = LoopTag<uint8_t>;
  static constexpr bool kIsPartial = false;
  static HWY_INLINE auto of(hn::Vec<Tag> x) { return hn::Xor(x, hn::Set(Tag(), 1)); }
};

/// Between elements of any type that is as wide as the unsigned T.
template <class T>
struct Selection {
  using Tag = LoopTag<T>;
  using V = hn::Vec<Tag>;
  static constexpr bool kIsPartial = false;

  static HWY_INLINE V of(hn::Vec<hn::Rebind<uint8_t, Tag>> condition, V a, V b) {
    if constexpr (sizeof(T) == 1) {
      return hn::IfThenElse(hn::Eq(condition, hn::Zero(Tag())), b, a);
    } else {
      return hn::IfThenElse(hn::Eq(hn::PromoteTo(Tag(), condition), hn::Zero(Tag())), b, a);
    }
  }
};

/// As memory/convert.h describes. A `To` of uint8_t stands for Bool.
template <class From, class To>
struct TypeChange {
  using Tag = LoopTag<std::conditional_t<(sizeof(From) > sizeof(To)), From, To>>;
  static constexpr bool kIsPartial = false;

  static HWY_INLINE auto of(hn::Vec<hn::Rebind<From, Tag>> x) {
    const hn::Rebind<From, Tag> from;
    const hn::Rebind<To, Tag> to;
    if constexpr (hwy::IsFloat<From>() && sizeof(To) > 1 && !hwy::IsFloat<To>())
      x = hn::IfThenZeroElse(hn::IsNaN(x), x);
    if constexpr (sizeof(To) == 1) {
      return to_bools(from, hn::Not(hn::Eq(x, hn::Zero(from))));
    } else if constexpr (sizeof(To) == sizeof(From)) {
      return hn::ConvertTo(to, x);
    } else if constexpr (sizeof(To) > sizeof(From)) {
      return hn::PromoteTo(to, x);
    } else if constexpr (hwy::IsFloat<From>() && sizeof(To) == 2) {
      const auto bounded =
          hn::Clamp(x, hn::Set(from, hwy::LimitsMin<To>()), hn::Set(from, hwy::LimitsMax<To>()));
      return hn::DemoteTo(to, hn::ConvertInRangeTo(hn::RebindToSigned<Tag>(), bounded));
    } else if constexpr (hwy::IsFloat<From>()) {
      return hn::DemoteTo(to, x);
    } else {
      const auto words = hn::BitCast(hn::RebindToUnsigned<Tag>(), x);
      return hn::BitCast(to, hn::TruncateTo(hn::RebindToUnsigned<decltype(to)>(), words));
    }
  }
};

/// To an integer of 8 or 16 bits, or to Float16.
template <class To>
struct DoubleToNarrow {
  using Tag = LoopTag<double>;
  static constexpr bool kIsPartial = false;

  static HWY_INLINE auto of(hn::Vec<Tag> x) {
    const Tag tag;
    const hn::Rebind<To, Tag> to;
    if constexpr (std::is_integral_v<To>) {
      const auto bounded = hn::Clamp(hn::IfThenZeroElse(hn::IsNaN(x), x), hn::Set(tag, hwy::LimitsMin<To>()),
                                     hn::Set(tag, hwy::LimitsMax<To>()));
      return hn::DemoteTo(to, hn::DemoteInRangeTo(hn::Rebind<int32_t, Tag>(), bounded));
    } else {
      // The last bit that a float keeps records any that it drops, so that only the second step rounds.
      const hn::RebindToUnsigned<Tag> words;
      const auto bits = hn::BitCast(words, x);
      const auto dropped = hn::Set(words, (uint64_t{1} << 29) - 1);
      const auto odd = hn::AndNot(dropped, hn::Or(bits, hn::Add(hn::And(bits, dropped), dropped)));
      const auto half = hn::DemoteTo(to, hn::DemoteTo(hn::Rebind<float, Tag>(), hn::BitCast(tag, odd)));
      return hn::BitCast(hn::Rebind<uint16_t, Tag>(), half);
    }
  }
};

/// Whole numbers of up to 51 bits are exact in the low digits of a large double, so they are rounded only
/// once.
struct LongToFloat {
  using Tag = LoopTag<int64_t>;
  static constexpr bool kIsPartial = true;

  static HWY_INLINE bool covers(hn::Vec<Tag> x) {
    const hn::RebindToUnsigned<Tag> words;
    const auto above_least = hn::BitCast(words, hn::Add(x, hn::Set(Tag(), int64_t{1} << 51)));
    return hn::AllTrue(words, hn::Eq(hn::ShiftRight<52>(above_least), hn::Zero(words)));
  }
  static HWY_INLINE auto of(hn::Vec<Tag> x) {
    const hn::Rebind<double, Tag> doubles;
    const auto base = hn::Set(doubles, 0x1.8p52);
    const auto sum = hn::BitCast(doubles, hn::Add(x, hn::BitCast(Tag(), base)));
    return hn::DemoteTo(hn::Rebind<float, Tag>(), hn::Sub(sum, base));
  }
};

/// A quotient of doubles truncates to the integer one, as long as they hold the operands exactly.
template <ScalarOp kFunction, class T>
struct Division {
  using Tag = hn::Rebind<T, LoopTag<double>>;
  using V = hn::Vec<Tag>;
  static constexpr bool kIsPartial = true;

  static HWY_INLINE bool covers(V a, V b) {
    const Tag tag;
    const V bound = hn::Set(tag, sizeof(T) == 4 ? hwy::LimitsMax<T>() : static_cast<T>(int64_t{1} << 52));
    const auto is_modest = hn::And(hn::Le(hn::Max(a, b), bound), hn::Ge(hn::Min(a, b), hn::Neg(bound)));
    return hn::AllTrue(tag, hn::And(is_modest, hn::Ne(b, hn::Zero(tag))));
  }

  static HWY_INLINE V of(V a, V b) {
    using Widen = TypeChange<T, double>;
    const V quotient = TypeChange<double, T>::of(hn::Div(Widen::of(a), Widen::of(b)));
    if constexpr (kFunction == Div) return quotient;
    const V rest = hn::Sub(a, hn::Mul(quotient, b));
    if constexpr (kFunction == Rem) return rest;
    const V zero = hn::Zero(Tag());
    return hn::Add(rest, hn::IfThenElseZero(hn::And(hn::Ne(rest, zero), hn::Lt(hn::Xor(rest, b), zero)), b));
  }
};

struct IndexCheck {
  using Tag = LoopTag<int64_t>;
  using V = hn::Vec<Tag>;
  static constexpr bool kIsPartial = true;

  static HWY_INLINE V of(V index, V size) {
    return hn::Add(index, hn::And(hn::BroadcastSignBit(index), size));
  }
  static HWY_INLINE bool covers(V index, V size) {
    const hn::RebindToUnsigned<Tag> words;
    return hn::AllTrue(words, hn::Lt(hn::BitCast(words, of(index, size)), hn::BitCast(words, size)));
  }
};

template <class T>
const VectorLoop* apply_to(ScalarOp function) {
  // These have the same bits whether or not the type is signed.
  using Bits = hwy::MakeUnsigned<T>;
  if (function == Select) return loop_of<Selection<Bits>, uint8_t, Bits, Bits>();
  std::array<const VectorLoop*, 5> found{find_loop<Exact, T, 2, Less, LessEqual>(function),
                                         find_loop<Exact, T, 1, Sign>(function)};
  if constexpr (hwy::IsFloat<T>()) {
    found[2] = find_loop<Exact, T, 1, IsNan, IsInf>(function);
    found[3] = find_loop<Exact, T, 2, Equal>(function);
  } else {
    found[2] = function == Abs ? loop_of<Exact<Abs, T>, T>() : find_loop<Exact, Bits, 1, Neg, Not>(function);
    found[3] = find_loop<Exact, Bits, 2, Add, Sub, Mul, And, Or, Xor, ShiftLeft, Equal>(function);
    found[4] = find_loop<Exact, T, 2, Min, Max, ShiftRight>(function);
    if constexpr (sizeof(T) > 2) {
      if (divides(function)) return find_loop<Division, T, 2, Div, Mod, Rem>(function);
    }
  }
  if constexpr (std::is_same_v<T, double>) {
    found[4] = scalar_info(function).arity == 1
                   ? find_loop<Exact, T, 1, Neg, Abs, Floor, Ceil, Round, Sqrt>(function)
                   : find_loop<Exact, T, 2, Add, Sub, Mul, Div, Min, Max>(function);
  }
  for (const VectorLoop* loop : found)
    if (loop != nullptr) return loop;
  return nullptr;
}

const VectorLoop* apply_to_bools(ScalarOp function) {
  if (function == Not) return loop_of<LogicalNot, uint8_t>();
  // As bytes, a sum or a difference would no longer be 0 or 1.
  return function == Add || function == Sub ? nullptr : apply_to<uint8_t>(function);
}

const VectorLoop* apply(ScalarOp function, DataType type) {
  switch (type) {
    case DataType::Bool: return apply_to_bools(function);
    case DataType::Int8: return apply_to<int8_t>(function);
    case DataType::UInt8: return apply_to<uint8_t>(function);
    case DataType::Int16: return apply_to<int16_t>(function);
    case DataType::UInt16: return apply_to<uint16_t>(function);
    case DataType::Int32: return apply_to<int32_t>(function);
    case DataType::Int64: return apply_to<int64_t>(function);
    case DataType::UInt32: return find_loop<Exact, uint32_t, 2, ShiftRight>(function);
    case DataType::UInt64: return find_loop<Exact, uint64_t, 2, ShiftRight>(function);
    case DataType::Float32: return apply_to<float>(function);
    default: return apply_to<double>(function);
  }
}

template <class From, class... To>
const VectorLoop* cast_from(DataType to) {
  const VectorLoop* found = nullptr;
  const auto type_of = []<class T>(T) { return sizeof(T) == 1 ? DataType::Bool : data_type_of<T>(); };
  ((found = to == type_of(To{}) ? loop_of<TypeChange<From, To>, From>() : found), ...);
  return found;
}

const VectorLoop* cast_doubles(DataType to) {
  switch (to) {
    case DataType::Int8: return loop_of<DoubleToNarrow<int8_t>, double>();
    case DataType::UInt8: return loop_of<DoubleToNarrow<uint8_t>, double>();
    case DataType::Int16: return loop_of<DoubleToNarrow<int16_t>, double>();
    case DataType::UInt16: return loop_of<DoubleToNarrow<uint16_t>, double>();
    case DataType::Float16:
      return kConvertsFloat16 ? loop_of<DoubleToNarrow<hwy::float16_t>, double>() : nullptr;
    default: return cast_from<double, uint8_t, int32_t, uint32_t, int64_t, uint64_t, float>(to);
  }
}

const VectorLoop* cast(DataType from, DataType to) {
  if (from == DataType::Int64 && to == DataType::Float32) return loop_of<LongToFloat, int64_t>();
  switch (from) {
    case DataType::Int16: return cast_from<int16_t, int32_t>(to);
    case DataType::UInt16: return cast_from<uint16_t, int32_t>(to);
    case DataType::Int32: return cast_from<int32_t, int16_t, uint16_t, int64_t, double>(to);
    case DataType::UInt32: return cast_from<uint32_t, float>(to);
    case DataType::Int64: return cast_from<int64_t, uint8_t, int32_t, double>(to);
    case DataType::Float32:
      return cast_from<float, uint8_t, int16_t, uint16_t, uint32_t, int64_t, uint64_t, double>(to);
    case DataType::Float64: return cast_doubles(to);
    default: return nullptr;
  }
}

template <ScalarOp kFunction, class T>
HWY_INLINE T combine_one(T a, T b) {
  const hn::CappedTag<T, 1> one;
  return hn::GetLane(combine<kFunction>(hn::Set(one, a), hn::Set(one, b)));
}

template <ScalarOp kFunction, class T>
T reduce_row(const T* row, int64_t length) {
  const LoopTag<T> tag;
  constexpr int64_t kWidth = HWY_MAX_LANES_D(LoopTag<T>);
  const auto neutral = hn::Set(tag, kFunction == Add ? T{0} : row[0]);
  auto even = neutral;
  auto odd = neutral;
  int64_t done = 0;
  for (; done + 2 * kWidth <= length; done += 2 * kWidth) {
    even = combine<kFunction>(even, hn::LoadU(tag, row + done));
    odd = combine<kFunction>(odd, hn::LoadU(tag, row + done + kWidth));
  }
  for (; done < length; done += kWidth)
    even = combine<kFunction>(even, hn::LoadNOr(neutral, tag, row + done, length - done));
  even = combine<kFunction>(even, odd);
  if constexpr (hwy::IsFloat<T>()) {
    if (!hn::AllFalse(tag, hn::IsNaN(even))) return std::numeric_limits<T>::quiet_NaN();
  }
  if constexpr (kFunction == Add) return hn::ReduceSum(tag, even);
  return kFunction == Min ? hn::ReduceMin(tag, even) : hn::ReduceMax(tag, even);
}

/// Reduces as many columns as the tag has lanes.
template <ScalarOp kFunction, class Tag, class T>
HWY_INLINE void reduce_columns(Tag tag, const T* in, int64_t stride, const Tile& tile, T* out) {
  auto total = hn::LoadU(tag, in);
  for (int64_t row = 1; row < tile.counts[kByRow]; ++row)
    total = combine<kFunction>(total, hn::LoadU(tag, displaced(in, row * stride)));
  hn::StoreU(tile.continues ? combine<kFunction>(hn::LoadU(tag, out), total) : total, tag, out);
}

template <ScalarOp kFunction, class T>
void reduce_tile(const Instruction& instruction, const Tile& tile) {
  constexpr int64_t kWidth = HWY_MAX_LANES_D(LoopTag<T>);
  const int64_t columns = tile.counts[kByColumn];
  const int64_t stride = instruction.in[0].row_stride;
  const T* in = tile.row<const T>(instruction.in[0], 0);
  T* out = tile.row<T>(instruction.out, 0);
  if (instruction.out.column_stride == 0) {
    for (int64_t row = 0; row < tile.counts[kByRow]; ++row) {
      const T total = reduce_row<kFunction>(displaced(in, row * stride), columns);
      out[row] = tile.continues ? combine_one<kFunction>(out[row], total) : total;
    }
    return;
  }
  int64_t column = 0;
  for (; column + kWidth <= columns; column += kWidth)
    reduce_columns<kFunction>(LoopTag<T>(), in + column, stride, tile, out + column);
  for (; column < columns; ++column)
    reduce_columns<kFunction>(hn::CappedTag<T, 1>(), in + column, stride, tile, out + column);
}

template <class T>
Operation reduce_as(ScalarOp function) {
  if constexpr (sizeof(T) > 2) {
    if (function == Add) return reduce_tile<Add, T>;
  }
  if (function == Min) return reduce_tile<Min, T>;
  return function == Max ? reduce_tile<Max, T> : nullptr;
}

Operation reduce(ScalarOp function, DataType type) {
  switch (type) {
    case DataType::Int8: return reduce_as<int8_t>(function);
    case DataType::UInt8: return reduce_as<uint8_t>(function);
    case DataType::Int16: return reduce_as<int16_t>(function);
    case DataType::UInt16: return reduce_as<uint16_t>(function);
    case DataType::Int32: return reduce_as<int32_t>(function);
    case DataType::Int64: return reduce_as<int64_t>(function);
    case DataType::Float64: return reduce_as<double>(function);
    default: return nullptr;
  }
}

}  // namespace

/// From fused.cpp.
extern const FusedRoutines kFusedRoutines;

void add_elements(Routines& routines) {
  static constexpr ElementRoutines kRoutines{apply, cast, loop_of<IndexCheck, int64_t, int64_t>(), reduce,
                                             &kFusedRoutines};
  routines.elements = &kRoutines;
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tickgraph::cpu::simd {
TICKGRAPH_SIMD_ENTRY(add_elements)
}  // namespace tickgraph::cpu::simd
#endif
