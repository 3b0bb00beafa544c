#pragma once

#include <tickgraph/graph/onnx/call.h>

/// Each file here lowers one family of ops and lists them in a table. An op that no table lists is expanded
/// from the function body by which ONNX defines it.
namespace tickgraph::onnx_import {

/// Null if no table lists the op.
const Lowering* find_lowering(std::string_view qualified_name);

Lowerings activation_lowerings();
Lowerings arithmetic_lowerings();
Lowerings control_lowerings();
Lowerings generator_lowerings();
Lowerings indexing_lowerings();
Lowerings layout_lowerings();
Lowerings linear_lowerings();
Lowerings ml_lowerings();
Lowerings normalization_lowerings();
Lowerings recurrent_lowerings();
Lowerings reduction_lowerings();
Lowerings resampling_lowerings();
Lowerings sequence_lowerings();
Lowerings window_lowerings();
Lowerings contrib_attention_lowerings();

/// For an op that is a core op with no attributes.
template <class CoreOp>
Term same_as(const Call& call) {
  return {call.builder(), call.builder().add(CoreOp{}, to_ids(call.inputs()))};
}

// What one family borrows from another.

Term gelu(Term x, bool approximate);
/// The activation that a fused op names in its `activation` attribute, if any.
Term fused_activation(const Call& call, Term x);
/// A convolution with the node's attributes.
Term convolve(const Call& call, Term x, Term weights, Term bias);
/// 1 where `indices` equals the position along a new last axis, as Bool.
Term one_hot(Term indices, Term depth);

}  // namespace tickgraph::onnx_import
