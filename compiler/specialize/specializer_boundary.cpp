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
  if (stored != nullptr && stored->type() == DataType::String) throw GraphBreak("it reads strings");
  Traced traced = stored != nullptr ? Traced::of(emit_, emit_.constant(*stored)) : import(value, false);
  return values_[value] = std::move(traced);
}

Traced Specializer::import(ValueId value, bool demands_elements) {
  if (!environment_[value].is_tensor() || environment_[value].tensor().type() == DataType::String)
    throw GraphBreak("it reads strings, a sequence or an optional");
  const Tensor tensor = environment_[value].tensor();
  Provenance provenance = environment_.provenance(value);
  const bool is_index = tensor.type() == DataType::Int64 || tensor.type() == DataType::Int32;
  const bool is_shape_like = value < std::ssize(graph_.values) && liveness_.feeds_shape(value) &&
                             tensor.rank() <= 1 && tensor.elements() <= kMaxShapeLikeElements;
  const bool reads_sizes = is_index && !provenance.constant && tensor.elements() <= kMaxSymbolicElements &&
                           (demands_elements || is_shape_like) &&
                           !(imports_carried_ && provenance.room.owner != kNone);
  const bool reads_content = !reads_sizes && (demands_elements || provenance.constant);
  const std::vector<int64_t> elements =
      reads_sizes ? to_integers(environment_.on_host(value)) : std::vector<int64_t>{};
  provenance = history_.observe(value, tensor.shape(), elements, provenance);

  Assumption& assumption = segment_.assumptions.emplace_back(value, tensor.type());
  const Dims shape = import_shape(value, tensor.shape(),
                                  reads_sizes || reads_content ? Provenance{} : provenance, assumption.shape);
  if (reads_content) {
    assumption.content = provenance.constant ? tensor : environment_.on_host(value).cloned();
    return Traced::of(emit_, emit_.constant(assumption.content));
  }
  if (reads_sizes) {
    Dims sizes;
    for (const int64_t element : elements)
      sizes.push_back(symbol_or_constant(element, provenance.dynamic_elements, assumption.elements));
    for (const Dim& size : sizes) likely_lengths_ |= size.symbols();
    return Traced::of_sizes(emit_, tensor.type(), shape, std::move(sizes));
  }
  const View view = provenance.room.owner != kNone ? import_cache(value, tensor.type(), shape, assumption)
                                                   : emit_.temporary(tensor.type(), shape);
  emit_.program().buffers[view.buffer].role = BufferRole::Input;
  imported_[view.buffer] = value;
  return Traced::of(emit_, view);
}

Dims Specializer::import_shape(ValueId value, const Shape& shape, const Provenance& provenance,
                               std::vector<Pattern>& patterns) {
  Dims dims;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::optional<int64_t> growth = expected_growth(value, axis, provenance);
    dims.push_back(
        growth ? symbol_or_constant(shape[axis], true, patterns, {SymbolKind::Growing, *growth})
               : symbol_or_constant(shape[axis], (provenance.dynamic_axes >> axis & 1U) != 0, patterns));
  }

  // A mask or a list of tokens has the length of the cache on its last axis.
  const CacheUse* use =
      value < std::ssize(graph_.values) ? liveness_.cache_use(liveness_.source_of(value)) : nullptr;
  const auto rank = std::ssize(dims);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const bool is_length = use != nullptr ? axis == use->axis || axis == use->axis + rank : axis == rank - 1;
    if (is_length) likely_lengths_ |= dims[axis].symbols();
    if (is_length && use != nullptr) emit_.note_cache_length(dims[axis]);
    if (!is_length && use != nullptr) fixed_symbols_ |= dims[axis].symbols();
  }
  return dims;
}

Dim Specializer::symbol_or_constant(int64_t value, bool dynamic, std::vector<Pattern>& patterns,
                                    SymbolKind kind) {
  // Broadcasting, emptiness and Reshape all treat these three apart, and they simplify much.
  if (!dynamic || (value >= -1 && value <= 1)) {
    patterns.push_back({.value = value});
    return value;
  }
  SymbolTable& table = *emit_.program().symbols;
  const auto [entry, is_new] =
      symbols_.try_emplace({value, kind}, static_cast<int32_t>(table.symbol_count()));
  const int32_t symbol = entry->second;
  if (is_new) table.add_symbol(value);
  if (is_new && kind.role == SymbolKind::Growing && symbol < kMaxLengthSymbols) {
    const View scalar = emit_.reported_scalar();
    emit_.copy_at_start({emit_.scalar_table(), symbol}, scalar);
    table.make_length({symbol, scalar.buffer});
  }
  patterns.push_back({.symbol = symbol});
  return table.symbol(symbol);
}

void Specializer::yield(ValueId value, const Traced& traced) {
  Yield result{.value = value,
               .type = traced.type,
               .shape = traced.shape,
               .provenance = {.dynamic_axes = dynamic_axes(traced.shape)}};
  View view = traced.view;
  // Each run must write an output anyway, and filling it is quicker than copying it.
  const bool is_filled = traced.is_constant(emit_) && model_outputs_.contains(value) && is_uniform(view) &&
                         product(view.shape).hint() > kMaxSymbolicElements;
  const bool is_constant = traced.is_constant(emit_) && !is_filled;
  if (is_constant) view = emit_.dense(view);

  Program& program = emit_.program();
  if (!traced.symbolic.empty()) {
    result.kind = Yield::Kind::Sizes;
    result.elements = traced.symbolic;
    result.provenance.dynamic_elements = true;
  } else if (is_constant && emit_.is_constant(view)) {
    result.kind = Yield::Kind::Constant;
    result.constant = emit_.constant_value(view);
    result.provenance.constant = true;
  } else if (caches_.contains(view.buffer) ? as_whole_cache(view) != nullptr
                                           : imported_.contains(view.buffer) && emit_.covers_buffer(view)) {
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
    // A caller is not handed memory that was reserved for the most that a count can be.
    result.provenance.fresh = std::ranges::none_of(traced.shape, &Dim::is_counted);
  }
  segment_.yields.push_back(std::move(result));
}

Segment Specializer::finish() {
  emit_.program().symbols->attribute_guards_to(kNone);
  emit_.add_scalars();
  run_passes(emit_, context_.optimize);
  choose_lengths();
  segment_.random_streams = emit_.random_streams();
  Program program = std::move(emit_).finish();
  for (BufferId buffer = 0; buffer < std::ssize(program.buffers); ++buffer) {
    ProgramBuffer& info = program.buffers[buffer];
    if (info.role != BufferRole::Input && info.role != BufferRole::State) continue;
    info.index = static_cast<int32_t>(program.inputs.size());
    program.inputs.push_back({buffer, 0, {info.length}, {1}});
    const auto imported = imported_.find(buffer);
    segment_.inputs.push_back(imported != imported_.end() ? imported->second : kNone);
  }
  context_.backend.adapt(program, context_.constants);
  segment_.program = std::make_shared<const Program>(std::move(program));
  return std::move(segment_);
}

}  // namespace tickgraph
