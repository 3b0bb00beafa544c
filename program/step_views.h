#pragma once

#include <tickgraph/program/program.h>

namespace tickgraph {

/// Calls `visit(view, writes)` for every view of a step that is not a Kernel, those that are none too.
template <class AnyWork, class Visit>
void for_each_view(AnyWork& work, const Visit& visit) {
  using AnyView = std::conditional_t<std::is_const_v<AnyWork>, const View, View>;
  const auto uses = [&](std::initializer_list<AnyView*> read, std::initializer_list<AnyView*> written) {
    for (AnyView* view : read) visit(*view, false);
    for (AnyView* view : written) visit(*view, true);
  };
  if (auto* matmul = std::get_if<MatMulStep>(&work)) {
    uses({&matmul->a, &matmul->b, &matmul->epilogue.bias, &matmul->epilogue.addend, &matmul->a_zero,
          &matmul->b_zero},
         {&matmul->out});
  } else if (auto* conv = std::get_if<ConvStep>(&work)) {
    uses({&conv->x, &conv->weights, &conv->epilogue.bias, &conv->epilogue.addend}, {&conv->out});
  } else if (auto* pool = std::get_if<PoolStep>(&work)) {
    uses({&pool->x}, {&pool->out});
  } else if (auto* cell = std::get_if<RecurrentStep>(&work)) {
    uses({&cell->gates, &cell->weights, &cell->hidden_bias, &cell->first_h, &cell->first_c},
         {&cell->y, &cell->last_c});
  } else if (auto* host = std::get_if<HostStep>(&work)) {
    for (AnyView& view : host->inputs) visit(view, false);
    for (AnyView& view : host->outputs) visit(view, true);
  } else if (auto* branch = std::get_if<BranchStep>(&work)) {
    uses({&branch->selector}, {});
  } else if (auto* loop = std::get_if<LoopStep>(&work)) {
    uses({&loop->limit, &loop->condition}, {&loop->trip});
  }
}

}  // namespace tickgraph
