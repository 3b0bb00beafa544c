#include <numeric>
#include <utility>

#include <tickgraph/compiler/lower/lowering.h>
#include <tickgraph/compiler/lower/unsigned.h>
#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/math/reduction.h>
#include <tickgraph/graph/ops/shape_rules.h>

namespace tickgraph {
namespace {

/// The result lies in memory as its largest computed operand does, so that a layout lasts through a chain.
View elementwise_result(const LoweringContext& node) {
  const View& largest = *std::ranges::max_element(node.inputs, {}, [&](const View& view) {
    int64_t moving = 1;
    for (size_t axis = 0; axis < view.rank(); ++axis)
      moving *= view.strides[axis].same(0) ? 1 : view.shape[axis].hint();
    return std::pair(moving, !node.emit.is_constant(view));
  });
  return node.emit.temporary_like(node.type(), node.shape(), broadcast(largest, node.shape()));
}

ExprId power(KernelBuilder& kernel, ExprId base, ExprId exponent) {
  const Expr& known = kernel[exponent];
  const double value = known.kind != ExprKind::Constant ? 0
                       : is_float(known.type)           ? known.real
                                                        : static_cast<double>(known.integer);
  if (value != 2 && value != 3) return kernel.apply(ScalarOp::Pow, base, exponent);
  const ExprId square = kernel.apply(ScalarOp::Mul, base, base);
  return value == 2 ? square : kernel.apply(ScalarOp::Mul, square, base);
}

Views lower_elementwise(const LoweringContext& node) {
  const ScalarOp function = node.attributes<op::Elementwise>().function;
  const DataType type = node.operands.back().type;
  const bool on_bits = is_unsigned_word(type) && has_unsigned_form(function, type);
  if (!on_bits && !node.is_arithmetic()) return {};
  const View result = elementwise_result(node);
  KernelBuilder kernel(node.emit, result.shape);
  std::array<ExprId, 3> args{kNone, kNone, kNone};
  for (size_t i = 0; i < node.inputs.size(); ++i)
    args.at(i) = on_bits ? kernel.load_bits(node.inputs[i]) : kernel.load(node.inputs[i]);
  kernel.store(result, on_bits                     ? apply_unsigned(kernel, function, args)
                       : function == ScalarOp::Pow ? power(kernel, args[0], args[1])
                                                   : kernel.apply(function, args[0], args[1], args[2]));
  kernel.emit();
  return {result};
}

/// A Cast from UInt64, or to it or UInt32. Integers wrap, so between them it is an Int64 like any other.
Views lower_unsigned_cast(const LoweringContext& node) {
  const View& x = node.inputs[0];
  const bool is_from_unsigned = node.operands[0].type == DataType::UInt64;
  const DataType other = is_from_unsigned ? node.type() : node.operands[0].type;
  if (arithmetic_type(other) == DataType::Undefined) return {};
  const View result = node.emit.temporary_like(node.type(), x.shape, x);
  KernelBuilder kernel(node.emit, result.shape);
  const ExprId value = is_from_unsigned ? kernel.load_bits(x) : kernel.load(x);
  const DataType real = other == DataType::Float32 ? other : DataType::Float64;
  kernel.store(result, !is_float(other)   ? value
                       : is_from_unsigned ? unsigned_to_float(kernel, value, real)
                                          : float_to_unsigned(kernel, value, node.type()));
  kernel.emit();
  return {result};
}

Views lower_cast(const LoweringContext& node) {
  const DataType from = node.operands[0].type;
  if (is_float(from) && is_unsigned_word(node.type())) return lower_unsigned_cast(node);
  if (node.ends_model && from != node.type() && node.is_arithmetic())
    return {emit_cast_kernel(node.emit, node.input(0), node.type())};
  if (from == node.type() || node.is_arithmetic()) return {emit_cast(node.emit, node.input(0), node.type())};
  return from == DataType::UInt64 || node.type() == DataType::UInt64 ? lower_unsigned_cast(node) : Views{};
}

/// An element that is false is an index out of range. The session words that failure as the node does.
Views lower_assert(const LoweringContext& node) {
  if (!node.is_arithmetic()) return {};
  KernelBuilder kernel(node.emit, node.input(0).shape);
  const ExprId is_false =
      kernel.apply(ScalarOp::Not, kernel.cast(kernel.load(node.input(0)), DataType::Bool));
  kernel.check(kernel.cast(is_false, DataType::Int64), 1);
  kernel.emit();
  return {node.emit.constant(Tensor::scalar(true))};
}

Views lower_range(const LoweringContext& node) {
  if (!node.is_arithmetic()) return {};
  const View result = node.emit.temporary(node.type(), node.shape());
  KernelBuilder kernel(node.emit, result.shape);
  if (is_integer(node.type())) {
    const Affine at{node.operands[0].dims().front(), node.operands[2].dims()};
    kernel.store(result, kernel.index(at));
    // As indices, these name each position at most once.
    if (at.offset.is_constant() && at.offset >= 0 && at.strides.front().same(1))
      node.emit.define(result, node.op, {});
  } else {
    const DataType type = arithmetic_type(node.type());
    const ExprId steps = kernel.apply(ScalarOp::Mul, kernel.cast(kernel.coordinate(0), type),
                                      kernel.constant(type, node.operands[2].reals().front()));
    kernel.store(result,
                 kernel.apply(ScalarOp::Add, steps, kernel.constant(type, node.operands[0].reals().front())));
  }
  kernel.emit();
  return {result};
}

/// A kernel whose rows run along some axes of the node's first input.
class RowKernel : public KernelBuilder {
 public:
  RowKernel(const LoweringContext& node, const std::vector<size_t>& axes)
      : KernelBuilder(node.emit, node.inputs[0].shape, axes), node_(node), row_shape_(node.inputs[0].shape) {
    for (const size_t axis : axes) row_length_ *= std::exchange(row_shape_[axis], 1);
    element = load(node.inputs[0]);
    if (type_of(element) == DataType::Bool) element = cast(element, DataType::Int32);
  }

