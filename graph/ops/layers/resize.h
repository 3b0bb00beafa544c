#pragma once

#include <optional>

#include <tickgraph/graph/op.h>

namespace tickgraph::op {

enum class ResizeMode { Nearest, Linear, Cubic };
enum class ResizeCoordinates {
  HalfPixel,
  HalfPixelSymmetric,
  PytorchHalfPixel,
  AlignCorners,
  Asymmetric,
  TfHalfPixelForNn,
  TfCropAndResize
};
/// ByScale is Ceil on an axis that shrinks, and Floor on the others.
enum class NearestRounding { PreferFloor, PreferCeil, Floor, Ceil, ByScale };
enum class AspectPolicy { Stretch, NotLarger, NotSmaller };

/// One axis of a resize: output i is the sum over t of `weights[i * taps + t]` times the input at
/// `positions[i * taps + t]`. An axis that stays as it is has no taps.
struct AxisTaps {
  int64_t taps = 0;
  std::vector<int64_t> positions;
  std::vector<double> weights;
  /// The outputs that take the extrapolation value instead.
  std::vector<int64_t> outside;
};

/// (x, roi?, scales?, sizes?) As in ONNX. An empty input counts as left out. A whole-number scale keeps
/// a size symbolic.
struct Resize {
  static constexpr OpTraits kTraits{
      .name = "Resize", .min_inputs = 1, .max_inputs = 4, .shape_inputs = 0b1110};
  ResizeMode mode = ResizeMode::Nearest;
  ResizeCoordinates coordinates = ResizeCoordinates::HalfPixel;
  NearestRounding rounding = NearestRounding::PreferFloor;
  AspectPolicy aspect = AspectPolicy::Stretch;
  std::vector<int64_t> axes;
  bool antialias = false;
  bool exclude_outside = false;
  double cubic_a = -0.75;
  double extrapolation = 0;

  void fields(FieldVisitor& visit);
  /// One for each axis of x; pins the sizes that change.
  std::vector<AxisTaps> taps(Operands inputs) const;
  /// If all it does is repeat each element a whole number of times: how often, for each axis of x.
  std::optional<std::vector<int64_t>> repeats(Operands inputs) const;
  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
