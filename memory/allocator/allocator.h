#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <tickgraph/memory/allocator/resource.h>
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

/// Who asked for a buffer, for statistics and for out-of-memory errors.
struct Holder {
  /// A string literal, such as "arena", "weights", "workspace" or "output".
  const char* role = "values";
  /// The id of the user's node that it serves, or -1.
  int32_t node = -1;
};

/// As `weights` or `output of node 12`.
std::string to_string(const Holder& holder);

/// Where an allocation's bytes are. A Deallocated one waits in the cache.
enum class AllocationStatus : uint8_t { Host, Pinned, Device, Deallocated };

struct AllocationInfo {
  /// As last asked for. A near size may have been served, so `bytes` can be larger.
  AllocationShape shape;
  size_t bytes = 0;
  Holder holder;
  AllocationStatus status = AllocationStatus::Deallocated;
  /// How often it was handed out, and how many requests the allocator has served since the last time.
  uint64_t uses = 0;
  uint64_t age = 0;
};

struct ShapeUsage {
  AllocationShape shape;
  size_t live_buffers = 0;
  size_t cached_buffers = 0;
  size_t bytes = 0;
  uint64_t uses = 0;
};

struct HolderUsage {
  Holder holder;
  size_t buffers = 0;
  size_t bytes = 0;
};

/// An allocator at one instant.
struct MemoryStatistics {
  size_t live_bytes = 0;
  size_t cached_bytes = 0;
  size_t peak_bytes = 0;
  std::optional<size_t> limit;
  uint64_t hits = 0;
  uint64_t misses = 0;
  uint64_t evictions = 0;
  std::vector<AllocationInfo> allocations;

  /// Both put the most bytes first. Only live buffers have a holder.
  std::vector<ShapeUsage> by_shape() const;
  std::vector<HolderUsage> by_holder() const;
};

/// Hands out buffers from one resource, and caches freed ones by shape. Thread-safe, and copies share one
/// cache. Buffers may outlive the allocator. A cache hit allocates nothing on the heap.
///
/// The oldest cached buffers are evicted to keep all that is held within 1.25 times the most that was ever
/// needed at once. While the same few shapes keep evicting each other, that bound is twice the need.
class Allocator {
 public:
  /// Asked to release buffers when `bytes` cannot be had; false if it has none left to release. It runs on
  /// the allocating thread with no lock held, and may use the allocator.
  using Reclaim = std::function<bool(size_t bytes)>;

  explicit Allocator(std::shared_ptr<MemoryResource> resource, std::optional<size_t> limit = std::nullopt);

  /// For work on `stream`: by the time its last share is dropped, work on any other must have finished.
  /// Throws OutOfMemory, naming the size and the largest holders, when the limit or the resource refuses
  /// even after the cache was dropped and the reclaim hook has done what it can.
  Buffer allocate(const AllocationShape& shape, Stream stream = nullptr, Holder holder = {});
  /// An uninitialised tensor. Strings start empty, and never lie on a device.
  Tensor tensor(DataType type, const Shape& shape, Stream stream = nullptr, Holder holder = {});
  /// Call this between waiting for a stream and destroying it. Its buffers pass to the null stream.
  void retire(Stream stream) noexcept;
  /// As MemoryResource::order_after.
  void order_after(Stream stream, Stream waiter);
  /// Gives every cached buffer back to the system, and starts the peak afresh.
  void trim();
  void set_reclaim(Reclaim reclaim);

  MemoryKind kind() const;
  size_t live_bytes() const;
  size_t peak_bytes() const;
  MemoryStatistics statistics() const;

 private:
  class Pool;
  std::shared_ptr<Pool> pool_;
};

/// The heap for small buffers, and pages straight from the system for large ones.
std::shared_ptr<MemoryResource> host_resource();

}  // namespace tickgraph
