#include <tickgraph/graph/ops/layers/quantized_conv.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/graph/ops/strided.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::op {
namespace {

/// The operands of the Conv that gives the same sums.
std::vector<Operand> as_conv_operands(Operands inputs) {
  return {{DataType::Int32, inputs[0].shape}, {DataType::Int32, inputs[1].shape}};
}

void expect_one_or_each(Operands inputs, size_t index, DataType type, const Dim& count,
                        std::string_view role) {
  if (!has(inputs, index)) return;
  expect_type(inputs[index], type, role);
  const Dim given = product(inputs[index].shape);
  if (given != 1 && given != count)
    fail(ErrorCode::RunFailed, "expected ", role, " to have 1 or ", count, " elements, got ", inputs[index]);
}

/// An input as Float64, in which sums of its products are exact, less the zero points along its first axis.
Tensor less_zero_points(const Evaluation& call, size_t index, size_t zero_index) {
  const Tensor& steps = call.input(index);
  Tensor result = converted(steps, DataType::Float64);
  if (!call.has(zero_index) || result.elements() == 0) return result;
  const std::vector<double> zeros = to_reals(call.input(zero_index));
  const int64_t run = result.elements() / std::ssize(zeros);
  for (int64_t i = 0; i < result.elements(); ++i) result.data<double>()[i] -= zeros[i / run];
  return result;
}

}  // namespace

std::vector<WindowAxis> QuantizedConv::axes(Operands inputs) const {
  return conv.axes(as_conv_operands(inputs));
}

TensorTypes QuantizedConv::infer(Operands inputs, size_t /*outputs*/) const {
  for (const Operand& operand : inputs.first(2)) {
    if (operand.type != DataType::Int8) expect_type(operand, DataType::UInt8, "an operand that is not int8");
  }
  const Dims shape = conv.infer(as_conv_operands(inputs), 1).front().shape;
  if (has(inputs, kXZero)) {
    expect_type(inputs[kXZero], inputs[kX].type, "the input's zero point");
    expect_one_element(inputs[kXZero], "the input's zero point");
  }
  expect_one_or_each(inputs, kWeightZero, inputs[kWeights].type, shape[1], "the weights' zero point");
  expect_one_or_each(inputs, kScale, DataType::Float32, shape[1], "the scale");
  if (has(inputs, kBias)) {
    expect_type(inputs[kBias], DataType::Int32, "the bias");
    expect_shape(inputs[kBias], {shape[1]}, "the bias");
  }
  return {{output_type(inputs, 0), shape}};
}

void QuantizedConv::evaluate(Evaluation& call) const {
  const Tensor& out = call.output();
  if (out.elements() == 0) return;
  std::vector<Value> inputs{less_zero_points(call, kX, kXZero),
                            less_zero_points(call, kWeights, kWeightZero)};
  if (call.has(kBias)) inputs.emplace_back(converted(call.input(kBias), DataType::Float64));
  Value sums = Tensor::allocate(DataType::Float64, out.shape());
  Evaluation exact{inputs, {&sums, 1}};
  conv.evaluate(exact);
  if (!call.has(kScale)) return write_integers(out, to_integers(sums.tensor()));

  const std::span<const float> scales = call.input(kScale).span<const float>();
  const int64_t pixels = AroundAxis(out.shape(), 1).inner;
  for (int64_t i = 0; i < out.elements(); ++i)
    out.data<float>()[i] =
        static_cast<float>(sums.tensor().data<double>()[i]) * scales[i / pixels % scales.size()];
}

}  // namespace tickgraph::op
