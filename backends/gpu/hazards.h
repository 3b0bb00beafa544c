#pragma once

#include <span>
#include <vector>

#include <tickgraph/backends/gpu/persistent_layout.h>
#include <tickgraph/program/dependence.h>

namespace tickgraph::gpu {

/// In a persistent kernel, an Access with no buffer is one to shared memory.
inline bool is_on_chip(const Access& access) { return access.buffer == kNone; }

/// A write to device memory that only the first thread block makes.
inline Access first_thread_block_write(BufferId buffer) {
  return {.buffer = buffer, .writes = true, .unordered_tag = 0};
}

/// Tells which accesses need a barrier between them, wherever a plan puts the buffers.
class Hazards {
 public:
  Hazards(const Program& program, const PersistentLayout& layout, std::span<const Lifetime> lives)
      : program_(program), layout_(layout), lives_(lives) {}

  /// Of one element at any offset, by every thread block or, if it writes device memory, by the first.
  Access of_element(BufferId buffer, bool writes) const;
  Access of_store(const StepLayout& step, const Store& store) const;
  /// Of the step and all that are nested in it.
  Accesses of_step(StepId step) const;

  bool within_thread_block(Accesses earlier, const Accesses& later) const;
  bool between_thread_blocks(Accesses earlier, const Accesses& later) const;

 private:
  Access of_access(const StepLayout& step, BufferId buffer, const Affine& at, ExprId offset,
                   bool writes) const;
  bool may_share_arena(BufferId a, BufferId b) const;

  const Program& program_;
  const PersistentLayout& layout_;
  std::span<const Lifetime> lives_;
};

}  // namespace tickgraph::gpu
