#include <tickgraph/graph/compositions/normalization.h>
#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/ops/math/cumulative.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/movement/indexing.h>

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
Term log_sum(const Call& call, Term x) { return log(sum_as_asked(call, x)); }

Term l2(const Call& call, Term x) {
  // The squares of integers fit a double exactly, where scaling could round a whole root down.
  if (is_integer(call.type(call.input(0)))) return sqrt(sum_as_asked(call, x * x));
  const Term unit = safe_scale(
      x, [&](Term magnitudes) { return reduce_as_asked(call, ReduceKind::Max, magnitudes, true); });
  const Term scaled = x / unit;
  const Term norm = sqrt(sum_as_asked(call, scaled * scaled));
  return norm * reshape(unit, shape(norm));
}

/// log(sum(exp(shifted))), where the largest term is 1. The terms that are 1 are counted apart, so that the
/// result keeps the digits of the small ones. A sum with no such term gives `otherwise` of it.
Term log_of_exponentials(Term shifted, const std::function<Term(Term)>& sum,
                         const std::function<Term(Term)>& otherwise) {
  const Term is_peak = equal(shifted, 0);
  const Term peaks = sum(cast_like(is_peak, shifted));
  const Term rest = sum(select(is_peak, 0, exp(shifted)));
  return select(less(0, peaks), elementwise(ScalarOp::Log1p, peaks - 1 + rest), otherwise(rest));
}

Term log_sum_exp(const Call& call, Term x) {
  const Term largest = reduce_as_asked(call, ReduceKind::Max, x, true);
  const Term shift = select(elementwise(ScalarOp::IsInf, largest), 0, largest);
  const Term shifted =
      log_of_exponentials(x - shift, [&](Term terms) { return sum_as_asked(call, terms); }, terms::log);
  return shifted + reshape(shift, shape(shifted));
}

/// Exporters and ONNX's own functions write a log-softmax out as Log(ReduceSum(Exp(x - max))). The sum of
/// that is rounded to 1 for a confident prediction, whose loss would so be 0.
Term logarithm(const Call& call) {
  const Term x = call.input(0);
  const Node* summing = call.producer(x);
  const auto* reduction = summing != nullptr ? summing->op.as<op::Reduce>() : nullptr;
  if (reduction == nullptr || reduction->kind != ReduceKind::Sum) return log(x);
  const Terms operands = to_terms(call.builder(), summing->inputs);
  const Node* raising = call.producer(operands[0]);
  const auto* function = raising != nullptr ? raising->op.as<op::Elementwise>() : nullptr;
  if (function == nullptr || function->function != ScalarOp::Exp) return log(x);
  const auto sum = [&, same = *reduction](Term terms) {
    return emit(same, {terms, operands.size() > 1 ? operands[1] : Term()});
  };
  return log_of_exponentials({call.builder(), raising->inputs[0]}, sum, [&](Term) { return log(x); });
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

Term log_cumulative(const Call& call) {
  return emit(op::Cumulative{.logarithmic = true}, {call.input(0), call.ints({call.integer("axis", 0)})});
}

Term softmax(Term x, int64_t axis) { return emit(op::Softmax{axis}, {x}); }
Term log_softmax(Term x, int64_t axis) { return emit(op::Softmax{axis, true}, {x}); }
Term hardmax(Term x, int64_t axis) {
  const Term largest = emit(op::ArgReduce{.axis = axis, .keep_dims = true}, {x});
  return emit(op::ScatterElements{axis},
              {expand(literal(0, x), shape(x)), largest, expand(literal(1, x), shape(largest))});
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
    {"Log", logarithm},
    {"LogCumSumExp", log_cumulative},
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
