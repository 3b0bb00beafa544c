#include <utility>

#include <tickgraph/compiler/lower/lowering.h>
#include <tickgraph/compiler/lower/resampling.h>
#include <tickgraph/compiler/lower/traceback.h>
#include <tickgraph/graph/ops/layers/sampling.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph {
namespace {

Views lower_reshape(const LoweringContext& node) { return {node.emit.reshape(node.input(0), node.shape())}; }

Views lower_transpose(const LoweringContext& node) {
  return {permuted(node.input(0), node.attributes<op::Transpose>().permutation(node.operands))};
}

Views lower_expand(const LoweringContext& node) { return {broadcast(node.input(0), node.shape())}; }

Views lower_slice(const LoweringContext& node) {
  View view = node.input(0);
  const std::vector<op::AxisRange> ranges = op::Slice::ranges(node.operands);
  for (size_t axis = 0; axis < ranges.size(); ++axis) {
    view = sliced(std::move(view), axis, ranges[axis].start, ranges[axis].count, ranges[axis].step);
  }
  return {view};
}

Views lower_split(const LoweringContext& node) {
  const size_t axis = resolve_axis(node.attributes<op::Split>().axis, node.shape().size());
  Views parts;
  Dim start = 0;
  for (const TensorType& part : node.outputs) {
    parts.push_back(sliced(node.input(0), axis, start, part.shape[axis]));
    start += part.shape[axis];
  }
  return parts;
}

View concatenate(Emitter& emit, Views parts, size_t axis, const Dims& shape) {
  std::erase_if(
      parts, [&](const View& part) { return part.rank() != shape.size() || is_empty({part.shape[axis]}); });
  if (parts.size() == 1) return parts.front();
  const View& largest =
      *std::ranges::max_element(parts, {}, [&](const View& part) { return part.shape[axis].hint(); });
  View result = emit.temporary_like(emit.type_of(largest), shape, largest);
  Dim start = 0;
  for (const View& part : parts) {
    emit.copy(part, sliced(result, axis, start, part.shape[axis]));
    start += part.shape[axis];
  }
  return result;
}

/// Two like parts of one tensor, the first negated, as a rotary embedding joins them. Unlike two copies, one
/// kernel can fuse with its reader.
View concatenate_rotated(const LoweringContext& node, size_t axis) {
  if (node.inputs.size() != 2 || !node.is_arithmetic() || !same(node.inputs[0].shape, node.inputs[1].shape))
    return {};
  const std::optional<Traceback::Source> source = Traceback(node.emit).source_of(node.inputs[0], 0);
  if (!source || !source->applies(ScalarOp::Neg)) return {};
  const View first = source->input(0);
  const View second = broadcast(node.inputs[1], first.shape);
  if (first.buffer != second.buffer || !same(first.strides, second.strides)) return {};

  View result = node.emit.temporary_like(node.type(), node.shape(), node.inputs[1]);
  const View parts = split_axis(result, axis, 2, first.shape[axis]);
  KernelBuilder kernel(node.emit, parts.shape);
  const ExprId element = kernel.load(with_axis(first, axis, 2, second.offset - first.offset));
  const ExprId is_first = kernel.apply(ScalarOp::Equal, kernel.coordinate(axis), kernel.size(0));
  kernel.store(parts,
               kernel.apply(ScalarOp::Select, is_first, kernel.apply(ScalarOp::Neg, element), element));
  kernel.emit();
  return result;
}

Views lower_concat(const LoweringContext& node) {
  const size_t axis = resolve_axis(node.attributes<op::Concat>().axis, node.shape().size());
  if (node.in_place) {
    View result = node.inputs.front();
    for (const View& part : node.inputs.subspan(1)) {
      node.emit.copy(part, sliced(result, axis, result.shape[axis], part.shape[axis]));
      result.shape[axis] += part.shape[axis];
    }
    return {result};
  }
  if (View rotated = concatenate_rotated(node, axis)) return {std::move(rotated)};
  const Views parts(node.inputs.begin(), node.inputs.end());
  const View result = concatenate(node.emit, parts, axis, node.shape());
  const bool joins_tuples = node.type() == DataType::Int64 && axis + 1 == result.rank() &&
                            std::ranges::count(parts, result.buffer, &View::buffer) == 0;
  if (joins_tuples) node.emit.define(result, node.op, parts);
  return {result};
}

/// Repeats each element (`whole` false) or the whole of each axis (`whole` true).
View repeat(const LoweringContext& node, const Dims& repeats, bool whole) {
  View from = node.input(0);
  View result = node.emit.temporary_like(node.type(), node.shape(), from);
  View to = result;
  for (size_t axis = repeats.size(); axis-- > 0;) {
    if (repeats[axis].same(1)) continue;
    const Dim size = from.shape[axis];
    to = whole ? split_axis(to, axis, repeats[axis], size) : split_axis(to, axis, size, repeats[axis]);
    from = with_axis(from, whole ? axis : axis + 1);
  }
  node.emit.copy(from, to);
  return result;
}

Views lower_tile(const LoweringContext& node) { return {repeat(node, node.operands[1].dims(), true)}; }

/// The `count` cells that pad one end of an axis, or none if they would wrap around more than once.
View border(const View& x, size_t axis, op::PadMode mode, const Dim& count, bool leading) {
  const Dim& size = x.shape[axis];
  if (mode == op::PadMode::Edge) return sliced(x, axis, leading ? 0 : size - 1, count, 0);
  const int64_t skipped = mode == op::PadMode::Reflect ? 1 : 0;
  if (count > size - skipped) return {};
  if (mode == op::PadMode::Wrap) return sliced(x, axis, leading ? size - count : 0, count);
  return sliced(x, axis, (leading ? count + skipped : size - skipped) - 1, count, -1);
}

/// Each padded axis cuts every piece of the result in three. Once there are as many as are worth a kernel
/// each, they are joined, and the next axes pad that copy.
View pad_from_input(const LoweringContext& node, const View& x, op::PadMode mode, const Dims& before,
                    const Dims& after) {
  struct Piece {
    View from;
    Dims start;
  };
  const size_t most_pieces = node.is_discrete_device ? 3 : 27;
  const Dims origin(x.rank(), 0);
  std::vector<Piece> pieces{{x, origin}};
  Dims shape = x.shape;
  const auto join = [&] {
    View whole = node.emit.temporary_like(node.type(), shape, x);
    for (const auto& [from, start] : pieces) {
      View to = whole;
      for (size_t axis = 0; axis < to.rank(); ++axis) to = sliced(to, axis, start[axis], from.shape[axis]);
      node.emit.copy(from, to);
    }
    return whole;
  };
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (before[axis].same(0) && after[axis].same(0)) continue;
    if (pieces.size() == most_pieces) pieces = {{join(), origin}};
    for (auto [from, start] : std::exchange(pieces, {})) {
      for (const View& part : {border(from, axis, mode, before[axis], true), from,
                               border(from, axis, mode, after[axis], false)}) {
        if (!part) return {};
        pieces.push_back({part, start});
        start[axis] += part.shape[axis];
      }
    }
    shape[axis] = node.shape()[axis];
  }
  return join();
}

