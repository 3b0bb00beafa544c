#include <algorithm>

#include <tickgraph/compiler/kernel_builder.h>
#include <tickgraph/compiler/lower/traceback.h>
#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph {
namespace {

constexpr int kMostInlinedSteps = 24;

/// The axis of `result` that a step of that many elements moves along, or kNone.
int32_t axis_at_stride(const View& result, int64_t stride) {
  int32_t found = kNone;
  for (int32_t axis = 0; axis < std::ssize(result.shape); ++axis) {
    const int64_t own = result.strides[axis].hint();
    if (result.shape[axis].hint() > 1 && own <= stride &&
        (found == kNone || own > result.strides[found].hint()))
      found = axis;
  }
  return found;
}

}  // namespace

bool Traceback::Source::is_copy() const { return op().is<op::Identity>(); }

bool Traceback::Source::applies(ScalarOp function) const {
  const auto* elementwise = op().as<op::Elementwise>();
  return elementwise != nullptr && elementwise->function == function;
}

View Traceback::Source::seen(const View& aligned_with_result) const {
  const Dims strides = broadcast(aligned_with_result, result().shape).strides;
  View view{aligned_with_result.buffer, aligned_with_result.offset, shape_};
  for (const auto& [axis, scale] : axes_) view.strides.push_back(axis == kNone ? 0 : strides[axis] * scale);
  return view;
}

bool Traceback::Source::is_whole_axis(size_t view_axis, size_t result_axis) const {
  const auto axis = static_cast<int32_t>(result_axis);
  return axes_[view_axis].axis == axis && std::ranges::count(axes_, axis, &AxisSource::axis) == 1 &&
         shape_[view_axis] == result().shape[result_axis];
}

std::optional<Traceback::Source> Traceback::source_of(const View& view, size_t splittable_axes) {
  Source source;
  source.definition_ = emit_.definition_of(view.buffer);
  if (source.definition_ == nullptr || !view.offset.same(source.result().offset)) return std::nullopt;
  const View& result = source.result();
  if (product(result.shape).is_counted()) return std::nullopt;
  source.shape_ = view.shape;
  Dims furthest(result.rank(), 0);
  for (size_t own = 0; own < view.rank(); ++own) {
    const Dim& size = view.shape[own];
    AxisSource& step = source.axes_.emplace_back();
    if (view.strides[own].same(0) || (size.hint() == 1 && size == 1)) continue;
    step.axis = axis_at_stride(result, view.strides[own].hint());
    const std::optional<Dim> scale =
        step.axis == kNone ? std::nullopt : exact_quotient(view.strides[own], result.strides[step.axis]);
    if (!scale) return std::nullopt;
    step.scale = *scale;
    furthest[step.axis] += (size - 1) * *scale;
    if (furthest[step.axis].hint() < result.shape[step.axis].hint()) continue;

    const std::optional<Dim> inner = exact_quotient(result.shape[step.axis], *scale);
    const std::optional<Dim> outer = inner ? exact_quotient(size, *inner) : std::nullopt;
    if (outer && outer->hint() > 1 && own < splittable_axes && !wanted_split_)
      wanted_split_ = {own, *outer, *inner};
    return std::nullopt;
  }
  for (size_t axis = 0; axis < result.rank(); ++axis) {
    if (furthest[axis] >= result.shape[axis]) return std::nullopt;
  }
  return source;
}

std::optional<double> Traceback::number(const View& view) const {
  if (!emit_.is_constant(view) || !is_uniform(view) || !view.offset.is_constant()) return std::nullopt;
  return read_real(emit_.program().buffers[view.buffer].constant, view.offset.hint());
}

std::optional<double> Traceback::factor(const Source& source, size_t operand) const {
  constexpr double kLargest = 1e6;
  const bool divides = operand == 0 && source.applies(ScalarOp::Div);
  const std::optional<double> other =
      divides || source.applies(ScalarOp::Mul) ? number(source.input(1 - operand)) : std::nullopt;
  if (!other || !(*other >= 1 / kLargest && *other <= kLargest)) return std::nullopt;
  return divides ? 1 / *other : *other;
}

