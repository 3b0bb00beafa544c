#pragma once

#include <tickgraph/backends/cpu/contractions/gemm.h>

namespace tickgraph::cpu {

/// How far one query's softmax has got, as its keys come a stretch at a time.
struct RunningSoftmax {
  /// What has been taken from each logit.
  float largest = std::numeric_limits<float>::lowest();
  /// The sum of the weights. It stays 0 while all keys are hidden.
  float total = 0;
  /// What the latest stretch multiplied the weights before it by.
  float correction = 0;
};

/// The scores of some queries for a stretch of the keys.
struct ScoreBlock {
  Rows<float> scores;
  int64_t queries = 0;
  int64_t keys = 0;
  /// It may be null.
  Rows<const float> bias;
  /// 0 is none.
  float soft_cap = 0;
  /// One for each query.
  RunningSoftmax* softmax = nullptr;
};

/// The vector code of attention that is no plain matmul.
struct AttentionRoutines {
  /// `scores[q][k] = queries[q] . keys[k]`, for few queries. Both have adjacent columns. Rows of scores have
  /// room for whole vectors.
  void (*score)(const Matrix& queries, const Matrix& keys, Rows<float> scores) = nullptr;
  /// Turns scores into unnormalised softmax weights in place. It overwrites up to a vector past a row's end.
  void (*exponentiate)(const ScoreBlock& block) = nullptr;
  /// `out[q] = sum over k of weights[q][k] * values[k]`, for few queries. Both have adjacent columns.
  void (*mix)(const Matrix& weights, const Matrix& values, Rows<float> out) = nullptr;
  void (*scale)(const float* from, float factor, float* to, int64_t count) = nullptr;
};

}  // namespace tickgraph::cpu
