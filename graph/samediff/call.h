#pragma once

#include <tickgraph/graph/samediff/source.h>
#include <tickgraph/graph/terms.h>

namespace tickgraph::samediff {

using namespace terms;

/// How many outputs a node may have that the file does not name, so that a tiny file stays a tiny graph.
inline constexpr size_t kMostUnnamedOutputs = 256;

/// One SameDiff node as its lowering sees it. A required input or argument that is missing throws
/// InvalidModel. Unsupported is for a form that we lack, with a message that can follow "conv2d with".
class Call {
 public:
  struct Input {
    Term term;
    /// The value in the file, if it is a variable's.
    Tensor stored;
  };

  Call(const SourceNode& source, bool floats_only, GraphBuilder& builder, std::vector<Input> inputs,
       size_t named_outputs);

  const SourceNode& source() const { return source_; }
  bool is_custom() const { return source_.op.family == Family::Custom; }
  /// Whether the file is of generation A or B.
  bool floats_only() const { return floats_only_; }

  size_t input_count() const { return inputs_.size(); }
  bool has(size_t index) const { return index < inputs_.size(); }
  Term input(size_t index) const;
  Terms inputs() const;
  /// The first input, in floats if the op computes in those.
  Term operand() const;
  /// Files mix types freely, and the first operand's counts.
  Term like(size_t index, Term other) const { return cast_like(input(index), other); }
  /// An input as Int64, and also as a vector.
  Term indices(size_t index) const { return cast(input(index), DataType::Int64); }
  Term sizes(size_t index) const { return reshape(indices(index), {-1}); }
  /// Undefined unless the input is a variable with a value in the file.
  Tensor stored(size_t index) const { return has(index) ? inputs_[index].stored : Tensor(); }
  /// The stored integers of an input that becomes an attribute. A run that overrides them fails.
  std::vector<int64_t> fixed(size_t index) const;
  int64_t fixed_integer(size_t index) const;
  /// What the outputs must wait for: the inputs that the lowering did not take, and the checks of `fixed`.
  std::vector<ValueId> unread() const;

  /// The arguments that SameDiff calls I, T and B. Integers are clamped, so that sums cannot overflow.
  bool has_integer(size_t index) const { return index < source_.integers.size(); }
  int64_t integer(size_t index) const;
  int64_t integer(size_t index, int64_t fallback) const {
    return has_integer(index) ? integer(index) : fallback;
  }
  std::vector<int64_t> integers(size_t first, size_t count) const;
  std::vector<int64_t> integers_from(size_t first) const;
  /// Integer `index`, or 0 without it, which must be below `count`.
  size_t choice(size_t index, size_t count, std::string_view what) const;
  bool has_real(size_t index) const { return index < source_.reals.size(); }
  double real(size_t index) const;
  double real(size_t index, double fallback) const { return has_real(index) ? real(index) : fallback; }
  /// A real that stands for a size.
  int64_t whole_real(size_t index) const;
  bool flag(size_t index, bool fallback = false) const;

  /// How many outputs the file names or reads.
  size_t named_outputs() const { return named_outputs_; }
  /// Integer `index`, as a count of outputs.
  size_t output_count(size_t index) const;
  /// The exporter's type for an output, for ops whose inputs do not settle it.
  DataType output_type(DataType fallback, size_t output = 0) const;

  Term add(Op op) const { return {builder_, builder_.add(std::move(op), {})}; }
  Term constant(Tensor value) const { return {builder_, builder_.constant(std::move(value))}; }
  Term ints(const std::vector<int64_t>& values) const { return constant(Tensor::vector(values)); }
  Term number(double value, DataType type) const { return cast(constant(Tensor::scalar(value)), type); }

 private:
  const SourceNode& source_;
  bool floats_only_;
  GraphBuilder& builder_;
  std::vector<Input> inputs_;
  size_t named_outputs_;
  mutable std::vector<bool> read_;
  mutable std::vector<ValueId> checks_;
};

}  // namespace tickgraph::samediff
