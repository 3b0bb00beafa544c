#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/onnx/lowerings/stored_weights.h>
#include <tickgraph/graph/ops/layers/detection.h>
#include <tickgraph/graph/ops/math/ordering.h>
#include <tickgraph/graph/ops/movement/cache_update.h>
#include <tickgraph/graph/ops/movement/indexing.h>

namespace tickgraph::onnx_import {
namespace {

Term gather_slices(const Call& call) {
  return gather_as_stored(call, call.input(0), call.input(1), call.integer("axis", 0));
}
Term gather_elements(const Call& call) {
  return emit(op::GatherElements{call.integer("axis", 0)}, call.inputs());
}
Term gather_nd(const Call& call) { return emit(op::GatherND{call.integer("batch_dims", 0)}, call.inputs()); }

/// `scatter` gives the core op for a mode. A mean counts the original element too, and rounds integers down.
Term scatter_as_asked(const Call& call, const std::function<Op(op::ScatterMode)>& scatter) {
  if (call.string("reduction") != "mean")
    return emit(scatter(call.choice<op::ScatterMode>("reduction", {"none", "add", "mul", "max", "min"})),
                call.inputs());
  const DataType type = call.known_type(call.input(0));
  const auto sums = [&](const std::function<Term(Term)>& of) {
    return emit(scatter(op::ScatterMode::Add), {of(call.input(0)), call.input(1), of(call.input(2))});
  };
  const DataType wide = is_signed(type) ? DataType::Int64 : is_unsigned(type) ? DataType::UInt64 : type;
  const Term totals = sums([&](Term x) { return wide == type ? x : cast(x, wide); });
  const Term counts = sums([&](Term x) { return expand(literal(1, totals), shape(x)); });
  if (!is_integer(type)) return totals / counts;
  return cast((totals - elementwise(ScalarOp::Mod, totals, counts)) / counts, type);
}

Term scatter_nd(const Call& call) {
  return scatter_as_asked(call, [](op::ScatterMode mode) { return op::ScatterND{mode}; });
}
Term scatter_elements(const Call& call) {
  return scatter_as_asked(
      call, [&](op::ScatterMode mode) { return op::ScatterElements{call.integer("axis", 0), mode}; });
}

Term tensor_scatter(const Call& call) {
  const op::CacheUpdate update{call.integer("axis", -2), call.choice("mode", {"linear", "circular"}) == 1};
  return emit(update, {call.input(0), call.input(1), call.optional(2)});
}

Term flattened(Term x) { return reshape(x, extent(x)); }

Term compress(const Call& call) {
  const Term kept = squeeze(emit(op::NonZero{}, {call.input(1)}), {0});
  return gather(call.has("axis") ? call.input(0) : flattened(call.input(0)), kept, call.integer("axis", 0));
}

Term one_hot_values(const Call& call) {
  const Term depth = reshape(cast(call.input(1), DataType::Int64), {});
  const Term indices = cast(call.input(0), DataType::Int64);
  const Term hot = one_hot(select(less(indices, 0), indices + depth, indices), depth);
  const int64_t axis = call.integer("axis", -1);
  const Term placed = axis == -1 ? hot : move_first_axis(move_axis_first(hot, -1), axis);
  return select(placed, pick(call.input(2), 0, 1), pick(call.input(2), 0, 0));
}

Term triangle(const Call& call) {
  const Term x = call.input(0);
  const Term diagonal = plus(positions(x, -2), call.optional(1));
  const Term columns = positions(x, -1);
  return select(call.flag("upper", true) ? less_equal(diagonal, columns) : less_equal(columns, diagonal), x,
                0);
}

Term reverse_sequence(const Call& call) {
  const Term x = call.input(0);
  const int64_t time_axis = call.integer("time_axis", 0);
  const Term time = positions(x, time_axis);
  const Term lengths = aligned(call.input(1), x, call.integer("batch_axis", 1));
  const Term source = select(less(time, lengths), lengths - 1 - time, time);
  return emit(op::GatherElements{time_axis}, {x, expand(source, shape(x))});
}

Terms top_k(const Call& call) {
  // A result that need not be sorted still may be.
  call.ignore({"sorted"});
  const Term k = call.has("k") ? call.ints({call.integer("k")}) : call.input(1);
  return emit(op::TopK{call.integer("axis", -1), call.flag("largest", true)}, {call.input(0), k}, 2);
}

Terms unique(const Call& call) {
  const int64_t axis = call.integer("axis", 0);
  const Term slices = call.has("axis") ? move_axis_first(call.input(0), axis) : flattened(call.input(0));
  Terms outputs = emit(op::Unique{call.flag("sorted", true)}, {slices}, 4);
  outputs[0] = move_first_axis(outputs[0], axis);
  return outputs;
}

Term suppress(const Call& call) {
  return emit(op::NonMaxSuppression{call.flag("center_point_box")}, call.inputs());
}

constexpr ImportRule kIndexingLowerings[] = {
    {"Compress", compress},
    {"Gather", gather_slices},
    {"GatherElements", gather_elements},
    {"GatherND", gather_nd},
    {"NonMaxSuppression", suppress},
    {"NonZero", same_as<op::NonZero>},
    {"OneHot", one_hot_values},
    {"ReverseSequence", reverse_sequence},
    {"Scatter", scatter_elements},
    {"ScatterElements", scatter_elements},
    {"ScatterND", scatter_nd},
    {"TensorScatter", tensor_scatter},
    {"TopK", top_k},
    {"Trilu", triangle},
    {"Unique", unique},
    {"com.microsoft:GatherND", gather_nd},
    {"com.microsoft:Trilu", triangle},
};

}  // namespace

Term one_hot(Term indices, Term depth) { return equal(unsqueeze(indices, {-1}), iota(depth)); }

ImportRules indexing_lowerings() { return kIndexingLowerings; }

}  // namespace tickgraph::onnx_import
