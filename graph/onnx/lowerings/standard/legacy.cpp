#include <tickgraph/graph/onnx/lowerings/lowerings.h>

namespace tickgraph::onnx_import {
namespace {

// Ops that ONNX once had as experiments, and which old models still use.

Term affine(const Call& call) { return call.input(0) * call.real("alpha", 1) + call.real("beta", 0); }
Term scale(const Call& call) { return times(call.input(0), call.real("scale", 1)); }
Term dynamic_slice(const Call& call) { return call.as("Slice", call.inputs())[0]; }

Term image_scaler(const Call& call) {
  const Term y = scale(call);
  return call.has("bias") ? y + aligned(cast_like(call.constant(call.tensor("bias")), y), y, 1) : y;
}

/// The border is left, top, right and bottom. A scale, which is a height and a width, replaces the last two.
Term crop(const Call& call) {
  const Term x = call.input(0);
  const Terms borders = split(call.ints(call.integers("border")), 0, 2);
  const Term starts = reverse(borders[0], 0);
  const Term ends =
      call.has("scale") ? starts + call.ints(call.integers("scale")) : shape(x, 2) - reverse(borders[1], 0);
  return call.as("Slice", {x, starts, ends, call.ints({2, 3})})[0];
}

constexpr ImportRule kLegacyLowerings[] = {
    {"Affine", affine}, {"Crop", crop}, {"DynamicSlice", dynamic_slice}, {"ImageScaler", image_scaler},
    {"Scale", scale},
};

}  // namespace

ImportRules legacy_lowerings() { return kLegacyLowerings; }

}  // namespace tickgraph::onnx_import
