#include <numbers>

#include <tickgraph/graph/samediff/lowerings/lowerings.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::samediff {
namespace {

using op::ReduceKind;

/// The axis that stands for all of them. As a float it is one larger.
bool means_all(std::span<const int64_t> axes) { return axes.size() == 1 && axes.front() >= INT32_MAX; }

std::vector<int64_t> listed_axes(const Call& call) {
  return call.is_custom() ? call.integers_from(0) : call.source().dimensions;
}

/// Reduces over a node's axes. An input, the one after the operands, takes priority over its list.
class Reducer {
 public:
  explicit Reducer(const Call& call, size_t operands = 1)
      : keep_dims_(call.flag(0, call.is_custom() && call.real(0, 0) != 0)) {
    const Tensor stored = call.stored(operands);
    if (!call.has(operands)) {
      if (!means_all(listed_axes(call))) axes_ = call.ints(listed_axes(call));
    } else if (stored.elements() == 1 && stored.type() != DataType::String &&
               means_all(to_integers(stored))) {
      call.fixed(operands);
    } else {
      axes_ = call.sizes(operands);
    }
  }

  Term operator()(op::ReduceKind kind, Term x) const {
    return emit(op::Reduce{kind, keep_dims_}, {x, axes_});
  }
  /// Ready to broadcast with x.
  Term kept(op::ReduceKind kind, Term x) const { return emit(op::Reduce{kind, true}, {x, axes_}); }

