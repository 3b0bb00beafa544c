#include <algorithm>
#include <numeric>

#include <tickgraph/backends/cpu/attention/bias_block.h>
#include <tickgraph/base/checked.h>
#include <tickgraph/program/kernel/simplify.h>

namespace tickgraph::cpu {
namespace {

Range visible_keys(Rows<const float> bias, int64_t rows, int64_t keys) {
  const auto is_hidden = [](float value) { return value <= static_cast<float>(kHiddenBias); };
  Range visible{keys, 0};
  for (int64_t row = rows; row-- > 0;) {
    const float* values = bias.first + row * bias.stride;
    const int64_t first = std::find_if_not(values, values + keys, is_hidden) - values;
    // With nothing else to choose from, the softmax is over the hidden keys.
    if (first == keys) return {0, keys};
    int64_t end = keys;
    while (end > visible.end && is_hidden(values[end - 1])) --end;
    visible = {std::min(visible.first, first), end};
  }
  return visible;
}

}  // namespace

BiasEvaluator::BiasEvaluator(const Machine& machine, const Plan& plan, const PointFunction& bias,
                             int64_t rows, int64_t keys)
    : keys_(keys) {
  for (const View& operand : bias.operands) {
    if (operands_.emplace_back(plan, operand, 2).row_stride != 0) rows_ = rows;
    element_sizes_.push_back(static_cast<int64_t>(element_size(plan.program->type_of(operand))));
  }
  if (bias && (bias.exprs.size() > 1 || operands_.front().column_stride != 1))
    prepare_kernel(machine, plan, bias);
}

void BiasEvaluator::prepare_kernel(const Machine& machine, const Plan& plan, const PointFunction& bias) {
  // A program of its own, in which each operand and the result have a slot.
  const auto program = std::make_shared<Program>();
  Plan block{.program = program};
  const auto add_buffer = [&](DataType type) {
    program->buffers.push_back({type, rows_ * keys_, BufferRole::Input});
    block.placements.push_back({static_cast<int32_t>(block.placements.size())});
  };
  for (const View& operand : bias.operands) add_buffer(plan.program->type_of(operand));
  add_buffer(DataType::Float32);

  Kernel kernel{.extents = {rows_, keys_}, .exprs = bias.exprs};
  for (Expr& expr : kernel.exprs) {
    if (expr.kind == ExprKind::Load)
      expr.at = {0, {operands_[expr.buffer].row_stride, operands_[expr.buffer].column_stride}};
  }
  kernel.stores.push_back({static_cast<BufferId>(operands_.size()),
                           {0, {keys_, 1}},
                           static_cast<ExprId>(kernel.exprs.size() - 1)});
  simplify_axes(kernel);
  Machine one_thread = machine;
  one_thread.threads = 1;
  task_ = make_kernel_task(kernel, block, one_thread);
}

size_t BiasEvaluator::table_bytes() const {
  return round_up((kFirstSlotBase + operands_.size() + 1) * sizeof(uintptr_t), kBufferAlignment);
}

size_t BiasEvaluator::block_bytes() const {
  return round_up(rows_ * keys_ * sizeof(float), kBufferAlignment);
}

size_t BiasEvaluator::scratch_bytes() const {
  return task_ ? table_bytes() + block_bytes() + round_up(task_->scratch_bytes(), kBufferAlignment) : 0;
}

int64_t BiasEvaluator::repeats() const {
  int64_t run = 0;
  for (const StridedBatch& operand : operands_) run = std::gcd(run, operand.repeats());
  return run;
}

bool BiasEvaluator::is_shared(int64_t entry, int64_t other) const {
  return std::ranges::all_of(
      operands_, [&](const StridedBatch& operand) { return operand.offset(entry) == operand.offset(other); });
}

BiasBlock BiasEvaluator::evaluate(const Context& context, int64_t entry, int64_t first_query,
                                  std::byte* scratch) const {
  if (operands_.empty()) return {{}, {0, keys_}};
  const auto start_of = [&](size_t index) {
    const StridedBatch& operand = operands_[index];
    return context.at<std::byte>(operand.first) +
           (operand.offset(entry) + first_query * operand.row_stride) * element_sizes_[index];
  };
  Rows<const float> rows{reinterpret_cast<const float*>(start_of(0)), operands_.front().row_stride};
  if (task_) {
    auto* bases = reinterpret_cast<uintptr_t*>(scratch);
    std::byte* block = scratch + table_bytes();
    bases[kAbsoluteBase] = 0;
    bases[kScratchBase] = reinterpret_cast<uintptr_t>(block + block_bytes());
    for (size_t i = 0; i < operands_.size(); ++i)
      bases[kFirstSlotBase + i] = reinterpret_cast<uintptr_t>(start_of(i));
    bases[kFirstSlotBase + operands_.size()] = reinterpret_cast<uintptr_t>(block);
    Context own{.bases = bases};
    task_->run(own);
    rows = {reinterpret_cast<const float*>(block), rows_ > 1 ? keys_ : 0};
  }
  return {rows, visible_keys(rows, rows_, keys_)};
}

}  // namespace tickgraph::cpu
