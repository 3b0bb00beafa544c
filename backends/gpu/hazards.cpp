#include <algorithm>

#include <tickgraph/backends/gpu/hazards.h>

namespace tickgraph::gpu {

Touch Hazards::of_element(BufferId buffer, bool writes) const {
  const auto copy = layout_.shared.find(buffer);
  if (copy == layout_.shared.end()) return {buffer, 0, INT64_MAX, writes, writes};
  const auto begin = static_cast<int64_t>(copy->second.offset);
  return {kNone, begin, begin + static_cast<int64_t>(copy->second.bytes), writes};
}

Touch Hazards::of_access(const StepLayout& step, BufferId buffer, const Affine& at, ExprId offset,
                         bool writes) const {
  Touch touch = of_element(buffer, writes);
  touch.first_group_only = touch.first_group_only && !step.dealt_out;
  if (offset != kNone) return touch;
  int64_t low = at.offset.hint();
  int64_t high = low + 1;
  for (size_t axis = 0; axis < at.strides.size(); ++axis) {
    const int64_t reach = at.strides[axis].hint() * (step.kernel.extents[axis].hint() - 1);
    (reach < 0 ? low : high) += reach;
  }
  const auto size = static_cast<int64_t>(element_size(program_.buffers[buffer].type));
  touch.end = std::min(touch.end, touch.begin + high * size);
  touch.begin += std::max<int64_t>(low, 0) * size;
  return touch;
}

Touch Hazards::of_store(const StepLayout& step, const Store& store) const {
  return of_access(step, store.buffer, store.at, store.offset, true);
}

Touches Hazards::of_step(StepId step) const {
  Touches touches;
  const StepId last = last_nested_step(program_, step);
  for (StepId id = step; id <= last; ++id) {
    const auto found = layout_.kernels.find(id);
    if (found == layout_.kernels.end()) {
      for_each_buffer(program_.steps[id].work,
                      [&](BufferId buffer, bool writes) { touches.push_back(of_element(buffer, writes)); });
      continue;
    }
    for (const Expr& expr : found->second.kernel.exprs) {
      if (expr.kind == ExprKind::Load && program_.buffers[expr.buffer].role != BufferRole::Constant)
        touches.push_back(of_access(found->second, expr.buffer, expr.at, expr.args[0], false));
    }
    for (const Store& store : found->second.kernel.stores) touches.push_back(of_store(found->second, store));
  }
  return touches;
}

bool Hazards::conflict(const Touch& a, const Touch& b) const {
  if ((!a.writes && !b.writes) || a.on_chip() != b.on_chip()) return false;
  if (a.buffer == b.buffer) return a.begin < b.end && b.begin < a.end;
  const auto temporary = [&](const Touch& touch) {
    return program_.buffers[touch.buffer].role == BufferRole::Temporary;
  };
  const bool live_apart =
      lives_[a.buffer].last < lives_[b.buffer].first || lives_[b.buffer].last < lives_[a.buffer].first;
  return temporary(a) && temporary(b) && live_apart;
}

bool Hazards::within_group(const Touches& earlier, const Touches& later) const {
  return std::ranges::any_of(earlier, [&](const Touch& a) {
    return std::ranges::any_of(later, [&](const Touch& b) { return conflict(a, b); });
  });
}

bool Hazards::between_groups(const Touches& earlier, const Touches& later) const {
  return layout_.groups > 1 && std::ranges::any_of(earlier, [&](const Touch& a) {
           return !a.on_chip() && std::ranges::any_of(later, [&](const Touch& b) {
             return !(a.first_group_only && b.first_group_only) && conflict(a, b);
           });
         });
}

}  // namespace tickgraph::gpu
