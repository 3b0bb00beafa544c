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

}  // namespace

bool has_unsigned_form(ScalarOp function) { return !divides(function) && function != ScalarOp::Pow; }

ExprId apply_unsigned(KernelBuilder& kernel, ScalarOp function, const std::array<ExprId, 3>& args) {
  using enum ScalarOp;
  const ExprId a = args[0];
  const ExprId b = args[1];
  const DataType type = kernel.type_of(a);
  // With the highest bit flipped, signed order is unsigned order.
  const auto flipped = [&](ExprId x) {
    return kernel.apply(Xor, x, signed_word(kernel, type, ~largest_signed(type)));
  };
  const auto on_flipped = [&] {
    const ExprId first = flipped(a);
    return kernel.apply(function, first, flipped(b));
  };
  switch (function) {
    case Abs: return a;
    case Sign: return kernel.cast(kernel.cast(a, DataType::Bool), type);
    case Less:
    case LessEqual: return on_flipped();
    case Min:
    case Max: return flipped(on_flipped());
    case ShiftRight: return shift_in_zeros(kernel, a, b);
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

}  // namespace tickgraph
