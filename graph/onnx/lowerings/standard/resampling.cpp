#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/ops/layers/resize.h>
#include <tickgraph/graph/ops/layers/sampling.h>

namespace tickgraph::onnx_import {
namespace {

/// Upsample, and Resize before opset 11.
Term upsample(const Call& call) {
  const Term scales = call.has("scales") ? call.constant(call.tensor("scales")) : call.input(1);
  const bool nearest = call.choice("mode", {"nearest", "linear", "bilinear"}) == 0;
  return emit(op::Resize{.mode = nearest ? op::ResizeMode::Nearest : op::ResizeMode::Linear,
                         .coordinates = op::ResizeCoordinates::Asymmetric,
                         .rounding = op::NearestRounding::ByScale},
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

Term grid_sample(const Call& call) {
  using enum op::ResizeMode;
  // Opset 20 dropped the "bi".
  const size_t mode = call.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  return emit(op::GridSample{std::array{Linear, Linear, Nearest, Cubic, Cubic}[mode],
                             call.choice<op::GridPadding>("padding_mode", {"zeros", "border", "reflection"}),
                             call.flag("align_corners")},
              call.inputs());
}

/// The transform of each cell's coordinates, which run from -1 to 1 and list the last axis first.
Term affine_grid(const Call& call) {
  const Term theta = call.input(0);
  const Term sizes = slice(call.input(1), 0, {2}, {INT64_MAX});
  const bool corners = call.flag("align_corners");
  const auto in_dimensions = [&](int64_t count) {
    const auto coordinates = [&](int64_t axis) {
      const Term size = slice(sizes, 0, {axis}, {axis + 1});
      const Term from_middle = cast_like(iota(size) * 2 + 1 - size, theta);
      return unsqueeze(corners ? select(equal(size, 1), -1, from_middle / cast_like(size - 1, theta))
                               : from_middle / cast_like(size, theta),
                       {1});
    };
    const auto column = [&](int64_t index) { return unsqueeze(pick(theta, 2, index), {1}); };
    // The points of a line and their coordinates make one long axis, which each further axis then shifts.
    const Term line = coordinates(count - 1) * column(0) + column(count);
    const auto flat = [&](Term x) {
      return reshape(expand(x, shape(line)), {dim(theta, 0), 1, extent(line, 1)});
    };
    Term grid = coordinates(count - 2) * flat(column(1)) + flat(line);
    if (count == 3) grid = unsqueeze(coordinates(0) * flat(column(2)), {2}) + unsqueeze(grid, {1});
    const Term is_whole = equal(dim(theta, 2), static_cast<double>(count + 1));
    return Terms{reshape(checked(grid, is_whole, "theta does not have a column for each axis and one more"),
                         {dim(theta, 0), sizes, count})};
  };
  return either(
      equal(shape(sizes), 2), [&] { return in_dimensions(2); }, [&] { return in_dimensions(3); })[0];
}

Term roi_align(const Call& call) {
  const bool half_pixel =
      call.choice("coordinate_transformation_mode", {"output_half_pixel", "half_pixel"}, call.opset() >= 16);
  return emit(op::RoiAlign{call.integer("output_height", 1), call.integer("output_width", 1),
                           call.integer("sampling_ratio", 0), call.real("spatial_scale", 1), half_pixel,
                           call.choice("mode", {"avg", "max"}) == 1},
              call.inputs());
}

/// Where a deformable convolution's taps read along one axis, from -1 to 1. The offsets are
/// [images, kernel rows, kernel columns, 2, rows, columns].
Term tap_coordinates(const Call& call, Term offsets, int64_t axis) {
  const auto setting = [&](std::string_view name, double otherwise) {
    const std::vector<int64_t> values = call.integers(name);
    return axis < std::ssize(values) ? static_cast<double>(values[axis]) : otherwise;
  };
  const Term own = cast(pick(offsets, 3, axis), DataType::Float64);
  const Term regular =
      positions(own, 1 + axis) * setting("dilations", 1) + positions(own, 3 + axis) * setting("strides", 1);
  const Term pixels = own + cast_like(regular, own) - setting("pads", 0);
  return (pixels * 2 + 1) / cast_like(dim(call.input(0), 2 + axis), own) - 1;
}

/// Samples what each tap sees, and multiplies that with the weights. Two spatial axes only.
Term deformable_conv(const Call& call) {
  const Term x = call.input(0);
  const Term weights = call.input(1);
  const Term offset_groups = call.ints({call.integer("offset_group", 1)});
  const Term groups = call.ints({call.integer("group", 1)});
  const Term images = dim(x, 0) * offset_groups;
  const Term taps = extent(weights, 2);
  const Term points = extent(call.input(2), 2);
  const Term offsets = reshape(call.input(2), {images, shape(weights, 2), 2, shape(call.input(2), 2)});
  const Term grid = stack({tap_coordinates(call, offsets, 1), tap_coordinates(call, offsets, 0)}, -1);
  Term seen = emit(op::GridSample{}, {reshape(x, {images, dim(x, 1) / offset_groups, shape(x, 2)}),
                                      reshape(grid, {images, taps, points, 2})});
  if (call.optional(4)) seen = seen * reshape(call.input(4), {images, 1, taps, points});
  const Term rows = reshape(weights, {groups, dim(weights, 0) / groups, extent(weights, 1)});
  const Term product = matmul(rows, reshape(seen, {dim(x, 0), groups, extent(weights, 1), points}));
  const Term y = reshape(product, {dim(x, 0), dim(weights, 0), shape(call.input(2), 2)});
  return call.optional(3) ? y + aligned(call.input(3), y, 1) : y;
}

constexpr ImportRule kResamplingLowerings[] = {
    {"AffineGrid", affine_grid},
    {"DeformConv", deformable_conv},
    {"GridSample", grid_sample},
    {"Resize", resize},
    {"RoiAlign", roi_align},
    {"Upsample", upsample},
    {"com.microsoft:GridSample", grid_sample},
};

}  // namespace

ImportRules resampling_lowerings() { return kResamplingLowerings; }

}  // namespace tickgraph::onnx_import
