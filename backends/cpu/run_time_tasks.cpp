#include <algorithm>
#include <utility>

#include <tickgraph/backends/cpu/run_time_tasks.h>

namespace tickgraph::cpu {

RunTimeTasks::RunTimeTasks(const Plan& plan, std::span<const RunTimeStep> steps,
                           std::function<void(size_t)> reserve_scratch)
    : current_(plan), reserve_scratch_(std::move(reserve_scratch)) {
  for (const RunTimeStep& step : steps) slots_.emplace_back(*this, step);
}

void RunTimeTasks::fill_in(std::span<const Task*> tasks) const {
  for (const Slot& slot : slots_) tasks[slot.step()] = &slot;
}

void RunTimeTasks::Slot::run(Context& context) const {
  Plan& plan = owner_.current_;
  bool is_current = !made_for_.empty();
  for (size_t i = 0; i < step_.lengths.size(); ++i) {
    const Length& length = step_.lengths[i];
    const int64_t value = context.at<int64_t>(address_of(plan, length.buffer))[length.element];
    if (std::exchange(plan.symbols[length.symbol], value) != value) owner_.sizes_are_stale_ = true;
    is_current = is_current && made_for_[i] == value;
  }
  if (!is_current) {
    if (std::exchange(owner_.sizes_are_stale_, false))
      plan.program->symbols->update(plan.sizes, plan.symbols);
    made_for_.clear();
    const bool has_nothing_to_do =
        std::ranges::any_of(step_.term_axes, [&](const Dim& axis) { return plan.sizes(axis) == 0; });
    if (!task_ || !task_->follow(plan.sizes)) task_ = has_nothing_to_do ? nullptr : step_.make(plan);
    for (const Length& length : step_.lengths) made_for_.push_back(plan.symbols[length.symbol]);
  }
  if (!task_) return;
  if (const size_t bytes = task_->scratch_bytes(); bytes > 0) owner_.reserve_scratch_(bytes);
  task_->run(context);
}

}  // namespace tickgraph::cpu
