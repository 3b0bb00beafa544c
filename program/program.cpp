#include <array>

#include <tickgraph/program/step_views.h>

namespace tickgraph {
namespace {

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
