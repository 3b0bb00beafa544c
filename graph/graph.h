#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tickgraph/graph/op.h>

namespace tickgraph {

/// Indices into a Graph's tables.
using ValueId = int32_t;
using NodeId = int32_t;
using RegionId = int32_t;
using OriginId = int32_t;
/// An id that is left out.
inline constexpr int32_t kNone = -1;
inline constexpr RegionId kMainRegion = 0;
inline constexpr int64_t kDynamicSize = -1;

struct DeclaredDim {
  int64_t size = kDynamicSize;
  /// For people only: two axes with one label need not be equal.
  std::string label;
};

/// What a model says of a value. It is enforced on inputs, and a hint everywhere else.
struct DeclaredType {
  DataType type = DataType::Undefined;
  /// Nothing if even the rank is unknown. For a sequence, it describes the items and is a hint.
  std::optional<std::vector<DeclaredDim>> shape;
  bool sequence = false;
  bool optional = false;
};

struct ValueInfo {
  /// Empty for values that lowering made. Sibling regions may use one name twice.
  std::string name;
  DeclaredType declared;
};

struct Node {
  Op op;
  /// kNone where an optional input is left out.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<RegionId> regions;
  /// kNone for what is no node in the user's model, such as a weight.
  OriginId origin = kNone;
};

/// Nodes in an order in which they can run. They may read any value that an enclosing region defined
/// before the node that owns this one, and a result may be such a value too.
struct Region {
  std::vector<ValueId> parameters;
  std::vector<NodeId> nodes;
  std::vector<ValueId> results;
};

enum class ControlKind : uint8_t { None, Branch, Loop };

/// A region whose entries an Origin reports, under the name that the user's model gives it.
struct Arm {
  std::string name;
  RegionId region = kNone;
};

/// Texts that an exporter attached, by key. They never change a result.
using Properties = std::vector<std::pair<std::string, std::string>>;

/// One node of the user's model. It became one or more core nodes, and has one NodeState.
struct Origin {
  std::string name;
  std::string op;
  std::string path;
  /// Control passes through it once each time that this region is entered.
  RegionId region = kMainRegion;
  /// A Branch reports how often each arm was entered, and a Loop the entries of its one arm as trips.
  ControlKind control = ControlKind::None;
  std::vector<Arm> arms;
  /// The node whose outer time includes this one's. It comes earlier in the table.
  OriginId parent = kNone;
  /// Such as the module and the line of source that it came from.
  Properties properties;
};

struct GraphInput {
  std::string name;
  ValueId value = kNone;
  /// If defined, it is a constant until a run overrides it.
  Tensor default_value;
};

struct GraphOutput {
  std::string name;
  ValueId value = kNone;
  /// If defined, the model calls each row a map, and these are the keys of its columns.
  Tensor map_keys;
};

/// What a model says about itself.
struct ModelMetadata {
  std::string producer;
  std::string producer_version;
  std::string domain;
  std::string description;
  std::string graph_description;
  std::optional<int64_t> version;
  Properties properties;
};

/// The unoptimised core graph. It is shared as `const` once it has been verified. Every value is defined
/// once: by an input, a region parameter or a node. The main region has no parameters or results.
struct Graph {
  std::string name;
  std::vector<ValueInfo> values;
  std::vector<Node> nodes;
  std::vector<Region> regions;
  std::vector<Origin> origins;
  std::vector<GraphInput> inputs;
  std::vector<GraphOutput> outputs;
  ModelMetadata metadata;
};

/// As `float32[batch, 3, ?]`.
std::string to_string(const DeclaredType& declared);
/// The user's name for a node, for messages: `node 'conv1' (Conv, at 2/then_branch/7)`.
std::string describe_origin(const Graph& graph, OriginId origin);
std::string describe_node(const Graph& graph, NodeId node);

/// Checks everything that later code trusts: indices, single definition, order and visibility, arities,
/// attributes, the region tree and the limits. Throws InvalidModel or Unsupported.
void verify(const Graph& graph);

}  // namespace tickgraph
