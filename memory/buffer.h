#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace tickgraph {

/// Every buffer that tickgraph allocates starts on this boundary, and so does every weight in a file.
inline constexpr size_t kBufferAlignment = 64;

enum class MemoryKind : uint8_t { Host, Pinned, Device };

/// A range of bytes, and a share in whatever keeps them alive.
struct Buffer {
  /// Null when the bytes are borrowed from a caller.
  std::shared_ptr<void> owner;
  /// An address or, on OpenCL, a memory object: which is why the offset stands apart.
  void* base = nullptr;
  size_t offset = 0;
  size_t size = 0;
  MemoryKind kind = MemoryKind::Host;

  bool on_host() const { return kind != MemoryKind::Device; }
  std::byte* data() const { return static_cast<std::byte*>(base) + offset; }
  /// A nested view that shares ownership. Throws if it does not lie inside.
  Buffer view(size_t start, size_t bytes) const;

  /// Uninitialised heap memory that no allocator counts. Throws OutOfMemory.
  static Buffer on_heap(size_t bytes);
};

}  // namespace tickgraph
