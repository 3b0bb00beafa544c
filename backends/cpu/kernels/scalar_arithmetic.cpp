#include <cmath>
#include <limits>

#include <hwy/base.h>

#include <tickgraph/backends/cpu/kernels/instruction.h>
#include <tickgraph/base/error.h>

namespace tickgraph::cpu::scalar {
namespace {

template <class T>
constexpr bool kIsHalf = std::is_same_v<T, hwy::float16_t> || std::is_same_v<T, hwy::bfloat16_t>;

/// Calls `visit(T{})` with the C++ type of an arithmetic type.
template <class Visit>
Operation for_arithmetic_type(DataType type, const Visit& visit) {
  switch (type) {
    case DataType::Bool: return visit(bool{});
    case DataType::Int32: return visit(int32_t{});
    case DataType::Int64: return visit(int64_t{});
    case DataType::Float32: return visit(float{});
    case DataType::Float64: return visit(double{});
    default: fail(ErrorCode::Internal, "a kernel cannot compute in ", type);
  }
}

/// The same for the types that are only stored and cast. Null for any other.
template <class Visit>
Operation for_storage_type(DataType type, const Visit& visit) {
  switch (type) {
    case DataType::Int8: return visit(int8_t{});
    case DataType::UInt8: return visit(uint8_t{});
    case DataType::Int16: return visit(int16_t{});
    case DataType::UInt16: return visit(uint16_t{});
    case DataType::Float16: return visit(hwy::float16_t{});
    case DataType::BFloat16: return visit(hwy::bfloat16_t{});
    default: return nullptr;
  }
}

/// A fixed count, for which the compiler writes vector code and nothing else.
constexpr int64_t kStrip = 64;

/// One row of an input as strips of adjacent elements. One that is the same along the row repeats one strip.
template <class T>
class Strips {
 public:
  Strips(const std::byte* row, int64_t step) : row_(reinterpret_cast<const T*>(row)), moves_(step != 0) {
    if (!moves_) repeated_.fill(*row_);
  }
  const T* from(int64_t column) const { return moves_ ? row_ + column : repeated_.data(); }

