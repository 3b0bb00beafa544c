// Finds attention in the plain ops that exporters and importers write. Every node is lowered as usual, and
// the MatMul of the weights and the values then looks back through the Definitions of what it reads. If it
// finds a softmax of a matmul, it emits one step for all of that, and the earlier steps go as dead unless
// something else reads them.

#include <array>
#include <cmath>

#include <tickgraph/compiler/kernel_builder.h>
#include <tickgraph/compiler/lower/expansion.h>
#include <tickgraph/compiler/lower/lowering.h>
#include <tickgraph/compiler/lower/traceback.h>
#include <tickgraph/graph/ops/half.h>
#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/graph/ops/math/reduction.h>
#include <tickgraph/graph/ops/shape_rules.h>

namespace tickgraph {
namespace {

constexpr int kLongestLogitChain = 10;
constexpr int kMostSplits = 4;
/// With so few queries, copying or scaling the keys costs as much as the attention itself.
constexpr int64_t kFewQueries = 8;

/// A value on its way from a matmul to the softmax: `cap * tanh(scale * q . k) + bias`, where a cap of 0 is
/// no tanh.
struct Logit {
  View queries;
  View keys;
  double scale = 1;
  double cap = 0;
  ExprId bias = kNone;
  std::vector<NodeId> nodes;
};

class AttentionFinder {
 public:
  /// The weights are [batch..., M, T] and the values [batch..., T, E].
  AttentionFinder(Emitter& emit, const View& weights, const View& values)
      : emit_(emit), trace_(emit), bias_(emit, trace_), weights_(weights), values_(values) {}

  /// Its `out` is none, and its operands may be of any float type.
  std::optional<AttentionStep> find() {
    AttentionStep step;
    const std::optional<Traceback::Source> softmax = find_softmax(step.nan_as_zero);
    std::optional<Logit> logit = softmax ? find_logit(softmax->input(0), kLongestLogitChain) : std::nullopt;
    if (!logit) return std::nullopt;
    nodes.insert(nodes.end(), logit->nodes.begin(), logit->nodes.end());
    const size_t batch_rank = weights_.rank() - 2;
    step.queries = uncopied(logit->queries, batch_rank + 1, &logit->scale);
    step.keys = uncopied(logit->keys, batch_rank, &logit->scale);
    step.values = uncopied(values_, batch_rank, nullptr);
    step.scale = logit->scale;
    step.soft_cap = logit->cap;
    if (logit->bias != kNone) step.bias = bias_.finish(logit->bias);
    // Constants are weights, which a matmul packs once.
    if (emit_.is_constant(step.keys) || emit_.is_constant(step.values)) return std::nullopt;
    return step;
  }

  /// The search would have gone further with this axis of the weights cut in two.
  const std::optional<Traceback::AxisSplit>& wanted_split() const { return trace_.wanted_split(); }

  /// Those whose work the step does.
  std::vector<NodeId> nodes;

 private:
  std::optional<Traceback::Source> source_of(const View& scores) {
    return trace_.source_of(scores, scores.rank() - 1);
  }

  bool is_float32_or_less(const View& view) const {
    return arithmetic_type(emit_.type_of(view)) == DataType::Float32;
  }

  bool only_converts(const Traceback::Source& source) const {
    return source.is_copy() || (source.op().is<op::Cast>() && is_float32_or_less(source.input(0)));
  }

  std::optional<Traceback::Source> find_softmax(bool& nan_as_zero) {
    for (View weights = weights_; is_float32_or_less(weights);) {
      std::optional<Traceback::Source> source = source_of(weights);
      if (!source) break;
      nodes.push_back(source->node());
      if (const auto* softmax = source->op().as<op::Softmax>()) {
        const size_t axis = resolve_axis(softmax->axis, source->result().rank());
        return !softmax->log && source->is_whole_axis(weights.rank() - 1, axis) ? source : std::nullopt;
      }
      if (only_converts(*source)) {
        weights = source->input(0);
        continue;
      }
      if (!source->applies(ScalarOp::Select) || trace_.number(source->input(1)) != 0) break;
      weights = source->input(2);
      const std::optional<Traceback::Source> test = source_of(source->input(0));
      if (!test || !test->applies(ScalarOp::IsNan) || !same(test->input(0), weights)) break;
      nodes.push_back(test->node());
      nan_as_zero = true;
    }
    return std::nullopt;
  }

