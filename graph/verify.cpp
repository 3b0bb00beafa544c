#include <unordered_set>

#include <tickgraph/graph/graph.h>
#include <tickgraph/graph/ops/control.h>
#include <tickgraph/graph/ops/math/elementwise.h>

namespace tickgraph {
namespace {

template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) fail(ErrorCode::InvalidModel, parts...);
}

template <class Table>
void require_index(int32_t index, const Table& table, std::string_view what) {
  require(index >= 0 && index < std::ssize(table), what, " ", index, " does not exist");
}

void require_count(size_t count, size_t least, size_t most, std::string_view what) {
  if (count >= least && count <= most) return;
  const std::string expected = least == most       ? text(least)
                               : most >= kAnyCount ? text("at least ", least)
                                                   : text(least, " to ", most);
  fail(ErrorCode::InvalidModel, "expected ", expected, " ", what, ", got ", count);
}

void verify_declared(const DeclaredType& declared) {
  require(declared.type == DataType::Undefined || type_info(declared.type).type_class != TypeClass::None,
          "element type ", static_cast<int>(declared.type), " is not known");
  if (!declared.shape) return;
  Shape sizes;
  for (const DeclaredDim& dim : *declared.shape) {
    require(dim.size >= kDynamicSize, "a size is ", dim.size);
    sizes.push_back(dim.size == kDynamicSize ? 1 : dim.size);
  }
  static_cast<void>(sizes.elements());
}

void verify_origin(const Graph& graph, OriginId id) {
  const Origin& origin = graph.origins[id];
  require_index(origin.region, graph.regions, "region");
  require(origin.parent >= kNone && origin.parent < id, "its parent ", origin.parent,
          " does not come before it");
  for (const Arm& arm : origin.arms) require_index(arm.region, graph.regions, "region");
  switch (origin.control) {
    case ControlKind::None: return require_count(origin.arms.size(), 0, 0, "arms");
    case ControlKind::Branch: return require_count(origin.arms.size(), 1, kAnyCount, "arms");
    case ControlKind::Loop: return require_count(origin.arms.size(), 1, 1, "arm");
  }
  fail(ErrorCode::InvalidModel, "control kind ", static_cast<int>(origin.control), " is not known");
}

/// Walks the region tree once, keeping track of the values that are in sight.
class Verifier {
 public:
  explicit Verifier(const Graph& graph)
      : graph_(graph),
        values_(graph.values.size()),
        seen_nodes_(graph.nodes.size()),
        seen_regions_(graph.regions.size()) {}

  void verify_all() {
    verify_inputs();
    const Region& main = graph_.regions[kMainRegion];
    require(main.parameters.empty() && main.results.empty(), "the main region has parameters or results");
    seen_regions_[kMainRegion] = true;
    verify_nodes(main, 0);
    for (const GraphOutput& output : graph_.outputs) {
      with_context([&] { return text("output '", output.name, "'"); }, [&] { use(output.value); });
    }
    require(std::ranges::count(seen_regions_, false) == 0, "a region belongs to no node");
    require(std::ranges::count(seen_nodes_, false) == 0, "a node belongs to no region");
    require(std::ranges::count(values_, State::Undefined) == 0, "a value is never defined");
  }

 private:
  enum class State : uint8_t { Undefined, InSight, OutOfSight };

  std::string describe(ValueId value) const {
    const std::string& name = graph_.values[value].name;
    return name.empty() ? text("value ", value) : text("value '", name, "'");
  }

  void define(ValueId value) {
    require_index(value, values_, "value");
    if (values_[value] != State::Undefined)
      fail(ErrorCode::InvalidModel, describe(value), " is defined twice");
    values_[value] = State::InSight;
    with_context([&] { return describe(value); }, [&] { verify_declared(graph_.values[value].declared); });
  }

  void use(ValueId value) const {
    require_index(value, values_, "value");
    if (values_[value] == State::InSight) return;
    fail(ErrorCode::InvalidModel, describe(value),
         values_[value] == State::Undefined ? " is used before it is defined"
                                            : " is used outside its branch or loop");
  }

  void verify_inputs() {
    std::unordered_set<std::string_view> names;
    for (const GraphInput& input : graph_.inputs) {
      require(names.insert(input.name).second, "two inputs are named '", input.name, "'");
      define(input.value);
      if (!input.default_value.defined()) continue;
      const DeclaredType& declared = graph_.values[input.value].declared;
      require(!declared.sequence &&
                  (declared.type == DataType::Undefined || declared.type == input.default_value.type()),
              "input '", input.name, "' is ", declared, ", but its default is ", input.default_value);
    }
  }

