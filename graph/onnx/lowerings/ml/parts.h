#pragma once

#include <tickgraph/graph/onnx/call.h>

/// The steps that the ops of ai.onnx.ml share. Scores are [rows, classes].
namespace tickgraph::onnx_import {

/// As a matrix, of which a vector is the one row.
Term as_rows(Term x);

/// Numbered as TreeEnsemble numbers them.
enum class Transform { None, Softmax, Logistic, SoftmaxZero, Probit };
Transform named_transform(const Call& call);
Term transformed(Term scores, Transform transform);

Tensor class_labels(const Call& call);
Term best_label(const Call& call, Term scores);

}  // namespace tickgraph::onnx_import
