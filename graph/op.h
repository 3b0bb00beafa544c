#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <tickgraph/base/error.h>
#include <tickgraph/graph/dim.h>
#include <tickgraph/memory/value.h>

/// A core op is a plain struct that holds its attributes and has:
///
///     static constexpr OpTraits kTraits
///     void fields(FieldVisitor&)                              if it has attributes
///     void validate() const                                   if some attribute values are invalid
///     TensorTypes infer(Operands inputs, size_t outputs) const    its shape rule, unless it is `dynamic`
///     DataType output_type(Operands inputs, size_t output) const  unless kTraits says what its types are
///     void evaluate(Evaluation&) const                        its plain reference kernel
///
/// They report bad operands with `fail(ErrorCode::RunFailed, ...)`; the caller names the node.
namespace tickgraph {

class Allocator;

inline constexpr uint32_t kAnyCount = UINT32_MAX;

/// Whether an op's first output is a tensor or a sequence.
enum class OutputKind : uint8_t { Tensor, Sequence, LikeFirstInput };

struct OpTraits {
  /// Stored in files, so it never changes.
  std::string_view name;
  /// The first `min_inputs` must be present, and so must all of a variadic op's. Others may be left out.
  uint32_t min_inputs = 1;
  uint32_t max_inputs = 1;
  uint32_t min_outputs = 1;
  uint32_t max_outputs = 1;
  /// Bit i is set if the shape rule reads the elements of input i.
  uint32_t shape_inputs = 0;
  /// It has no shape rule: its sizes depend on data, or its values are not all tensors.
  bool dynamic = false;
  /// It passes tensors along without reading them, `shape_inputs` aside, so they may stay on a device.
  bool moves_handles = false;
  /// Equal inputs may give different outputs, so it is never folded.
  bool random = false;
  OutputKind output_kind = OutputKind::Tensor;
  /// The element type of the first output, and that of any others. Undefined stands for the first input's.
  DataType first_output_type = DataType::Undefined;
  DataType other_outputs_type = DataType::Undefined;
};

struct TensorType {
  DataType type = DataType::Undefined;
  Dims shape;
};
using TensorTypes = std::vector<TensorType>;

/// What a shape rule knows of one input.
struct Operand {
  /// Undefined if the input is left out.
  DataType type = DataType::Undefined;
  Dims shape;
  /// The elements of one of the `shape_inputs`: `symbolic` if that is not empty, else `constant`.
  Tensor constant;
  Dims symbolic;

  size_t rank() const { return shape.size(); }
  /// The elements as sizes. Throws unless the type is an integer.
  Dims dims() const;
  /// The elements, pinned.
  std::vector<int64_t> integers() const;
  std::vector<double> reals() const;
};
using Operands = std::span<const Operand>;

/// Undefined if it is left out.
inline DataType type_of_input(Operands inputs, size_t index) {
  return index < inputs.size() ? inputs[index].type : DataType::Undefined;
}

inline bool has(Operands inputs, size_t index) { return type_of_input(inputs, index) != DataType::Undefined; }

std::string to_string(const Operand& operand);

/// One call of a reference kernel, on host tensors. Outputs arrive allocated as the shape rule said, and
/// the kernel writes every element; a `dynamic` op assigns its outputs instead.
struct Evaluation {
  /// An input that is left out is none. A kernel may move from these.
  std::span<Value> inputs;
  std::span<Value> outputs;
  /// Null for the plain heap.
  Allocator* allocator = nullptr;

  bool has(size_t index) const { return index < inputs.size() && !inputs[index].is_none(); }
  const Tensor& input(size_t index) const { return inputs[index].tensor(); }
  const Tensor& output(size_t index = 0) const { return outputs[index].tensor(); }
  /// The inputs as the shape rule saw them.
  std::vector<Operand> operands() const;
  Tensor allocate(DataType type, const Shape& shape) const;
};

/// Reads or writes an op's attributes by name. Names are stored in files, and a name that a file lacks
/// keeps its default, so neither a name nor a default ever changes.
class FieldVisitor {
 public:
  virtual ~FieldVisitor() = default;
  virtual void operator()(std::string_view name, int64_t& value) = 0;
  virtual void operator()(std::string_view name, double& value) = 0;
  virtual void operator()(std::string_view name, std::string& value) = 0;
  virtual void operator()(std::string_view name, std::vector<int64_t>& value) = 0;
  virtual void operator()(std::string_view name, std::vector<double>& value) = 0;
  virtual void operator()(std::string_view name, std::vector<std::string>& value) = 0;
  virtual void operator()(std::string_view name, Tensor& value) = 0;
  void operator()(std::string_view name, bool& value);
  /// Undefined passes; the op decides whether it may.
  void operator()(std::string_view name, DataType& value);

