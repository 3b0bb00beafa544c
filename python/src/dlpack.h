#pragma once

#include <memory>
#include <string>

#include "common.h"

namespace tickgraph::python {

/// What a session does with memory that it is given.
enum class Access {
  /// Reads it now, so a copy will do.
  Read,
  /// Reads it in place, in later runs.
  Share,
  Write,
};

/// Where a session works.
struct Placement {
  /// As the session's option has it.
  std::string device;
  /// -1 unless it is on CUDA.
  int cuda_index = -1;
  void* stream = nullptr;
};

/// Shares the elements of any object with `__dlpack__`; strided ones are copied if they are only to be read.
/// Work that its library has queued on a CUDA tensor comes before the session's later work.
Value from_dlpack(nb::handle object, const Placement& session, Access access);

/// Makes the session's later work wait for what is queued by now on a CUDA tensor that it has taken before.
void order_after_producer(nb::handle object, const Placement& session);

/// A tensor in a device's memory.
struct DeviceTensor {
  DeviceTensor(Value tensor, nb::object maker) : value(std::move(tensor)), session(std::move(maker)) {}
  DeviceTensor(const DeviceTensor&) = default;
  ~DeviceTensor();

  /// Makes later work on `stream` wait for what is queued on the tensor. `user` is any session on its device.
  void order_before(void* stream, const Session& user) const;

  Value value;
  /// The Session that made it, which can copy it. Null in a copy which that session holds itself.
  nb::object session;
  /// Whether another library has it on CUDA's default stream. Other streams are not remembered, since they
  /// may be destroyed.
  std::shared_ptr<bool> is_on_default_stream = std::make_shared<bool>(false);
};

void bind_device_tensor(nb::module_& module);

}  // namespace tickgraph::python
