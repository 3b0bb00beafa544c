#pragma once

#include <tickgraph/compiler/emitter.h>

namespace tickgraph {

/// Integer tensors up to this long are followed element by element while compiling.
inline constexpr int64_t kMaxSymbolicElements = 64;

/// What the compiler knows of a tensor.
struct Traced {
  DataType type = DataType::Undefined;
  Dims shape;
  /// Where it lies. It may be none if the elements are symbolic.
  View view;
  /// The elements of a short integer tensor that follows from sizes, not all of them constants.
  Dims symbolic;
  /// The elements for the present sizes, if it follows from sizes in some way that Dims cannot express.
  Tensor hinted;

  static Traced of(const Emitter& emit, View view);
  /// A constant if all the elements are.
  static Traced of_sizes(Emitter& emit, DataType type, const Dims& shape, Dims elements);

  /// Whether its elements are the same in every run.
  bool is_constant(const Emitter& emit) const;
  /// The elements of a short integer or Bool tensor, if they are constant or symbolic.
  std::optional<Dims> sizes(Emitter& emit) const;
  /// Emits the kernel that writes symbolic elements, if nothing holds them yet.
  View to_view(Emitter& emit) const;
};

/// An Int32, Int64 or Bool tensor with these elements.
Tensor integer_tensor(DataType type, const Shape& shape, std::span<const int64_t> elements);

}  // namespace tickgraph
