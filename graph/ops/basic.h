#pragma once

#include <tickgraph/graph/op.h>

namespace tickgraph::op {

/// A stored tensor.
struct Constant {
  static constexpr OpTraits kTraits{.name = "Constant", .min_inputs = 0, .max_inputs = 0};
  Tensor value;

  void fields(FieldVisitor& visit);
  void validate() const;
  TensorTypes infer(Operands inputs, size_t outputs) const;
  DataType output_type(Operands /*inputs*/, size_t /*output*/) const { return value.type(); }
  void evaluate(Evaluation& call) const;
};

/// (value, after...) Passes on a value of any kind. Further inputs are only waited for.
struct Identity {
  static constexpr OpTraits kTraits{.name = "Identity",
                                    .min_inputs = 1,
                                    .max_inputs = kAnyCount,
                                    .dynamic = true,
                                    .moves_handles = true,
                                    .output_kind = OutputKind::LikeFirstInput};

  void evaluate(Evaluation& call) const;
};

/// (x) The sizes of axes `start` to `end`, clamped as in a Python slice, as an Int64 vector.
struct ShapeOf {
  static constexpr OpTraits kTraits{.name = "ShapeOf", .first_output_type = DataType::Int64};
  int64_t start = 0;
  int64_t end = INT64_MAX;

  void fields(FieldVisitor& visit);
  Dims select(const Dims& shape) const;
  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

/// (start, limit, step) The numbers from `start` up to but without `limit`. Each input has one element.
struct Range {
  static constexpr OpTraits kTraits{.name = "Range", .min_inputs = 3, .max_inputs = 3, .shape_inputs = 0b111};

  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

/// (condition) Fails with `message` unless every element is non-zero; gives the scalar true.
struct Assert {
  static constexpr OpTraits kTraits{.name = "Assert", .first_output_type = DataType::Bool};
  std::string message;

  void fields(FieldVisitor& visit);
  /// The message, or a default if it is empty.
  std::string failure_message() const;
  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
