#include <atomic>

#include <tickgraph/backends/cpu/routines.h>

namespace tickgraph::cpu {
namespace {

/// Null for the best.
constinit std::atomic<const Routines*> chosen_routines = nullptr;

Routines collect(const InstructionSet& set) {
  Routines routines{set, name_of(set)};
  for (const auto add : {simd::add_arithmetic, simd::add_moves, simd::add_gemm, simd::add_pairs,
                         simd::add_windows, simd::add_depthwise, simd::add_quantized, simd::add_blocks,
                         simd::add_halves, simd::add_winograd, simd::add_cells, simd::add_attention,
                         simd::add_elements, simd::add_functions, simd::add_lines, simd::add_typed_gemm})
    add(set.target, routines);
  return routines;
}

/// Never destroyed, since runs may outlast a host's static objects.
const std::vector<Routines>& all_routines() {
  static const auto* const all = [] {
    auto* collected = new std::vector<Routines>;
    for (const InstructionSet& set : instruction_sets()) collected->push_back(collect(set));
    return collected;
  }();
  return *all;
}

}  // namespace

void choose_instruction_set(const InstructionSet& set) {
  for (const Routines& routines : all_routines())
    if (set == routines) chosen_routines = &routines;
}

const Routines& routines() {
  const Routines* chosen = chosen_routines.load();
  return chosen != nullptr ? *chosen : all_routines().back();
}

}  // namespace tickgraph::cpu
