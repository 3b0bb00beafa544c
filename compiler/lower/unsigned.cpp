#include <tickgraph/compiler/lower/unsigned.h>

namespace tickgraph {
namespace {

int64_t sign_position(DataType type) { return type == DataType::Int32 ? 31 : 63; }
int64_t largest_signed(DataType type) { return type == DataType::Int32 ? INT32_MAX : INT64_MAX; }

ExprId signed_word(KernelBuilder& kernel, DataType type, int64_t value) {
  return type == DataType::Int64 ? kernel.size(value) : kernel.constant(type, static_cast<double>(value));
}

/// The kernel's own shift brings in copies of the sign, which a mask then clears.
ExprId shift_in_zeros(KernelBuilder& kernel, ExprId x, ExprId count) {
  using enum ScalarOp;
  const DataType type = kernel.type_of(x);
  const auto word = [&](int64_t value) { return signed_word(kernel, type, value); };
  const ExprId top = kernel.apply(ShiftLeft, word(1), kernel.apply(Sub, word(sign_position(type)), count));
  const ExprId mask = kernel.apply(Or, top, kernel.apply(ShiftRight, word(largest_signed(type)), count));
  return kernel.apply(And, kernel.apply(ShiftRight, x, count), mask);
}

/// With the highest bit flipped, signed order is unsigned order.
ExprId flip_sign(KernelBuilder& kernel, ExprId x) {
  const DataType type = kernel.type_of(x);
  return kernel.apply(ScalarOp::Xor, x, signed_word(kernel, type, ~largest_signed(type)));
}

/// Half the dividend fits a signed word, and twice its quotient is short by at most 1.
ExprId divide_unsigned(KernelBuilder& kernel, ScalarOp function, ExprId a, ExprId b) {
  using enum ScalarOp;
  const ExprId zero = kernel.size(0);
  const ExprId half = kernel.apply(Div, shift_in_zeros(kernel, a, kernel.size(1)), b);
  const ExprId quotient =
      kernel.apply(Select, kernel.apply(Less, b, zero), zero, kernel.apply(Add, half, half));
  const ExprId rest = kernel.apply(Sub, a, kernel.apply(Mul, quotient, b));
  const ExprId bound = flip_sign(kernel, b);
  const ExprId is_short = kernel.apply(LessEqual, bound, flip_sign(kernel, rest));
  if (function == Div)
    return kernel.apply(Select, is_short, kernel.apply(Add, quotient, kernel.size(1)), quotient);
  return kernel.apply(Select, is_short, kernel.apply(Sub, rest, b), rest);
}

}  // namespace

bool has_unsigned_form(ScalarOp function, DataType type) {
  return function != ScalarOp::Pow && (type == DataType::UInt64 || !divides(function));
}

ExprId apply_unsigned(KernelBuilder& kernel, ScalarOp function, const std::array<ExprId, 3>& args) {
  using enum ScalarOp;
  const ExprId a = args[0];
  const ExprId b = args[1];
  const DataType type = kernel.type_of(a);
  const auto on_flipped = [&] {
    const ExprId first = flip_sign(kernel, a);
    return kernel.apply(function, first, flip_sign(kernel, b));
  };
  switch (function) {
    case Abs: return a;
    case Sign: return kernel.cast(kernel.cast(a, DataType::Bool), type);
    case Less:
    case LessEqual: return on_flipped();
    case Min:
    case Max: return flip_sign(kernel, on_flipped());
    case ShiftRight: return shift_in_zeros(kernel, a, b);
    case Div:
    case Mod:
    case Rem: return divide_unsigned(kernel, function, a, b);
    default: return kernel.apply(function, a, b, args[2]);
  }
}

ExprId unsigned_to_float(KernelBuilder& kernel, ExprId bits, DataType type) {
  using enum ScalarOp;
  const ExprId one = kernel.size(1);
  const ExprId is_large = kernel.apply(Less, bits, kernel.size(0));
  // Half of a large number fits. It keeps the lowest bit, which decides whether the rest is a tie.
  const ExprId shifted = shift_in_zeros(kernel, bits, one);
  const ExprId half = kernel.apply(Or, shifted, kernel.apply(And, bits, one));
  const ExprId real = kernel.cast(kernel.apply(Select, is_large, half, bits), type);
  return kernel.apply(Select, is_large, kernel.apply(Add, real, real), real);
}

ExprId float_to_unsigned(KernelBuilder& kernel, ExprId real, DataType type) {
  using enum ScalarOp;
  const DataType word = type == DataType::UInt32 ? DataType::Int32 : DataType::Int64;
  const int64_t sign = ~largest_signed(word);
  const ExprId half = kernel.constant(kernel.type_of(real), -static_cast<double>(sign));
  const ExprId zero = kernel.constant(kernel.type_of(real), 0);
  const ExprId small = kernel.cast(kernel.apply(Max, real, zero), word);
  const ExprId excess = kernel.cast(kernel.apply(Sub, real, half), word);
  const ExprId large = kernel.apply(Xor, excess, signed_word(kernel, word, sign));
  return kernel.apply(Select, kernel.apply(LessEqual, half, real), large, small);
}

}  // namespace tickgraph
