#pragma once

#include <cstddef>

#include <tickgraph/memory/buffer.h>

namespace tickgraph {

/// A device's in-order work queue (a CUDA stream, an OpenCL queue). Null on the host.
using Stream = void*;

/// Where bytes come from. Limits and fault injection are resources that wrap another.
/// Every method may be called from any thread.
class MemoryResource {
 public:
  virtual ~MemoryResource() = default;

  virtual MemoryKind kind() const = 0;
  /// A `Buffer::base` for work queued on `stream` from now on. Throws OutOfMemory.
  virtual void* allocate(size_t bytes, Stream stream) = 0;
  /// Work already queued on `stream` may still use the memory.
  virtual void deallocate(void* base, size_t bytes, Stream stream) noexcept = 0;
  /// Makes later work on `waiter` wait for all that is now queued on `stream`. Either may be null.
  virtual void order_after(Stream /*stream*/, Stream /*waiter*/) {}
  /// Returns whatever the resource itself holds in reserve to the system.
  virtual void trim() {}
};

}  // namespace tickgraph
