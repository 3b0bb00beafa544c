#include <tickgraph/graph/op.h>
#include <tickgraph/memory/allocator/allocator.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph {

Dims Operand::dims() const {
  if (!is_integer(type)) fail(ErrorCode::RunFailed, "expected integers, got ", *this);
  return symbolic.empty() ? to_dims(to_integers(constant)) : symbolic;
}

std::vector<int64_t> Operand::integers() const {
  std::vector<int64_t> values;
  for (const Dim& dim : dims()) values.push_back(dim.pin());
  return values;
}

std::vector<double> Operand::reals() const {
  if (symbolic.empty()) return to_reals(constant);
  const std::vector<int64_t> values = integers();
  return {values.begin(), values.end()};
}

std::string to_string(const Operand& operand) { return text(operand.type, operand.shape); }

std::vector<Operand> Evaluation::operands() const {
  std::vector<Operand> result(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (has(i))
      result[i] = {.type = input(i).type(), .shape = to_dims(input(i).shape()), .constant = input(i)};
  }
  return result;
}

Tensor Evaluation::allocate(DataType type, const Shape& shape) const {
  return allocator != nullptr ? allocator->tensor(type, shape) : Tensor::allocate(type, shape);
}

void FieldVisitor::operator()(std::string_view name, bool& value) { value = bounded(name, value, 1) != 0; }

void FieldVisitor::operator()(std::string_view name, DataType& value) {
  value = static_cast<DataType>(bounded(name, static_cast<int64_t>(value), UINT8_MAX));
  if (value != DataType::Undefined && type_info(value).type_class == TypeClass::None) {
    fail(ErrorCode::InvalidModel, "attribute '", name, "' is the unknown type ", static_cast<int>(value));
  }
}

int64_t FieldVisitor::bounded(std::string_view name, int64_t value, int64_t last) {
  (*this)(name, value);
  if (value < 0 || value > last) {
    fail(ErrorCode::InvalidModel, "attribute '", name, "' is ", value, ", expected 0 to ", last);
  }
  return value;
}

TensorTypes Op::infer(Operands inputs, size_t outputs) const {
  TensorTypes types = instance_->infer(inputs, outputs);
  if (types.size() < outputs)
    fail(ErrorCode::RunFailed, "it gives ", types.size(), " outputs, not ", outputs);
  types.resize(outputs);
  for (const TensorType& type : types) {
    const DataType promised = output_type(inputs, &type - types.data());
    if (promised != DataType::Undefined && promised != type.type)
      fail(ErrorCode::Internal, name(), " gives ", type.type, ", but its traits say ", promised);
    for (const Dim& size : type.shape) {
      if (size < 0) fail(ErrorCode::RunFailed, "the result would have the shape ", type.shape);
    }
    static_cast<void>(hints(type.shape).elements());
  }
  return types;
}

void Op::run(Evaluation& call) const {
  if (!traits().dynamic) {
    const size_t required = traits().max_inputs == kAnyCount ? call.inputs.size() : traits().min_inputs;
    for (size_t i = 0; i < required; ++i) static_cast<void>(call.input(i));
    const TensorTypes types = infer(call.operands(), call.outputs.size());
    for (size_t i = 0; i < types.size(); ++i)
      call.outputs[i] = call.allocate(types[i].type, hints(types[i].shape));
  }
  evaluate(call);
}

}  // namespace tickgraph
