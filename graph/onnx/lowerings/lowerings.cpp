#include <unordered_map>

#include <tickgraph/graph/onnx/lowerings/lowerings.h>

namespace tickgraph::onnx_import {
namespace {

std::unordered_map<std::string_view, const Lowering*> index_lowerings() {
  std::unordered_map<std::string_view, const Lowering*> index;
  for (const Lowerings family :
       {activation_lowerings(), arithmetic_lowerings(), control_lowerings(), generator_lowerings(),
        indexing_lowerings(), layout_lowerings(), linear_lowerings(), ml_lowerings(),
        normalization_lowerings(), recurrent_lowerings(), reduction_lowerings(), resampling_lowerings(),
        sequence_lowerings(), window_lowerings(), contrib_attention_lowerings()}) {
    for (const Lowering& lowering : family) index[lowering.name] = &lowering;
  }
  return index;
}

}  // namespace

const Lowering* find_lowering(std::string_view qualified_name) {
  static const auto index = index_lowerings();
  const auto found = index.find(qualified_name);
  return found == index.end() ? nullptr : found->second;
}

}  // namespace tickgraph::onnx_import