  std::optional<Logit> find_logit(const View& view, int depth) {
    if (depth == 0 || !is_float32_or_less(view)) return std::nullopt;
    const std::optional<Traceback::Source> source = source_of(view);
    if (!source) return std::nullopt;
    std::optional<Logit> logit;
    if (source->op().is<op::MatMul>()) {
      logit = from_matmul(*source);
    } else if (only_converts(*source)) {
      logit = find_logit(source->input(0), depth - 1);
    } else if (const auto* elementwise = source->op().as<op::Elementwise>()) {
      for (size_t i = 0; i < source->input_count() && !logit; ++i) {
        logit = find_logit(source->input(i), depth - 1);
        if (logit && !apply(*logit, elementwise->function, *source, i)) logit.reset();
      }
    }
    if (logit) logit->nodes.push_back(source->node());
    return logit;
  }

  std::optional<Logit> from_matmul(const Traceback::Source& source) {
    const View& a = source.definition().inputs[0];
    const View& b = source.definition().inputs[1];
    // One that is outside this loop or branch has run already.
    if (a.rank() < 2 || b.rank() < 2 || source.definition().block != emit_.current_block())
      return std::nullopt;
    const View first_of_queries = source.seen(sliced(a, a.rank() - 1, 0, 1));
    const View first_of_keys = source.seen(sliced(b, b.rank() - 2, 0, 1));
    const size_t key_axis = weights_.rank() - 1;
    if (!first_of_queries.strides[key_axis].same(0) || !first_of_keys.strides[key_axis - 1].same(0))
      return std::nullopt;
    const Dim& depth = a.shape.back();
    return Logit{with_axis(selected(first_of_queries, key_axis, 0), key_axis, depth, a.strides.back()),
                 with_axis(selected(first_of_keys, key_axis - 1, 0), key_axis, depth, b.strides.end()[-2])};
  }

  /// Makes the logit that of the source, whose operand number `own` it was. False if it cannot have that
  /// form.
  bool apply(Logit& logit, ScalarOp function, const Traceback::Source& source, size_t own) {
    using enum ScalarOp;
    if (function == Tanh && logit.cap == 0 && logit.bias == kNone) {
      logit.cap = 1;
    } else if (const std::optional<double> factor = trace_.factor(source, own)) {
      (logit.cap != 0 ? logit.cap : logit.scale) *= *factor;
      if (logit.bias != kNone) logit.bias = bias_.apply(Mul, logit.bias, bias_.number(*factor));
    } else if (function == Add || (function == Sub && own == 0)) {
      const ExprId term = bias_.inline_view(source.input(1 - own));
      logit.bias = logit.bias != kNone ? bias_.apply(function, logit.bias, term)
                   : function == Sub   ? bias_.apply(Neg, term)
                                       : term;
    } else if (function == Select && own > 0 &&
               trace_.number(source.input(3 - own)).value_or(0) <= kHiddenBias) {
      // So large a number swallows any score that is added to it.
      const ExprId condition = bias_.inline_view(source.input(0));
      const ExprId shown = logit.bias != kNone ? logit.bias : bias_.number(0);
      const ExprId hidden = bias_.inline_view(source.input(3 - own));
      logit.bias = own == 1 ? bias_.apply(Select, condition, shown, hidden)
                            : bias_.apply(Select, condition, hidden, shown);
    } else {
      return false;
    }
    return true;
  }

