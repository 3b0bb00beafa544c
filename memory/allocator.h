#pragma once

#include <memory>
#include <optional>

#include <tickgraph/memory/resource.h>
#include <tickgraph/memory/tensor.h>

namespace tickgraph {

/// What a buffer is asked for by, and the key under which a freed one is cached.
struct AllocationShape {
  size_t length = 0;
  size_t element_size = 1;
  DataType type = DataType::UInt8;

  static AllocationShape of(DataType type, size_t length) {
    return {length, tickgraph::element_size(type), type};
  }
  static AllocationShape bytes(size_t count) { return {count}; }
  friend bool operator==(const AllocationShape&, const AllocationShape&) = default;
};

/// Hands out buffers from one resource, and caches freed ones by shape. Thread-safe. Buffers may outlive
/// the allocator. A cache hit allocates nothing on the heap.
class Allocator {
 public:
  explicit Allocator(std::shared_ptr<MemoryResource> resource, std::optional<size_t> limit = std::nullopt);

  /// Throws OutOfMemory when the limit or the resource refuses even after the cache was dropped.
  Buffer allocate(const AllocationShape& shape, Stream stream = nullptr);
  /// An uninitialised tensor. Strings always live on the heap.
  Tensor tensor(DataType type, const Shape& shape, Stream stream = nullptr);
  /// Gives every cached buffer back to the system.
  void trim();

  MemoryKind kind() const;
  size_t live_bytes() const;
  size_t peak_bytes() const;

 private:
  struct Pool;
  std::shared_ptr<Pool> pool_;
};

std::shared_ptr<MemoryResource> host_resource();

}  // namespace tickgraph
