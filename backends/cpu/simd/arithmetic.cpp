#include <cmath>

// clang-format off
#include <tickgraph/backends/cpu/simd/targets.h>
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tickgraph/backends/cpu/simd/arithmetic.cpp"
#include <hwy/foreach_target.h>
#include <tickgraph/backends/cpu/simd/halves-inl.h>
#include <hwy/contrib/math/math-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {
namespace {

/// For functions whose vector version covers only the `usual` lanes.
template <class Mask>
HWY_INLINE Vector with_fallback(Vector result, Mask usual, Vector x, ScalarOp function) {
  if (hn::AllTrue(kFloats, usual)) return result;
  float lanes[kLanes];
  store(x, lanes);
  for (float& lane : lanes) lane = static_cast<float>(scalar_info(function).real(lane, lane));
  return hn::IfThenElse(usual, result, load(lanes));
}

HWY_INLINE Vector logarithm(Vector x) {
  const Vector special = hn::IfThenElse(hn::Eq(x, splat(0)), splat(-INFINITY),
                                        hn::IfThenElse(hn::Lt(x, splat(0)), splat(NAN), x));
  return hn::IfThenElse(hn::And(hn::Gt(x, splat(0)), hn::IsFinite(x)), hn::Log(kFloats, x), special);
}

HWY_INLINE Vector softplus(Vector x) {
  const Vector sum = hn::Add(hn::Max(x, splat(0)), hn::Log1p(kFloats, exponential(hn::Neg(hn::Abs(x)))));
  return hn::IfThenElse(hn::IsNaN(x), x, sum);
}

/// The polynomial is a fit of erfc(z) exp(z^2) / t, to a relative error of 2e-7.
HWY_INLINE Vector complementary_error_function(Vector x) {
  const Vector z = minimum(hn::Abs(x), splat(11));
  const Vector t = hn::Div(splat(2), hn::Add(z, splat(2)));
  const Vector fit = polynomial(t, 0.28208223F, 0.28245607F, 0.242462561F, 0.205429703F, -0.033568725F,
                                0.288769454F, -0.497058183F, 0.289559245F, -0.0601323992F);
  // The exponential magnifies the square's rounding, which the exact square of z's upper 12 bits gives back.
  const Vector square = hn::Mul(z, z);
  const Vector upper = hn::And(z, hn::BitCast(kFloats, hn::Set(kIntegers, -4096)));
  const Vector lost = hn::MulAdd(hn::Sub(z, upper), hn::Add(z, upper), hn::MulSub(upper, upper, square));
  const Vector factor = hn::Mul(t, fit);
  const Vector tail = hn::Mul(hn::NegMulAdd(factor, lost, factor), exponential(hn::Neg(square)));
  return hn::IfNegativeThenElse(x, hn::Sub(splat(2), tail), tail);
}

template <ScalarOp kFunction>
struct Function {
  using In = float;
  using Out = float;
  using enum ScalarOp;

