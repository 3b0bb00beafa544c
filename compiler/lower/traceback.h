#pragma once

#include <tickgraph/compiler/emitter.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/program/kernel/simplify.h>

namespace tickgraph {

/// Follows a view back to the operands that its elements were computed from, through whatever reshapes,
/// transposes, broadcasts and leading slices came in between.
class Traceback {
 public:
  /// The Definition behind a view, and how the view's axes step through its result.
  class Source {
   public:
    const Definition& definition() const { return *definition_; }
    const Op& op() const { return definition_->op; }
    NodeId node() const { return definition_->node; }
    const View& result() const { return definition_->result; }
    bool is_copy() const;
    bool applies(ScalarOp function) const;

    /// Something that broadcasts to the result, with the view's shape: each point shows the element that
    /// belongs to the view's element there.
    View seen(const View& aligned_with_result) const;
    size_t input_count() const { return definition_->inputs.size(); }
    View input(size_t index) const { return seen(definition_->inputs[index]); }
    /// Whether that axis of the view, and no other, runs over all of that axis of the result.
    bool is_whole_axis(size_t view_axis, size_t result_axis) const;

   private:
    friend class Traceback;
    const Definition* definition_ = nullptr;
    Dims shape_;
    std::vector<AxisSource> axes_;
  };

  struct AxisSplit {
    size_t axis = 0;
    Dim outer;
    Dim inner;
  };

  explicit Traceback(Emitter& emit) : emit_(emit) {}

  /// Nothing unless each axis of the view stays within one axis of the result. If one of the first
  /// `splittable_axes` would do so once cut in two, that becomes the `wanted_split`.
  std::optional<Source> source_of(const View& view, size_t splittable_axes);
  const std::optional<AxisSplit>& wanted_split() const { return wanted_split_; }

  /// If the view shows one constant everywhere.
  std::optional<double> number(const View& view) const;
  /// If the source multiplies or divides that operand by a positive constant of an ordinary size.
  std::optional<double> factor(const Source& source, size_t operand) const;

 private:
  Emitter& emit_;
  std::optional<AxisSplit> wanted_split_;
};

/// Writes a PointFunction over views of one shape, whose last two axes are those of a large matrix.
class PointFunctionBuilder {
 public:
  PointFunctionBuilder(Emitter& emit, Traceback& trace) : emit_(emit), trace_(trace) {}

  /// The view's element in its arithmetic type. Where the view is a whole matrix that element-wise steps
  /// computed, their work is done again here, so that the matrix need not exist.
  ExprId inline_view(const View& view);
  /// A Float32. It must come after the first view.
  ExprId number(double value);
  ExprId apply(ScalarOp function, ExprId a, ExprId b = kNone, ExprId c = kNone);

  /// Only what the result needs.
  PointFunction finish(ExprId result) const;

 private:
  ExprId add(const Expr& expr);
  ExprId load(const View& view);
  ExprId cast(ExprId value, DataType type);

  Emitter& emit_;
  Traceback& trace_;
  PointFunction function_;
  int inlined_ = 0;
};

}  // namespace tickgraph
