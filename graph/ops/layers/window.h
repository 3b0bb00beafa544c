#pragma once

#include <tickgraph/graph/op.h>

namespace tickgraph::op {

/// SameUpper and SameLower pad so that the size is only divided by the stride, or multiplied for a
/// transposed convolution, and put an odd cell at the end or at the start.
enum class AutoPad { Explicit, SameUpper, SameLower };

/// One spatial axis of a sliding window, with every default and automatic amount worked out.
struct WindowAxis {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Dim pad_before;
  Dim pad_after;
  Dim output;

  /// Whether each window is the one cell at its own position, in an input of that size.
  bool is_identity(const Dim& input) const {
    return kernel == 1 && stride == 1 && pad_before.same(0) && output.same(input);
  }
};

/// `pads` lists the leading amounts, then the trailing. Empty lists mean no padding, and steps of one.
struct Window {
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<int64_t> pads;
  AutoPad auto_pad = AutoPad::Explicit;

  void fields(FieldVisitor& visit);
  void validate() const;
};

/// (x [N, C, spatial...], weights [M, C / groups, kernel...], bias? [M]) As in ONNX.
struct Conv {
  static constexpr OpTraits kTraits{.name = "Conv", .min_inputs = 2, .max_inputs = 3};
  Window window;
  int64_t groups = 1;

  void fields(FieldVisitor& visit);
  void validate() const;
  std::vector<WindowAxis> axes(Operands inputs) const;
  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

/// (x [N, C, spatial...], weights [C, M / groups, kernel...], bias? [M]) Input position i and tap k add to
/// output position i * stride + k * dilation - pad_before.
struct ConvTranspose {
  static constexpr OpTraits kTraits{.name = "ConvTranspose", .min_inputs = 2, .max_inputs = 3};
  Window window;
  int64_t groups = 1;
  std::vector<int64_t> output_padding;
  /// Spatial sizes. If given, the padding follows from them.
  std::vector<int64_t> output_shape;

  void fields(FieldVisitor& visit);
  void validate() const;
  std::vector<WindowAxis> axes(Operands inputs) const;
  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

/// Average divides by the cells inside the input, and AverageWithPadding by those inside the padded input.
enum class PoolKind { Max, Average, AverageWithPadding };

/// (x [N, C, spatial...]) A second output of Max holds flat Int64 positions in x, as ONNX's MaxPool does.
struct Pool {
  static constexpr OpTraits kTraits{.name = "Pool", .max_outputs = 2, .other_outputs_type = DataType::Int64};
  PoolKind kind = PoolKind::Max;
  std::vector<int64_t> kernel;
  Window window;
  bool ceil_mode = false;
  bool column_major_indices = false;

  void fields(FieldVisitor& visit);
  void validate() const;
  std::vector<WindowAxis> axes(Operands inputs) const;
  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
