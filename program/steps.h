#pragma once

#include <functional>
#include <limits>
#include <variant>

#include <tickgraph/graph/ops/layers/recurrent.h>
#include <tickgraph/graph/ops/layers/window.h>
#include <tickgraph/graph/ops/math/block_format.h>
#include <tickgraph/program/kernel/kernel.h>

/// The kinds of work that a program is made of. A Kernel is described by its expressions. Every other kind is
/// a plain struct that states its own operands and cost, and does not compile without them:
///
///     static constexpr StepTraits kTraits
///     void visit_views(const ViewVisitor&)
///     StepCost cost() const
///
/// One that a back end may refuse also has an `expand`, in compiler/lower/expansion.h.
namespace tickgraph {

using BlockId = int32_t;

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

struct StepTraits {
  /// For listings.
  std::string_view name;
  /// Whether some data make it fail.
  bool can_fail = false;
};

/// How much arithmetic a step does.
struct StepCost {
  /// The axes of its results, then those of the terms that each result combines.
  Dims term_axes;
  int flops_per_term = 0;
};

/// Is shown each of a step's views, those that are none too.
using ViewVisitor = std::function<void(View& view, bool writes)>;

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

/// What becomes of the Int32 sums of 8-bit operands, by the type of the step's result:
///
/// - Int32: `sum + sum_bias`.
/// - Float32: that times `factor`, and then the Epilogue, which has no scale.
/// - Int8 or UInt8: that again, saturated. It then `rounds`.
struct Requantization {
  /// Int32, with one adjacent element per channel, or none.
  View sum_bias;
  /// Float32, with an element per channel and a stride of 0 or 1, or none.
  View factor;
  /// Whether the Epilogue's result is rounded to the nearest even integer, and `zero` added to that.
  bool rounds = false;
  float zero = 0;
};

/// a [batch..., M, K] times b [batch..., K, N] into out [batch..., M, N], none of them empty. The batch
/// axes agree, with zero strides where an operand is broadcast. No stride is negative. One of the last two
/// strides of a and of b is 1, and so is the last of out.
///
/// The three have one type, with two exceptions: a and b may be 8-bit integers, and b alone may be a 16-bit
/// float beside Float32. The same goes for a ConvStep's x, weights and out.
struct MatMulStep {
  static constexpr StepTraits kTraits{.name = "matmul"};
  View a;
  View b;
  View out;
  Epilogue epilogue;
  /// With 8-bit operands: zero points [M] and [N], or none. They may have stride 0.
  View a_zero;
  View b_zero;
  Requantization requantization;

  void visit_views(const ViewVisitor& visit);
  StepCost cost() const;
};

/// a [M, K] times the first K weights of each of N rows of blocks, into out [M, N]. The rows of a and out are
/// adjacent elements. The other views are dense matrices, with whole blocks. The epilogue has no scale.
struct BlockMatMulStep {
  static constexpr StepTraits kTraits{.name = "block matmul"};
  View a;
  View codes;
  View scales;
  View zeros;
  View out;
  op::BlockFormat format;
  /// Whether a may be rounded to 8 bits, with a scale for each block or part of one.
  bool may_round = false;
  Epilogue epilogue;

  void visit_views(const ViewVisitor& visit);
  StepCost cost() const;
};

/// Channels last: x [N, spatial..., C] and out [N, spatial..., M] are dense and not empty. The weights
/// have the core op's axes, and any strides.
struct ConvStep {
  static constexpr StepTraits kTraits{.name = "conv"};
  View x;
  View weights;
  View out;
  std::vector<op::WindowAxis> axes;
  int64_t groups = 1;
  bool transposed = false;
  Epilogue epilogue;
  /// With 8-bit operands, which are never transposed: zero points [] and [M], or none. The second may have
  /// stride 0.
  View x_zero;
  View weight_zero;
  Requantization requantization;
  /// Only for the CPU, in Float32 and with no addend: x and out are dense once their channels come second.
  bool is_planar = false;

  void visit_views(const ViewVisitor& visit);
  StepCost cost() const;
};

/// Channels last and dense, as in ConvStep.
struct PoolStep {
  static constexpr StepTraits kTraits{.name = "pool"};
  View x;
  View out;
  std::vector<op::WindowAxis> axes;
  op::PoolKind kind = op::PoolKind::Max;

  void visit_views(const ViewVisitor& visit);
  StepCost cost() const;
};

/// The sequential part of one direction of a recurrent layer with the usual activations. Every view's
/// last axis is adjacent; a negative stride on the first runs time backwards. A GRU applies its reset
/// gate after the matmul (ONNX's `linear_before_reset`).
struct RecurrentStep {
  static constexpr StepTraits kTraits{.name = "recurrent"};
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

  void visit_views(const ViewVisitor& visit);
  StepCost cost() const;
};

/// A function of one element from each of some views, which have one shape. Its expressions are Load, Cast
/// and Apply, a Load's `buffer` is a position among the operands, and the last expression is the result.
struct PointFunction {
  std::vector<View> operands;
  std::vector<Expr> exprs;

