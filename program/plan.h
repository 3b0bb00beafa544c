#pragma once

#include <memory>

#include <tickgraph/memory/planning/arena.h>
#include <tickgraph/program/program.h>

namespace tickgraph {

/// A run's buffers are slots: the arena, then the program's inputs, then its outputs.
inline constexpr int32_t kArenaSlot = 0;

/// Where something lies. A constant has no slot.
struct Placement {
  int32_t slot = kNone;
  size_t byte_offset = 0;
};

/// A Program bound to one set of sizes. Temporaries that are not live together share arena bytes, so
/// steps may be reordered or overlapped only where the bytes that they touch allow it.
struct Plan {
  std::shared_ptr<const Program> program;
  /// A run-time Dim has its upper bound here, and so has the length of a buffer.
  Sizes sizes;
  /// The values of the symbols, where a length has its capacity.
  std::vector<int64_t> symbols;
  /// One for each buffer.
  std::vector<Placement> placements;
  size_t arena_bytes = 0;
  /// The most bytes live at once, and the buffers that are live then.
  size_t arena_lower_bound = 0;
  std::vector<BufferId> live_at_peak;

  size_t slot_count() const { return 1 + program->inputs.size() + program->outputs.size(); }
  size_t bytes_of(BufferId buffer) const;
  /// Where the view's first element lies: in its slot or, for a constant, in that constant.
  Placement place(const View& view) const;
};

/// The steps over which each buffer must keep its content; `first` is kNone if it is never used.
std::vector<Lifetime> live_ranges(const Program& program);

/// Refuses a step of more than kMaxStepTerms at these sizes, so that back ends may multiply a step's sizes.
void check_step_terms(const Program& program, const std::function<int64_t(const Dim&)>& size_of);

/// The symbols must have passed the guards, each length at some value up to its capacity.
Plan bind_program(std::shared_ptr<const Program> program, std::vector<int64_t> symbols, size_t alignment);

}  // namespace tickgraph
