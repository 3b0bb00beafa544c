#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <variant>

#include <tickgraph/graph/ops/layers/recurrent.h>
#include <tickgraph/graph/ops/layers/window.h>
#include <tickgraph/program/kernel/kernel.h>

namespace tickgraph {

using StepId = int32_t;
using BlockId = int32_t;
inline constexpr BlockId kMainBlock = 0;

enum class BufferRole : uint8_t { Temporary, Input, Output, Constant };

struct ProgramBuffer {
  DataType type = DataType::Undefined;
  Dim length;
  BufferRole role = BufferRole::Temporary;
  /// Which of the program's inputs or outputs it is.
  int32_t index = kNone;
  /// A constant's elements, on the host. Each back end makes the copy that it needs.
  Tensor constant;
};

/// A strided window on a buffer, counted in elements. Reshapes, transposes, slices and broadcasts are
/// views, and cost no step. A stride means nothing where the size is 1.
struct View {
  BufferId buffer = kNone;
  Dim offset;
  Dims shape;
  Dims strides;

  explicit operator bool() const { return buffer != kNone; }
  size_t rank() const { return shape.size(); }
};

/// Work folded into a MatMulStep or ConvStep: `clamp(sum * scale + bias + addend, low, high)`, where NaN
/// passes through the clamp.
struct Epilogue {
  /// One factor per channel (the last axis), or undefined. Only with constant weights, to be folded into
  /// them.
  Tensor scale;
  /// One adjacent element per channel, or none.
  View bias;
  /// Shaped like the output, with adjacent channels and in another buffer, or none.
  View addend;
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
};

/// a [batch..., M, K] times b [batch..., K, N] into out [batch..., M, N], none of them empty. The batch
/// axes agree, with zero strides where an operand is broadcast. No stride is negative. One of the last two
/// strides of a and of b is 1, and so is the last of out.
struct MatMulStep {
  View a;
  View b;
  View out;
  Epilogue epilogue;
  /// With 8-bit operands and an Int32 result: zero points [M] and [N], or none. They may have stride 0.
  View a_zero;
  View b_zero;
};

/// Channels last: x [N, spatial..., C] and out [N, spatial..., M] are dense and not empty. The weights
/// have the core op's axes, and any strides.
struct ConvStep {
  View x;
  View weights;
  View out;
  std::vector<op::WindowAxis> axes;
  int64_t groups = 1;
  bool transposed = false;
  Epilogue epilogue;
};

/// Channels last and dense, as in ConvStep.
struct PoolStep {
  View x;
  View out;
  std::vector<op::WindowAxis> axes;
  op::PoolKind kind = op::PoolKind::Max;
};

/// The sequential part of one direction of a recurrent layer with the usual activations. Every view's
/// last axis is adjacent; a negative stride on the first runs time backwards. A GRU applies its reset
/// gate after the product (ONNX's `linear_before_reset`).
struct RecurrentStep {
  op::Cell cell = op::Cell::Lstm;
  /// [T, B, gates * H]: the input's share of each gate, biases included, in ONNX's gate order.
  View gates;
  /// [gates * H, H], with any strides.
  View weights;
  /// [H]: the GRU's bias that is added before the reset gate applies.
  View hidden_bias;
  /// [B, H]. The cell states are none unless the cell is an LSTM.
  View first_h;
  View first_c;
  /// [T, B, H] and [B, H].
  View y;
  View last_c;
};

/// A core node's reference kernel, run on the host. The views are dense; an input left out is none.
struct HostStep {
  NodeId node = kNone;
  std::vector<View> inputs;
  std::vector<View> outputs;
};

/// Runs the arm that the one-element `selector` names: a Bool, or an Int64 known to be in range.
struct BranchStep {
  View selector;
  std::vector<BlockId> arms;
};

/// `for (trip = 0; trip < limit && condition; ++trip) body`. Each view is one element, and the body only
/// reads `trip`, which ends as the number of trips. The Int64 `limit` is read once, and the Bool
/// `condition`, which the body writes, before every trip. Either may be none.
struct LoopStep {
  View limit;
  View condition;
  View trip;
  BlockId body = kNone;
};

/// A node that is invalid for these shapes. That is an error only when control gets here.
struct FailStep {
  ErrorCode code = ErrorCode::RunFailed;
  std::string message;
};

using Work = std::variant<Kernel, MatMulStep, ConvStep, PoolStep, RecurrentStep, HostStep, BranchStep,
                          LoopStep, FailStep>;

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
  /// The graph's regions that control enters once per entry to this block: its own, and the taken arms of
  /// branches that were decided while compiling.
  std::vector<RegionId> regions;
  /// The BranchStep or LoopStep that runs it.
  StepId owner = kNone;
};

/// A stretch of a graph, lowered and fused, whose sizes all follow from the sizes of its inputs. It never
/// allocates. Steps are numbered in the order in which they are written: a branch or loop, then the steps
/// inside it. Buffers are not assigned only once: loops and arms write the same ones again.
struct Program {
  std::shared_ptr<const Graph> graph;
  std::unique_ptr<SymbolTable> symbols = std::make_unique<SymbolTable>();
  std::vector<ProgramBuffer> buffers;
  std::vector<Step> steps;
  std::vector<Block> blocks;
  /// Each is the whole of its buffer, dense. Inputs are read-only. Outputs may be read after being written.
  std::vector<View> inputs;
  std::vector<View> outputs;

  DataType type_of(const View& view) const { return buffers[view.buffer].type; }
  bool is_constant(const View& view) const { return buffers[view.buffer].role == BufferRole::Constant; }
};

/// Calls `visit(buffer, writes)` for each use that the step itself makes, not the steps inside it.
void for_each_buffer(const Work& work, const std::function<void(BufferId, bool)>& visit);
/// The blocks that a step runs.
std::vector<BlockId> blocks_of(const Work& work);
std::string to_string(const Program& program);

}  // namespace tickgraph
