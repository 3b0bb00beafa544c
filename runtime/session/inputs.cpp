#include <tickgraph/runtime/session/inputs.h>

namespace tickgraph {
namespace {

bool has_type(const DeclaredType& declared, const Tensor& tensor) {
  return tensor.defined() && (declared.type == DataType::Undefined || declared.type == tensor.type());
}

bool has_shape(const std::vector<DeclaredDim>& declared, const Shape& shape) {
  return std::ranges::equal(declared, shape, [](const DeclaredDim& dim, int64_t size) {
    return dim.size == kDynamicSize || dim.size == size;
  });
}

/// False if the tensor does not fit the declaration.
bool admit_tensor(ValueId value, const DeclaredType& declared, const Tensor& tensor,
                  Environment& environment) {
  if (!has_type(declared, tensor)) return false;
  if (!declared.shape) {
    environment.set(value, tensor, {.dynamic_axes = UINT16_MAX});
    return true;
  }
  if (declared.shape->empty() && tensor.elements() == 1) {
    environment.set(value, tensor.reshaped({}));
    return true;
  }
  if (!has_shape(*declared.shape, tensor.shape())) return false;
  Provenance provenance;
  for (size_t axis = 0; axis < tensor.rank(); ++axis)
    provenance.dynamic_axes |= (*declared.shape)[axis].size == kDynamicSize ? 1U << axis : 0;
  environment.set(value, tensor, provenance);
  return true;
}

/// The run gets a list of its own, since it may append in place.
bool admit_sequence(ValueId value, const DeclaredType& declared, const Sequence& sequence,
                    Environment& environment) {
  const std::span<const Tensor> items = sequence.items();
  if (!std::ranges::all_of(items, [&](const Tensor& item) { return has_type(declared, item); })) return false;
  environment.set(value, Sequence({items.begin(), items.end()}));
  return true;
}

}  // namespace

void admit_inputs(const Liveness& liveness, std::span<const Value> inputs, Environment& environment) {
  const Graph& graph = liveness.graph();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const GraphInput& input = graph.inputs[i];
    const DeclaredType& declared = graph.values[input.value].declared;
    const Value& given = inputs[i];
    if (given.is_none()) {
      if (!liveness.needs_value(input.value) || input.default_value.defined() || declared.optional) continue;
      fail(ErrorCode::InvalidArgument, "input '", input.name, "' is missing: expected ", declared);
    }
    const bool fits =
        given.is_sequence() == declared.sequence &&
        (declared.sequence ? admit_sequence(input.value, declared, given.sequence(), environment)
                           : admit_tensor(input.value, declared, given.tensor(), environment));
    if (!fits)
      fail(ErrorCode::InvalidArgument, "input '", input.name, "': expected ", declared, ", got ", given);
  }
}

std::vector<Value> with_zeros_for_missing(const Graph& graph, std::span<const Value> inputs) {
  std::vector<Value> completed(inputs.begin(), inputs.end());
  for (size_t i = 0; i < std::min(completed.size(), graph.inputs.size()); ++i) {
    const GraphInput& input = graph.inputs[i];
    const DeclaredType& declared = graph.values[input.value].declared;
    if (!completed[i].is_none() || input.default_value.defined() || declared.optional || declared.sequence ||
        declared.type == DataType::Undefined || !declared.shape ||
        std::ranges::count(*declared.shape, kDynamicSize, &DeclaredDim::size) > 0)
      continue;
    Shape shape;
    for (const DeclaredDim& size : *declared.shape) shape.push_back(size.size);
    completed[i] = Tensor::zeros(declared.type, shape);
  }
  return completed;
}

}  // namespace tickgraph
