#pragma once

#include <unordered_map>

#include <tickgraph/graph/onnx/call.h>

/// Each file here lowers one family of ops and lists them in a table. None needs to mind 16-bit floats, which
/// graph/passes/widen_composites.h looks after.
namespace tickgraph::onnx_import {

using ImportRuleIndex = std::unordered_map<std::string_view, const ImportRule*>;
/// All the tables' entries, by name.
const ImportRuleIndex& all_lowerings();

ImportRules activation_lowerings();
ImportRules arithmetic_lowerings();
ImportRules attention_lowerings();
ImportRules block_quantized_lowerings();
ImportRules contrib_attention_lowerings();
ImportRules contrib_quantized_lowerings();
ImportRules control_lowerings();
ImportRules einsum_lowerings();
ImportRules generator_lowerings();
ImportRules gguf_lowerings();
ImportRules indexing_lowerings();
ImportRules layout_lowerings();
ImportRules legacy_lowerings();
ImportRules linear_attention_lowerings();
ImportRules linear_lowerings();
ImportRules loss_lowerings();
ImportRules ml_lowerings();
ImportRules normalization_lowerings();
ImportRules packing_lowerings();
ImportRules predictor_lowerings();
ImportRules quantized_lowerings();
ImportRules recurrent_lowerings();
ImportRules reduction_lowerings();
ImportRules resampling_lowerings();
ImportRules sequence_lowerings();
ImportRules signal_lowerings();
ImportRules text_lowerings();
ImportRules training_lowerings();
ImportRules tree_lowerings();
ImportRules window_lowerings();

/// For an op that is a core op with no attributes.
template <class CoreOp>
Term same_as(const Call& call) {
  return {call.builder(), call.builder().add(CoreOp{}, to_ids(call.inputs()))};
}

// What one family borrows from another.

Term gelu(Term x, bool approximate);
/// The activation that a fused op names in its `activation` attribute, if any.
Term fused_activation(const Call& call, Term x);
/// Whether each index equals the position along a new last axis.
Term one_hot(Term indices, Term depth);

}  // namespace tickgraph::onnx_import
