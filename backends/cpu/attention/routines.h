#pragma once

#include <tickgraph/backends/cpu/contractions/gemm.h>

namespace tickgraph::cpu {

/// The vector code of attention that is no plain matmul.
struct AttentionRoutines {
  /// `scores[q][k] = queries[q] . keys[k]`, for few queries. Both have adjacent columns. Rows of scores have
  /// room for whole vectors.
  void (*score)(const Matrix& queries, const Matrix& keys, Rows<float> scores) = nullptr;
  /// Turns a row of scores into unnormalised softmax weights in place, and gives their sum. `bias` may be
  /// null, and a `soft_cap` of 0 is none. It overwrites up to a vector past the row's end.
  float (*exponentiate)(float* scores, int64_t count, const float* bias, float soft_cap) = nullptr;
  /// `out[q] = sum over k of weights[q][k] * values[k]`, for few queries. Both have adjacent columns.
  void (*mix)(const Matrix& weights, const Matrix& values, Rows<float> out) = nullptr;
  void (*scale)(const float* from, float factor, float* to, int64_t count) = nullptr;
};

}  // namespace tickgraph::cpu
