#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/ops/movement/indexing.h>

namespace tickgraph::onnx_import {
namespace {

/// Of log-probabilities [batch, classes, ...]. A mean divides by the weights of the targets that count.
Term loss_of(const Call& call, Term logarithms) {
  const Term given = cast(call.input(1), DataType::Int64);
  const Term ignored =
      call.has("ignore_index") ? equal(given, call.constant(call.tensor("ignore_index"))) : Term();
  const auto if_counted = [&](Term x) { return ignored ? select(ignored, 0, x) : x; };
  const Term targets = if_counted(given);
  const Term picked = squeeze(emit(op::GatherElements{1}, {logarithms, unsqueeze(targets, {1})}), {1});
  const Term weights =
      call.optional(2) ? gather(call.input(2), targets) : expand(literal(1, logarithms), shape(targets));
  const Term losses = if_counted(-picked * weights);
  const auto total = [](Term x) { return emit(op::Reduce{}, {x}); };
  switch (call.choice("reduction", {"mean", "sum", "none"})) {
    case 0: return total(losses) / total(if_counted(weights));
    case 1: return total(losses);
    default: return losses;
  }
}

Term likelihood_loss(const Call& call) { return loss_of(call, call.input(0)); }

Terms cross_entropy_loss(const Call& call) {
  const Term logarithms = emit(op::Softmax{.axis = 1, .log = true}, {call.input(0)});
  return {loss_of(call, logarithms), logarithms};
}

constexpr ImportRule kLossLowerings[] = {
    {"NegativeLogLikelihoodLoss", likelihood_loss},
    {"SoftmaxCrossEntropyLoss", cross_entropy_loss},
};

}  // namespace

ImportRules loss_lowerings() { return kLossLowerings; }

}  // namespace tickgraph::onnx_import