 private:
  const T* row_;
  bool moves_;
  std::array<T, kStrip> repeated_;
};

template <class Out, class Compute, class... In>
void map_strip(Out* out, const Compute& compute, const In*... in) {
  // The result may replace an input, but only element for element.
#pragma GCC ivdep
  for (int64_t i = 0; i < kStrip; ++i) out[i] = compute(in[i]...);
}

enum class Calls { OneByOne, InStrips };

/// Sets each element of the result to `compute` of the inputs, whose types are `In`.
template <Calls kCalls, class... In, class Compute>
void map_points(const Instruction& instruction, const Tile& tile, const Compute& compute) {
  using Out = std::invoke_result_t<Compute, In...>;
  const int64_t rows = tile.counts[instruction.rows];
  const int64_t columns = tile.counts[instruction.columns];
  [&]<size_t... kInput>(std::index_sequence<kInput...>) {
    const std::array steps{instruction.in[kInput].column_stride...};
    for (int64_t row = 0; row < rows; ++row) {
      Out* out = tile.row<Out>(instruction.out, row);
      const std::array in{tile.row<const std::byte>(instruction.in[kInput], row)...};
      int64_t column = 0;
      if (kCalls == Calls::InStrips && columns >= kStrip) {
        [&](const Strips<In>&... strips) {
          for (; column + kStrip <= columns; column += kStrip)
            map_strip(out + column, compute, strips.from(column)...);
        }({in[kInput], steps[kInput]}...);
      }
      for (; column < columns; ++column)
        out[column] = compute(*reinterpret_cast<const In*>(in[kInput] + column * steps[kInput])...);
    }
  }(std::index_sequence_for<In...>());
}

/// The compiler makes vectors of bytes, but not of Bools.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <class T>
Stored<T> stored(T value) {
  return value;
}

/// The type in which sums and products of T wrap.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

/// The functions that are common enough not to go through the ScalarInfo table.
template <ScalarOp kFunction, class T>
auto combine(T a, T b) {
  using enum ScalarOp;
  // NOLINTBEGIN(bugprone-signed-char-misuse): an Int8 is a number, and keeps its sign.
  const auto x = static_cast<Wrapping<T>>(a);
  const auto y = static_cast<Wrapping<T>>(b);
  // NOLINTEND(bugprone-signed-char-misuse)
  if constexpr (kFunction == Add) return static_cast<T>(x + y);
  if constexpr (kFunction == Sub) return static_cast<T>(x - y);
  if constexpr (kFunction == Mul && std::is_same_v<T, bool>) return a && b;
  if constexpr (kFunction == Mul && !std::is_same_v<T, bool>) return static_cast<T>(x * y);
  if constexpr (kFunction == Min) return a < b || std::isnan(a) ? a : b;
  if constexpr (kFunction == Max) return a > b || std::isnan(a) ? a : b;
  if constexpr (kFunction == Equal) return a == b;
  if constexpr (kFunction == Less) return a < b;
  if constexpr (kFunction == LessEqual) return a <= b;
  if constexpr (kFunction == And) return static_cast<T>(x & y);
  if constexpr (kFunction == Or) return static_cast<T>(x | y);
  if constexpr (kFunction == IsNan) return std::isnan(a);
}

template <ScalarOp kFunction, class T>
void apply_inline(const Instruction& instruction, const Tile& tile) {
  // As bytes, a sum or a difference of Bools would no longer be 0 or 1.
  constexpr bool kMayPassOne =
      std::is_same_v<T, bool> && (kFunction == ScalarOp::Add || kFunction == ScalarOp::Sub);
  using Operand = std::conditional_t<kMayPassOne, T, Stored<T>>;
  map_points<Calls::OneByOne, Operand, Operand>(
      instruction, tile, [](Operand a, Operand b) { return stored(combine<kFunction>(a, b)); });
}

void record(const Tile& tile, const Fault& fault) {
  if (tile.fault->kind == Fault::Kind::None) *tile.fault = fault;
}

/// A unary function's second input is its first again.
template <class T, class Out>
void apply_from_table(const Instruction& instruction, const Tile& tile) {
  const ScalarInfo& info = scalar_info(instruction.function);
  map_points<Calls::OneByOne, T, T>(instruction, tile, [&](T a, T b) {
    if constexpr (std::is_floating_point_v<T>) {
      return static_cast<Out>(info.real(a, b));
    } else {
      if (b == 0 && divides(info.op)) {
        record(tile, {Fault::Kind::DivisionByZero, instruction.node});
        b = 1;
      }
      return static_cast<Out>(info.integer(a, b));
    }
  });
}

template <class T>
void select(const Instruction& instruction, const Tile& tile) {
  map_points<Calls::OneByOne, uint8_t, Stored<T>, Stored<T>>(
      instruction, tile, [](uint8_t condition, Stored<T> a, Stored<T> b) { return condition != 0 ? a : b; });
}

void logical_not(const Instruction& instruction, const Tile& tile) {
  map_points<Calls::OneByOne, uint8_t>(instruction, tile,
                                       [](uint8_t value) -> uint8_t { return value ^ 1U; });
}

template <class T>
void shift_right_unsigned(const Instruction& instruction, const Tile& tile) {
  map_points<Calls::OneByOne, T, T>(instruction, tile,
                                    [](T x, T count) -> T { return count < 8 * sizeof(T) ? x >> count : 0; });
}

template <bool kGivesRest>
void divide_unsigned(const Instruction& instruction, const Tile& tile) {
  map_points<Calls::OneByOne, uint64_t, uint64_t>(instruction, tile, [&](uint64_t a, uint64_t b) -> uint64_t {
    if (b != 0) return kGivesRest ? a % b : a / b;
    record(tile, {Fault::Kind::DivisionByZero, instruction.node});
    return 0;
  });
}

template <class T>
Operation apply_to(ScalarOp function) {
  using enum ScalarOp;
  if constexpr (std::is_integral_v<T>) {
    if (function == And) return apply_inline<And, T>;
    if (function == Or) return apply_inline<Or, T>;
    if (function == Not && std::is_same_v<T, bool>) return logical_not;
  } else if (function == IsNan) {
    return apply_inline<IsNan, T>;
  }
  switch (function) {
    case Add: return apply_inline<Add, T>;
    case Sub: return apply_inline<Sub, T>;
    case Mul: return apply_inline<Mul, T>;
    case Min: return apply_inline<Min, T>;
    case Max: return apply_inline<Max, T>;
    case Equal: return apply_inline<Equal, T>;
    case Less: return apply_inline<Less, T>;
    case LessEqual: return apply_inline<LessEqual, T>;
    case Select: return select<T>;
    default: return scalar_info(function).gives_bool ? apply_from_table<T, bool> : apply_from_table<T, T>;
  }
}

template <class To, class From>
To convert(From value) {
  if constexpr (kIsHalf<From>) {
    return convert<To>(hwy::ConvertScalarTo<float>(value));
  } else if constexpr (kIsHalf<To>) {
    using Wide = std::conditional_t<std::is_same_v<From, float>, float, double>;
    return hwy::ConvertScalarTo<To>(static_cast<Wide>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return value >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(value);
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): Int8 is a number.
  }
}

template <class From, class To>
void cast_points(const Instruction& instruction, const Tile& tile) {
  // Saturating and 16-bit floats take branches, so strips would only add code.
  constexpr bool kIsPlain =
      !kIsHalf<From> && !kIsHalf<To> && (std::is_integral_v<From> || std::is_floating_point_v<To>);
  map_points<kIsPlain ? Calls::InStrips : Calls::OneByOne, Stored<From>>(
      instruction, tile, [](Stored<From> value) { return stored(convert<To>(value)); });
}

template <ScalarOp kFunction, class T>
void reduce_points(const Instruction& instruction, const Tile& tile) {
  const bool along_columns = instruction.out.column_stride == 0;
  const int64_t results = tile.counts[along_columns ? kByRow : kByColumn];
  const int64_t length = tile.counts[along_columns ? kByColumn : kByRow];
  const StridedTile& in = instruction.in[0];
  T* out = tile.row<T>(instruction.out, 0);
  for (int64_t result = 0; result < results; ++result) {
    const auto item = [&](int64_t i) {
      return along_columns ? tile.at<T>(in, result, i) : tile.at<T>(in, i, result);
    };
    T total = item(0);
    for (int64_t i = 1; i < length; ++i) total = combine<kFunction>(total, item(i));
    out[result] = tile.continues ? combine<kFunction>(out[result], total) : total;
  }
}

void check_points(const Instruction& instruction, const Tile& tile) {
  map_points<Calls::OneByOne, int64_t, int64_t>(
      instruction, tile, [&](int64_t index, int64_t size) -> int64_t {
        if (index >= -size && index < size) return index < 0 ? index + size : index;
        record(tile, {Fault::Kind::BadIndex, instruction.node, index, size});
        return 0;
      });
}

}  // namespace

Operation apply(ScalarOp function, DataType type) {
  // Unsigned words differ from signed ones only where `match_logical_shift` or `match_unsigned_division`
  // finds them.
  if (type == DataType::UInt64 && divides(function))
    return function == ScalarOp::Div ? divide_unsigned<false> : divide_unsigned<true>;
  if (type == DataType::UInt32) return shift_right_unsigned<uint32_t>;
  if (type == DataType::UInt64) return shift_right_unsigned<uint64_t>;
  if (type == DataType::Int8) return apply_to<int8_t>(function);
  if (type == DataType::UInt8) return apply_to<uint8_t>(function);
  if (type == DataType::Int16) return apply_to<int16_t>(function);
  if (type == DataType::UInt16) return apply_to<uint16_t>(function);
  return for_arithmetic_type(type, [&]<class T>(T) { return apply_to<T>(function); });
}

Operation cast(DataType from, DataType to) {
  // Unsigned words come only from `match_unsigned_widening` and `match_float_to_unsigned`.
  if (from == DataType::UInt32) return cast_points<uint32_t, float>;
  const bool is_single = from == DataType::Float32;
  if (to == DataType::UInt32) return is_single ? cast_points<float, uint32_t> : cast_points<double, uint32_t>;
  if (to == DataType::UInt64) return is_single ? cast_points<float, uint64_t> : cast_points<double, uint64_t>;
  const auto from_type = [&]<class From>(From) {
    return for_arithmetic_type(to, []<class To>(To) -> Operation { return cast_points<From, To>; });
  };
  const auto to_type = [&]<class To>(To) {
    return for_arithmetic_type(from, []<class From>(From) -> Operation { return cast_points<From, To>; });
  };
  if (const Operation widen = for_storage_type(from, from_type)) return widen;
  if (const Operation narrow = for_storage_type(to, to_type)) return narrow;
  return for_arithmetic_type(from, from_type);
}

Operation reduce(ScalarOp function, DataType type) {
  return for_arithmetic_type(type, [&]<class T>(T) -> Operation {
    using enum ScalarOp;
    if (function == Add) return reduce_points<Add, T>;
    if (function == Mul) return reduce_points<Mul, T>;
    return function == Min ? reduce_points<Min, T> : reduce_points<Max, T>;
  });
}

Operation check_index() { return check_points; }

}  // namespace tickgraph::cpu::scalar
