#pragma once

#include <tickgraph/backends/cpu/kernels/instruction.h>

/// Element-wise work in any type. Each function is compiled only as a loop over whole vectors. Rows, their
/// ends and rare values are handled once for all, by `run_vector_loop`.
namespace tickgraph::cpu {

struct FusedRoutines;

/// Where one row of each operand starts.
struct LoopOperands {
  std::byte* out = nullptr;
  std::array<const std::byte*, 3> in{};
  /// Bit i says that input i is one element for the whole row.
  unsigned broadcast = 0;
};

struct VectorLoop {
  /// Computes the columns from `first` to `end`, a whole number of vectors, and gives how far it got. It
  /// stops before a vector with a value that only the scalar operation handles.
  int64_t (*run)(const LoopOperands& operands, int64_t first, int64_t end) = nullptr;
  int64_t lanes = 0;
};

/// Each gives null where only the scalar operation exists. Types are as for the functions of `scalar`.
struct ElementRoutines {
  const VectorLoop* (*apply)(ScalarOp function, DataType type) = nullptr;
  const VectorLoop* (*cast)(DataType from, DataType to) = nullptr;
  const VectorLoop* check_index = nullptr;
  Operation (*reduce)(ScalarOp function, DataType type) = nullptr;
  const FusedRoutines* fused = nullptr;
};

/// Transcendental functions.
struct FunctionRoutines {
  const VectorLoop* (*apply)(ScalarOp function, DataType type) = nullptr;
};

/// Runs the instruction's `loop`, and its `fallback` on what that leaves.
void run_vector_loop(const Instruction& instruction, const Tile& tile);

}  // namespace tickgraph::cpu