  explicit operator bool() const { return !exprs.empty(); }
};

/// A bias at or below this hides its key, unless it hides them all.
inline constexpr double kHiddenBias = -1e30;

/// `softmax(logits + bias) * values`, with no more than a few rows of logits in memory at a time. A logit is
/// `scale * (query . key)` or, with a soft cap, `soft_cap * tanh` of that. All is Float32, but the keys and
/// values may both be of one 16-bit type, or all four views. Nothing is empty. The batch axes agree. Heads
/// that share keys and values are a batch axis along which those have stride 0.
struct AttentionStep {
  static constexpr StepTraits kTraits{.name = "attention"};
  /// [batch..., M, D], [batch..., T, D] and [batch..., T, E], with any strides.
  View queries;
  View keys;
  View values;
  /// [batch..., M, E], with adjacent features.
  View out;
  double scale = 1;
  double soft_cap = 0;
  /// Over [batch..., M, T], or none. Masks and windows are part of it.
  PointFunction bias;
  /// Whether a row whose softmax is NaN, as when all its keys are hidden, gives zeros.
  bool nan_as_zero = false;

  void visit_views(const ViewVisitor& visit);
  StepCost cost() const;
};

/// Running sums or products along the last axis. Both views have one shape and one arithmetic type, not Bool.
struct ScanStep {
  static constexpr StepTraits kTraits{.name = "scan"};
  View x;
  View out;
  /// Add or Mul.
  ScalarOp function = ScalarOp::Add;
  /// Whether an entry leaves itself out.
  bool exclusive = false;

  void visit_views(const ViewVisitor& visit);
  StepCost cost() const;
};

/// op::TopK along the last axis, in an arithmetic type that is not Bool. The positions are Int64.
struct TopKStep {
  static constexpr StepTraits kTraits{.name = "top-k"};
  View x;
  View values;
  View positions;
  bool largest = true;

  void visit_views(const ViewVisitor& visit);
  StepCost cost() const;
};

/// A core node's reference kernel, run on the host. The views are dense; an input left out is none. A dynamic
/// op has two outputs here: room for the most rows that its result can have, and an Int64 for how many it
/// has.
struct HostStep {
  static constexpr StepTraits kTraits{.name = "host", .can_fail = true};
  NodeId node = kNone;
  std::vector<View> inputs;
  std::vector<View> outputs;
  /// Why the node has no kernel of the device's, as a literal clause for reports.
  const char* reason = "";

  void visit_views(const ViewVisitor& visit);
  static StepCost cost() { return {}; }
};

/// Runs the branch that the one-element `selector` names: a Bool, or an Int64 known to be in range.
struct BranchStep {
  static constexpr StepTraits kTraits{.name = "branch"};
  View selector;
  std::vector<BlockId> branches;

  void visit_views(const ViewVisitor& visit);
  static StepCost cost() { return {}; }
};

/// `for (trip = 0; trip < limit && condition; ++trip) body`. Each view is one element, and the body only
/// reads `trip`, which ends as the number of trips. The Int64 `limit` is read once, and the Bool
/// `condition`, which the body writes, before every trip. Either may be none.
struct LoopStep {
  static constexpr StepTraits kTraits{.name = "loop"};
  View limit;
  View condition;
  View trip;
  BlockId body = kNone;

  void visit_views(const ViewVisitor& visit);
  static StepCost cost() { return {}; }
};

/// A node that is invalid for these shapes. That is an error only when control gets here.
struct FailStep {
  static constexpr StepTraits kTraits{.name = "fail", .can_fail = true};
  ErrorCode code = ErrorCode::RunFailed;
  std::string message;

  static void visit_views(const ViewVisitor& /*visit*/) {}
  static StepCost cost() { return {}; }
};

using Work = std::variant<Kernel, MatMulStep, BlockMatMulStep, ConvStep, PoolStep, RecurrentStep,
                          AttentionStep, ScanStep, TopKStep, HostStep, BranchStep, LoopStep, FailStep>;

/// Shows each view of a step. A Kernel has none.
void for_each_view(Work& work, const ViewVisitor& visit);
void for_each_view(const Work& work, const std::function<void(const View& view, bool writes)>& visit);
/// Shows each place where the step itself addresses a buffer, not the steps inside it.
void for_each_address(Work& work, const std::function<void(BufferId&, Dim& offset, bool writes)>& visit);
/// The same buffers, and those that hold the lengths that its sizes depend on.
void for_each_buffer(const Work& work, const std::function<void(BufferId, bool writes)>& visit);

/// Shows each size, stride and offset of the step itself that is not a constant.
void for_each_dim(const Work& work, const std::function<void(const Dim&)>& visit);
/// The lengths that those depend on. A step that has any does nothing when one of its `term_axes` is 0.
std::vector<Length> lengths_of(const Work& work);

/// The blocks that a step runs.
std::vector<BlockId> blocks_of(const Work& work);
/// Whether some data make the step itself fail.
bool can_fail(const Work& work);
/// See StepCost.
Dims term_axes(const Work& work);
/// The floating-point operations of one run at these sizes.
double count_flops(const Work& work, const Sizes& sizes);

std::string_view kind_name(const Work& work);
std::string to_string(const Work& work);

}  // namespace tickgraph
