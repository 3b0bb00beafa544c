#include <tickgraph/graph/onnx/lowerings/lowerings.h>

namespace tickgraph::onnx_import {
namespace {

/// A vector counts as one row.
Term extract_features(const Call& call) {
  const Term x = call.input(0);
  const Term indices = reshape(call.input(1), extent(call.input(1)));
  return expand(gather(x, indices, -1), {1, 1});
}

constexpr Lowering kLowerings[] = {
    {"ai.onnx.ml:ArrayFeatureExtractor", extract_features},
};

}  // namespace

Lowerings ml_lowerings() { return kLowerings; }

}  // namespace tickgraph::onnx_import
