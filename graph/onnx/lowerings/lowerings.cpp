#include <tickgraph/graph/onnx/lowerings/lowerings.h>

namespace tickgraph::onnx_import {
namespace {

ImportRuleIndex index_lowerings() {
  ImportRuleIndex index;
  for (const ImportRules family : {activation_lowerings(),
                                   arithmetic_lowerings(),
                                   attention_lowerings(),
                                   block_quantized_lowerings(),
                                   contrib_attention_lowerings(),
                                   contrib_quantized_lowerings(),
                                   control_lowerings(),
                                   einsum_lowerings(),
                                   generator_lowerings(),
                                   gguf_lowerings(),
                                   indexing_lowerings(),
                                   layout_lowerings(),
                                   legacy_lowerings(),
                                   linear_attention_lowerings(),
                                   linear_lowerings(),
                                   loss_lowerings(),
                                   ml_lowerings(),
                                   normalization_lowerings(),
                                   packing_lowerings(),
                                   predictor_lowerings(),
                                   quantized_lowerings(),
                                   recurrent_lowerings(),
                                   reduction_lowerings(),
                                   resampling_lowerings(),
                                   sequence_lowerings(),
                                   signal_lowerings(),
                                   text_lowerings(),
                                   training_lowerings(),
                                   tree_lowerings(),
                                   window_lowerings()}) {
    for (const ImportRule& lowering : family) index[lowering.name] = &lowering;
  }
  return index;
}

}  // namespace

const ImportRuleIndex& all_lowerings() {
  static const ImportRuleIndex index = index_lowerings();
  return index;
}

}  // namespace tickgraph::onnx_import
