#include <numeric>

#include <tickgraph/compiler/specialize/constant_folder.h>
#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/math/block_quantized.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/math/reduction.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/graph/passes/liveness.h>

namespace tickgraph {
namespace {

/// Folding may make data this many times larger than the stored data that it reads, plus the free bytes.
constexpr double kGrowthFactor = 8;
constexpr double kFreeBytes = 1 << 20;
/// How much one compilation may add beyond that factor.
constexpr size_t kMaxGrownBytes = size_t{64} << 20;
/// A bound on outputs times inputs, for ops whose reference kernel may take that many operations.
constexpr double kMaxQuadraticWork = 1e9;
constexpr int64_t kMaxHintedElements = 1024;

bool is_view_op(const Op& op) {
  return op.is<op::Reshape>() || op.is<op::Squeeze>() || op.is<op::Unsqueeze>() || op.is<op::Transpose>() ||
         op.is<op::Expand>() || op.is<op::Slice>() || op.is<op::Split>();
}

bool takes_linear_time(const Op& op) {
  return op.is<op::Elementwise>() || op.is<op::Cast>() || op.is<op::Concat>() || op.is<op::Gather>() ||
         op.is<op::Reduce>() || op.is<op::Pad>() || op.is<op::Tile>() || op.is<op::BlockDequantize>() ||
         op.is<op::Range>();
}

int64_t count(const Dims& shape) { return hints(shape).elements(); }

bool has_small_fixed_outputs(const TracedNode& node) {
  return std::ranges::all_of(node.outputs, [](const TensorType& output) {
    return std::ranges::all_of(output.shape, &Dim::is_constant) &&
           count(output.shape) <= kMaxSymbolicElements;
  });
}

std::vector<Value> run_reference(const TracedNode& node, std::vector<Value> inputs,
                                 Allocator* allocator = nullptr) {
  std::vector<Value> outputs(node.outputs.size());
  Evaluation call{inputs, outputs, allocator};
  node.op.run(call);
  return outputs;
}

/// Says what a node does to its inputs, so that nodes which do the same to the same weights, as in two calls
/// of a model, share one result.
class RecipeWriter final : FieldVisitor {
 public:
  std::string write(const TracedNode& node) && {
    recipe_ = text("op ", node.op.name(), ' ', node.outputs.size(), ' ');
    for (const Traced* input : node.inputs) recipe_ += input != nullptr ? '+' : '-';
    node.op.visit_fields(*this);
    return has_long_attributes_ ? text("node ", node.id) : std::move(recipe_);
  }

 private:
  void operator()(std::string_view /*name*/, int64_t& value) override { recipe_ += text(' ', value); }
  void operator()(std::string_view /*name*/, double& value) override { recipe_ += text(' ', value); }
  void operator()(std::string_view /*name*/, std::string& value) override {
    recipe_ += text(' ', value.size(), ':', value);
  }
  void operator()(std::string_view /*name*/, std::vector<int64_t>& value) override { recipe_ += text(value); }
  void operator()(std::string_view /*name*/, std::vector<double>& value) override { recipe_ += text(value); }
  void operator()(std::string_view /*name*/, std::vector<std::string>& /*value*/) override {
    has_long_attributes_ = true;
  }
  void operator()(std::string_view /*name*/, Tensor& /*value*/) override { has_long_attributes_ = true; }

