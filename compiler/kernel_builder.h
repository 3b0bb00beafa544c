#pragma once

#include <tickgraph/compiler/emitter.h>

namespace tickgraph {

/// The type in which kernels compute on values of `type`, or Undefined if they cannot.
DataType arithmetic_type(DataType type);

/// Writes one Kernel over a box of points. Views are broadcast to that box.
class KernelBuilder {
 public:
  /// `reduced` names the axes that form a row, wherever they stand.
  KernelBuilder(Emitter& emitter, Dims extents, std::vector<size_t> reduced = {});

  /// An element in its arithmetic type. `offset` and `guard` are those of ExprKind::Load.
  ExprId load(const View& view, ExprId offset = kNone, ExprId guard = kNone);
  /// An element of any type, only to be stored again.
  ExprId load_bits(const View& view, ExprId offset = kNone, ExprId guard = kNone);
  /// Converts the value to the view's type, unless it came from `load_bits`.
  void store(const View& view, ExprId value, ExprId offset = kNone);

  ExprId constant(DataType type, double value);
  ExprId index(Affine at);
  ExprId coordinate(size_t axis);
  ExprId size(const Dim& value);
  ExprId apply(ScalarOp function, ExprId a, ExprId b = kNone, ExprId c = kNone);
  ExprId cast(ExprId value, DataType type);
  ExprId check(ExprId index, const Dim& axis_size);
  /// Like `check`, but a negative index fails too.
  ExprId check_forwards(ExprId index, const Dim& axis_size);
  /// The Int64 scalar `count` times a stride, as an offset; kNone if there is no such view.
  ExprId steps_along(const View& count, const Dim& stride);
  ExprId reduce(ScalarOp function, ExprId value);

  const Expr& operator[](ExprId id) const { return kernel_.exprs[id]; }
  DataType type_of(ExprId id) const { return kernel_.exprs[id].type; }

  Kernel finish() &&;
  /// Finishes the kernel and emits it, if the back end takes it.
  void emit();

 private:
  ExprId add(Expr expr);
  Affine affine(const View& view) const;

  Emitter& emitter_;
  Kernel kernel_;
  std::vector<size_t> reduced_;
};

/// Applies a function of one or two views in a kernel of its own, or while compiling if they are constants.
View emit_map(Emitter& emitter, ScalarOp function, const View& a, const View& b = {});
/// The view's elements in another type, converted while compiling if they are constants.
View emit_cast(Emitter& emitter, const View& view, DataType type);
/// The same, as a step even for a constant.
View emit_cast_kernel(Emitter& emitter, const View& view, DataType type);

}  // namespace tickgraph
