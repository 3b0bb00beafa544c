#pragma once

#include <tickgraph/backends/opencl/driver.h>
#include <tickgraph/program/backend.h>

namespace tickgraph::opencl {

/// It uses no more of the device than `device` claims.
std::unique_ptr<Backend> create_backend(const DeviceTraits& device, const BackendOptions& options);

}  // namespace tickgraph::opencl