  std::string recipe_;
  bool has_long_attributes_ = false;
};

Dim truncated_quotient(const Dim& a, const Dim& b) { return (a < 0) == (b < 0) ? a / b : -(-a / b); }

std::optional<Dim> apply_to_sizes(ScalarOp function, const Dim& a, const Dim& b, const Dim& c) {
  switch (function) {
    case ScalarOp::Neg: return -a;
    case ScalarOp::Abs: return a < 0 ? -a : a;
    case ScalarOp::Add: return a + b;
    case ScalarOp::Sub: return a - b;
    case ScalarOp::Mul: return a * b;
    case ScalarOp::Div: return truncated_quotient(a, b);
    case ScalarOp::Mod: return a % b;
    case ScalarOp::Rem: return a - truncated_quotient(a, b) * b;
    case ScalarOp::Min: return std::min(a, b);
    case ScalarOp::Max: return std::max(a, b);
    case ScalarOp::Equal: return Dim(a == b ? 1 : 0);
    case ScalarOp::Less: return Dim(a < b ? 1 : 0);
    case ScalarOp::LessEqual: return Dim(a <= b ? 1 : 0);
    case ScalarOp::Select: return a != 0 ? b : c;
    default: return std::nullopt;
  }
}

/// The element of a tensor of shape `from` that lands at `index` when it is broadcast to `to`.
size_t broadcast_source(const Dims& from, const Dims& to, int64_t index) {
  const Dims strides = broadcast({kNone, 0, from, row_major_strides(from)}, to).strides;
  int64_t source = 0;
  for (size_t axis = to.size(); axis-- > 0; index /= to[axis].hint())
    source += index % to[axis].hint() * strides[axis].hint();
  return source;
}

}  // namespace

bool ConstantFolder::within_budget(const TracedNode& node) {
  double stored_bytes = 0;
  double read_bytes = 0;
  double largest_input = 1;
  for (const Traced* input : node.inputs) {
    if (input == nullptr) continue;
    const auto elements = static_cast<double>(count(input->shape));
    const double bytes = elements * static_cast<double>(element_size(input->type));
    stored_bytes +=
        std::min(bytes, static_cast<double>(emit_.program().buffers[input->view.buffer].constant.bytes()));
    read_bytes = std::max(read_bytes, bytes);
    largest_input = std::max(largest_input, elements);
  }
  double written_bytes = 0;
  for (const TensorType& output : node.outputs) {
    const auto elements = static_cast<double>(count(output.shape));
    written_bytes += elements * static_cast<double>(element_size(output.type));
    if (!takes_linear_time(node.op) && elements * largest_input > kMaxQuadraticWork) return false;
  }
  // Each run must write an output anyway, and would then only have more to read.
  if (node.ends_model && takes_linear_time(node.op) && written_bytes > read_bytes &&
      !has_small_fixed_outputs(node))
    return false;
  const double growth = std::max(0.0, std::max(written_bytes, read_bytes) - kGrowthFactor * stored_bytes);
  if (growth > kFreeBytes) return false;
  grown_bytes_ += static_cast<size_t>(growth);
  return grown_bytes_ <= kMaxGrownBytes || has_small_fixed_outputs(node);
}

std::vector<Traced> ConstantFolder::fold_constants(const TracedNode& node) {
  const auto is_constant = [&](const Traced* input) { return input == nullptr || input->is_constant(emit_); };
  // A view of a constant is a constant already, and costs no memory.
  if (node.op.traits().random || is_view_op(node.op) || !std::ranges::all_of(node.inputs, is_constant))
    return {};
  const bool is_small = has_small_fixed_outputs(node);
  if ((!thorough_ && !is_small) || !within_budget(node)) return {};

  std::vector<Tensor> sources;
  std::vector<Value> inputs;
  inputs.reserve(node.inputs.size());
  for (const Traced* input : node.inputs)
    inputs.push_back(input == nullptr ? Value() : sources.emplace_back(emit_.constant_value(input->view)));
  std::vector<Value> outputs;
  std::vector<Traced> results;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const auto make = [&] {
      if (outputs.empty())
        outputs = run_reference(node, inputs, is_small ? nullptr : &emit_.constants().allocator());
      return outputs[i].tensor();
    };
    const std::string recipe =
        is_small ? "" : text(RecipeWriter().write(node), ' ', i, ' ', node.outputs[i].type);
    results.push_back(Traced::of(
        emit_, emit_.constant(is_small ? make() : emit_.constants().tensor(recipe, sources, make))));
  }
  return results;
}

std::vector<Traced> ConstantFolder::fold_sizes(const TracedNode& node) {
  const auto is_symbolic = [](const Traced* input) { return input != nullptr && !input->symbolic.empty(); };
  if (std::ranges::none_of(node.inputs, is_symbolic) || !has_small_fixed_outputs(node)) return {};
  if (is_view_op(node.op) || node.op.is<op::Concat>() || node.op.is<op::Gather>()) return move_sizes(node);

  const TensorType& output = node.outputs.front();
  if (output.type != DataType::Int64 && output.type != DataType::Int32 && output.type != DataType::Bool)
    return {};
  std::optional<Dims> elements;
  try {
    elements = compute_sizes(node);
  } catch (const Error&) {
    return {};  // An overflow or a zero divisor is left to the kernel, which wraps or reports it.
  }
  const auto fits = [&](const Dim& size) {
    return output.type != DataType::Int32 || (size >= INT32_MIN && size <= INT32_MAX);
  };
  if (!elements || !std::ranges::all_of(*elements, fits)) return {};
  return {Traced::of_sizes(emit_, output.type, output.shape, *std::move(elements))};
}

