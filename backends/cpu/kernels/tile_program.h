#pragma once

#include <tickgraph/backends/cpu/kernels/tiling.h>
#include <tickgraph/backends/cpu/routines.h>

namespace tickgraph::cpu {

/// A Kernel bound to its sizes, as instructions. It holds pointers into itself, so it can only be moved.
///
/// With a single tile in a fixed place, instructions use the run's own table of bases. Otherwise they use a
/// table in which the slots' places are taken by cursors: one for each load and store, at the tile's first
/// point.
struct TileProgram {
  /// A reduction, and what combines the results of threads that each did some of its tiles.
  struct Total {
    size_t instruction = 0;
    Operation combine = nullptr;
    int64_t element_size = 0;
  };
  /// Instructions that run on every tile of a reduction before the next pass starts, or just on its first.
  struct Pass {
    size_t end = 0;
    bool sweeps = true;
    std::vector<Total> totals;
  };

  /// A cursor that starts a run-time number of elements after `start`.
  struct Sliding {
    size_t cursor = 0;
    Address start;
    Dim offset;
    int64_t element_size = 0;
  };

  /// The cursor of a load or a store whose tiles are dense.
  struct Stream {
    size_t cursor = 0;
    /// 0 if there is none.
    int64_t element_size = 0;
  };

  bool has_cursors() const { return slides || !tiling.single(); }

  std::vector<Instruction> instructions;
  Tiling tiling;
  /// The kernel's only run-time Dims are offsets, as when it appends to a cache.
  bool slides = false;
  std::vector<Sliding> sliding;
  /// Used only if the tiling sweeps.
  std::vector<Pass> passes;
  /// Where each cursor starts, and its stride in bytes on each of the kernel's axes.
  std::vector<Address> cursors;
  std::vector<int64_t> cursor_strides;
  /// By Move.
  std::array<Stream, 2> streams;
  size_t register_bytes = 0;
  /// What each tile of a reduction keeps from one pass for the next, and the cursor that points to it.
  size_t kept_bytes = 0;
  size_t kept_cursor = 0;

  std::vector<int64_t> constants;
  std::vector<std::vector<int64_t>> tables;
};

TileProgram compile_tiles(const Kernel& kernel, const Plan& plan, const Routines& routines);

}  // namespace tickgraph::cpu
