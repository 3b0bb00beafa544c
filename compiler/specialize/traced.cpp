#include <tickgraph/compiler/kernel_builder.h>
#include <tickgraph/compiler/specialize/traced.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph {

Traced Traced::of(const Emitter& emit, View view) {
  return {.type = emit.type_of(view), .shape = view.shape, .view = std::move(view)};
}

Traced Traced::of_sizes(Emitter& emit, DataType type, const Dims& shape, Dims elements) {
  if (!std::ranges::all_of(elements, &Dim::is_constant))
    return {.type = type, .shape = shape, .symbolic = std::move(elements)};
  return of(emit, emit.constant(integer_tensor(type, pinned(shape), Sizes()(elements))));
}

bool Traced::is_constant(const Emitter& emit) const {
  return view && emit.is_constant(view) && view.offset.is_constant() &&
         std::ranges::all_of(shape, &Dim::is_constant) &&
         std::ranges::all_of(view.strides, &Dim::is_constant);
}

std::optional<Dims> Traced::sizes(Emitter& emit) const {
  if (!symbolic.empty()) return symbolic;
  const bool integral = type == DataType::Int64 || type == DataType::Int32 || type == DataType::Bool;
  if (!integral || !is_constant(emit) || product(shape).hint() > kMaxSymbolicElements) return std::nullopt;
  return to_dims(to_integers(emit.constant_value(view)));
}

View Traced::to_view(Emitter& emit) const {
  return view ? view : emit_cast(emit, emit.integers(symbolic, shape), type);
}

Tensor integer_tensor(DataType type, const Shape& shape, std::span<const int64_t> elements) {
  Tensor result = Tensor::allocate(type, shape);
  write_integers(result, elements);
  return result;
}

}  // namespace tickgraph
