#pragma once

#include <tickgraph/runtime/backend.h>
#include <tickgraph/runtime/opencl/driver.h>

namespace tickgraph::opencl {

/// It uses no more of the device than `device` claims.
std::unique_ptr<Backend> create_backend(const DeviceTraits& device, const BackendOptions& options);

}  // namespace tickgraph::opencl