  /// The operand before it was copied, as for repeated heads, or scaled, if there is a `scale` to take the
  /// factor.
  View uncopied(View view, size_t splittable_axes, double* scale) {
    while (const std::optional<Traceback::Source> source = trace_.source_of(view, splittable_axes)) {
      const size_t own = source->input_count() == 2 && trace_.number(source->input(0)) ? 1 : 0;
      const std::optional<double> factor = scale != nullptr ? trace_.factor(*source, own) : std::nullopt;
      const bool widens = source->op().is<op::Cast>() && emit_.type_of(view) == DataType::Float32 &&
                          is_half(emit_.type_of(source->input(0)));
      if (!factor && !source->is_copy() && !widens) break;
      const View earlier = source->input(own);
      if (!earlier.strides.back().same(1) && view.strides.back().same(1)) break;
      if (factor) *scale *= *factor;
      view = earlier;
      nodes.push_back(source->node());
    }
    return view;
  }

  Emitter& emit_;
  Traceback trace_;
  PointFunctionBuilder bias_;
  const View& weights_;
  const View& values_;
};

/// Converts each element once, however often the view shows it.
View as_float32(Emitter& emit, const View& view) {
  if (emit.type_of(view) == DataType::Float32) return view;
  View distinct = view;
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    if (view.strides[axis].same(0)) distinct.shape[axis] = 1;
  }
  return broadcast(emit_cast(emit, distinct, DataType::Float32), view.shape);
}

/// Whether the expansion does better than the steps as they stand.
bool gains_from_expansion(const AttentionStep& step) {
  const Dim& queries = step.queries.shape.end()[-2];
  return (queries.is_constant() && queries <= kFewQueries) || needs_query_blocks(step);
}

}  // namespace

Views lower_attention(const LoweringContext& node) {
  Emitter& emit = node.emit;
  View weights = node.inputs[0];
  View values = node.inputs[1];
  const size_t rank = node.shape().size();
  if (emit.definition_of(weights.buffer) == nullptr || weights.rank() < 2 || values.rank() < 2 ||
      emit.is_constant(values) || product(weights.shape).is_counted() || product(values.shape).is_counted())
    return {};
  for (View* view : {&weights, &values}) {
    Dims shape = node.shape();
    std::copy(view->shape.end() - 2, view->shape.end(), shape.end() - 2);
    *view = broadcast(*view, shape);
  }

  std::optional<AttentionStep> step;
  std::vector<NodeId> nodes;
  for (size_t splits = 0;; ++splits) {
    AttentionFinder finder(emit, weights, values);
    if (std::optional<AttentionStep> found = finder.find())
      std::tie(step, nodes) = std::tie(found, finder.nodes);
    if (!finder.wanted_split() || splits == kMostSplits) break;
    const auto [axis, outer, inner] = *finder.wanted_split();
    // The outer part of the queries' axis becomes a batch axis, along which the values stay the same.
    values =
        axis == rank + splits - 2 ? with_axis(values, axis, outer) : split_axis(values, axis, outer, inner);
    weights = split_axis(weights, axis, outer, inner);
  }
  if (!step) return {};

  const Emitter::Mark start = emit.mark();
  Dims shape = step->queries.shape;
  shape.back() = values.shape.back();
  // In the order of the queries, the heads' results usually need no copy to stand side by side.
  const auto result_in = [&](DataType type) {
    const View like_queries = emit.temporary_like(type, shape, step->queries);
    return like_queries.strides.back().same(1) ? like_queries : emit.temporary(type, shape);
  };
  step->out = result_in(node.type());
  const auto has_result_type = [&](const View* view) { return emit.type_of(*view) == node.type(); };
  if (!std::ranges::all_of(std::array{&step->queries, &step->keys, &step->values}, has_result_type) ||
      !emit.takes(*step)) {
    step->queries = as_float32(emit, step->queries);
    step->out = result_in(DataType::Float32);
  }
  // Widening a cache would cost more than reading it.
  if (emit.type_of(step->keys) != emit.type_of(step->values) || !emit.takes(*step)) {
    for (View* operand : {&step->keys, &step->values}) *operand = as_float32(emit, *operand);
  }
  if (!emit.takes(*step) && !gains_from_expansion(*step)) {
    emit.roll_back(start);
    return {};
  }
  emit_or_expand(emit, *step);
  std::ranges::copy(nodes, std::back_inserter(emit.block(emit.current_block()).steps.back().nodes));
  return {emit_cast(emit, emit.reshape(step->out, node.shape()), node.type())};
}

}  // namespace tickgraph
