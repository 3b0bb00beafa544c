#pragma once

#include <span>
#include <vector>

#include <tickgraph/backends/gpu/persistent_layout.h>

namespace tickgraph::gpu {

/// Bytes that a step of a persistent kernel reads or writes.
struct Touch {
  /// kNone for on-chip memory, in which `begin` and `end` are then addresses.
  BufferId buffer = kNone;
  int64_t begin = 0;
  int64_t end = 0;
  bool writes = false;
  bool first_group_only = false;

  bool on_chip() const { return buffer == kNone; }
  friend bool operator==(const Touch&, const Touch&) = default;
};
using Touches = std::vector<Touch>;

/// Tells which accesses need a barrier between them, wherever a plan puts the buffers.
class Hazards {
 public:
  Hazards(const Program& program, const RegionLayout& layout, std::span<const Lifetime> lives)
      : program_(program), layout_(layout), lives_(lives) {}

  /// Of one element at any offset, by every group or, if it writes device memory, by the first.
  Touch of_element(BufferId buffer, bool writes) const;
  Touch of_store(const StepLayout& step, const Store& store) const;
  /// Of the step and all that are nested in it.
  Touches of_step(StepId step) const;

  bool within_group(const Touches& earlier, const Touches& later) const;
  bool between_groups(const Touches& earlier, const Touches& later) const;

 private:
  Touch of_access(const StepLayout& step, BufferId buffer, const Affine& at, ExprId offset,
                  bool writes) const;
  bool conflict(const Touch& a, const Touch& b) const;

  const Program& program_;
  const RegionLayout& layout_;
  std::span<const Lifetime> lives_;
};

}  // namespace tickgraph::gpu