  static HWY_INLINE Vector of(Vector x) {
    if constexpr (kFunction == Neg) return hn::Neg(x);
    if constexpr (kFunction == Abs) return hn::Abs(x);
    if constexpr (kFunction == Floor) return hn::Floor(x);
    if constexpr (kFunction == Ceil) return hn::Ceil(x);
    if constexpr (kFunction == Round) return hn::Round(x);
    if constexpr (kFunction == Sqrt) return hn::Sqrt(x);
    if constexpr (kFunction == Exp) return exponential(x);
    if constexpr (kFunction == Log) return logarithm(x);
    if constexpr (kFunction == Tanh) return hyperbolic_tangent(x);
    if constexpr (kFunction == Erf) return error_function(x);
    if constexpr (kFunction == Erfc) return complementary_error_function(x);
    if constexpr (kFunction == Sigmoid) return sigmoid(x);
    if constexpr (kFunction == Softplus) return softplus(x);
    if constexpr (kFunction == Sin) return with_fallback(hn::Sin(kFloats, x), is_modest_angle(x), x, Sin);
    if constexpr (kFunction == Cos) return with_fallback(hn::Cos(kFloats, x), is_modest_angle(x), x, Cos);
  }
  static HWY_INLINE Vector of(Vector a, Vector b) {
    if constexpr (kFunction == Add) return hn::Add(a, b);
    if constexpr (kFunction == Sub) return hn::Sub(a, b);
    if constexpr (kFunction == Mul) return hn::Mul(a, b);
    if constexpr (kFunction == Div) return hn::Div(a, b);
    if constexpr (kFunction == Min) return minimum(a, b);
    if constexpr (kFunction == Max) return maximum(a, b);
    if constexpr (kFunction == Equal) return hn::VecFromMask(kFloats, hn::Eq(a, b));
    if constexpr (kFunction == Less) return hn::VecFromMask(kFloats, hn::Lt(a, b));
    if constexpr (kFunction == LessEqual) return hn::VecFromMask(kFloats, hn::Le(a, b));
  }
  /// Select, or with Add a multiply-add, or with Max a clamp.
  static HWY_INLINE Vector of(Vector a, Vector b, Vector c) {
    if constexpr (kFunction == Add) return hn::MulAdd(a, b, c);
    if constexpr (kFunction == Max) return clamp(a, b, c);
    return hn::IfThenElse(hn::RebindMask(kFloats, hn::Eq(hn::BitCast(kIntegers, a), hn::Zero(kIntegers))), c,
                          b);
  }
  static HWY_INLINE auto is_modest_angle(Vector x) { return hn::Le(hn::Abs(x), splat(30'000)); }
};

/// Whether it takes long enough to hide the wait for other memory.
template <class Op>
constexpr bool kIsCostly = false;
template <ScalarOp kFunction>
constexpr bool kIsCostly<Function<kFunction>> = [] {
  using enum ScalarOp;
  return std::ranges::count(std::array{Exp, Log, Sin, Cos, Tanh, Erf, Erfc, Sigmoid, Softplus}, kFunction) >
         0;
}();

/// A cast among floats, Int32 and bytes, by way of Int32. With `kToBool` it tests for non-zero.
template <class From, class To, bool kToBool = false>
struct Conversion {
  using In = From;
  using Out = To;
  using Tag = hn::Rebind<To, Floats>;

  static HWY_INLINE hn::Vec<Tag> of(hn::Vec<hn::Rebind<From, Floats>> x) {
    if constexpr (std::is_same_v<From, float>) {
      x = hn::IfThenZeroElse(hn::IsNaN(x), x);
      if constexpr (sizeof(To) == 1) x = clamp(x, splat(hwy::LimitsMin<To>()), splat(hwy::LimitsMax<To>()));
      return narrow(hn::ConvertTo(kIntegers, x));
    } else if constexpr (sizeof(From) == 1) {
      return narrow(hn::PromoteTo(kIntegers, x));
    } else {
      return narrow(x);
    }
  }
  static HWY_INLINE hn::Vec<Tag> narrow(hn::Vec<Integers> x) {
    if constexpr (kToBool) x = hn::IfThenZeroElse(hn::Eq(x, hn::Zero(kIntegers)), hn::Set(kIntegers, 1));
    if constexpr (std::is_same_v<To, float>) {
      return hn::ConvertTo(kFloats, x);
    } else if constexpr (sizeof(To) == 1) {
      const auto words = hn::BitCast(hn::RebindToUnsigned<Floats>(), x);
      return hn::BitCast(Tag(), hn::TruncateTo(hn::Rebind<uint8_t, Floats>(), words));
    } else {
      return x;
    }
  }
};

template <class To>
struct RoundingToBytes {
  using In = float;
  using Out = To;
  static HWY_INLINE auto of(Vector x, Vector zero) {
    return Conversion<float, To>::of(hn::Add(hn::Round(x), zero));
  }
};

template <DataType kType>
struct Widening {
  using In = uint16_t;
  using Out = float;
  static HWY_INLINE Vector of(HalfVector bits) { return widen<kType>(bits); }
};

template <DataType kType>
struct Narrowing {
  using In = float;
  using Out = uint16_t;
  static HWY_INLINE HalfVector of(Vector x) { return narrow<kType>(x); }
};

template <class Op, DataType kType>
struct OnHalves {
  using In = uint16_t;
  using Out = uint16_t;
  static HWY_INLINE HalfVector of(HalfVector x) { return narrow<kType>(Op::of(widen<kType>(x))); }
  static HWY_INLINE HalfVector of(HalfVector a, HalfVector b) {
    return narrow<kType>(Op::of(widen<kType>(a), widen<kType>(b)));
  }
};

/// Division by a number that is the same along a row, as normalising and quantising do. One correction of the
/// product with the reciprocal gives the correctly rounded quotient, unless the remainder underflows.
struct Quotient {
  using In = float;
  using Out = float;
  static HWY_INLINE Vector of(Vector x, Vector divisor, Vector reciprocal) {
    const Vector first = hn::Mul(x, reciprocal);
    const Vector better = hn::MulAdd(hn::NegMulAdd(first, divisor, x), reciprocal, first);
    if (!hn::AllFalse(kFloats, hn::IsNaN(better))) [[unlikely]]
      return hn::Div(x, divisor);
    return hn::CopySign(better, first);
  }
};

/// One row of one input.
template <class T, bool kBroadcast>
struct Source {
  using Tag = hn::Rebind<T, Floats>;

  HWY_INLINE explicit Source(const T* row)
      : elements(row), value(kBroadcast ? hn::Set(Tag(), *row) : hn::Zero(Tag())) {}
  HWY_INLINE hn::Vec<Tag> at(int64_t column) const {
    return kBroadcast ? value : hn::LoadU(Tag(), elements + column);
  }
  HWY_INLINE hn::Vec<Tag> first(int64_t count) const {
    return kBroadcast ? value : hn::LoadN(Tag(), elements, count);
  }

  const T* elements;
  hn::Vec<Tag> value;
};

template <class Op, class... Sources>
HWY_INLINE void map_row(typename Op::Out* out, int64_t columns, Upcoming* upcoming, Sources... sources) {
  const hn::Rebind<typename Op::Out, Floats> tag;
  if (columns < kLanes) return hn::StoreN(Op::of(sources.first(columns)...), tag, out, columns);
  // The last vector may overlap the one before it. It is computed first, since `out` may also be an input.
  const int64_t last = columns - kLanes;
  const auto ending = Op::of(sources.at(last)...);
  int64_t column = 0;
  if constexpr (sizeof...(sources) > 1) {
    // Such functions are so cheap that counting the trips would show.
    for (; column + 3 * kLanes < last; column += 4 * kLanes) {
      HWY_UNROLL(4)
      for (int64_t next = 0; next < 4 * kLanes; next += kLanes)
        hn::StoreU(Op::of(sources.at(column + next)...), tag, out + column + next);
    }
  }
  for (; column < last; column += kLanes) {
    if (upcoming != nullptr) upcoming->fetch(kLanes);
    hn::StoreU(Op::of(sources.at(column)...), tag, out + column);
  }
  if (upcoming != nullptr) upcoming->fetch(columns - column);
  hn::StoreU(ending, tag, out + last);
}

template <class Op, unsigned kBroadcast, size_t... kInput>
void map_tile(const Instruction& instruction, const Tile& tile) {
  using In = Op::In;
  const int64_t columns = tile.counts[instruction.columns];
  auto* out = tile.row<typename Op::Out>(instruction.out, 0);
  const In* in[] = {tile.row<const In>(instruction.in[kInput], 0)...};
  Upcoming upcoming = tile.upcoming;
  for (int64_t rows = tile.counts[instruction.rows];;) {
    map_row<Op>(out, columns, kIsCostly<Op> ? &upcoming : nullptr,
                Source<In, (kBroadcast >> kInput & 1U) != 0>(in[kInput])...);
    if (--rows == 0) return;
    out = displaced(out, instruction.out.row_stride);
    ((in[kInput] = displaced(in[kInput], instruction.in[kInput].row_stride)), ...);
  }
}

template <class Op>
constexpr Operation kUnary = map_tile<Op, 0, 0>;

template <class Op>
Operation binary_of(unsigned broadcast) {
  return std::array{map_tile<Op, 0, 0, 1>, map_tile<Op, 1, 0, 1>, map_tile<Op, 2, 0, 1>}[broadcast];
}

template <ScalarOp kFunction>
Operation binary(unsigned broadcast) {
  return binary_of<Function<kFunction>>(broadcast);
}

/// Only the widest vectors divide so slowly that this gains.
constexpr bool kDividesByReciprocal = HWY_TARGET <= HWY_AVX3;

void divide_rows(const Instruction& instruction, const Tile& tile) {
  const int64_t columns = tile.counts[instruction.columns];
  for (int64_t row = 0; row < tile.counts[instruction.rows]; ++row) {
    auto* out = tile.row<float>(instruction.out, row);
    const Source<float, false> x(tile.row<const float>(instruction.in[0], row));
    const Source<float, true> divisor(tile.row<const float>(instruction.in[1], row));
    const float magnitude = std::abs(*divisor.elements);
    const float reciprocal = 1 / *divisor.elements;
    if (magnitude > 0x1p-32F && magnitude < 0x1p32F) {
      map_row<Quotient>(out, columns, nullptr, x, divisor, Source<float, true>(&reciprocal));
    } else {
      map_row<Function<ScalarOp::Div>>(out, columns, nullptr, x, divisor);
    }
  }
}

template <ScalarOp kFunction>
Operation ternary(unsigned broadcast) {
  using Op = Function<kFunction>;
  return std::array{map_tile<Op, 0, 0, 1, 2>, map_tile<Op, 1, 0, 1, 2>, map_tile<Op, 2, 0, 1, 2>,
                    map_tile<Op, 3, 0, 1, 2>, map_tile<Op, 4, 0, 1, 2>, map_tile<Op, 5, 0, 1, 2>,
                    map_tile<Op, 6, 0, 1, 2>}[broadcast];
}

Operation apply(ScalarOp function, unsigned broadcast) {
  using enum ScalarOp;
  switch (function) {
    case Neg: return kUnary<Function<Neg>>;
    case Abs: return kUnary<Function<Abs>>;
    case Floor: return kUnary<Function<Floor>>;
    case Ceil: return kUnary<Function<Ceil>>;
    case Round: return kUnary<Function<Round>>;
    case Sqrt: return kUnary<Function<Sqrt>>;
    case Exp: return kUnary<Function<Exp>>;
    case Log: return kUnary<Function<Log>>;
    case Sin: return kUnary<Function<Sin>>;
    case Cos: return kUnary<Function<Cos>>;
    case Tanh: return kUnary<Function<Tanh>>;
    case Erf: return kUnary<Function<Erf>>;
    case Erfc: return kUnary<Function<Erfc>>;
    case Sigmoid: return kUnary<Function<Sigmoid>>;
    case Softplus: return kUnary<Function<Softplus>>;
    case Add: return binary<Add>(broadcast);
    case Sub: return binary<Sub>(broadcast);
    case Mul: return binary<Mul>(broadcast);
    case Div: return kDividesByReciprocal && broadcast == 2 ? divide_rows : binary<Div>(broadcast);
    case Min: return binary<Min>(broadcast);
    case Max: return binary<Max>(broadcast);
    case Equal: return binary<Equal>(broadcast);
    case Less: return binary<Less>(broadcast);
    case LessEqual: return binary<LessEqual>(broadcast);
    case Select: return ternary<Select>(broadcast);
    default: return nullptr;
  }
}

template <DataType kType>
Operation apply_to(ScalarOp function, unsigned broadcast) {
  using enum ScalarOp;
  switch (function) {
    case Tanh: return kUnary<OnHalves<Function<Tanh>, kType>>;
    case Erf: return kUnary<OnHalves<Function<Erf>, kType>>;
    case Sigmoid: return kUnary<OnHalves<Function<Sigmoid>, kType>>;
    case Add: return binary_of<OnHalves<Function<Add>, kType>>(broadcast);
    case Sub: return binary_of<OnHalves<Function<Sub>, kType>>(broadcast);
    case Mul: return binary_of<OnHalves<Function<Mul>, kType>>(broadcast);
    case Min: return binary_of<OnHalves<Function<Min>, kType>>(broadcast);
    case Max: return binary_of<OnHalves<Function<Max>, kType>>(broadcast);
    default: return nullptr;
  }
}

Operation apply_to_halves([[maybe_unused]] ScalarOp function, [[maybe_unused]] unsigned broadcast,
                          [[maybe_unused]] DataType type) {
  if constexpr (kConvertsFloat16) {
    // Rounding to bfloat16 takes several instructions, which leaves little to gain.
    if (type == DataType::Float16) return apply_to<DataType::Float16>(function, broadcast);
  }
  return nullptr;
}

template <class Wide>
Operation cast_with_bytes(DataType from, DataType to) {
  if (from == DataType::Int8) return kUnary<Conversion<int8_t, Wide>>;
  if (from == DataType::UInt8 || from == DataType::Bool) return kUnary<Conversion<uint8_t, Wide>>;
  if (to == DataType::Int8) return kUnary<Conversion<Wide, int8_t>>;
  if (to == DataType::UInt8) return kUnary<Conversion<Wide, uint8_t>>;
  return nullptr;
}

Operation cast(DataType from, DataType to) {
  using enum DataType;
  if (from == Float16 && to == Float32) return kUnary<Widening<Float16>>;
  if (from == BFloat16 && to == Float32) return kUnary<Widening<BFloat16>>;
  if (from == Float32 && to == Float16 && kConvertsFloat16) return kUnary<Narrowing<Float16>>;
  if (from == Float32 && to == BFloat16) return kUnary<Narrowing<BFloat16>>;
  if (from == Float32 && to == Int32) return kUnary<Conversion<float, int32_t>>;
  if (from == Int32 && to == Float32) return kUnary<Conversion<int32_t, float>>;
  if (from == Int32 && to == Bool) return kUnary<Conversion<int32_t, uint8_t, true>>;
  if (from == Float32 || to == Float32) return cast_with_bytes<float>(from, to);
  if (from == Int32 || to == Int32) return cast_with_bytes<int32_t>(from, to);
  return nullptr;
}

/// Fills whole vectors of bytes, up to the first that has a NaN, and gives how far it got.
template <class To, class Reals>
HWY_INLINE int64_t round_and_pack(const Reals& in, int32_t zero, To* out, int64_t columns) {
  const hn::Repartition<int16_t, Floats> shorts;
  const hn::Repartition<To, Floats> bytes;
  // Adding this rounds to a whole number, and leaves that in the lowest bits. A larger sum has larger bits.
  const Vector rounder = splat(0x1.8p23F);
  const auto base = hn::Sub(hn::BitCast(kIntegers, rounder), hn::Set(kIntegers, zero));
  const auto steps = [&](Vector x) TICKGRAPH_INLINE_LAMBDA {
    return hn::Sub(hn::BitCast(kIntegers, hn::Add(hn::Max(x, splat(-0x1p22F)), rounder)), base);
  };
  int64_t done = 0;
  for (; done + 4 * kLanes <= columns; done += 4 * kLanes) {
    const Vector x[] = {in.at(done), in.at(done + kLanes), in.at(done + 2 * kLanes),
                        in.at(done + 3 * kLanes)};
    if (!hn::AllFalse(kFloats, hn::Or(hn::IsEitherNaN(x[0], x[1]), hn::IsEitherNaN(x[2], x[3])))) break;
    hn::StoreU(hn::OrderedDemote2To(bytes, hn::OrderedDemote2To(shorts, steps(x[0]), steps(x[1])),
                                    hn::OrderedDemote2To(shorts, steps(x[2]), steps(x[3]))),
               bytes, out + done);
  }
  return done;
}

/// As a Source, of one row or of the sum of two.
template <bool kAdds>
struct Summands {
  HWY_INLINE Vector at(int64_t column) const {
    return kAdds ? hn::Add(load(a + column), load(b + column)) : load(a + column);
  }
  HWY_INLINE Vector first(int64_t count) const {
    return kAdds ? hn::Add(load(a, count), load(b, count)) : load(a, count);
  }

  const float* a;
  const float* b;
};

template <class To, bool kAdds>
void round_rows_to_bytes(const Instruction& instruction, const Tile& tile) {
  const int64_t columns = tile.counts[instruction.columns];
  for (int64_t row = 0; row < tile.counts[instruction.rows]; ++row) {
    const Summands<kAdds> in{tile.row<const float>(instruction.in[0], row),
                             tile.row<const float>(instruction.in[2], row)};
    const auto* zero = tile.row<const float>(instruction.in[1], row);
    auto* out = tile.row<To>(instruction.out, row);
    const bool is_whole =
        std::abs(*zero) < 0x1p16F && static_cast<float>(static_cast<int32_t>(*zero)) == *zero;
    const int64_t done = is_whole ? round_and_pack(in, static_cast<int32_t>(*zero), out, columns) : 0;
    if (done < columns)
      map_row<RoundingToBytes<To>>(out + done, columns - done, nullptr,
                                   Summands<kAdds>{in.a + done, in.b + done}, Source<float, true>(zero));
  }
}

Operation round_to_bytes(DataType type, bool adds) {
  if (type == DataType::Int8)
    return adds ? round_rows_to_bytes<int8_t, true> : round_rows_to_bytes<int8_t, false>;
  if (type != DataType::UInt8) return nullptr;
  return adds ? round_rows_to_bytes<uint8_t, true> : round_rows_to_bytes<uint8_t, false>;
}

template <ScalarOp kFunction>
constexpr float kIdentity = kFunction == ScalarOp::Add   ? 0.0F
                            : kFunction == ScalarOp::Max ? -INFINITY
                                                         : INFINITY;

/// Combines `count` vectors that lie `stride` bytes apart, in four chains so that they overlap in time.
template <ScalarOp kFunction>
HWY_INLINE Vector combine_vectors(const float* from, int64_t stride, int64_t count, int64_t lanes) {
  using Op = Function<kFunction>;
  Vector a = splat(kIdentity<kFunction>);
  Vector b = a;
  Vector c = a;
  Vector d = a;
  // The processor's own minimum and maximum are quicker, with a note beside them of the lanes that met NaN.
  const auto combine = [](Vector x, Vector y) TICKGRAPH_INLINE_LAMBDA {
    return kFunction == ScalarOp::Add   ? hn::Add(x, y)
           : kFunction == ScalarOp::Min ? hn::Min(x, y)
                                        : hn::Max(x, y);
  };
  const auto read = [&](int64_t index) TICKGRAPH_INLINE_LAMBDA {
    const float* at = displaced(from, index * stride);
    return lanes == kLanes ? load(at) : hn::LoadN(kFloats, at, lanes);
  };
  auto met_nan = hn::MaskFalse(kFloats);
  for (; count >= 4; count -= 4, from = displaced(from, 4 * stride)) {
    const Vector next[] = {read(0), read(1), read(2), read(3)};
    a = combine(a, next[0]);
    b = combine(b, next[1]);
    c = combine(c, next[2]);
    d = combine(d, next[3]);
    if constexpr (kFunction != ScalarOp::Add)
      met_nan = hn::Or(met_nan, hn::Or(hn::IsEitherNaN(next[0], next[1]), hn::IsEitherNaN(next[2], next[3])));
  }
  for (; count > 0; --count, from = displaced(from, stride)) a = Op::of(a, read(0));
  const Vector total = Op::of(Op::of(a, b), Op::of(c, d));
  return kFunction == ScalarOp::Add ? total : hn::Or(total, hn::VecFromMask(kFloats, met_nan));
}

template <ScalarOp kFunction>
HWY_INLINE float combine_lanes(Vector x) {
  if constexpr (kFunction == ScalarOp::Add) return hn::ReduceSum(kFloats, x);
  if (!hn::AllFalse(kFloats, hn::IsNaN(x))) return NAN;
  return kFunction == ScalarOp::Max ? hn::ReduceMax(kFloats, x) : hn::ReduceMin(kFloats, x);
}

template <ScalarOp kFunction>
void reduce_along_rows(const Instruction& instruction, const Tile& tile) {
  using Op = Function<kFunction>;
  const int64_t columns = tile.counts[kByColumn];
  const int64_t rest = columns % kLanes;
  auto* out = tile.row<float>(instruction.out, 0);
  for (int64_t row = 0; row < tile.counts[kByRow]; ++row) {
    const auto* in = tile.row<const float>(instruction.in[0], row);
    Vector total = combine_vectors<kFunction>(in, sizeof(Vector), columns / kLanes, kLanes);
    if (rest > 0)
      total = Op::of(total, hn::LoadNOr(splat(kIdentity<kFunction>), kFloats, in + columns - rest, rest));
    const float result = combine_lanes<kFunction>(total);
    out[row] = tile.continues ? hn::GetLane(Op::of(splat(out[row]), splat(result))) : result;
  }
}

template <ScalarOp kFunction>
void reduce_down_columns(const Instruction& instruction, const Tile& tile) {
  const int64_t columns = tile.counts[kByColumn];
  const auto* in = tile.row<const float>(instruction.in[0], 0);
  auto* out = tile.row<float>(instruction.out, 0);
  int64_t column = 0;
  const auto reduce_next = [&](int64_t lanes) TICKGRAPH_INLINE_LAMBDA {
    Vector total =
        combine_vectors<kFunction>(in + column, instruction.in[0].row_stride, tile.counts[kByRow], lanes);
    if (tile.continues) total = Function<kFunction>::of(load(out + column, lanes), total);
    store(total, out + column, lanes);
    column += lanes;
  };
  while (column + kLanes <= columns) reduce_next(kLanes);
  if (HWY_TARGET <= HWY_AVX3 && column < columns) return reduce_next(columns - column);
  // Without masks, only a fixed part of a vector is quick to load.
  if (kLanes > 4 && columns - column >= 4) reduce_next(4);
  if (columns - column >= 2) reduce_next(2);
  if (column < columns) reduce_next(1);
}

Operation reduce(ScalarOp function, Spread direction) {
  using enum ScalarOp;
  const bool down = direction == kByRow;
  if (function == Add) return down ? reduce_down_columns<Add> : reduce_along_rows<Add>;
  if (function == Min) return down ? reduce_down_columns<Min> : reduce_along_rows<Min>;
  if (function == Max) return down ? reduce_down_columns<Max> : reduce_along_rows<Max>;
  return nullptr;
}

}  // namespace

void add_arithmetic(Routines& routines) {
  routines.lanes = kLanes;
  routines.apply = apply;
  routines.apply_to_halves = apply_to_halves;
  routines.multiply_add = ternary<ScalarOp::Add>;
  routines.clamp = map_tile<Function<ScalarOp::Max>, 6, 0, 1, 2>;
  routines.round_to_bytes = round_to_bytes;
  routines.cast = cast;
  routines.reduce = reduce;
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tickgraph::cpu::simd {
TICKGRAPH_SIMD_ENTRY(add_arithmetic)
}  // namespace tickgraph::cpu::simd
#endif
