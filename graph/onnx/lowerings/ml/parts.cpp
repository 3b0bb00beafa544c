#include <cmath>

#include <tickgraph/graph/onnx/lowerings/ml/parts.h>

namespace tickgraph::onnx_import {

Term as_rows(Term x) {
  const Term rows = expand(x, {1, 1});
  return reshape(rows, {dim(rows, 0), extent(rows, 1)});
}

Transform named_transform(const Call& call) {
  return call.choice<Transform>("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

Term transformed(Term scores, Transform transform) {
  switch (transform) {
    case Transform::None: return scores;
    case Transform::Softmax: return emit(op::Softmax{}, {scores});
    case Transform::Logistic: return sigmoid(scores);
    case Transform::SoftmaxZero: {
      const Term is_zero = equal(scores, 0);
      return select(is_zero, 0, emit(op::Softmax{}, {select(is_zero, -INFINITY, scores)}));
    }
    default: fail(ErrorCode::Unsupported, "the PROBIT transform");
  }
}

Tensor class_labels(const Call& call) {
  if (!call.strings("classlabels_strings").empty()) return call.tensor("classlabels_strings");
  return call.tensor(call.has("classlabels_ints") ? "classlabels_ints" : "classlabels_int64s");
}

Term best_label(const Call& call, Term scores) {
  return gather(call.constant(class_labels(call)), emit(op::ArgReduce{.axis = 1}, {scores}));
}

}  // namespace tickgraph::onnx_import
