#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/onnx/lowerings/stored_weights.h>
#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/movement/layout.h>

namespace tickgraph::onnx_import {
namespace {

Term shape_of(const Call& call) {
  return shape(call.input(0), call.integer("start", 0), call.integer("end", INT64_MAX));
}
Term size_of(const Call& call) { return reduce(op::ReduceKind::Prod, shape(call.input(0)), {0}, false); }
Term reshape_to(const Call& call) {
  return emit(op::Reshape{call.flag("allowzero")}, {call.input(0), call.list("shape", 1)});
}
Term squeeze_axes(const Call& call) { return emit(op::Squeeze{}, {call.input(0), call.list("axes", 1)}); }
Term unsqueeze_axes(const Call& call) { return emit(op::Unsqueeze{}, {call.input(0), call.list("axes", 1)}); }
Term permute(const Call& call) { return transpose_as_stored(call, call.input(0), call.integers("perm")); }
Term join(const Call& call) { return emit(op::Concat{call.integer("axis", 1)}, call.inputs()); }

Term flatten(const Call& call) {
  const Term x = call.input(0);
  const int64_t axis = call.integer("axis", 1);
  return reshape(x, {extent(x, 0, axis), extent(x, axis)});
}

Term cut(const Call& call) {
  return emit(op::Slice{}, {call.input(0), call.list("starts", 1), call.list("ends", 2), call.list("axes", 3),
                            call.optional(4)});
}

Terms split_parts(const Call& call) {
  const auto parts = static_cast<int64_t>(call.output_count());
  if (call.integer("num_outputs", parts) != parts) {
    fail(ErrorCode::InvalidModel, "num_outputs is ", call.integer("num_outputs"), ", but it has ", parts,
         " outputs");
  }
  return emit(op::Split{call.integer("axis", 0)}, {call.input(0), call.list("split", 1)}, parts);
}

Term pad(const Call& call) {
  const Term x = call.input(0);
  const Term value = call.has("value") ? literal(call.real("value", 0), x) : call.optional(2);
  return emit(op::Pad{call.choice<op::PadMode>("mode", {"constant", "reflect", "edge", "wrap"})},
              {x, call.list("pads", 1), value, call.optional(3)});
}

/// An odd element is added or removed at the end.
Term center_crop_pad(const Call& call) {
  const Term x = call.input(0);
  const Term axes = call.list("axes", SIZE_MAX);
  const Term growth = cast(call.input(1), DataType::Int64) - (axes ? gather(shape(x), axes) : shape(x));
  const Term before = growth / 2;
  return emit(op::Pad{}, {x, concat({before, growth - before}, 0), {}, axes});
}

Term depth_to_space(const Call& call) {
  const Term x = call.input(0);
  const int64_t block = call.count("blocksize");
  const Term side = call.ints({block});
  const Term channels = dim(x, 1) / side / side;
  const Term blocks =
      call.choice("mode", {"DCR", "CRD"}) == 0
          ? transpose(reshape(x, {dim(x, 0), block, block, channels, shape(x, 2)}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape(x, {dim(x, 0), channels, block, block, shape(x, 2)}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {dim(x, 0), channels, shape(x, 2) * side});
}

Term space_to_depth(const Call& call) {
  const Term x = call.input(0);
  const Term side = call.ints({call.count("blocksize")});
  const Term blocks = reshape(x, {shape(x, 0, 2), dim(x, 2) / side, side, dim(x, 3) / side, side});
  const bool channels_last = call.choice("mode", {"DCR", "CRD"}) == 0;
  return reshape(
      channels_last ? transpose(blocks, {0, 3, 5, 1, 2, 4}) : transpose(blocks, {0, 1, 3, 5, 2, 4}),
      {dim(x, 0), dim(x, 1) * side * side, shape(x, 2) / side});
}

constexpr ImportRule kLayoutLowerings[] = {
    {"CenterCropPad", center_crop_pad},
    {"Concat", join},
    {"DepthToSpace", depth_to_space},
    {"Expand", same_as<op::Expand>},
    {"Flatten", flatten},
    {"Identity", same_as<op::Identity>},
    {"Pad", pad},
    {"Reshape", reshape_to},
    {"Shape", shape_of},
    {"Size", size_of},
    {"Slice", cut},
    {"SpaceToDepth", space_to_depth},
    {"Split", split_parts},
    {"Squeeze", squeeze_axes},
    {"Tile", same_as<op::Tile>},
    {"Transpose", permute},
    {"Unsqueeze", unsqueeze_axes},
};

}  // namespace

ImportRules layout_lowerings() { return kLayoutLowerings; }

}  // namespace tickgraph::onnx_import
