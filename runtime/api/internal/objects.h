#pragma once

#include <tickgraph/graph/load.h>
#include <tickgraph/runtime/api/internal/boundary.h>
#include <tickgraph/runtime/api/internal/devices.h>
#include <tickgraph/runtime/api/internal/handles.h>
#include <tickgraph/runtime/session/model.h>

/// Tags 1 to 7 are those of the objects here, of sessions and of builders.
namespace tickgraph::api {

struct ValueObject {
  using Handle = tg_value;
  static constexpr HandleKind kKind{1, "value"};

  Value value;
  /// Where its tensors lie, if any is not on the host.
  Device device;

  bool must_leak() const { return is_inherited(device.kind); }
};

struct ModelObject {
  using Handle = tg_model;
  static constexpr HandleKind kKind{2, "model"};

  std::shared_ptr<Model> model;
  /// How long reading, importing and verifying took.
  int64_t load_ns = 0;
  /// The name of the file that it came from, if any, without the folder.
  std::string file;
  /// What loading added to the process's own memory.
  size_t load_bytes = 0;
};

class OpDefinition;

struct OpObject {
  using Handle = tg_op;
  static constexpr HandleKind kKind{3, "op"};

  std::shared_ptr<const OpDefinition> definition;

  const std::string& domain() const;
  const std::string& name() const;
  /// The core op for one node.
  Op instantiate(const ForeignAttributes& attributes) const;
};

/// These check what a caller gave, and throw InvalidArgument.
DataType to_type(tg_type type);
Shape to_shape(const int64_t* sizes, size_t rank);
/// A view of the caller's memory.
Tensor to_tensor(const tg_tensor& tensor);
const Tensor& expect_tensor(const Value& value);
Buffer copy_of(const void* bytes, size_t length);
ForeignAttributes to_attributes(std::span<const tg_attribute> attributes);

/// Whether any of its tensors lies in a device's memory.
bool is_on_device(const Value& value);
/// A copy that another thread may use, which shares the elements but no list of them.
Value detached(const Value& value);
/// `device` matters only if the tensor is not on the host.
tg_tensor describe(const Tensor& tensor, const Device& device = {});

/// It lasts as long as the string does.
inline tg_string lend_string(const std::string& string) { return {string.c_str(), string.size()}; }

}  // namespace tickgraph::api
