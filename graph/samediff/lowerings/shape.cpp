#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/graph/samediff/lowerings/lowerings.h>

// Ops that pass values on, make them, or rearrange them. Many take an argument as an input or as integers.
namespace tickgraph::samediff {
namespace {

Term input_or_integers(const Call& call, size_t index) {
  return call.has(index) ? call.sizes(index) : call.ints(call.integers_from(0));
}

DataType named_type(int64_t number) {
  const DataType type = to_data_type(number);
  if (type == DataType::Undefined) fail(ErrorCode::Unsupported, "the element type ", number);
  return type;
}

/// The first `count` inputs, in the type of the first.
Terms parts(const Call& call, size_t count) {
  Terms all{call.input(0)};
  for (size_t index = 1; index < count; ++index) all.push_back(call.like(index, all.front()));
  return all;
}

Terms identity(const Call& call) { return call.inputs(); }
Term nothing(const Call& call) { return call.constant(Tensor::scalar(true)); }
Term assign(const Call& call) { return expand(call.like(1, call.input(0)), shape(call.input(0))); }
Term zeros_as(const Call& call) { return expand(literal(0, call.input(0)), shape(call.input(0))); }

Term assertion(const Call& call) {
  constexpr size_t kLongestMessage = 1000;
  std::string message = "the assertion failed";
  for (size_t index = 1; call.has(index); ++index) {
    const Tensor part = call.stored(index);
    if (part.type() == DataType::String && part.elements() == 1)
      message += text(index == 1 ? ": " : " ",
                      std::string_view(*part.data<std::string>()).substr(0, kLongestMessage));
    if (message.size() > kLongestMessage) break;
  }
  return emit(op::Assert{message}, {call.input(0)});
}

Term convert(const Call& call) {
  const std::vector<int8_t>& types = call.source().types;
  return cast(call.input(0), named_type(types.empty() ? call.integer(0) : types.front()));
}

Term shape_of(const Call& call) {
  return cast(shape(call.input(0)), call.has_integer(0) ? named_type(call.integer(0)) : DataType::Int64);
}
Term rank_of(const Call& call) {
  return cast(reshape(rank(call.input(0)), {}), call.output_type(DataType::Int32));
}
Term size_of(const Call& call) {
  return cast(reshape(extent(call.input(0)), {}), call.output_type(DataType::Int64));
}
Term size_at(const Call& call) { return reshape(dim(call.input(0), call.integer(0)), {}); }

Term change_shape(const Call& call) {
  const int64_t marker = call.integer(0, 0);
  const Term sizes =
      call.has(1) ? call.sizes(1) : call.ints(call.integers_from(marker == -'c' || marker == -'f' ? 1 : 0));
  if (marker != -'f') return reshape(call.input(0), sizes);
  return transpose(reshape(transpose(call.input(0), {}), reverse(sizes, 0)), {});
}

Term permute(const Call& call) {
  return call.has(1) ? emit(op::Transpose{}, {call.input(0), call.sizes(1)})
                     : transpose(call.input(0), call.integers_from(0));
}

Term add_axis(const Call& call) {
  return unsqueeze(call.input(0), call.has_integer(0) ? call.ints({call.integer(0)}) : call.sizes(1));
}

Term remove_axes(const Call& call) {
  const bool names_none =
      !call.has_integer(0) && (!call.has(1) || (call.stored(1).defined() && call.stored(1).elements() == 0));
  if (names_none) return emit(op::Squeeze{}, {call.input(0)});
  return squeeze(call.input(0), call.has_integer(0) ? call.ints(call.integers_from(0)) : call.sizes(1));
}

Term join(const Call& call) {
  if (!call.flag(0) || !call.has(1)) return concat(parts(call, call.input_count()), call.integer(0));
  const size_t last = call.input_count() - 1;
  return concat(parts(call, last), call.fixed_integer(last));
}

Term pile(const Call& call) { return stack(parts(call, call.input_count()), call.integer(0, 0)); }

Terms unstack(const Call& call) {
  Terms slices;
  while (slices.size() < call.named_outputs())
    slices.push_back(pick(call.input(0), call.integer(0, 0), std::ssize(slices)));
  return slices;
}

/// Of two inputs one is the axis. TensorFlow puts it first, and SameDiff's own API second.
Terms split_evenly(const Call& call) {
  const size_t data = call.has(1) && call.stored(0).elements() == 1 ? 1 : 0;
  const bool axis_is_input = call.has(1) && (!call.has_integer(1) || call.stored(1 - data).defined());
  return split(call.input(data), axis_is_input ? call.fixed_integer(1 - data) : call.integer(1, 0),
               call.output_count(0));
}

Terms split_by_sizes(const Call& call) {
  const Term x = call.input(0);
  const int64_t axis = call.has_integer(0) || !call.has(2) ? call.integer(0, 0) : call.fixed_integer(2);
  const Term sizes = call.sizes(1);
  const Term rest = dim(x, axis) - reduce(op::ReduceKind::Sum, maximum(sizes, 0), {0});
  return emit(op::Split{axis}, {x, select(less(sizes, 0), rest, sizes)}, call.named_outputs());
}

Term tile(const Call& call) { return emit(op::Tile{}, {call.input(0), input_or_integers(call, 1)}); }

Term pad(const Call& call) {
  constexpr op::PadMode kModes[] = {op::PadMode::Constant, op::PadMode::Reflect, op::PadMode::Symmetric};
  const Term x = call.input(0);
  const Term amounts = flattened(transpose(reshape(call.indices(1), {-1, 2}), {}));
  return emit(op::Pad{kModes[call.choice(0, std::size(kModes), "the mode")]},
              {x, amounts, call.has(2) ? call.like(2, x) : literal(call.real(0, 0), x)});
}

Term fill(const Call& call) {
  if (call.has(1)) return expand(reshape(call.input(1), {}), call.sizes(0));
  const double value = call.has_real(0) ? call.real(0) : static_cast<double>(call.integer(0));
  return expand(call.number(value, call.output_type(DataType::Float32)), call.sizes(0));
}

Term range(const Call& call) {
  Terms bounds;
  if (call.has(0)) {
    bounds = parts(call, call.input_count());
  } else if (call.has_integer(0)) {
    for (const int64_t bound : call.integers_from(0))
      bounds.push_back(cast(call.ints({bound}), call.output_type(DataType::Int64)));
  } else {
    for (const double bound : call.source().reals)
      bounds.push_back(call.number(bound, call.output_type(DataType::Float32)));
  }
  if (bounds.size() == 1) bounds.insert(bounds.begin(), literal(0, bounds.front()));
  if (bounds.size() == 2) bounds.push_back(literal(1, bounds.front()));
  return emit(op::Range{}, bounds);
}

Term space_to_depth(const Call& call) {
  const Term x = call.input(0);
  const int64_t block = call.integer(0);
  const Term edge = call.ints({block});
  if (call.integer(1, 0) == 1) {
    const Term cells = reshape(x, {dim(x, 0), dim(x, 1) / edge, block, dim(x, 2) / edge, block, dim(x, 3)});
    const Term moved = transpose(cells, {0, 1, 3, 2, 4, 5});
    return reshape(moved, {shape(moved, 0, 3), extent(moved, 3)});
  }
  const Term cells = reshape(x, {shape(x, 0, 2), dim(x, 2) / edge, block, dim(x, 3) / edge, block});
  const Term moved = transpose(cells, {0, 3, 5, 1, 2, 4});
  return reshape(moved, {dim(moved, 0), extent(moved, 1, 4), shape(moved, 4)});
}

Term batch_to_space(const Call& call) {
  const Term x = call.input(0);
  const std::vector<int64_t> blocks = call.has(2) ? call.fixed(1) : std::vector<int64_t>(2, call.integer(0));
  const Term crops = reshape(call.indices(call.has(2) ? 2 : 1), {-1, 2});
  const auto count = std::ssize(blocks);
  const Term edges = call.ints(blocks);
  const Term batch = dim(x, 0) / reduce(op::ReduceKind::Prod, edges, {0});
  const Term spatial = shape(x, 1, 1 + count);
  std::vector<int64_t> interleaved{count};
  for (int64_t axis = 0; axis < count; ++axis)
    interleaved.insert(interleaved.end(), {count + 1 + axis, axis});
  interleaved.push_back(2 * count + 1);
  const Term cells = transpose(reshape(x, {edges, batch, spatial, extent(x, 1 + count)}), interleaved);
  const Term whole = reshape(cells, {batch, spatial * edges, shape(x, 1 + count)});
  return emit(op::Slice{},
              {whole, pick(crops, 1, 0), spatial * edges - pick(crops, 1, 1), iota(shape(edges)) + 1});
}

constexpr ImportRule kShapeLowerings[] = {
    {"Assert", assertion},
    {"assign", assign},
    {"batch_to_space", batch_to_space},
    {"batch_to_space_nd", batch_to_space},
    {"cast", convert},
    {"concat", join},
    {"expand_dims", add_axis},
    {"fill", fill},
    {"identity", identity},
    {"identity_n", identity},
    {"noop", nothing},
    {"pad", pad},
    {"permute", permute},
    {"range", range},
    {"rank", rank_of},
    {"reshape", change_shape},
    {"shape_of", shape_of},
    {"size", size_of},
    {"size_at", size_at},
    {"space_to_depth", space_to_depth},
    {"split", split_evenly},
    {"split_v", split_by_sizes},
    {"squeeze", remove_axes},
    {"stack", pile},
    {"stop_gradient", identity},
    {"tile", tile},
    {"transpose", permute},
    {"unstack", unstack},
    {"zeros_as", zeros_as},
};

}  // namespace

ImportRules shape_lowerings() { return kShapeLowerings; }

}  // namespace tickgraph::samediff
