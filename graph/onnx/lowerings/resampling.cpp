#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/ops/resize.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::onnx_import {
namespace {

/// Upsample, and Resize before opset 11, whose nearest neighbour lies toward the start when it enlarges and
/// toward the end when it shrinks.
Term upsample(const Call& call) {
  const Term scales = call.has("scales") ? call.constant(call.tensor("scales")) : call.input(1);
  const Tensor known = call.value(scales);
  const bool shrinks =
      known.defined() && std::ranges::any_of(to_reals(known), [](double scale) { return scale < 1; });
  const bool nearest = call.choice("mode", {"nearest", "linear", "bilinear"}) == 0;
  return emit(op::Resize{.mode = nearest ? op::ResizeMode::Nearest : op::ResizeMode::Linear,
                         .coordinates = op::ResizeCoordinates::Asymmetric,
                         .rounding = shrinks ? op::NearestRounding::Ceil : op::NearestRounding::Floor},
              {call.input(0), {}, scales});
}

Term resize(const Call& call) {
  if (call.opset() < 11) return upsample(call);
  const op::Resize resize{.mode = call.choice<op::ResizeMode>("mode", {"nearest", "linear", "cubic"}),
                          .coordinates = call.choice<op::ResizeCoordinates>(
                              "coordinate_transformation_mode",
                              {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                               "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
                          .rounding = call.choice<op::NearestRounding>(
                              "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
                          .aspect = call.choice<op::AspectPolicy>("keep_aspect_ratio_policy",
                                                                  {"stretch", "not_larger", "not_smaller"}),
                          .axes = call.integers("axes"),
                          .antialias = call.flag("antialias"),
                          .exclude_outside = call.flag("exclude_outside"),
                          .cubic_a = call.real("cubic_coeff_a", -0.75),
                          .extrapolation = call.real("extrapolation_value", 0)};
  return emit(resize, call.inputs());
}

constexpr Lowering kLowerings[] = {
    {"Resize", resize},
    {"Upsample", upsample},
};

}  // namespace

Lowerings resampling_lowerings() { return kLowerings; }

}  // namespace tickgraph::onnx_import
