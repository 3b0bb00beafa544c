#pragma once

#include <tickgraph/graph/op.h>
#include <tickgraph/graph/ops/layers/resize.h>

namespace tickgraph::op {

enum class GridPadding { Zeros, Border, Reflection };

/// (x [N, C, spatial...], grid [N, positions..., spatial axes]) As in ONNX.
struct GridSample {
  static constexpr OpTraits kTraits{.name = "GridSample", .min_inputs = 2, .max_inputs = 2};
  ResizeMode mode = ResizeMode::Linear;
  GridPadding padding = GridPadding::Zeros;
  bool align_corners = false;

  void fields(FieldVisitor& visit);
  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

/// (x [N, C, H, W], regions [R, 4], batch indices [R]) gives [R, C, height, width], as in ONNX.
struct RoiAlign {
  static constexpr OpTraits kTraits{.name = "RoiAlign", .min_inputs = 3, .max_inputs = 3};
  int64_t height = 1;
  int64_t width = 1;
  /// Samples along each side of a cell. 0 for about one per pixel.
  int64_t samples = 0;
  double scale = 1;
  bool half_pixel = true;
  bool largest = false;

  void fields(FieldVisitor& visit);
  void validate() const;
  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
