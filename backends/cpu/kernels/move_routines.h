#pragma once

#include <vector>

#include <tickgraph/backends/cpu/kernels/instruction.h>

namespace tickgraph::cpu {

/// Vector versions of the moves of `scalar`, each for one pattern of strides.
struct MoveRoutines {
  /// Those for elements of one size.
  struct Sized {
    /// By Move. It needs one element for each row, and adjacent columns in the result.
    std::array<Operation, 2> fill{};
    /// For adjacent rows on one side and adjacent columns on the other.
    Operation transpose = nullptr;
    /// Reads from two, three or four runs in turn. The column table tells where the runs start.
    std::array<Operation, 3> interleave{};
    /// Reads every second, third or fourth element.
    std::array<Operation, 3> skip{};
  };

  /// By Move. It needs adjacent columns on both sides.
  std::array<Operation, 2> copy{};
  /// The same, where they are adjacent in memory only `run_length` at a time.
  std::array<Operation, 2> copy_runs{};
  /// A read of the same `run_length` adjacent elements, over and over along each row.
  Operation repeat_run = nullptr;
  /// For elements of 1, 2, 4 and 8 bytes.
  std::array<Sized, 4> by_size;

  /// Reads 4-byte elements through a table that `plan_shuffles` made, in place of the column table.
  Operation shuffle = nullptr;
  /// Empty unless the elements of each vector lie close together.
  std::vector<int64_t> (*plan_shuffles)(std::span<const int64_t> column_table) = nullptr;
  /// An indirect read of 4-byte elements with no table, at its column's `in[1]` plus its row's `in[2]`.
  Operation gather_columns = nullptr;
  /// As `scalar::positions`, with no column table. The second wraps them to Int32.
  Operation positions = nullptr;
  Operation narrow_positions = nullptr;
};

}  // namespace tickgraph::cpu
