#pragma once

#include <tickgraph/backends/opencl/driver.h>
#include <tickgraph/program/backend.h>

namespace tickgraph::opencl {

/// `Backend::takes`, which depends on the traits alone.
bool device_takes(const DeviceTraits& device, const Program& program, const Work& work);

/// It uses no more of the device than `device` claims.
std::unique_ptr<Backend> create_backend(const DeviceTraits& device, const BackendOptions& options);

}  // namespace tickgraph::opencl
