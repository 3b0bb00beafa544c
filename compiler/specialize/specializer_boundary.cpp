#include <utility>

#include <tickgraph/compiler/passes/passes.h>
#include <tickgraph/compiler/specialize/specializer.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph {
namespace {

/// An integer vector this short that may decide a size is read at once; anything longer is data until a
/// shape rule asks for it.
constexpr int64_t kMaxShapeLikeElements = 8;

uint16_t dynamic_axes(const Dims& shape) {
  uint16_t axes = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) axes |= shape[axis].is_constant() ? 0 : 1U << axis;
  return axes;
}

}  // namespace

const Traced& Specializer::lookup(ValueId value) {
  if (const auto found = values_.find(value); found != values_.end()) return found->second;
  const Tensor* stored = liveness_.stored(value);
  if (stored != nullptr && stored->type() == DataType::String) throw GraphBreak();
  Traced traced = stored != nullptr ? Traced::of(emit_, emit_.constant(*stored)) : import(value, false);
  return values_[value] = std::move(traced);
}

Traced Specializer::import(ValueId value, bool demands_elements) {
  if (!environment_[value].is_tensor() || environment_[value].tensor().type() == DataType::String)
    throw GraphBreak();
  const Tensor tensor = environment_[value].tensor();
  Provenance provenance = environment_.provenance(value);
  const bool is_index = tensor.type() == DataType::Int64 || tensor.type() == DataType::Int32;
  const bool is_shape_like = value < std::ssize(graph_.values) && liveness_.feeds_shape(value) &&
                             tensor.rank() <= 1 && tensor.elements() <= kMaxShapeLikeElements;
  const bool reads_sizes = is_index && !provenance.constant && tensor.elements() <= kMaxSymbolicElements &&
                           (demands_elements || is_shape_like);
  const bool reads_content = !reads_sizes && (demands_elements || provenance.constant);
  const std::vector<int64_t> elements =
      reads_sizes ? to_integers(environment_.on_host(value)) : std::vector<int64_t>{};
  provenance = history_.observe(value, tensor.shape(), elements, provenance);

  Assumption& assumption = segment_.assumptions.emplace_back(value, tensor.type());
  Dims shape;
  for (size_t axis = 0; axis < tensor.rank(); ++axis) {
    const bool is_dynamic = !reads_sizes && !reads_content && (provenance.dynamic_axes >> axis & 1U) != 0;
    shape.push_back(symbol_or_constant(tensor.shape()[axis], is_dynamic, assumption.shape));
  }
  if (reads_content) {
    assumption.content = provenance.constant ? tensor : environment_.on_host(value).cloned();
    return Traced::of(emit_, emit_.constant(assumption.content));
  }
  if (reads_sizes) {
    Dims sizes;
    for (const int64_t element : elements)
      sizes.push_back(symbol_or_constant(element, provenance.dynamic_elements, assumption.elements));
    return Traced::of_sizes(emit_, tensor.type(), shape, std::move(sizes));
  }
  const View view = emit_.temporary(tensor.type(), shape);
  emit_.program().buffers[view.buffer].role = BufferRole::Input;
  imported_[view.buffer] = value;
  return Traced::of(emit_, view);
}

Dim Specializer::symbol_or_constant(int64_t value, bool dynamic, std::vector<Pattern>& patterns) {
  // Broadcasting, emptiness and Reshape all treat these three apart, and they simplify much.
  if (!dynamic || (value >= -1 && value <= 1)) {
    patterns.push_back({.value = value});
    return value;
  }
  const auto [entry, is_new] = symbols_.try_emplace(value);
  if (is_new)
    entry->second = {static_cast<int32_t>(symbols_.size() - 1), emit_.program().symbols->add_symbol(value)};
  patterns.push_back({.symbol = entry->second.first});
  return entry->second.second;
}

void Specializer::yield(ValueId value, const Traced& traced) {
  Yield result{.value = value,
               .type = traced.type,
               .shape = traced.shape,
               .provenance = {.dynamic_axes = dynamic_axes(traced.shape)}};
  View view = traced.view;
  if (traced.is_constant(emit_)) view = emit_.dense(view);

  Program& program = emit_.program();
  if (!traced.symbolic.empty()) {
    result.kind = Yield::Kind::Sizes;
    result.elements = traced.symbolic;
    result.provenance.dynamic_elements = true;
  } else if (traced.is_constant(emit_) && emit_.is_constant(view)) {
    result.kind = Yield::Kind::Constant;
    result.constant = emit_.constant_value(view);
    result.provenance.constant = true;
  } else if (imported_.contains(view.buffer) && emit_.covers_buffer(view)) {
    result.kind = Yield::Kind::Alias;
    result.source = imported_[view.buffer];
  } else {
    if (program.buffers[view.buffer].role != BufferRole::Temporary || !emit_.covers_buffer(view)) {
      const View copy = emit_.temporary(traced.type, traced.shape);
      emit_.copy(std::exchange(view, copy), copy);
    }
    program.buffers[view.buffer].role = BufferRole::Output;
    program.buffers[view.buffer].index = static_cast<int32_t>(program.outputs.size());
    program.outputs.push_back(view);
    result.provenance.fresh = true;
  }
  segment_.yields.push_back(std::move(result));
}

Segment Specializer::finish() {
  run_passes(emit_, context_.optimize);
  Program program = std::move(emit_).finish();
  for (const auto& [buffer, value] : imported_) {
    ProgramBuffer& info = program.buffers[buffer];
    if (info.role != BufferRole::Input) continue;
    info.index = static_cast<int32_t>(program.inputs.size());
    program.inputs.push_back({buffer, 0, {info.length}, {1}});
    segment_.inputs.push_back(value);
  }
  context_.backend.adapt(program, context_.constants);
  segment_.program = std::make_shared<const Program>(std::move(program));
  return std::move(segment_);
}

}  // namespace tickgraph