/// The reference kernel moves numbers that stand for the sizes.
std::vector<Traced> ConstantFolder::move_sizes(const TracedNode& node) {
  Dims table;
  std::vector<Value> inputs(node.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Traced* input = node.inputs[i];
    if (input == nullptr) continue;
    if (i > 0 && !node.op.is<op::Concat>()) {
      if (!input->is_constant(emit_)) return {};
      inputs[i] = emit_.constant_value(input->view);
      continue;
    }
    const std::optional<Dims> sizes = input->sizes(emit_);
    if (!sizes) return {};
    std::vector<int64_t> handles(sizes->size());
    std::iota(handles.begin(), handles.end(), std::ssize(table));
    table.insert(table.end(), sizes->begin(), sizes->end());
    inputs[i] = Tensor::of(tickgraph::hints(input->shape), handles);
  }
  std::vector<Traced> results;
  for (const Value& output : run_reference(node, std::move(inputs))) {
    Dims elements;
    for (const int64_t handle : output.tensor().span<int64_t>()) elements.push_back(table[handle]);
    results.push_back(Traced::of_sizes(emit_, node.outputs.front().type, to_dims(output.tensor().shape()),
                                       std::move(elements)));
  }
  return results;
}

std::optional<Dims> ConstantFolder::compute_sizes(const TracedNode& node) {
  std::vector<Dims> operands;
  for (const Traced* input : node.inputs) {
    std::optional<Dims> sizes = input == nullptr ? Dims{} : input->sizes(emit_);
    if (!sizes) return std::nullopt;
    operands.push_back(*std::move(sizes));
  }
  const TensorType& output = node.outputs.front();
  if (node.op.is<op::Assert>()) {
    const bool holds = std::ranges::all_of(operands.front(), [](const Dim& size) { return size != 0; });
    return holds ? std::optional(Dims{1}) : std::nullopt;
  }
  if (node.op.is<op::Cast>()) {
    if (output.type == DataType::Bool)
      std::ranges::for_each(operands.front(), [](Dim& size) { size = size != 0 ? 1 : 0; });
    return operands.front();
  }
  if (const auto* reduce = node.op.as<op::Reduce>(); reduce != nullptr && count(output.shape) == 1) {
    if (reduce->kind == op::ReduceKind::Prod) return Dims{product(operands.front())};
    if (reduce->kind == op::ReduceKind::Sum)
      return Dims{std::accumulate(operands.front().begin(), operands.front().end(), Dim(0))};
  }
  const auto* elementwise = node.op.as<op::Elementwise>();
  if (elementwise == nullptr) return std::nullopt;
  Dims results;
  for (int64_t index = 0; index < count(output.shape); ++index) {
    std::array<Dim, 3> args;
    for (size_t i = 0; i < operands.size(); ++i)
      args.at(i) = operands[i][broadcast_source(node.inputs[i]->shape, output.shape, index)];
    const std::optional<Dim> result = apply_to_sizes(elementwise->function, args[0], args[1], args[2]);
    if (!result) return std::nullopt;
    results.push_back(*result);
  }
  return results;
}

std::vector<Value> ConstantFolder::hints(const TracedNode& node) {
  const auto is_small = [](const Dims& shape) {
    return count(shape) <= kMaxHintedElements && std::ranges::none_of(shape, &Dim::is_counted);
  };
  if (node.op.traits().random || !std::ranges::all_of(node.outputs, is_small, &TensorType::shape)) return {};
  std::vector<Value> inputs;
  for (const Traced* input : node.inputs) {
    if (input == nullptr) {
      inputs.emplace_back();
    } else if (input->hinted.defined()) {
      inputs.emplace_back(input->hinted);
    } else if (!input->symbolic.empty()) {
      if (std::ranges::any_of(input->symbolic, &Dim::is_counted)) return {};
      std::vector<int64_t> elements;
      for (const Dim& size : input->symbolic) elements.push_back(size.hint());
      inputs.emplace_back(integer_tensor(input->type, tickgraph::hints(input->shape), elements));
    } else if (input->is_constant(emit_) && is_small(input->shape)) {
      inputs.emplace_back(emit_.constant_value(input->view));
    } else {
      return {};
    }
  }
  try {
    return run_reference(node, std::move(inputs));
  } catch (const Error&) {
    return {};  // The node's own step reports it, for just the sizes at which it fails.
  }
}

}  // namespace tickgraph
