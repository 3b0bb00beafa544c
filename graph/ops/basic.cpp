#include <cmath>

#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::op {
namespace {

Dim integer_range_length(Operands inputs) {
  const int64_t step = inputs[2].integers()[0];
  if (step == 0) fail(ErrorCode::RunFailed, "the step of a range must not be 0");
  const Dim start = inputs[0].dims()[0];
  const Dim limit = inputs[1].dims()[0];
  if (step > 0 ? limit < start : limit > start) return 0;
  return ceil_div(limit - start, step);
}

Dim real_range_length(Operands inputs) {
  const double start = inputs[0].reals()[0];
  const double limit = inputs[1].reals()[0];
  const double step = inputs[2].reals()[0];
  const double length = std::ceil((limit - start) / step);
  if (step == 0 || !(length <= static_cast<double>(kMaxElements))) {
    fail(ErrorCode::RunFailed, "there is no range from ", start, " to ", limit, " in steps of ", step);
  }
  return static_cast<int64_t>(std::max(length, 0.0));
}

}  // namespace

void Constant::fields(FieldVisitor& visit) { visit("value", value); }

void Constant::validate() const {
  if (!value.defined()) fail(ErrorCode::InvalidModel, "a constant has no value");
}

TensorTypes Constant::infer(Operands, size_t) const { return {{value.type(), to_dims(value.shape())}}; }

void Constant::evaluate(Evaluation& call) const {
  copy_elements(value, 0, call.output(), 0, value.elements());
}

void Identity::evaluate(Evaluation& call) const { call.outputs[0] = std::move(call.inputs[0]); }

void ShapeOf::fields(FieldVisitor& visit) {
  visit("start", start);
  visit("end", end);
}

Dims ShapeOf::select(const Dims& shape) const {
  const auto rank = static_cast<int64_t>(shape.size());
  const auto clamped = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  return {shape.begin() + clamped(start), shape.begin() + std::max(clamped(start), clamped(end))};
}

TensorTypes ShapeOf::infer(Operands inputs, size_t) const {
  return {{DataType::Int64, {std::ssize(select(inputs[0].shape))}}};
}

void ShapeOf::evaluate(Evaluation& call) const {
  write_integers(call.output(), hints(select(to_dims(call.input(0).shape()))));
}

TensorTypes Range::infer(Operands inputs, size_t) const {
  const DataType type = inputs[0].type;
  expect_number(inputs[0], "the start");
  for (const Operand& input : inputs) {
    expect_type(input, type, "the limit and step");
    expect_one_element(input, "the start, limit and step");
  }
  return {{type, {is_float(type) ? real_range_length(inputs) : integer_range_length(inputs)}}};
}

void Range::evaluate(Evaluation& call) const {
  const Tensor& out = call.output();
  if (is_float(out.type())) {
    const double start = read_real(call.input(0), 0);
    const double step = read_real(call.input(2), 0);
    for (int64_t i = 0; i < out.elements(); ++i) write_real(out, i, start + static_cast<double>(i) * step);
    return;
  }
  const int64_t start = read_integer(call.input(0), 0);
  const int64_t step = read_integer(call.input(2), 0);
  for (int64_t i = 0; i < out.elements(); ++i) write_integer(out, i, start + i * step);
}

void Assert::fields(FieldVisitor& visit) { visit("message", message); }

std::string Assert::failure_message() const { return message.empty() ? "an assertion failed" : message; }

TensorTypes Assert::infer(Operands inputs, size_t) const {
  if (inputs[0].type != DataType::Bool) expect_number(inputs[0], "the condition");
  return {{DataType::Bool, {}}};
}

void Assert::evaluate(Evaluation& call) const {
  const Tensor condition = converted(call.input(0), DataType::Bool);
  if (std::ranges::count(condition.span<uint8_t>(), 0) != 0) {
    fail(ErrorCode::RunFailed, failure_message());
  }
  write_integer(call.output(), 0, 1);
}

}  // namespace tickgraph::op