  void verify_nodes(const Region& region, size_t depth) {
    for (const NodeId id : region.nodes) {
      require_index(id, graph_.nodes, "core node");
      require(!seen_nodes_[id], "core node ", id, " is listed twice");
      seen_nodes_[id] = true;
      const Node& node = graph_.nodes[id];
      if (node.origin != kNone) require_index(node.origin, graph_.origins, "origin");
      const auto where = [&] { return describe_node(graph_, id); };
      with_context(where, [&] { verify_node(node); });
      for (const RegionId inner : node.regions) verify_region(id, graph_.regions[inner], depth + 1);
      with_context(where,
                   [&] { std::ranges::for_each(node.outputs, [&](ValueId output) { define(output); }); });
    }
  }

  void verify_node(const Node& node) {
    const OpTraits& traits = node.op.traits();
    node.op.validate();
    require_count(node.inputs.size(), traits.min_inputs, traits.max_inputs, "inputs");
    require_count(node.outputs.size(), traits.min_outputs, traits.max_outputs, "outputs");
    size_t required = traits.max_inputs == kAnyCount ? node.inputs.size() : traits.min_inputs;
    if (const auto* elementwise = node.op.as<op::Elementwise>()) {
      required = scalar_info(elementwise->function).arity;
      require_count(node.inputs.size(), required, required, "inputs");
    }
    const size_t first_required = node.op.is<op::Loop>() ? op::Loop::kFirstCarried : 0;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      require(node.inputs[i] != kNone || i < first_required || i >= required, "input ", i, " is missing");
      if (node.inputs[i] != kNone) use(node.inputs[i]);
    }
    for (const RegionId region : node.regions) {
      require_index(region, graph_.regions, "region");
      require(!seen_regions_[region], "region ", region, " has two owners");
      seen_regions_[region] = true;
    }
    if (node.op.is<op::Branch>()) return verify_branch(node);
    if (node.op.is<op::Loop>()) return verify_loop(node);
    require_count(node.regions.size(), 0, 0, "regions");
  }

  void verify_branch(const Node& node) const {
    require_count(node.regions.size(), 2, kAnyCount, "branches");
    for (const RegionId id : node.regions) {
      const Region& branch = graph_.regions[id];
      require_count(branch.parameters.size(), 0, 0, "parameters in a branch");
      require_count(branch.results.size(), node.outputs.size(), node.outputs.size(),
                    "results from each branch");
    }
  }

  void verify_loop(const Node& node) const {
    require_count(node.regions.size(), 1, 1, "body");
    require_count(node.inputs.size(), op::Loop::kFirstCarried, kAnyCount, "inputs");
    const size_t carried = node.inputs.size() - op::Loop::kFirstCarried;
    const Region& body = graph_.regions[node.regions[0]];
    require_count(node.outputs.size(), carried, kAnyCount, "outputs");
    require_count(body.parameters.size(), carried + 1, carried + 1, "parameters in the body");
    require_count(body.results.size(), node.outputs.size() + 1, node.outputs.size() + 1,
                  "results from the body");
  }

  void verify_region(NodeId owner, const Region& region, size_t depth) {
    if (depth > kMaxNesting)
      fail(ErrorCode::Unsupported, "branches and loops may nest at most ", kMaxNesting, " deep");
    const auto where = [&] { return describe_node(graph_, owner); };
    with_context(where,
                 [&] { std::ranges::for_each(region.parameters, [&](ValueId value) { define(value); }); });
    verify_nodes(region, depth);
    const bool has_condition = graph_.nodes[owner].op.is<op::Loop>();
    with_context(where, [&] {
      for (size_t i = 0; i < region.results.size(); ++i) {
        if (!(has_condition && i == 0 && region.results[i] == kNone)) use(region.results[i]);
      }
    });
    for (const ValueId parameter : region.parameters) values_[parameter] = State::OutOfSight;
    for (const NodeId id : region.nodes) {
      for (const ValueId output : graph_.nodes[id].outputs) values_[output] = State::OutOfSight;
    }
  }

  const Graph& graph_;
  std::vector<State> values_;
  std::vector<bool> seen_nodes_;
  std::vector<bool> seen_regions_;
};

}  // namespace

void verify(const Graph& graph) {
  if (std::max(graph.nodes.size(), graph.origins.size()) > kMaxNodes) {
    fail(ErrorCode::Unsupported, "a graph may have at most ", kMaxNodes, " nodes");
  }
  require(!graph.regions.empty(), "the graph has no main region");
  for (OriginId id = 0; id < std::ssize(graph.origins); ++id) {
    with_context([&] { return describe_origin(graph, id); }, [&] { verify_origin(graph, id); });
  }
  Verifier(graph).verify_all();
}

}  // namespace tickgraph
