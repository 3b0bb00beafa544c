#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include <tickgraph/graph/load.h>

/// An ONNX model as plain structs, so that only the files in proto/ see protobuf.
namespace tickgraph::onnx_import {

inline constexpr int64_t kNewestOpset = 29;

struct SourceGraph;

struct Attribute {
  std::string name;
  ForeignAttribute value;
  std::shared_ptr<const SourceGraph> graph;
  /// In a function's body: the caller's attribute that this one stands for.
  std::string reference;
};

struct SourceNode {
  /// Its position in the file, which sorting does not change.
  size_t index = 0;
  std::string name;
  /// Empty for the standard domain.
  std::string domain;
  std::string op;
  std::string overload;
  /// An empty name is one that is left out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
  Properties properties;
};

struct SourceGraph {
  std::string name;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<ValueInfo> declarations;
  std::vector<std::pair<std::string, Tensor>> initializers;
  std::vector<SourceNode> nodes;
  /// The names that it, or a graph inside it, reads from enclosing graphs.
  std::vector<std::string> captures;
};

/// Versions by domain.
using Opsets = std::map<std::string, int64_t>;

struct SourceFunction {
  Opsets opsets;
  /// Its attributes that have no default, and those that have one.
  std::vector<std::string> attributes;
  std::vector<Attribute> defaults;
  SourceGraph body;
};

struct SourceModel {
  Opsets opsets;
  SourceGraph graph;
  /// By `function_key`.
  std::map<std::string, SourceFunction> functions;
  ModelMetadata metadata;
};

/// As `Conv` or `com.microsoft:Attention`.
std::string qualified_name(const std::string& domain, const std::string& op);
std::string function_key(const std::string& domain, const std::string& op, const std::string& overload);

/// Puts the nodes in an order in which they can run, keeping the file's where it is one, and fills in
/// `captures`. The graphs inside must be sorted already. Throws on a cycle or a name that is defined twice.
void sort_nodes(SourceGraph& graph);

}  // namespace tickgraph::onnx_import
