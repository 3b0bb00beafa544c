#pragma once

#include <cstdint>

#include <tickgraph/runtime/compile/program.h>

namespace tickgraph::gpu {

/// How a kernel's rows are dealt to threads. Any mapping is right at any size.
struct Mapping {
  /// In a group, and in one row. Both are powers of two.
  int threads = 1;
  int lanes = 1;
  /// Rows that a thread handles at a time, to keep more loads in flight. Only without a reduction.
  int batch = 1;
  /// Whether indices need 64 bits.
  bool wide = false;

  int64_t rows_per_group() const { return int64_t{threads} / lanes * batch; }
};

/// Heuristics, from the hints: the number of rows, and of points in each.
int64_t hinted_rows(const Kernel& kernel);
int64_t hinted_row_length(const Kernel& kernel);

/// The lanes that best use `total_threads`, of which `threads` form a group.
int choose_lanes(const Kernel& kernel, int threads, int64_t total_threads);

/// Whether 32-bit indices could overflow at these sizes.
bool needs_wide_indices(const Program& program, const Kernel& kernel, const Sizes& sizes);

}  // namespace tickgraph::gpu
