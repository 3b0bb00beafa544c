#include <cstdlib>

#include <tickgraph/base/checked.h>
#include <tickgraph/base/os/memory.h>
#include <tickgraph/memory/allocator/allocator.h>

namespace tickgraph {
namespace {

/// malloc would keep freed blocks of up to 32 MiB for itself, where no eviction can reach them. And
/// the holes that a growing cache leaves in its heap are too small for the next size.
constexpr size_t kMappedFrom = size_t{32} << 10;

class HostResource final : public MemoryResource {
 public:
  MemoryKind kind() const override { return MemoryKind::Host; }

  void* allocate(size_t bytes, Stream /*stream*/) override {
    void* base = bytes >= kMappedFrom
                     ? os::map_pages(bytes)
                     : std::aligned_alloc(kBufferAlignment, round_up(bytes, kBufferAlignment));
    if (base == nullptr) fail(ErrorCode::OutOfMemory, "the system refused");
    return base;
  }

  void deallocate(void* base, size_t bytes, Stream /*stream*/) noexcept override {
    if (bytes >= kMappedFrom) {
      os::unmap_pages(base, bytes);
    } else {
      std::free(base);
    }
  }

  void trim() override { os::trim_heap(); }
};

}  // namespace

std::shared_ptr<MemoryResource> host_resource() { return std::make_shared<HostResource>(); }

}  // namespace tickgraph
