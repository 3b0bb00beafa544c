#include <cstdlib>

#include <malloc.h>
#include <sys/mman.h>

#include <tickgraph/base/checked.h>
#include <tickgraph/memory/allocator/allocator.h>

namespace tickgraph {
namespace {

/// malloc would keep freed blocks of up to 32 MiB for itself, where no eviction can reach them.
constexpr size_t kMappedFrom = size_t{256} << 10;
constexpr size_t kHugePage = size_t{2} << 20;

void* map_pages(size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  if (bytes >= kHugePage) madvise(pages, bytes, MADV_HUGEPAGE);
  return pages;
}

class HostResource final : public MemoryResource {
 public:
  MemoryKind kind() const override { return MemoryKind::Host; }

  void* allocate(size_t bytes, Stream /*stream*/) override {
    void* base = bytes >= kMappedFrom
                     ? map_pages(bytes)
                     : std::aligned_alloc(kBufferAlignment, round_up(bytes, kBufferAlignment));
    if (base == nullptr) fail(ErrorCode::OutOfMemory, "the system refused");
    return base;
  }

  void deallocate(void* base, size_t bytes, Stream /*stream*/) noexcept override {
    if (bytes >= kMappedFrom) {
      munmap(base, bytes);
    } else {
      std::free(base);
    }
  }

  void trim() override { malloc_trim(0); }
};

}  // namespace

std::shared_ptr<MemoryResource> host_resource() { return std::make_shared<HostResource>(); }

}  // namespace tickgraph
