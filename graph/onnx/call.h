#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <tickgraph/graph/onnx/source.h>
#include <tickgraph/graph/terms.h>

namespace tickgraph::onnx_import {

using namespace terms;

class Importer;
class QuantizedValues;
struct Scope;

/// One ONNX node as its lowering sees it. An input or attribute that is required but missing, or is of the
/// wrong kind, throws InvalidModel; the importer names the node. The call remembers what was asked for, and
/// the importer refuses the node if it has anything else that its op's schema defines.
class Call {
 public:
  Call(Importer& importer, const Scope& scope, const SourceNode& source, Terms inputs);

  const SourceNode& source() const { return source_; }
  /// The version of the node's own domain.
  int64_t opset() const;

  const Terms& inputs() const;
  size_t input_count() const { return inputs_.size(); }
  Term input(size_t index) const;
  Term optional(size_t index) const;
  /// The integers of an attribute that later opsets turned into an input, from wherever they are.
  Term list(std::string_view attribute, size_t input_index) const;
  size_t output_count() const { return source_.outputs.size(); }
  bool wants(size_t output) const { return output < output_count() && !source_.outputs[output].empty(); }

  /// Null if it is not given. References to a function's attributes are followed.
  const Attribute* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  ForeignAttributes attributes() const;
  int64_t integer(std::string_view name) const;
  int64_t integer(std::string_view name, int64_t otherwise) const;
  /// A required integer from 1 to kMaxElements.
  int64_t count(std::string_view name) const;
  bool flag(std::string_view name, bool otherwise = false) const { return integer(name, otherwise) != 0; }
  double real(std::string_view name, double otherwise) const;
  std::string string(std::string_view name, std::string_view otherwise = {}) const;
  /// These are empty if it is not given.
  std::vector<int64_t> integers(std::string_view name) const;
  std::vector<double> reals(std::string_view name) const;
  std::vector<std::string> strings(std::string_view name) const;
  /// A tensor, or a number or list as ONNX stores it: Int64, Float32 or String.
  Tensor tensor(std::string_view name) const;
  /// An element type, of which 0 means that it is not given.
  DataType data_type(std::string_view name, DataType otherwise = DataType::Undefined) const;
  /// The position of a string attribute among `names`.
  template <class Enum = size_t>
  Enum choice(std::string_view name, std::initializer_list<std::string_view> names,
              Enum otherwise = {}) const {
    return has(name) ? static_cast<Enum>(position(name, names)) : otherwise;
  }

  /// For what has no effect on this node's results.
  void ignore(std::initializer_list<std::string_view> attributes) const;
  void ignore_inputs(std::initializer_list<size_t> indices) const;
  /// For an attribute of which only this value is implemented.
  void accept(std::string_view name, double only) const;
  void accept(std::string_view name, std::string_view only) const;
  /// As `find`, but it does not count as reading.
  const Attribute* peek(std::string_view name) const;
  /// What is given but was not asked for. An empty list counts as not given.
  std::vector<std::string_view> unread_attributes() const;
  std::vector<size_t> unread_inputs() const;

  GraphBuilder& builder() const;
  Term constant(Tensor value) const;
  Term ints(const std::vector<int64_t>& values) const { return constant(Tensor::vector(values)); }
  /// The element type, or Undefined if it cannot be told before the graph is compiled.
  DataType type(Term term) const;
  /// Throws Unsupported instead.
  DataType known_type(Term term) const;
  bool is_sequence(Term term) const;
  /// The core node that gives the term, or null. Adding a node invalidates it.
  const Node* producer(Term term) const;
  /// Undefined unless the term is a stored tensor that no run can override.
  Tensor value(Term term) const;
  QuantizedValues& quantized_values() const;

  /// Lowers the standard op of that name, with this node's attributes and these inputs.
  Terms as(std::string_view op, Terms inputs) const;

  const SourceGraph& graph(std::string_view attribute) const;
  /// Lowers a graph attribute into the current region, and gives its outputs.
  Terms inline_graph(std::string_view attribute, const Terms& arguments) const;
  /// Makes the node's state count the entries of these regions.
  void report(ControlKind control, std::vector<Arm> arms) const;
  /// Says that the model calls each row of `matrix` a map, with these keys.
  void name_columns(Term matrix, Tensor keys) const;

 private:
  template <class T>
  const T& get(std::string_view name, std::string_view expected) const;
  size_t position(std::string_view name, std::initializer_list<std::string_view> names) const;

  Importer& importer_;
  const Scope& scope_;
  const SourceNode& source_;
  Terms inputs_;
  mutable std::vector<bool> read_inputs_;
  mutable std::vector<bool> read_attributes_;
};

/// How one op becomes core nodes. It may give more terms than the node has outputs.
struct ImportRule {
  constexpr ImportRule(std::string_view op, Term (*lower)(const Call&)) : name(op), one(lower) {}
  constexpr ImportRule(std::string_view op, Terms (*lower)(const Call&)) : name(op), many(lower) {}
  Terms operator()(const Call& call) const { return one != nullptr ? Terms{one(call)} : many(call); }

  /// As `qualified_name` spells it.
  std::string_view name;
  Term (*one)(const Call&) = nullptr;
  Terms (*many)(const Call&) = nullptr;
};
using ImportRules = std::span<const ImportRule>;

}  // namespace tickgraph::onnx_import
