#pragma once

#include <tickgraph/graph/load.h>
#include <tickgraph/runtime/api/internal/boundary.h>
#include <tickgraph/runtime/api/internal/handles.h>
#include <tickgraph/runtime/model.h>

namespace tickgraph::op {
struct CustomDefinition;
}

/// Tags 1 to 7 are those of the objects here, of sessions and of builders.
namespace tickgraph::api {

struct ValueObject {
  using Handle = tg_value;
  static constexpr HandleKind kKind{1, "value"};

  Value value;
  /// Where its tensors lie, if any is not on the host.
  Device device;
};

struct ModelObject {
  using Handle = tg_model;
  static constexpr HandleKind kKind{2, "model"};

  std::shared_ptr<Model> model;
  /// How long reading, importing and verifying took.
  int64_t load_ns = 0;
};

struct OpObject {
  using Handle = tg_op;
  static constexpr HandleKind kKind{3, "op"};

  std::shared_ptr<const op::CustomDefinition> definition;
};

/// These check what a caller gave, and throw InvalidArgument.
DataType to_type(tg_type type);
Shape to_shape(const int64_t* sizes, size_t rank);
/// A view of the caller's memory.
Tensor to_tensor(const tg_tensor& tensor);
const Tensor& expect_tensor(const Value& value);
ForeignAttributes to_attributes(std::span<const tg_attribute> attributes);

/// `device` matters only if the tensor is not on the host.
tg_tensor describe(const Tensor& tensor, const Device& device = {});

}  // namespace tickgraph::api
