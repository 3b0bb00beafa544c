#pragma once

#include "common.h"

namespace tickgraph::python {

/// Shares the elements of any object with `__dlpack__`; strided ones are copied unless `must_share`. Work
/// that its library has queued on a CUDA tensor comes before later work on `stream`.
Value from_dlpack(nb::handle object, void* stream, bool must_share);

/// A tensor in a device's memory.
struct DeviceTensor {
  Value value;
  /// The Session that made it, which can copy it.
  nb::object session;
};

void bind_device_tensor(nb::module_& module);

}  // namespace tickgraph::python
