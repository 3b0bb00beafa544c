#include <array>

#include <tickgraph/runtime/compile/program.h>

namespace tickgraph {
namespace {

/// Calls `visit(view, writes)` for every view of a step that is not a Kernel, those that are none too.
template <class Visit>
void for_each_view(const Work& work, const Visit& visit) {
  const auto uses = [&](std::initializer_list<const View*> read, std::initializer_list<const View*> written) {
    for (const View* view : read) visit(*view, false);
    for (const View* view : written) visit(*view, true);
  };
  if (const auto* matmul = std::get_if<MatMulStep>(&work)) {
    uses({&matmul->a, &matmul->b, &matmul->epilogue.bias, &matmul->epilogue.addend, &matmul->a_zero,
          &matmul->b_zero},
         {&matmul->out});
  } else if (const auto* conv = std::get_if<ConvStep>(&work)) {
    uses({&conv->x, &conv->weights, &conv->epilogue.bias, &conv->epilogue.addend}, {&conv->out});
  } else if (const auto* pool = std::get_if<PoolStep>(&work)) {
    uses({&pool->x}, {&pool->out});
  } else if (const auto* cell = std::get_if<RecurrentStep>(&work)) {
    uses({&cell->gates, &cell->weights, &cell->hidden_bias, &cell->first_h, &cell->first_c},
         {&cell->y, &cell->last_c});
  } else if (const auto* host = std::get_if<HostStep>(&work)) {
    for (const View& view : host->inputs) visit(view, false);
    for (const View& view : host->outputs) visit(view, true);
  } else if (const auto* branch = std::get_if<BranchStep>(&work)) {
    uses({&branch->selector}, {});
  } else if (const auto* loop = std::get_if<LoopStep>(&work)) {
    uses({&loop->limit, &loop->condition}, {&loop->trip});
  }
}

std::string work_text(const Work& work) {
  if (const auto* kernel = std::get_if<Kernel>(&work)) return to_string(*kernel);
  if (const auto* invalid = std::get_if<FailStep>(&work)) return "fail: " + invalid->message;
  constexpr std::array<const char*, std::variant_size_v<Work>> kNames{
      "kernel", "matmul", "conv", "pool", "recurrent", "host", "branch", "loop", "fail"};
  std::string result = kNames[work.index()];
  for_each_view(work, [&](const View& view, bool writes) {
    if (view)
      result +=
          text(writes ? " -> b" : " b", view.buffer, view.shape, " at ", view.offset, " + ", view.strides);
  });
  const std::vector<BlockId> blocks = blocks_of(work);
  return blocks.empty() ? result : text(result, " runs blocks ", blocks);
}

}  // namespace

void for_each_buffer(const Work& work, const std::function<void(BufferId, bool)>& visit) {
  if (const auto* kernel = std::get_if<Kernel>(&work)) {
    for (const Expr& expr : kernel->exprs) {
      if (expr.kind == ExprKind::Load) visit(expr.buffer, false);
    }
    for (const Store& store : kernel->stores) visit(store.buffer, true);
    return;
  }
  for_each_view(work, [&](const View& view, bool writes) {
    if (view) visit(view.buffer, writes);
  });
}

std::vector<BlockId> blocks_of(const Work& work) {
  if (const auto* branch = std::get_if<BranchStep>(&work)) return branch->arms;
  if (const auto* loop = std::get_if<LoopStep>(&work)) return {loop->body};
  return {};
}

std::string to_string(const Program& program) {
  std::string result =
      text(program.steps.size(), " steps over ", program.symbols->symbol_count(), " symbols");
  for (size_t id = 0; id < program.steps.size(); ++id) {
    const Step& step = program.steps[id];
    const std::string owner =
        step.nodes.empty() ? "no node" : describe_node(*program.graph, step.nodes.front());
    result += text("\n  step ", id, " in block ", step.block, " for ", owner, ": ", work_text(step.work));
  }
  return result;
}

}  // namespace tickgraph
