#pragma once

#include <tickgraph/program/backend.h>

namespace tickgraph::cpu {

DeviceInfo describe_device();
std::unique_ptr<Backend> create_backend(const BackendOptions& options);

}  // namespace tickgraph::cpu