Views lower_pad(const LoweringContext& node) {
  auto [before, after] = op::Pad::amounts(node.operands);
  const op::PadMode mode = node.attributes<op::Pad>().mode;
  const auto padding_value = [&] {
    return node.input(2) ? View{node.input(2).buffer, node.input(2).offset}
                         : node.emit.constant(Tensor::zeros(node.type(), {}));
  };
  View x = node.input(0);
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (before[axis] >= 0 && after[axis] >= 0) continue;
    const Dim start = std::max(-before[axis], Dim());
    const Dim kept = x.shape[axis] - start + std::min(after[axis], Dim());
    if (kept <= 0) return {broadcast(padding_value(), node.shape())};
    x = sliced(std::move(x), axis, start, kept);
    before[axis] += start;
    after[axis] = std::max(after[axis], Dim());
  }

  if (same(x.shape, node.shape())) return {x};
  if (mode == op::PadMode::Constant) {
    const View fill = padding_value();
    const View result = node.emit.temporary_like(node.type(), node.shape(), x);
    View inside = result;
    for (const size_t axis : memory_order(x)) {
      node.emit.copy(fill, sliced(inside, axis, 0, before[axis]));
      node.emit.copy(fill, sliced(inside, axis, before[axis] + x.shape[axis], after[axis]));
      inside = sliced(inside, axis, before[axis], x.shape[axis]);
    }
    node.emit.copy(x, inside);
    if (node.optimize && is_float(node.type()) && node.emit.is_constant(fill) &&
        read_real(node.emit.constant_value(fill), 0) == 0)
      node.emit.note({result, x, before});
    return {result};
  }
  const View result = pad_from_input(node, x, mode, before, after);
  return result ? Views{result} : Views{};
}

Views lower_resize(const LoweringContext& node) {
  const auto repeats = node.attributes<op::Resize>().repeats(node.operands);
  return repeats ? Views{repeat(node, to_dims(*repeats), false)} : lower_resize_by_taps(node);
}

}  // namespace

LoweringRules layout_rules() {
  static constexpr auto kRules = std::to_array<LoweringRules::value_type>({
      {op::Reshape::kTraits.name, lower_reshape},
      {op::Squeeze::kTraits.name, lower_reshape},
      {op::Unsqueeze::kTraits.name, lower_reshape},
      {op::Transpose::kTraits.name, lower_transpose},
      {op::Expand::kTraits.name, lower_expand},
      {op::Slice::kTraits.name, lower_slice},
      {op::Split::kTraits.name, lower_split},
      {op::Concat::kTraits.name, lower_concat},
      {op::Tile::kTraits.name, lower_tile},
      {op::Pad::kTraits.name, lower_pad},
      {op::Resize::kTraits.name, lower_resize},
      {op::GridSample::kTraits.name, lower_grid_sample},
  });
  return kRules;
}

}  // namespace tickgraph
