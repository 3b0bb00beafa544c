#pragma once

#include <optional>
#include <string>
#include <vector>

#include <tickgraph/memory/tensor.h>

/// A SameDiff file's content, whatever its generation.
namespace tickgraph::samediff {

/// A value, by the id that the file gives its node or variable.
struct Reference {
  int32_t id = 0;
  int32_t index = 0;

  friend auto operator<=>(const Reference&, const Reference&) = default;
};

/// A stored array, a placeholder or, if it has a node's id, the name of that node's output.
struct Variable {
  Reference id;
  std::string name;
  DataType type = DataType::Undefined;
  /// What a placeholder declares, with -1 for an unknown size.
  std::optional<std::vector<int64_t>> shape;
  Tensor value;
  /// Control dependencies, by name.
  std::vector<std::string> waits_for;
};

/// How an op takes its operands. All but Custom and Logic are what SameDiff calls legacy ops.
enum class Family { Transform, Scalar, Broadcast, Pairwise, Reduction, Random, Custom, Logic, Other };

struct OpName {
  Family family = Family::Other;
  /// The canonical name or, for an op that is not known, the best description of it.
  std::string name;
  /// Whether it computes in floats even on integers.
  bool gives_float = false;
};

struct SourceNode {
  int32_t id = 0;
  std::string name;
  OpName op;
  std::vector<Reference> inputs;
  std::vector<int64_t> integers;
  std::vector<double> reals;
  std::vector<uint8_t> flags;
  std::vector<int8_t> types;
  std::vector<int64_t> dimensions;
  Tensor scalar;
  std::vector<std::string> output_names;
  /// What the exporter believed.
  std::vector<int8_t> output_types;
  std::vector<std::string> waits_for;
};

struct SourceModel {
  /// Generations A and B, in which every array is a float: sizes, indices and truth values too.
  bool floats_only = false;
  std::vector<Variable> variables;
  std::vector<SourceNode> nodes;
  std::vector<Reference> outputs;
};

/// Throws InvalidModel for a damaged file, and Unsupported for one of another generation.
SourceModel read_source(const Buffer& file);

/// Undefined for a number that names none of our types.
DataType to_data_type(int64_t number);

/// From a node's `opType`, `opNum` and, in generation C, `opName`.
OpName identify_op(bool floats_only, int type, int64_t number, const std::string& name);
/// The `opNum` of the custom op with this canonical name.
int64_t op_hash(std::string_view name);

}  // namespace tickgraph::samediff
