#include <utility>

#include <tickgraph/graph/model_builder.h>
#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/control.h>
#include <tickgraph/graph/ops/movement/sequence.h>

namespace tickgraph {
namespace {

/// Copies one graph's nodes into the current region of another.
class Inliner {
 public:
  using Values = GraphBuilder::Values;

  Inliner(GraphBuilder& builder, const Graph& model, OriginId call)
      : builder_(builder),
        model_(model),
        call_(call),
        first_origin_(static_cast<OriginId>(builder.graph().origins.size())),
        values_(model.values.size(), kNone),
        regions_(model.regions.size(), builder.current_region()) {}

  /// Gives the values that stand for the model's outputs.
  Values run(const Values& inputs) && {
    builder_.set_origin(kNone);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const GraphInput& input = model_.inputs[i];
      values_[input.value] = inputs[i] != kNone              ? inputs[i]
                             : input.default_value.defined() ? builder_.constant(input.default_value)
                                                             : builder_.add(op::OptionalNone{}, {});
    }
    copy_nodes(model_.regions[kMainRegion]);
    for (const Origin& origin : model_.origins) copy_origin(origin);

    builder_.set_origin(call_);
    Values outputs;
    for (const GraphOutput& output : model_.outputs) {
      outputs.push_back(builder_.add(op::Identity{}, {values_[output.value]}));
      builder_.info(outputs.back()).declared = model_.values[output.value].declared;
    }
    return outputs;
  }

 private:
  Values mapped(Values values) const {
    for (ValueId& value : values) value = value == kNone ? kNone : values_[value];
    return values;
  }

  void define(const Values& originals, const Values& copies) {
    for (size_t i = 0; i < originals.size(); ++i) {
      values_[originals[i]] = copies[i];
      builder_.info(copies[i]) = model_.values[originals[i]];
    }
  }

  void copy_nodes(const Region& region) {
    for (const NodeId id : region.nodes) {
      const Node& node = model_.nodes[id];
      std::vector<RegionId> regions = node.regions;
      for (RegionId& inner : regions) inner = copy_region(inner);
      builder_.set_origin(node.origin == kNone ? kNone : first_origin_ + node.origin);
      define(node.outputs, builder_.add(node.op, mapped(node.inputs), node.outputs.size(), regions));
    }
  }

  RegionId copy_region(RegionId id) {
    const Region& region = model_.regions[id];
    return regions_[id] = builder_.region(region.parameters.size(), [&](const Values& parameters) {
      define(region.parameters, parameters);
      copy_nodes(region);
      return mapped(region.results);
    });
  }

  void copy_origin(Origin origin) {
    origin.path = text(builder_.origin(call_).path, "/model/", origin.path);
    origin.region = regions_[origin.region];
    origin.parent = origin.parent == kNone ? call_ : first_origin_ + origin.parent;
    for (Arm& arm : origin.arms) arm.region = regions_[arm.region];
    builder_.origin(builder_.begin_origin({}, {}, {})) = std::move(origin);
  }

  GraphBuilder& builder_;
  const Graph& model_;
  OriginId call_;
  OriginId first_origin_;
  /// By the model's ids, the copies.
  Values values_;
  std::vector<RegionId> regions_;
};

}  // namespace

OriginId ModelBuilder::begin_node(std::string name, std::string op) {
  return begin_origin(std::move(name), std::move(op), text(scope_.path, scope_.nodes++), scope_.owner);
}

void ModelBuilder::name_outputs(const Values& outputs) {
  const std::string& name = origin(current_origin()).name;
  for (size_t i = 0; i < outputs.size() && !name.empty(); ++i)
    info(outputs[i]).name = i == 0 ? name : text(name, ':', i);
}

GraphBuilder::Values ModelBuilder::branch(std::string name, ValueId selector, size_t arm_count,
                                          const std::function<Values(size_t arm)>& arm) {
  const OriginId node = begin_node(std::move(name), "Branch");
  origin(node).control = ControlKind::Branch;
  std::vector<RegionId> arms;
  for (size_t i = 0; i < arm_count; ++i) {
    const std::string label = arm_count != 2 ? text("branch_", i) : i == 0 ? "else_branch" : "then_branch";
    arms.push_back(fill_arm(node, label, 0, [&](const Values&) { return arm(i); }));
  }
  return add(op::Branch{}, {selector}, graph().regions[arms.front()].results.size(), arms);
}

GraphBuilder::Values ModelBuilder::loop(std::string name, Values inputs,
                                        const std::function<Values(const Values&)>& body) {
  const OriginId node = begin_node(std::move(name), "Loop");
  origin(node).control = ControlKind::Loop;
  const RegionId region = fill_arm(node, "body", 1 + inputs.size() - op::Loop::kFirstCarried, body);
  const size_t results = graph().regions[region].results.size();
  return add(op::Loop{}, std::move(inputs), std::max<size_t>(results, 1) - 1, {region});
}

GraphBuilder::Values ModelBuilder::call(std::string name, const Graph& model, const Values& inputs) {
  check_call(model, inputs);
  return Inliner(*this, model, begin_node(std::move(name), "Call")).run(inputs);
}

RegionId ModelBuilder::fill_arm(OriginId owner, const std::string& label, size_t parameter_count,
                                const std::function<Values(const Values&)>& body) {
  if (++depth_ > kMaxNesting)
    fail(ErrorCode::Unsupported, "branches and loops may nest at most ", kMaxNesting, " deep");
  const Scope outer = std::exchange(scope_, {text(origin(owner).path, '/', label, '/'), owner});
  const RegionId filled = region(parameter_count, body);
  scope_ = outer;
  --depth_;
  origin(owner).arms.push_back({label, filled});
  return filled;
}

/// Whatever can be refused is refused here, before the graph changes.
void ModelBuilder::check_call(const Graph& model, const Values& inputs) {
  if (graph().nodes.size() + model.nodes.size() + model.inputs.size() + model.outputs.size() > kMaxNodes)
    fail(ErrorCode::Unsupported, "a graph may have at most ", kMaxNodes, " nodes");
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const GraphInput& input = model.inputs[i];
    const DeclaredType& declared = model.values[input.value].declared;
    if (inputs.at(i) == kNone && !input.default_value.defined() && !declared.optional)
      fail(ErrorCode::InvalidArgument, "input '", input.name, "' is missing: expected ", declared);
    const DataType type = facts_.type(inputs[i]);
    if (type != DataType::Undefined && declared.type != DataType::Undefined && type != declared.type)
      fail(ErrorCode::InvalidArgument, "input '", input.name, "': expected ", declared, ", got ", type);
  }
}

}  // namespace tickgraph