 private:
  bool keep_dims_;
  Term axes_;
};

Term count(Term x) { return cast(truth(x), DataType::Int64); }
Term count_zero(Term x) { return count(~truth(x)); }
Term surprise(Term x) { return select(equal(x, 0), 0, -x * log(x)); }
Term in_bits(Term x) { return x * std::numbers::log2e; }

template <op::ReduceKind kind, Term (*before)(Term) = same, Term (*after)(Term) = same>
Term reduced(const Call& call) {
  return after(Reducer(call)(kind, before(call.operand())));
}

Term norm_p(const Call& call) {
  const Term powers = elementwise(ScalarOp::Pow, abs(call.operand()), call.real(0));
  return elementwise(ScalarOp::Pow, Reducer(call)(ReduceKind::Sum, powers), 1 / call.real(0));
}

Term log_sum_exp(const Call& call) {
  const Reducer reduce(call);
  const Term x = call.operand();
  const Term top = reduce.kept(ReduceKind::Max, x);
  const Term shift = select(is_infinite(top), 0, top);
  return log(reduce(ReduceKind::Sum, exp(x - shift))) + reduce(ReduceKind::Max, shift);
}

/// A legacy node rarely says whether to correct the bias, and Java's default is to do so.
Term variance(const Call& call) {
  const bool corrected = call.is_custom() ? call.flag(1, call.real(1, 0) != 0) : call.integer(0, 1) != 0;
  const Reducer reduce(call);
  const Term x = call.operand();
  const Term mean = reduce.kept(ReduceKind::Mean, x);
  const Term samples = reshape(extent(x) / maximum(extent(mean), 1), {});
  return reduce(ReduceKind::Sum, square(x - mean)) / cast_like(corrected ? samples - 1 : samples, x);
}

template <Term (*function)(const Reducer&, Term, Term)>
Term reduction_of_pair(const Call& call) {
  return function(Reducer(call, 2), call.input(0), call.like(1, call.input(0)));
}

Term dot(const Reducer& reduce, Term a, Term b) { return reduce(ReduceKind::Sum, a * b); }
Term manhattan(const Reducer& reduce, Term a, Term b) { return reduce(ReduceKind::Sum, abs(a - b)); }
Term euclidean(const Reducer& reduce, Term a, Term b) { return sqrt(reduce(ReduceKind::Sum, square(a - b))); }
Term hamming(const Reducer& reduce, Term a, Term b) {
  return reduce(ReduceKind::Mean, cast_like(~equal(a, b), a));
}
Term jaccard(const Reducer& reduce, Term a, Term b) {
  return 1 - reduce(ReduceKind::Sum, minimum(a, b)) / reduce(ReduceKind::Sum, maximum(a, b));
}
Term cosine(const Reducer& reduce, Term a, Term b) {
  return dot(reduce, a, b) / (sqrt(dot(reduce, a, a)) * sqrt(dot(reduce, b, b)));
}

/// SameDiff gives the number of elements that differ.
Term count_unequal(const Call& call) {
  const Term a = call.input(0);
  return Reducer(call, 2)(ReduceKind::Sum, cast_like(less(call.real(2, 1e-5), abs(a - call.like(1, a))), a));
}

/// Over several axes, the position counts through all of them in row-major order.
Term position(const Call& call, Term x, bool largest, bool last = false) {
  std::vector<int64_t> axes = call.has(1) ? call.fixed(1) : listed_axes(call);
  const bool keep_dims = call.flag(0);
  if (axes.empty() || means_all(axes)) {
    const Term found = emit(op::ArgReduce{0, largest, last}, {flattened(x)});
    return keep_dims ? reshape(found, expand(call.ints({1}), rank(x))) : found;
  }
  if (axes.size() == 1) return emit(op::ArgReduce{axes.front(), largest, last, keep_dims}, {x});
  std::ranges::sort(axes, {}, [](int64_t axis) { return std::pair(axis < 0, axis); });
  const Term found = emit(op::ArgReduce{0, largest, last}, {merge_in_front(x, axes)});
  return keep_dims ? unsqueeze(found, axes) : found;
}

template <bool largest, Term (*before)(Term) = same>
Term extreme_position(const Call& call) {
  return cast(position(call, before(call.input(0)), largest), call.output_type(DataType::Int64));
}

/// -1 where nothing matches.
template <bool last>
Term matching_position(const Call& call) {
  const Term found = test_operand(call);
  return select(Reducer(call)(ReduceKind::Max, found), position(call, count(found), true, last), -1);
}

constexpr ImportRule kReductionLowerings[] = {
    {"All", reduced<ReduceKind::Min, truth>},
    {"AMax", reduced<ReduceKind::Max, abs>},
    {"AMean", reduced<ReduceKind::Mean, abs>},
    {"AMin", reduced<ReduceKind::Min, abs>},
    {"Any", reduced<ReduceKind::Max, truth>},
    {"ASum", reduced<ReduceKind::Sum, abs>},
    {"CosineDistance", [](const Call& call) { return 1 - reduction_of_pair<cosine>(call); }},
    {"CosineSimilarity", reduction_of_pair<cosine>},
    {"CountNonZero", reduced<ReduceKind::Sum, count>},
    {"CountZero", reduced<ReduceKind::Sum, count_zero>},
    {"Dot", reduction_of_pair<dot>},
    {"Entropy", reduced<ReduceKind::Sum, surprise>},
    {"EqualsWithEps", count_unequal},
    {"EuclideanDistance", reduction_of_pair<euclidean>},
    {"FirstIndex", matching_position<false>},
    {"IndexAbsoluteMax", extreme_position<true, abs>},
    {"IndexAbsoluteMin", extreme_position<false, abs>},
    {"IndexMax", extreme_position<true>},
    {"IndexMin", extreme_position<false>},
    {"IsFinite", reduced<ReduceKind::Min, is_finite>},
    {"IsInf", reduced<ReduceKind::Max, is_infinite>},
    {"IsInfOrNan", reduced<ReduceKind::Max, is_not_finite>},
    {"IsNan", reduced<ReduceKind::Max, is_nan>},
    {"IsNegative", reduced<ReduceKind::Max, is_negative>},
    {"IsPositive", reduced<ReduceKind::Max, is_positive>},
    {"JaccardDistance", reduction_of_pair<jaccard>},
    {"LastIndex", matching_position<true>},
    {"LogEntropy", reduced<ReduceKind::Sum, surprise, terms::log>},
    {"LogSumExp", log_sum_exp},
    {"ManhattanDistance", reduction_of_pair<manhattan>},
    {"MatchCondition",
     [](const Call& call) { return Reducer(call)(ReduceKind::Sum, count(test_operand(call))); }},
    {"Max", reduced<ReduceKind::Max>},
    {"Mean", reduced<ReduceKind::Mean>},
    {"Min", reduced<ReduceKind::Min>},
    {"Norm1", reduced<ReduceKind::Sum, abs>},
    {"Norm2", reduced<ReduceKind::Sum, square, sqrt>},
    {"NormFrobenius", reduced<ReduceKind::Sum, square, sqrt>},
    {"NormMax", reduced<ReduceKind::Max, abs>},
    {"NormP", norm_p},
    {"Prod", reduced<ReduceKind::Prod>},
    {"ShannonEntropy", reduced<ReduceKind::Sum, surprise, in_bits>},
    {"SimpleHammingDistance", reduction_of_pair<hamming>},
    {"SquaredNorm", reduced<ReduceKind::Sum, square>},
    {"StandardDeviation", [](const Call& call) { return sqrt(variance(call)); }},
    {"Sum", reduced<ReduceKind::Sum>},
    {"Variance", variance},
};

}  // namespace

Term merge_in_front(Term x, const std::vector<int64_t>& axes) {
  const auto count = std::ssize(axes);
  if (axes.size() > kMaxRank) fail(ErrorCode::InvalidModel, "it names ", count, " axes");
  // Each trades places with a new axis of size 1, which needs no knowledge of the rank.
  std::vector<int64_t> added;
  std::vector<int64_t> vacated;
  for (const int64_t axis : axes) {
    added.push_back(std::ssize(added));
    vacated.push_back(axis < 0 ? axis : axis + count);
  }
  if (count > 0) {
    x = unsqueeze(x, added);
    for (const int64_t i : added) x = swap_axes(x, i, vacated[i]);
    x = squeeze(x, vacated);
  }
  return reshape(x, {extent(x, 0, count), shape(x, count)});
}

ImportRules reduction_lowerings() { return kReductionLowerings; }

}  // namespace tickgraph::samediff
