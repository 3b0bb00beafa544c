#pragma once

#include <tickgraph/graph/load.h>
#include <tickgraph/memory/allocator/resource.h>

namespace tickgraph::op {

/// An application's code for one node. An input that is left out is none.
class CustomKernel {
 public:
  virtual ~CustomKernel() = default;
  virtual TensorTypes infer(Operands inputs, size_t outputs) const = 0;
  virtual void compute(std::span<const Value> inputs, std::span<const Value> outputs) const = 0;
  virtual bool has_cuda_launcher() const = 0;
  /// Queues the work on `stream`. All tensors are on that device.
  virtual void launch_cuda(std::span<const Value> inputs, std::span<const Value> outputs, int device_index,
                           Stream stream) const = 0;
};

/// An op that the application defines. A file holds its domain, name and attributes, and whoever reads one
/// asks LoadOptions::custom_op for the op again. Nothing is known of its code, so it is never folded.
struct Custom {
  static constexpr uint32_t kMostOperands = 4096;
  static constexpr OpTraits kTraits{.name = "Custom",
                                    .min_inputs = 0,
                                    .max_inputs = kMostOperands,
                                    .max_outputs = kMostOperands,
                                    .random = true};
  std::string domain;
  std::string name;
  ForeignAttributes named_attributes;
  std::shared_ptr<const CustomKernel> kernel;

  const ForeignAttributes& attributes() const { return named_attributes; }
  bool has_cuda_launcher() const { return kernel->has_cuda_launcher(); }
  void launch_cuda(std::span<const Value> inputs, std::span<const Value> outputs, int device_index,
                   Stream stream) const {
    kernel->launch_cuda(inputs, outputs, device_index, stream);
  }

  void fields(FieldVisitor& visit);
  TensorTypes infer(Operands inputs, size_t outputs) const;
  static DataType output_type(Operands /*inputs*/, size_t /*output*/) { return DataType::Undefined; }
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
