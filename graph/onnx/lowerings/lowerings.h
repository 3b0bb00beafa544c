#pragma once

#include <unordered_map>

#include <tickgraph/graph/onnx/call.h>

/// Each file here lowers one family of ops and lists them in a table. An op that no table lists is expanded
/// from the function body by which ONNX defines it.
namespace tickgraph::onnx_import {

using LoweringIndex = std::unordered_map<std::string_view, const Lowering*>;
/// All the tables' entries, by name.
const LoweringIndex& all_lowerings();

Lowerings activation_lowerings();
Lowerings arithmetic_lowerings();
Lowerings attention_lowerings();
Lowerings block_quantized_lowerings();
Lowerings contrib_attention_lowerings();
Lowerings contrib_quantized_lowerings();
Lowerings control_lowerings();
Lowerings einsum_lowerings();
Lowerings generator_lowerings();
Lowerings indexing_lowerings();
Lowerings layout_lowerings();
Lowerings legacy_lowerings();
Lowerings linear_lowerings();
Lowerings ml_lowerings();
Lowerings normalization_lowerings();
Lowerings predictor_lowerings();
Lowerings quantized_lowerings();
Lowerings recurrent_lowerings();
Lowerings reduction_lowerings();
Lowerings resampling_lowerings();
Lowerings sequence_lowerings();
Lowerings signal_lowerings();
Lowerings text_lowerings();
Lowerings training_lowerings();
Lowerings tree_lowerings();
Lowerings window_lowerings();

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