  ExprId mean(ExprId value) {
    // An integer sum is widened, so that it does not wrap before the division.
    if (!is_float(type_of(value))) value = cast(value, DataType::Int64);
    return apply(ScalarOp::Div, reduce(ScalarOp::Add, value), cast(size(row_length_), type_of(value)));
  }
  Views give_per_row(ExprId value) { return give(value, row_shape_); }
  Views give_per_element(ExprId value) { return give(value, node_.shape()); }

  ExprId element = kNone;
  /// The result of a row with no points, if a count may make one.
  View if_empty;

 private:
  Views give(ExprId value, const Dims& shape) {
    const View result = node_.emit.temporary_like(node_.type(), shape, node_.inputs[0]);
    if (if_empty) {
      // The kernel does nothing when a count is 0, so this is then what stands.
      node_.emit.mark_rewritten(result.buffer);
      node_.emit.copy(if_empty, result);
    }
    store(result, value);
    emit();
    return {node_.emit.reshape(result, node_.shape())};
  }

  const LoweringContext& node_;
  Dims row_shape_;
  Dim row_length_ = 1;
};

Views lower_reduce(const LoweringContext& node) {
  if (!node.is_arithmetic()) return {};
  const auto& reduce = node.attributes<op::Reduce>();
  const std::vector<size_t> axes = reduce.axes(node.operands);
  RowKernel kernel(node, axes);
  if (std::ranges::any_of(axes, [&](size_t axis) { return node.inputs[0].shape[axis].is_counted(); })) {
    Value nothing = Tensor::allocate(node.type(), {0});
    Value result;
    Evaluation call{{&nothing, 1}, {&result, 1}};
    Op(op::Reduce{reduce.kind}).run(call);
    kernel.if_empty = node.emit.constant(result.tensor());
  }
  switch (reduce.kind) {
    case op::ReduceKind::Sum: return kernel.give_per_row(kernel.reduce(ScalarOp::Add, kernel.element));
    case op::ReduceKind::Mean: return kernel.give_per_row(kernel.mean(kernel.element));
    case op::ReduceKind::Prod: return kernel.give_per_row(kernel.reduce(ScalarOp::Mul, kernel.element));
    case op::ReduceKind::Max: return kernel.give_per_row(kernel.reduce(ScalarOp::Max, kernel.element));
    case op::ReduceKind::Min: return kernel.give_per_row(kernel.reduce(ScalarOp::Min, kernel.element));
  }
  return {};
}

Views lower_arg_reduce(const LoweringContext& node) {
  if (!node.is_arithmetic()) return {};
  const auto& arg = node.attributes<op::ArgReduce>();
  const size_t axis = resolve_axis(arg.axis, node.inputs[0].rank());
  const Dim& length = node.inputs[0].shape[axis];
  RowKernel kernel(node, {axis});
  const ExprId x = kernel.element;
  const ExprId extreme = kernel.reduce(arg.largest ? ScalarOp::Max : ScalarOp::Min, x);
  const DataType type = length < INT32_MAX ? DataType::Int32 : DataType::Int64;
  const ExprId position = kernel.cast(kernel.coordinate(axis), type);
  ExprId otherwise = arg.last                  ? kernel.constant(type, -1)
                     : type == DataType::Int32 ? kernel.constant(type, INT32_MAX)
                                               : kernel.size(length);
  // A NaN is the extreme, though it equals nothing.
  if (is_float(kernel.type_of(x)))
    otherwise = kernel.apply(ScalarOp::Select, kernel.apply(ScalarOp::Equal, x, x), otherwise, position);
  const ExprId candidate =
      kernel.apply(ScalarOp::Select, kernel.apply(ScalarOp::Equal, x, extreme), position, otherwise);
  return kernel.give_per_row(kernel.reduce(arg.last ? ScalarOp::Max : ScalarOp::Min, candidate));
}

/// Of a row's weights, which are at most 1. Those that are 1 are counted apart, so that the result keeps the
/// digits of the small ones.
ExprId log_of_sum(RowKernel& kernel, ExprId weight) {
  const DataType type = kernel.type_of(weight);
  const ExprId peak = kernel.apply(ScalarOp::Floor, weight);
  const ExprId rest = kernel.reduce(ScalarOp::Add, kernel.apply(ScalarOp::Sub, weight, peak));
  const ExprId peaks = kernel.reduce(ScalarOp::Add, peak);
  const ExprId ties = kernel.apply(ScalarOp::Sub, peaks, kernel.constant(type, 1));
  return kernel.apply(ScalarOp::Log1p, kernel.apply(ScalarOp::Add, ties, rest));
}

Views lower_softmax(const LoweringContext& node) {
  if (!node.is_arithmetic()) return {};
  const auto& softmax = node.attributes<op::Softmax>();
  RowKernel kernel(node, {resolve_axis(softmax.axis, node.shape().size())});
  const ExprId shifted =
      kernel.apply(ScalarOp::Sub, kernel.element, kernel.reduce(ScalarOp::Max, kernel.element));
  const ExprId weight = kernel.apply(ScalarOp::Exp, shifted);
  if (softmax.log)
    return kernel.give_per_element(kernel.apply(ScalarOp::Sub, shifted, log_of_sum(kernel, weight)));
  const ExprId total = kernel.reduce(ScalarOp::Add, weight);
  const ExprId share = kernel.apply(ScalarOp::Div, kernel.constant(kernel.type_of(total), 1), total);
  return kernel.give_per_element(kernel.apply(ScalarOp::Mul, weight, share));
}

Views lower_normalize(const LoweringContext& node) {
  if (!node.is_arithmetic()) return {};
  const auto& normalize = node.attributes<op::Normalize>();
  const size_t first = resolve_axis(normalize.axis, node.shape().size());
  std::vector<size_t> axes(node.shape().size() - first);
  std::iota(axes.begin(), axes.end(), first);
  RowKernel kernel(node, axes);
  ExprId x = kernel.element;
  const DataType type = kernel.type_of(x);
  if (normalize.center) x = kernel.apply(ScalarOp::Sub, x, kernel.mean(x));
  ExprId variance = kernel.mean(kernel.apply(ScalarOp::Mul, x, x));
  if (normalize.center) {
    // A large mean is rounded to steps that may be as large as the deviations, whose own mean makes up for
    // it.
    const ExprId rest = kernel.mean(x);
    x = kernel.apply(ScalarOp::Sub, x, rest);
    variance = kernel.apply(ScalarOp::Sub, variance, kernel.apply(ScalarOp::Mul, rest, rest));
    variance = kernel.apply(ScalarOp::Max, variance, kernel.constant(type, 0));
  }
  variance = kernel.apply(ScalarOp::Add, variance, kernel.constant(type, normalize.epsilon));
  const ExprId scale =
      kernel.apply(ScalarOp::Div, kernel.constant(type, 1), kernel.apply(ScalarOp::Sqrt, variance));
  return kernel.give_per_element(kernel.apply(ScalarOp::Mul, x, scale));
}

}  // namespace

LoweringRules arithmetic_rules() {
  static constexpr auto kRules = std::to_array<LoweringRules::value_type>({
      {op::Elementwise::kTraits.name, lower_elementwise},
      {op::Cast::kTraits.name, lower_cast},
      {op::Assert::kTraits.name, lower_assert},
      {op::Range::kTraits.name, lower_range},
      {op::Reduce::kTraits.name, lower_reduce},
      {op::ArgReduce::kTraits.name, lower_arg_reduce},
      {op::Softmax::kTraits.name, lower_softmax},
      {op::Normalize::kTraits.name, lower_normalize},
  });
  return kRules;
}

}  // namespace tickgraph
