#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/ops/math/cumulative.h>

namespace tickgraph::onnx_import {
namespace {

using op::ReduceKind;

Term reduce_as_asked(const Call& call, ReduceKind kind, Term x, bool keep_dims) {
  return emit(op::Reduce{kind, keep_dims, call.flag("noop_with_empty_axes")}, {x, call.list("axes", 1)});
}
Term sum_as_asked(const Call& call, Term x) {
  return reduce_as_asked(call, ReduceKind::Sum, x, call.flag("keepdims", true));
}

template <ReduceKind kind>
Term plain(const Call& call) {
  return reduce_as_asked(call, kind, call.input(0), call.flag("keepdims", true));
}

/// For the reductions that take integers but need a root or a logarithm.
template <Term (*reduction)(const Call&, Term)>
Term in_floats(const Call& call) {
  const Term x = call.input(0);
  return is_integer(call.type(x)) ? cast_like(reduction(call, cast(x, DataType::Float64)), x)
                                  : reduction(call, x);
}

Term l1(const Call& call) { return sum_as_asked(call, abs(call.input(0))); }
Term sum_square(const Call& call) { return sum_as_asked(call, call.input(0) * call.input(0)); }
Term l2(const Call& call, Term x) { return sqrt(sum_as_asked(call, x * x)); }
Term log_sum(const Call& call, Term x) { return log(sum_as_asked(call, x)); }

Term log_sum_exp(const Call& call, Term x) {
  const Term largest = reduce_as_asked(call, ReduceKind::Max, x, true);
  const Term shift = select(elementwise(ScalarOp::IsInf, largest), 0, largest);
  const Term shifted = log_sum(call, exp(x - shift));
  return shifted + reshape(shift, shape(shifted));
}

template <bool largest>
Term position_of_extreme(const Call& call) {
  return emit(op::ArgReduce{call.integer("axis", 0), largest, call.flag("select_last_index"),
                            call.flag("keepdims", true)},
              call.inputs());
}

template <bool product>
Term cumulative(const Call& call) {
  return emit(op::Cumulative{product, call.flag("exclusive"), call.flag("reverse")}, call.inputs());
}

Term softmax(Term x, int64_t axis) { return emit(op::Softmax{axis}, {x}); }
Term log_softmax(Term x, int64_t axis) { return emit(op::Softmax{axis, true}, {x}); }
Term hardmax(Term x, int64_t axis) {
  return cast_like(equal(positions(x, axis), emit(op::ArgReduce{.axis = axis, .keep_dims = true}, {x})), x);
}

/// Before opset 13, the axis and all later ones counted as one.
template <Term (*function)(Term, int64_t)>
Term along_axis(const Call& call) {
  const Term x = call.input(0);
  const int64_t axis = call.integer("axis", call.opset() < 13 ? 1 : -1);
  if (call.opset() >= 13 || axis == -1) return function(x, axis);
  return reshape(function(reshape(x, {shape(x, 0, axis), extent(x, axis)}), -1), shape(x));
}

constexpr ImportRule kReductionLowerings[] = {
    {"ArgMax", position_of_extreme<true>},
    {"ArgMin", position_of_extreme<false>},
    {"CumProd", cumulative<true>},
    {"CumSum", cumulative<false>},
    {"Hardmax", along_axis<hardmax>},
    {"LogSoftmax", along_axis<log_softmax>},
    {"ReduceL1", l1},
    {"ReduceL2", in_floats<l2>},
    {"ReduceLogSum", in_floats<log_sum>},
    {"ReduceLogSumExp", in_floats<log_sum_exp>},
    {"ReduceMax", plain<ReduceKind::Max>},
    {"ReduceMean", plain<ReduceKind::Mean>},
    {"ReduceMin", plain<ReduceKind::Min>},
    {"ReduceProd", plain<ReduceKind::Prod>},
    {"ReduceSum", plain<ReduceKind::Sum>},
    {"ReduceSumSquare", sum_square},
    {"Softmax", along_axis<softmax>},
};

}  // namespace

ImportRules reduction_lowerings() { return kReductionLowerings; }

}  // namespace tickgraph::onnx_import
