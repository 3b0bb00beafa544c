#pragma once

#include <memory>
#include <optional>

#include <tickgraph/program/steps.h>

namespace tickgraph {

using StepId = int32_t;
inline constexpr BlockId kMainBlock = 0;

enum class BufferRole : uint8_t {
  Temporary,
  Input,
  /// An input that the program also writes, such as a cache that it appends to. It is always in the device's
  /// memory.
  State,
  Output,
  Constant,
};

struct ProgramBuffer {
  DataType type = DataType::Undefined;
  Dim length;
  BufferRole role = BufferRole::Temporary;
  /// Which of the program's inputs or outputs it is.
  int32_t index = kNone;
  /// A constant's elements, on the host. Each back end makes the copy that it needs.
  Tensor constant;
};

struct Step {
  Work work;
  /// The core nodes whose work it does. Its time goes to the first.
  std::vector<NodeId> nodes;
  BlockId block = kNone;
  /// Buffers of earlier steps whose bytes must not be reused until this one has run, for a back end that
  /// runs those steps beside it.
  std::vector<BufferId> holds;
};

struct Block {
  std::vector<StepId> steps;
  /// The graph's regions that control enters once per entry to this block: its own, and the branches that
  /// were chosen while compiling.
  std::vector<RegionId> regions;
  /// The BranchStep or LoopStep that runs it.
  StepId owner = kNone;
};

/// A stretch of a graph, lowered and fused, whose sizes all have bounds that follow from the sizes of its
/// inputs. It never allocates. Steps are numbered in the order in which they are written: a branch or loop,
/// then the steps inside it. Buffers are not assigned only once: loops and branches write the same ones
/// again.
struct Program {
  std::shared_ptr<const Graph> graph;
  std::unique_ptr<SymbolTable> symbols = std::make_unique<SymbolTable>();
  std::vector<ProgramBuffer> buffers;
  std::vector<Step> steps;
  std::vector<Block> blocks;
  /// Each is the whole of its buffer, dense. Inputs are read-only, but for State. Outputs may be read after
  /// being written.
  std::vector<View> inputs;
  std::vector<View> outputs;

  DataType type_of(const View& view) const { return buffers[view.buffer].type; }
  bool is_constant(const View& view) const { return buffers[view.buffer].role == BufferRole::Constant; }
};

std::string to_string(const Program& program);

}  // namespace tickgraph
