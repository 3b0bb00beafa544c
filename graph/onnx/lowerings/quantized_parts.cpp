#include <tickgraph/graph/onnx/lowerings/quantized_parts.h>
#include <tickgraph/graph/ops/math/matmul.h>

namespace tickgraph::onnx_import {

Term real(Term x) { return cast(x, DataType::Float32); }
Term rounded(Term x) { return elementwise(ScalarOp::Round, x); }
Term centered(Term x, Term zero) { return zero ? real(x) - real(zero) : real(x); }

Term to_steps(Term scaled, Term zero) { return cast_like(rounded(scaled) + real(zero), zero); }

Terms quantize_to_range(Term x) {
  const Term low = minimum(emit(op::Reduce{op::ReduceKind::Min}, {x}), 0);
  const Term high = maximum(emit(op::Reduce{op::ReduceKind::Max}, {x}), 0);
  const Term scale = select(equal(high, low), 1, (high - low) / 255);
  const Term zero = cast(rounded(-low / scale), DataType::UInt8);
  return {to_steps(x / scale, zero), scale, zero};
}

Term per_row(Term scale) {
  const Term is_vector = maximum(minimum(rank(scale), 2 - rank(scale)), 0);
  return reshape(scale, {shape(scale), expand(Ints{1}.beside(scale), is_vector)});
}

Term scaled_matmul(const Terms& operands, Term factor) {
  return real(emit(op::QuantizedMatMul{}, operands)) * factor;
}

}  // namespace tickgraph::onnx_import