ExprId PointFunctionBuilder::inline_view(const View& view) {
  const size_t row_axis = view.rank() - 2;
  const bool is_matrix = !is_uniform({view.buffer, 0, {view.shape[row_axis]}, {view.strides[row_axis]}}) &&
                         !view.strides.back().same(0);
  const std::optional<Traceback::Source> source =
      is_matrix && inlined_ < kMostInlinedSteps ? trace_.source_of(view, row_axis + 1) : std::nullopt;
  const auto computable = [&](const View& input) {
    // No expression has the type UInt32.
    return emit_.type_of(input) != DataType::UInt32 &&
           arithmetic_type(emit_.type_of(input)) != DataType::Undefined;
  };
  if (!source || !std::ranges::all_of(source->definition().inputs, computable)) return load(view);

  const DataType type = emit_.type_of(view);
  const auto* elementwise = source->op().as<op::Elementwise>();
  const bool can_fail = elementwise != nullptr && divides(elementwise->function) && !is_float(type);
  if (can_fail || (elementwise == nullptr && !source->is_copy() && !source->op().is<op::Cast>()))
    return load(view);
  ++inlined_;
  std::array<ExprId, 3> args{kNone, kNone, kNone};
  for (size_t i = 0; i < source->input_count(); ++i) args.at(i) = inline_view(source->input(i));
  const ExprId value =
      elementwise != nullptr ? apply(elementwise->function, args[0], args[1], args[2]) : args[0];
  return cast(cast(value, type), arithmetic_type(type));
}

ExprId PointFunctionBuilder::number(double value) {
  const View scalar = emit_.constant(Tensor::scalar(static_cast<float>(value)));
  return load(broadcast(scalar, function_.operands.front().shape));
}

ExprId PointFunctionBuilder::apply(ScalarOp function, ExprId a, ExprId b, ExprId c) {
  const DataType type = scalar_info(function).gives_bool
                            ? DataType::Bool
                            : function_.exprs[function == ScalarOp::Select ? b : a].type;
  return add({.kind = ExprKind::Apply, .type = type, .function = function, .args = {a, b, c}});
}

PointFunction PointFunctionBuilder::finish(ExprId result) const {
  PointFunction needed;
  std::vector<ExprId> ids(function_.exprs.size(), kNone);
  const auto keep = [&](const auto& self, ExprId id) -> ExprId {
    if (id == kNone) return kNone;
    if (ids[id] != kNone) return ids[id];
    Expr expr = function_.exprs[id];
    for (ExprId& arg : expr.args) arg = self(self, arg);
    if (expr.kind == ExprKind::Load) {
      needed.operands.push_back(function_.operands[expr.buffer]);
      expr.buffer = static_cast<BufferId>(needed.operands.size() - 1);
    }
    needed.exprs.push_back(std::move(expr));
    return ids[id] = static_cast<ExprId>(needed.exprs.size() - 1);
  };
  keep(keep, result);
  return needed;
}

ExprId PointFunctionBuilder::add(const Expr& expr) {
  function_.exprs.push_back(expr);
  return static_cast<ExprId>(function_.exprs.size() - 1);
}

ExprId PointFunctionBuilder::load(const View& view) {
  const DataType type = emit_.type_of(view);
  function_.operands.push_back(view);
  const auto operand = static_cast<BufferId>(function_.operands.size() - 1);
  return cast(add({.kind = ExprKind::Load, .type = type, .buffer = operand}), arithmetic_type(type));
}

ExprId PointFunctionBuilder::cast(ExprId value, DataType type) {
  if (function_.exprs[value].type == type) return value;
  return add({.kind = ExprKind::Cast, .type = type, .args = {value, kNone, kNone}});
}

}  // namespace tickgraph
