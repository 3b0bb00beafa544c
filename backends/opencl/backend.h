#pragma once

#include <tickgraph/program/backend.h>
#include <tickgraph/backends/opencl/driver.h>

namespace tickgraph::opencl {

/// It uses no more of the device than `device` claims.
std::unique_ptr<Backend> create_backend(const DeviceTraits& device, const BackendOptions& options);

}  // namespace tickgraph::opencl
