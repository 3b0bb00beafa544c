#include <utility>

#include <tickgraph/graph/builder.h>
#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/passes/raise_switches.h>

namespace tickgraph {

GraphBuilder::GraphBuilder(std::string name) {
  graph_.name = std::move(name);
  graph_.regions.emplace_back();
}

GraphBuilder::GraphBuilder(Graph graph) : graph_(std::move(graph)) {}

ValueId GraphBuilder::input(std::string name, DeclaredType declared, Tensor default_value) {
  const ValueId value = new_value();
  info(value) = {name, std::move(declared)};
  graph_.inputs.push_back({std::move(name), value, std::move(default_value)});
  return value;
}

void GraphBuilder::output(std::string name, ValueId value) {
  graph_.outputs.push_back({std::move(name), value});
}

ValueId GraphBuilder::add(Op op, Values inputs) { return add(std::move(op), std::move(inputs), 1).front(); }

GraphBuilder::Values GraphBuilder::add(Op op, Values inputs, size_t output_count,
                                       std::vector<RegionId> regions) {
  if (graph_.nodes.size() == kMaxNodes)
    fail(ErrorCode::Unsupported, "a graph may have at most ", kMaxNodes, " nodes");
  Values outputs(output_count);
  for (ValueId& output : outputs) output = new_value();
  graph_.regions[current_region_].nodes.push_back(static_cast<NodeId>(graph_.nodes.size()));
  graph_.nodes.push_back({std::move(op), std::move(inputs), outputs, std::move(regions), current_origin_});
  return outputs;
}

ValueId GraphBuilder::constant(Tensor value) { return add(op::Constant{std::move(value)}, {}); }

ValueId GraphBuilder::literal(double value, ValueId like) {
  return cast_like(constant(Tensor::scalar(value)), like);
}

ValueId GraphBuilder::apply(ScalarOp function, Values inputs) {
  return add(op::Elementwise{function}, std::move(inputs));
}

ValueId GraphBuilder::cast(ValueId value, DataType to) { return add(op::Cast{to}, {value}); }

ValueId GraphBuilder::cast_like(ValueId value, ValueId like) { return add(op::Cast{}, {value, like}); }

RegionId GraphBuilder::region(size_t parameter_count, const std::function<Values(const Values&)>& body) {
  const auto region = static_cast<RegionId>(graph_.regions.size());
  Values parameters(parameter_count);
  for (ValueId& parameter : parameters) parameter = new_value();
  graph_.regions.push_back({.parameters = parameters});

  const RegionId outer_region = std::exchange(current_region_, region);
  const OriginId outer_origin = current_origin_;
  const auto leave = [&] {
    current_region_ = outer_region;
    current_origin_ = outer_origin;
  };
  try {
    Values results = body(parameters);
    graph_.regions[region].results = std::move(results);
  } catch (...) {
    leave();
    throw;
  }
  leave();
  return region;
}

OriginId GraphBuilder::begin_origin(std::string name, std::string op, std::string path, OriginId parent) {
  current_origin_ = static_cast<OriginId>(graph_.origins.size());
  graph_.origins.push_back({.name = std::move(name),
                            .op = std::move(op),
                            .path = std::move(path),
                            .region = current_region_,
                            .parent = parent});
  return current_origin_;
}

Graph GraphBuilder::finish() && {
  verify(graph_);
  if (raise_switches(graph_)) verify(graph_);
  return std::move(graph_);
}

ValueId GraphBuilder::new_value() {
  graph_.values.emplace_back();
  return static_cast<ValueId>(graph_.values.size() - 1);
}

DeclaredType tensor_type(DataType type, const std::vector<int64_t>& sizes) {
  DeclaredType declared{.type = type, .shape = std::vector<DeclaredDim>()};
  for (const int64_t size : sizes) declared.shape->push_back({.size = size});
  return declared;
}

}  // namespace tickgraph
