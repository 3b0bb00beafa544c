#include <tickgraph/graph/ops/math/bit_cast.h>

namespace tickgraph::op {
namespace {

int width(DataType type) { return type == DataType::Bool ? 8 : type_info(type).bits; }

}  // namespace

void BitCast::fields(FieldVisitor& visit) { visit("to", to); }

TensorTypes BitCast::infer(Operands inputs, size_t /*outputs*/) const {
  if (inputs[0].type == DataType::String || to == DataType::String || width(inputs[0].type) != width(to)) {
    fail(ErrorCode::RunFailed, "the bits of ", inputs[0], " cannot be read as ", to);
  }
  return {{to, inputs[0].shape}};
}

void BitCast::evaluate(Evaluation& call) const {
  const Tensor& y = call.output();
  std::copy_n(call.input(0).data(), y.bytes(), y.data());
  if (to != DataType::Bool) return;
  for (uint8_t& byte : y.span<uint8_t>()) byte = byte != 0 ? 1 : 0;
}

}  // namespace tickgraph::op
