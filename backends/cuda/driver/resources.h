#pragma once

#include <memory>

#include <tickgraph/memory/allocator/resource.h>

namespace tickgraph::cuda {

/// Stream-ordered memory from a pool of its own. The null stream stands for a private one, and what is
/// allocated on that may be used on any stream.
std::shared_ptr<MemoryResource> device_resource(int device);

/// Page-locked host memory, which kernels may use under the same address.
std::shared_ptr<MemoryResource> pinned_resource(int device);

}  // namespace tickgraph::cuda
