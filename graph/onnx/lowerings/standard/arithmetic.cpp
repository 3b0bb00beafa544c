#include <cmath>
#include <numbers>

#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/ops/math/bit_cast.h>
#include <tickgraph/graph/ops/math/elementwise.h>

namespace tickgraph::onnx_import {
namespace {

template <ScalarOp function>
Term unary(const Call& call) {
  return elementwise(function, call.input(0));
}

/// Before opset 7, an attribute said where the second input lines up with the first.
Term second_operand(const Call& call) {
  const bool has_axis = call.has("axis");
  if (!call.flag("broadcast") || !has_axis) return call.input(1);
  return aligned(call.input(1), call.input(0), call.integer("axis"));
}

template <ScalarOp function>
Term binary(const Call& call) {
  return elementwise(function, call.input(0), second_operand(call));
}

template <ScalarOp function>
Term swapped(const Call& call) {
  return elementwise(function, second_operand(call), call.input(0));
}

template <ScalarOp function>
Term variadic(const Call& call) {
  Term result = call.input(0);
  for (size_t i = 1; i < call.inputs().size(); ++i) result = elementwise(function, result, call.input(i));
  return result;
}

Term mean(const Call& call) {
  return variadic<ScalarOp::Add>(call) / static_cast<double>(call.inputs().size());
}
Term reciprocal(const Call& call) { return 1 / call.input(0); }
Term where(const Call& call) { return select(call.input(0), call.input(1), call.input(2)); }
Term modulo(const Call& call) {
  return call.flag("fmod") ? binary<ScalarOp::Rem>(call) : binary<ScalarOp::Mod>(call);
}

Term shift(const Call& call) {
  const bool left = call.choice("direction", {"LEFT", "RIGHT"}) == 0;
  return left ? binary<ScalarOp::ShiftLeft>(call) : binary<ScalarOp::ShiftRight>(call);
}

/// The exponent may have another type than the base.
Term power(const Call& call) {
  const Term base = call.input(0);
  const Term exponent = second_operand(call);
  const DataType base_type = call.type(base);
  const DataType exponent_type = call.type(exponent);
  if (base_type != DataType::Undefined && base_type == exponent_type)
    return elementwise(ScalarOp::Pow, base, exponent);
  if (is_integer(base_type) && is_float(exponent_type)) {
    const Term exact =
        elementwise(ScalarOp::Pow, cast(base, DataType::Float64), cast(exponent, DataType::Float64));
    return cast(exact, base_type);
  }
  return elementwise(ScalarOp::Pow, base, cast_like(exponent, base));
}

Term is_infinite(const Call& call) {
  const Term x = call.input(0);
  Term result = elementwise(ScalarOp::IsInf, x);
  if (!call.flag("detect_negative", true)) result = result & less(0, x);
  if (!call.flag("detect_positive", true)) result = result & less(x, 0);
  return result;
}

Term clip(const Call& call) {
  Term x = call.input(0);
  if (call.has("min")) x = maximum(x, call.real("min", 0));
  if (call.optional(1)) x = maximum(x, call.input(1));
  if (call.has("max")) x = minimum(x, call.real("max", 0));
  if (call.optional(2)) x = minimum(x, call.input(2));
  return x;
}

/// Float8E8M0 holds only powers of two, and ONNX says in which direction to find one.
Term to_power_of_two(const Call& call, Term x) {
  const Term value = maximum(abs(cast(x, DataType::Float64)), 0x1p-127);
  const Term nearest =
      elementwise(ScalarOp::Pow, 2, elementwise(ScalarOp::Round, log(value) / std::numbers::ln2));
  const Term below = select(less(value, nearest), nearest / 2, nearest);
  switch (call.choice("round_mode", {"up", "down", "nearest"})) {
    case 0: return select(less(below, value), below * 2, below);
    case 1: return below;
    default: return select(less(value, below * 1.5), below, below * 2);
  }
}

Term convert(const Call& call, DataType to, Term like) {
  if (to != DataType::Float8E8M0) call.ignore({"round_mode"});
  Term x = to == DataType::Float8E8M0 ? to_power_of_two(call, call.input(0)) : call.input(0);
  // ONNX has floats wrap into the integers that are narrower than a byte.
  if (is_integer(to) && type_info(to).bits < 8) x = cast(x, DataType::Int32);
  return emit(op::Cast{like ? DataType::Undefined : to, call.flag("saturate", true)}, {x, like});
}

Term cast_to(const Call& call) {
  if (call.integer("to") == 0) fail(ErrorCode::InvalidModel, "attribute 'to' names no type");
  return convert(call, call.data_type("to"), {});
}
Term cast_to_like(const Call& call) { return convert(call, call.type(call.input(1)), call.input(1)); }

using enum ScalarOp;
Term bit_cast(const Call& call) { return emit(op::BitCast{call.data_type("to")}, call.inputs()); }

constexpr ImportRule kArithmeticLowerings[] = {
    {"Abs", unary<Abs>},
    {"Acos", unary<Acos>},
    {"Acosh", unary<Acosh>},
    {"Add", binary<Add>},
    {"And", binary<And>},
    {"Asin", unary<Asin>},
    {"Asinh", unary<Asinh>},
    {"Atan", unary<Atan>},
    {"Atanh", unary<Atanh>},
    {"BitCast", bit_cast},
    {"BitShift", shift},
    {"BitwiseAnd", binary<And>},
    {"BitwiseNot", unary<Not>},
    {"BitwiseOr", binary<Or>},
    {"BitwiseXor", binary<Xor>},
    {"Cast", cast_to},
    {"CastLike", cast_to_like},
    {"Ceil", unary<Ceil>},
    {"Clip", clip},
    {"Cos", unary<Cos>},
    {"Cosh", unary<Cosh>},
    {"Div", binary<Div>},
    {"Equal", binary<Equal>},
    {"Erf", unary<Erf>},
    {"Exp", unary<Exp>},
    {"Expm1", unary<Expm1>},
    {"Floor", unary<Floor>},
    {"Greater", swapped<Less>},
    {"GreaterOrEqual", swapped<LessEqual>},
    {"IsInf", is_infinite},
    {"IsNaN", unary<IsNan>},
    {"Less", binary<Less>},
    {"LessOrEqual", binary<LessEqual>},
    {"Log1p", unary<Log1p>},
    {"Max", variadic<Max>},
    {"Mean", mean},
    {"Min", variadic<Min>},
    {"Mod", modulo},
    {"Mul", binary<Mul>},
    {"Neg", unary<Neg>},
    {"Not", unary<Not>},
    {"Or", binary<Or>},
    {"Pow", power},
    {"Reciprocal", reciprocal},
    {"Round", unary<Round>},
    {"Sigmoid", unary<Sigmoid>},
    {"Sign", unary<Sign>},
    {"Sin", unary<Sin>},
    {"Sinh", unary<Sinh>},
    {"Softplus", unary<Softplus>},
    {"Sqrt", unary<Sqrt>},
    {"Sub", binary<Sub>},
    {"Sum", variadic<Add>},
    {"Tan", unary<Tan>},
    {"Tanh", unary<Tanh>},
    {"Where", where},
    {"Xor", binary<Xor>},
};

}  // namespace

ImportRules arithmetic_lowerings() { return kArithmeticLowerings; }

}  // namespace tickgraph::onnx_import
