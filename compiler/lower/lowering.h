#pragma once

#include <tickgraph/compiler/kernel_builder.h>

/// Turns core ops into views and steps. A rule sees operands that passed the shape rule and, those of a
/// Concat or CacheUpdate aside, hold at least one element. If it gives no views, or the back end refuses one
/// of its kernels, its steps are dropped and the node runs on the host.
namespace tickgraph {

struct LoweringContext {
  Emitter& emit;
  const Op& op;
  /// An integer operand has its elements whenever they are known, not only if it is a shape input.
  Operands operands;
  /// None for inputs that are left out or only shape the result.
  std::span<const View> inputs;
  const TensorTypes& outputs;
  bool optimize = true;
  /// Running on the host would cost transfers and a wait, so even a wasteful kernel is better.
  bool is_discrete_device = false;
  /// The first input is a cache that this node may add to where it lies. Its strides leave room for the
  /// result.
  bool in_place = false;
  /// The first result is an output of the model, and so must end up dense.
  bool ends_model = false;

  template <class T>
  const T& attributes() const {
    return *op.as<T>();
  }
  View input(size_t index) const { return index < inputs.size() ? inputs[index] : View{}; }
  DataType type() const { return outputs.front().type; }
  const Dims& shape() const { return outputs.front().shape; }
  /// Whether kernels can compute on all its inputs and outputs.
  bool is_arithmetic() const;
};

using Views = std::vector<View>;
using LoweringRule = Views (*)(const LoweringContext&);
using LoweringRules = std::span<const std::pair<std::string_view, LoweringRule>>;

LoweringRules layout_rules();
LoweringRules indexing_rules();
LoweringRules scatter_rules();
LoweringRules ordering_rules();
LoweringRules arithmetic_rules();
LoweringRules matmul_rules();
LoweringRules window_rules();
LoweringRules block_quantized_rules();
LoweringRules recurrent_rules();
LoweringRules cache_rules();
LoweringRules random_rules();

/// Null if the op has none.
LoweringRule find_lowering(std::string_view core_op_name);

/// For a MatMul that ends an attention: one step for all of it. Otherwise it gives no views and emits
/// nothing.
Views lower_attention(const LoweringContext& node);

/// Whether it is a dynamic op whose result is a number of rows or columns that has a bound.
bool is_selection(const Op& op);
/// Gives such an op's result, with a count for that size, or none if the bound is too large to reserve.
View lower_selection(Emitter& emit, const Op& op, Operands operands, std::span<const View> inputs);
/// A value whose size depends on a count may take this much at its bound.
inline constexpr int64_t kMaxCountedBytes = 64 << 20;

/// The step for a [batch..., M, K] times b [batch..., K, N], whose batch axes agree, into a new buffer.
/// Operands are copied if their strides do not suit a MatMulStep.
MatMulStep plan_matmul(Emitter& emit, View a, View b, DataType result_type);

}  // namespace tickgraph
