#pragma once

#include <tickgraph/graph/op.h>
#include <tickgraph/graph/ops/math/scalar.h>

namespace tickgraph::op {

// Indices are integers, and a negative one counts from the end. One out of range fails with
// "index I is out of range for an axis of size N".

/// (x, indices) Replaces an axis of x with the axes of the indices.
struct Gather {
  static constexpr OpTraits kTraits{.name = "Gather", .min_inputs = 2, .max_inputs = 2};
  int64_t axis = 0;

  void fields(FieldVisitor& visit);
  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

/// (x, indices) As in ONNX.
struct GatherElements {
  static constexpr OpTraits kTraits{.name = "GatherElements", .min_inputs = 2, .max_inputs = 2};
  int64_t axis = 0;

  void fields(FieldVisitor& visit);
  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

/// (x, indices) As in ONNX.
struct GatherND {
  static constexpr OpTraits kTraits{.name = "GatherND", .min_inputs = 2, .max_inputs = 2};
  int64_t batch_dims = 0;

  void fields(FieldVisitor& visit);
  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

/// How an update combines with what is there. Updates apply in order, so with Replace the last one wins.
enum class ScatterMode { Replace, Add, Mul, Max, Min };
/// The function of any mode but Replace.
ScalarOp combiner(ScatterMode mode, DataType type);

/// (x, indices, updates) As in ONNX.
struct ScatterElements {
  static constexpr OpTraits kTraits{.name = "ScatterElements", .min_inputs = 3, .max_inputs = 3};
  int64_t axis = 0;
  ScatterMode mode = ScatterMode::Replace;

  void fields(FieldVisitor& visit);
  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

/// (x, indices, updates) As in ONNX.
struct ScatterND {
  static constexpr OpTraits kTraits{.name = "ScatterND", .min_inputs = 3, .max_inputs = 3};
  ScatterMode mode = ScatterMode::Replace;

  void fields(FieldVisitor& visit);
  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
