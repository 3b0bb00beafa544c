#pragma once

#include <functional>
#include <string>
#include <vector>

#include <tickgraph/graph/graph.h>
#include <tickgraph/graph/ops/math/scalar.h>

namespace tickgraph {

/// Assembles a Graph. New nodes go to the end of the current region and belong to the current origin.
class GraphBuilder {
 public:
  using Values = std::vector<ValueId>;

  explicit GraphBuilder(std::string name = {});
  /// Goes on from a finished graph, keeping all its ids.
  explicit GraphBuilder(Graph graph);

  ValueId input(std::string name, DeclaredType declared, Tensor default_value = {});
  void output(std::string name, ValueId value);
  /// To name a value or declare its type.
  ValueInfo& info(ValueId value) { return graph_.values.at(value); }

  ValueId add(Op op, Values inputs);
  Values add(Op op, Values inputs, size_t output_count, std::vector<RegionId> regions = {});

  ValueId constant(Tensor value);
  ValueId integer(int64_t value) { return constant(Tensor::scalar(value)); }
  ValueId integers(const std::vector<int64_t>& values) { return constant(Tensor::vector(values)); }
  /// A scalar of whatever type `like` turns out to have.
  ValueId literal(double value, ValueId like);
  ValueId apply(ScalarOp function, Values inputs);
  ValueId cast(ValueId value, DataType to);
  ValueId cast_like(ValueId value, ValueId like);

  /// Makes a region whose content `body` adds. It receives the parameters and returns the results. The
  /// region must then be given to one Branch or Loop in the current region.
  RegionId region(size_t parameter_count, const std::function<Values(const Values&)>& body);
  RegionId current_region() const { return current_region_; }

  /// Records a node of the user's model in the current region, and makes it the current origin.
  OriginId begin_origin(std::string name, std::string op, std::string path, OriginId parent = kNone);
  void set_origin(OriginId origin) { current_origin_ = origin; }
  OriginId current_origin() const { return current_origin_; }
  Origin& origin(OriginId origin) { return graph_.origins.at(origin); }

  /// What has been built so far, not yet verified.
  const Graph& graph() const { return graph_; }
  /// Verifies the graph and hands it over.
  Graph finish() &&;

 private:
  ValueId new_value();

  Graph graph_;
  RegionId current_region_ = kMainRegion;
  OriginId current_origin_ = kNone;
};

/// A tensor type with these sizes, of which any may be kDynamicSize.
DeclaredType tensor_type(DataType type, const std::vector<int64_t>& sizes);

}  // namespace tickgraph
