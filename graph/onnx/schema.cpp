#include <algorithm>
#include <array>
#include <vector>

#include <tickgraph/graph/onnx/schema.h>

namespace tickgraph::onnx_import {
namespace {

constexpr Schema kSchemas[] = {
#include <tickgraph/graph/onnx/schemas.inc>
};

std::vector<std::string_view> words_of(std::string_view names) {
  std::vector<std::string_view> words;
  for (; !names.empty(); names.remove_prefix(words.back().size() + 1))
    words.push_back(names.substr(0, names.find(' ')));
  return words;
}

}  // namespace

bool Schema::has_attribute(std::string_view name) const {
  return std::ranges::count(words_of(attributes), name) > 0;
}

std::string_view Schema::input_name(size_t index) const {
  const std::vector<std::string_view> names = words_of(inputs);
  return index < names.size() ? names[index] : "";
}

Schema find_schema(std::string_view op) {
  const auto* found = std::ranges::find(kSchemas, op, &Schema::op);
  return found == std::end(kSchemas) ? Schema{} : *found;
}

bool never_changes_result(std::string_view attribute) {
  constexpr auto kNames = std::to_array<std::string_view>({
      // The weights' shape says the same.
      "hidden_size",
      "kernel_shape",
      "targets",
      // Leave to be less exact, or advice on speed or memory.
      "accuracy_level",
      "chunk_size",
      "consumed_inputs",
      "nodes_hitrates",
      "nodes_hitrates_as_tensor",
      // The node's list of outputs says the same.
      "mask_index_type",
      "output_sequence",
  });
  return std::ranges::count(kNames, attribute) > 0;
}

}  // namespace tickgraph::onnx_import
