#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tickgraph {

/// A value that needs `bytes` from step `first` to step `last`, both included.
struct Lifetime {
  size_t bytes = 0;
  int32_t first = 0;
  int32_t last = 0;
};

struct ArenaLayout {
  /// One for each lifetime.
  std::vector<size_t> offsets;
  size_t bytes = 0;
  /// The most aligned bytes live at once, which no layout can beat, and the step where that happens.
  size_t lower_bound = 0;
  int32_t peak_step = 0;
};

/// Places values so that no two that are live together overlap. Time grows about linearly with their count.
ArenaLayout pack_arena(std::span<const Lifetime> lifetimes, size_t alignment);

/// Throws Internal if two live values overlap. It shares no code with the packer.
void check_arena(std::span<const Lifetime> lifetimes, const ArenaLayout& layout);

}  // namespace tickgraph
