#include <unordered_map>

#include <tickgraph/compiler/lower/lowering.h>

namespace tickgraph {

bool LoweringContext::is_arithmetic() const {
  const auto computable = [](DataType type) { return arithmetic_type(type) != DataType::Undefined; };
  return std::ranges::all_of(outputs, computable, &TensorType::type) &&
         std::ranges::all_of(inputs,
                             [&](const View& view) { return !view || computable(emit.type_of(view)); });
}

LoweringRule find_lowering(std::string_view core_op_name) {
  static const auto rules = [] {
    std::unordered_map<std::string_view, LoweringRule> all;
    for (const LoweringRules group :
         {layout_rules(), indexing_rules(), scatter_rules(), ordering_rules(), arithmetic_rules(),
          matmul_rules(), window_rules(), block_quantized_rules(), recurrent_rules(), cache_rules(),
          random_rules()}) {
      all.insert(group.begin(), group.end());
    }
    return all;
  }();
  const auto found = rules.find(core_op_name);
  return found == rules.end() ? nullptr : found->second;
}

}  // namespace tickgraph
