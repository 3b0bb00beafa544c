#pragma once

#include <cstdint>

#include <tickgraph/program/program.h>

namespace tickgraph::gpu {

/// How many adjacent elements one instruction loads or stores.
inline constexpr int kPackPoints = 4;

/// How a kernel's rows are assigned to threads. A mapping that is wide and not packed is right at any size.
struct Mapping {
  /// In a thread block, and in one row. Both are powers of two.
  int threads = 1;
  int lanes = 1;
  /// Rows that a thread handles at a time, to keep more loads in flight. Only without a reduction.
  int batch = 1;
  /// Whether indices need 64 bits.
  bool wide = false;
  /// Whether a thread takes a pack of points along the last axis at a time. Without a reduction, `batch`
  /// then counts packs.
  bool packed = false;

  int points_at_once() const { return packed ? kPackPoints : 1; }
  int64_t rows_per_thread_block(const Kernel& kernel) const {
    return int64_t{threads} / lanes * batch * (kernel.inner_rank == 0 ? points_at_once() : 1);
  }
};

/// Heuristics, from the hints: the number of rows, and of points in each.
int64_t hinted_rows(const Kernel& kernel);
int64_t hinted_row_length(const Kernel& kernel);

/// The lanes that best use `total_threads`, of which `threads` form a thread block.
int choose_lanes(const Kernel& kernel, int threads, int64_t total_threads);

/// Whether a packed mapping is right at these sizes, in buffers aligned to 16 bytes.
bool can_pack(const Kernel& kernel, const Sizes& sizes);
/// Whether a packed mapping moves this access as a whole pack.
bool is_packed(const Affine& at, ExprId offset);
/// Whether 32-bit indices could overflow at these sizes.
bool needs_wide_indices(const Program& program, const Kernel& kernel, const Sizes& sizes);

}  // namespace tickgraph::gpu
