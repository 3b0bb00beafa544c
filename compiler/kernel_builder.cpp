#include <tickgraph/compiler/kernel_builder.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/memory/convert.h>
#include <tickgraph/program/kernel/simplify.h>

namespace tickgraph {
namespace {

/// The type under which kernels move elements of `type`.
DataType carrier_type(DataType type) {
  if (type != DataType::UInt32 && arithmetic_type(type) != DataType::Undefined) return type;
  const size_t size = element_size(type);
  return size == 1 ? DataType::UInt8 : size == 4 ? DataType::Int32 : DataType::Int64;
}

/// Whether it is a constant of a fixed size that repeats no element, so that folding it costs no memory.
bool is_plain_constant(const Emitter& emitter, const View& view) {
  return emitter.is_constant(view) && std::ranges::all_of(view.shape, &Dim::is_constant) &&
         product(view.shape).hint() <= emitter.program().buffers[view.buffer].length.hint();
}

}  // namespace

DataType arithmetic_type(DataType type) {
  using enum DataType;
  if (type == Float16 || type == BFloat16) return Float32;
  if (type == Int8 || type == UInt8 || type == Int16 || type == UInt16) return Int32;
  if (type == UInt32) return Int64;
  return is_arithmetic_type(type) ? type : Undefined;
}

KernelBuilder::KernelBuilder(Emitter& emitter, Dims extents, std::vector<size_t> reduced)
    : emitter_(emitter), kernel_{.extents = std::move(extents)}, reduced_(std::move(reduced)) {}

ExprId KernelBuilder::load(const View& view, ExprId offset, ExprId guard) {
  const DataType type = arithmetic_type(emitter_.type_of(view));
  if (offset == kNone && guard == kNone && emitter_.is_constant(view) && view.offset.is_constant() &&
      is_uniform(view)) {
    const Tensor& values = emitter_.program().buffers[view.buffer].constant;
    const int64_t at = view.offset.hint();
    return is_float(type) ? constant(type, read_real(values, at))
                          : add({.type = type, .integer = read_integer(values, at)});
  }
  const ExprId value = cast(load_bits(view, offset, guard), type);
  return emitter_.type_of(view) == DataType::UInt32 ? apply(ScalarOp::And, value, size(UINT32_MAX)) : value;
}

ExprId KernelBuilder::load_bits(const View& view, ExprId offset, ExprId guard) {
  return add({.kind = ExprKind::Load,
              .type = carrier_type(emitter_.type_of(view)),
              .args = {offset, guard, kNone},
              .buffer = view.buffer,
              .at = affine(view)});
}

void KernelBuilder::store(const View& view, ExprId value, ExprId offset) {
  if (emitter_.type_of(view) == DataType::UInt32 && is_float(type_of(value))) {
    // The carrier would saturate at its own bounds.
    value = apply(ScalarOp::Max, cast(value, DataType::Int64), size(0));
    value = apply(ScalarOp::Min, value, size(UINT32_MAX));
  }
  kernel_.stores.push_back(
      {view.buffer, affine(view), cast(value, carrier_type(emitter_.type_of(view))), offset});
}

ExprId KernelBuilder::constant(DataType type, double value) {
  return is_float(type) ? add({.type = type, .real = value})
                        : add({.type = type, .integer = static_cast<int64_t>(value)});
}

ExprId KernelBuilder::index(Affine at) {
  return add({.kind = ExprKind::Index, .type = DataType::Int64, .at = std::move(at)});
}

ExprId KernelBuilder::coordinate(size_t axis) {
  Affine at{0, Dims(kernel_.extents.size(), 0)};
  at.strides[axis] = 1;
  return index(std::move(at));
}

ExprId KernelBuilder::size(const Dim& value) {
  if (value.is_constant()) return add({.type = DataType::Int64, .integer = value.hint()});
  return index({value, Dims(kernel_.extents.size(), 0)});
}

ExprId KernelBuilder::apply(ScalarOp function, ExprId a, ExprId b, ExprId c) {
  const DataType type =
      scalar_info(function).gives_bool ? DataType::Bool : type_of(function == ScalarOp::Select ? b : a);
  return add({.kind = ExprKind::Apply,
              .type = type,
              .function = function,
              .args = {a, b, c},
              .node = emitter_.node()});
}

ExprId KernelBuilder::cast(ExprId value, DataType type) {
  if (type_of(value) == type) return value;
  if (kernel_.exprs[value].kind == ExprKind::Constant && !is_float(type_of(value)) &&
      (type == DataType::Float32 || type == DataType::Float64)) {
    const int64_t integer = kernel_.exprs[value].integer;
    return constant(type,
                    type == DataType::Float32 ? static_cast<float>(integer) : static_cast<double>(integer));
  }
  return add({.kind = ExprKind::Cast, .type = type, .args = {value, kNone, kNone}});
}

ExprId KernelBuilder::check(ExprId index, const Dim& axis_size) {
  return add({.kind = ExprKind::Check,
              .type = DataType::Int64,
              .args = {index, size(axis_size), kNone},
              .node = emitter_.node()});
}

ExprId KernelBuilder::check_forwards(ExprId index, const Dim& axis_size) {
  // It is moved out of the range in which a Check would wrap it.
  const ExprId too_low = apply(ScalarOp::Sub, index, size(axis_size));
  return check(apply(ScalarOp::Select, apply(ScalarOp::Less, index, size(0)), too_low, index), axis_size);
}

ExprId KernelBuilder::steps_along(const View& count, const Dim& stride) {
  return count ? apply(ScalarOp::Mul, load(count), size(stride)) : kNone;
}

ExprId KernelBuilder::reduce(ScalarOp function, ExprId value) {
  if (reduced_.empty()) return value;
  return add({.kind = ExprKind::Reduce,
              .type = type_of(value),
              .function = function,
              .args = {value, kNone, kNone}});
}

Kernel KernelBuilder::finish() && {
  if (!reduced_.empty()) {
    std::vector<AxisSource> sources;
    Dims extents;
    for (const bool inner : {false, true}) {
      for (size_t axis = 0; axis < kernel_.extents.size(); ++axis) {
        if ((std::ranges::count(reduced_, axis) > 0) != inner) continue;
        sources.push_back({static_cast<int32_t>(axis)});
        extents.push_back(kernel_.extents[axis]);
      }
    }
    remap_axes(kernel_, sources, std::move(extents), reduced_.size());
  }
  simplify_axes(kernel_);
  return std::move(kernel_);
}

void KernelBuilder::emit() { emitter_.emit_checked(std::move(*this).finish()); }

ExprId KernelBuilder::add(Expr expr) {
  kernel_.exprs.push_back(std::move(expr));
  return static_cast<ExprId>(kernel_.exprs.size() - 1);
}

Affine KernelBuilder::affine(const View& view) const {
  return {view.offset, broadcast(view, kernel_.extents).strides};
}

View emit_map(Emitter& emitter, ScalarOp function, const View& a, const View& b) {
  if (is_plain_constant(emitter, a) && (!b || is_plain_constant(emitter, b))) {
    std::vector<Tensor> sources{emitter.constant_value(a)};
    if (b) sources.push_back(emitter.constant_value(b));
    return emitter.constant(emitter.constants().tensor(text("map ", function), sources, [&] {
      std::vector<Value> inputs(sources.begin(), sources.end());
      Value output;
      Evaluation call{inputs, {&output, 1}, &emitter.constants().allocator()};
      Op(op::Elementwise{function}).run(call);
      return output.tensor();
    }));
  }
  View result = emitter.temporary(emitter.type_of(a), b ? broadcast_shapes(a.shape, b.shape) : a.shape);
  KernelBuilder kernel(emitter, result.shape);
  const ExprId first = kernel.load(a);
  kernel.store(result, kernel.apply(function, first, b ? kernel.load(b) : kNone));
  kernel.emit();
  return result;
}

View emit_cast_kernel(Emitter& emitter, const View& view, DataType type) {
  View result = emitter.temporary_like(type, view.shape, view);
  KernelBuilder kernel(emitter, result.shape);
  kernel.store(result, kernel.load(view));
  kernel.emit();
  return result;
}

View emit_cast(Emitter& emitter, const View& view, DataType type) {
  if (emitter.type_of(view) == type) return view;
  if (is_plain_constant(emitter, view)) {
    const Tensor source = emitter.constant_value(view);
    return emitter.constant(emitter.constants().tensor(text("cast ", type), {source}, [&] {
      Tensor result = emitter.constants().allocate(type, source.shape());
      convert_into(source, result);
      return result;
    }));
  }
  return emit_cast_kernel(emitter, view, type);
}

}  // namespace tickgraph
