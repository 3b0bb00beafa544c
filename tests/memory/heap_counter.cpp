#include <atomic>
#include <cerrno>

#include <catch2/catch_test_macros.hpp>

#include <tickgraph/tests/memory/heap_counter.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)

size_t tickgraph::test::count_heap_allocations(const std::function<void()>& /*body*/) {
  SKIP("heap allocations cannot be counted under a sanitizer");
  return 0;
}

#else

namespace {

std::atomic<size_t> calls = 0;

void* counted(void* memory) {
  ++calls;
  return memory;
}

}  // namespace

// These replace glibc's functions in the whole process, and hand the work back to it.
#pragma GCC visibility push(default)
extern "C" {
void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* memory, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) noexcept { return counted(__libc_malloc(bytes)); }
void* calloc(size_t count, size_t bytes) noexcept { return counted(__libc_calloc(count, bytes)); }
void* realloc(void* memory, size_t bytes) noexcept { return counted(__libc_realloc(memory, bytes)); }
void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  return counted(__libc_memalign(alignment, bytes));
}
int posix_memalign(void** memory, size_t alignment, size_t bytes) noexcept {
  *memory = aligned_alloc(alignment, bytes);
  return *memory ? 0 : ENOMEM;
}
}
#pragma GCC visibility pop

size_t tickgraph::test::count_heap_allocations(const std::function<void()>& body) {
  const size_t before = calls;
  body();
  return calls - before;
}

#endif
