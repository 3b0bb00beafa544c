#include <algorithm>

#include <tickgraph/backends/gpu/hazards.h>

namespace tickgraph::gpu {

Access Hazards::of_element(BufferId buffer, bool writes) const {
  const auto copy = layout_.shared.find(buffer);
  if (copy == layout_.shared.end()) return writes ? first_thread_block_write(buffer) : Access{buffer};
  const auto begin = static_cast<int64_t>(copy->second.offset);
  return {kNone, writes, begin, begin + static_cast<int64_t>(copy->second.bytes)};
}

Access Hazards::of_access(const StepLayout& step, BufferId buffer, const Affine& at, ExprId offset,
                          bool writes) const {
  Access access = of_element(buffer, writes);
  if (step.distributed) access.unordered_tag = kNone;
  if (offset != kNone) return access;
  int64_t low = at.offset.hint();
  int64_t high = low + 1;
  for (size_t axis = 0; axis < at.strides.size(); ++axis) {
    const int64_t reach = at.strides[axis].hint() * (step.kernel.extents[axis].hint() - 1);
    (reach < 0 ? low : high) += reach;
  }
  const auto size = static_cast<int64_t>(element_size(program_.buffers[buffer].type));
  access.end = std::min(access.end, access.begin + high * size);
  access.begin += std::max<int64_t>(low, 0) * size;
  return access;
}

Access Hazards::of_store(const StepLayout& step, const Store& store) const {
  return of_access(step, store.buffer, store.at, store.offset, true);
}

Accesses Hazards::of_step(StepId step) const {
  Accesses accesses;
  const StepId last = last_nested_step(program_, step);
  for (StepId id = step; id <= last; ++id) {
    const auto found = layout_.kernels.find(id);
    if (found == layout_.kernels.end()) {
      for_each_buffer(program_.steps[id].work,
                      [&](BufferId buffer, bool writes) { accesses.push_back(of_element(buffer, writes)); });
      continue;
    }
    for (const Expr& expr : found->second.kernel.exprs) {
      if (expr.kind == ExprKind::Load && program_.buffers[expr.buffer].role != BufferRole::Constant)
        accesses.push_back(of_access(found->second, expr.buffer, expr.at, expr.args[0], false));
    }
    for (const Store& store : found->second.kernel.stores) accesses.push_back(of_store(found->second, store));
  }
  return accesses;
}

bool Hazards::may_share_arena(BufferId a, BufferId b) const {
  const auto is_temporary = [&](BufferId buffer) {
    return program_.buffers[buffer].role == BufferRole::Temporary;
  };
  const bool live_apart = lives_[a].last < lives_[b].first || lives_[b].last < lives_[a].first;
  return is_temporary(a) && is_temporary(b) && live_apart;
}

bool Hazards::within_thread_block(Accesses earlier, const Accesses& later) const {
  // Two writes by the first thread block still come from different threads of it.
  for (Access& access : earlier) access.unordered_tag = kNone;
  return conflict(earlier, later, std::bind_front(&Hazards::may_share_arena, this));
}

bool Hazards::between_thread_blocks(Accesses earlier, const Accesses& later) const {
  std::erase_if(earlier, is_on_chip);
  return layout_.thread_blocks > 1 &&
         conflict(earlier, later, std::bind_front(&Hazards::may_share_arena, this));
}

}  // namespace tickgraph::gpu
