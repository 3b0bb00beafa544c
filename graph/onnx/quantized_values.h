#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include <tickgraph/graph/onnx/source.h>
#include <tickgraph/graph/ops/math/block_format.h>
#include <tickgraph/graph/terms.h>

namespace tickgraph::onnx_import {

/// The integers behind a float value, so that a matmul, a convolution or a gather can read those instead.
struct QuantizedValue {
  /// It belongs to the node that gives the float value, which so still counts as executed.
  terms::Term codes;
  terms::Term scale;
  terms::Term zero;
  /// The value's axis along which the scale varies, or nothing if it has one scale.
  std::optional<int64_t> axis;
  /// Nothing if it is unknown.
  std::optional<int64_t> rank;
  /// If set, the value is a matrix, and the three terms hold its lines along `axis` as rows of blocks.
  /// Otherwise the codes are 8-bit integers with the value's shape.
  std::optional<op::BlockFormat> blocks;
  /// The weights in such a row.
  int64_t length = 0;
};

/// What the lowerings of one model share about its quantised values.
class QuantizedValues {
 public:
  explicit QuantizedValues(const SourceModel& model);

  /// Whether the model dequantises nothing but its own initializers, so that no matmul multiplies integers.
  bool only_weights() const { return only_weights_; }

  void note(terms::Term value, const QuantizedValue& quantized) { values_[value.id()] = quantized; }
  /// Null unless it was noted.
  const QuantizedValue* find(terms::Term value) const {
    const auto found = values_.find(value.id());
    return found == values_.end() ? nullptr : &found->second;
  }

  /// A stored tensor in another layout, which `make` gives once for each recipe.
  terms::Term repacked(terms::Term stored, const std::string& recipe, const std::function<Tensor()>& make);
  /// Empties the tensors that were repacked and that nothing else reads, so that the graph holds each once.
  void drop_originals(Graph& graph) const;

 private:
  bool only_weights_;
  std::unordered_map<ValueId, QuantizedValue> values_;
  std::map<ValueId, std::map<std::string, Tensor>> repacked_;
};

}  // namespace tickgraph::onnx_import