  /// An enum numbered from 0 to `last`. The numbers are stored, so new ones go at the end.
  template <class Enum>
  void operator()(std::string_view name, Enum& value, Enum last) {
    value = static_cast<Enum>(bounded(name, static_cast<int64_t>(value), static_cast<int64_t>(last)));
  }

 private:
  int64_t bounded(std::string_view name, int64_t value, int64_t last);
};

/// Any core op, immutable and cheap to copy.
class Op {
 public:
  template <class T>
    requires requires { T::kTraits; }
  Op(T op) : instance_(std::make_shared<const Instance<T>>(std::move(op))) {}

  const OpTraits& traits() const { return *instance_->traits; }
  std::string_view name() const { return traits().name; }
  /// Null if it is another op. Compares names, since each module has its own copy of a type's statics.
  template <class T>
  const T* as() const {
    return name() == T::kTraits.name ? &static_cast<const Instance<T>&>(*instance_).op : nullptr;
  }
  template <class T>
  bool is() const {
    return as<T>() != nullptr;
  }

  /// Shows the visitor a copy of the attributes, and returns the op with whatever it wrote to them.
  Op visit_fields(FieldVisitor& visitor) const { return instance_->visit_fields(visitor); }
  /// Throws InvalidModel for attributes that no input could make valid.
  void validate() const { instance_->validate(); }
  /// An output's element type, from nothing but the inputs' types, so that importers can ask before any shape
  /// is known. Undefined if those do not tell.
  DataType output_type(Operands inputs, size_t output) const {
    return instance_->output_type(inputs, output);
  }
  /// Also checks that each shape is within the limits, and each type the one that `output_type` gives.
  TensorTypes infer(Operands inputs, size_t outputs) const;
  /// Applies the shape rule, allocates the outputs and runs the reference kernel.
  void run(Evaluation& call) const;
  /// The reference kernel alone, for outputs that are allocated already.
  void evaluate(Evaluation& call) const { instance_->evaluate(call); }

 private:
  struct Concept {
    explicit Concept(const OpTraits& op_traits) : traits(&op_traits) {}
    virtual ~Concept() = default;
    virtual Op visit_fields(FieldVisitor& visitor) const = 0;
    virtual void validate() const = 0;
    virtual TensorTypes infer(Operands inputs, size_t outputs) const = 0;
    virtual DataType output_type(Operands inputs, size_t output) const = 0;
    virtual void evaluate(Evaluation& call) const = 0;
    const OpTraits* traits;
  };

  template <class T>
  struct Instance final : Concept {
    explicit Instance(T value) : Concept(T::kTraits), op(std::move(value)) {}
    Op visit_fields([[maybe_unused]] FieldVisitor& visitor) const override {
      T copy = op;
      if constexpr (requires { copy.fields(visitor); }) copy.fields(visitor);
      return copy;
    }
    void validate() const override {
      if constexpr (requires { op.validate(); }) op.validate();
    }
    TensorTypes infer([[maybe_unused]] Operands inputs, [[maybe_unused]] size_t outputs) const override {
      if constexpr (T::kTraits.dynamic) {
        fail(ErrorCode::Internal, T::kTraits.name, " has no shape rule");
      } else {
        return op.infer(inputs, outputs);
      }
    }
    DataType output_type(Operands inputs, size_t output) const override {
      if constexpr (requires { op.output_type(inputs, output); }) {
        return op.output_type(inputs, output);
      } else {
        const DataType fixed = output == 0 ? T::kTraits.first_output_type : T::kTraits.other_outputs_type;
        return fixed != DataType::Undefined ? fixed : type_of_input(inputs, 0);
      }
    }
    void evaluate(Evaluation& call) const override { op.evaluate(call); }
    T op;
  };

  std::shared_ptr<const Concept> instance_;
};

}  // namespace tickgraph
