#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

/// Watches malloc and its relatives, in all threads.
namespace tickgraph::test {

struct HeapUse {
  size_t calls = 0;
  /// All that those calls asked for.
  size_t bytes = 0;
  /// Bytes allocated less bytes freed.
  int64_t growth = 0;
};

HeapUse measure_heap(const std::function<void()>& body);
inline size_t count_heap_allocations(const std::function<void()>& body) { return measure_heap(body).calls; }

/// Runs `body` with the allocation of that number, from 0, failing. False if it made too few to get there.
/// Under a sanitizer it skips the test.
bool fail_heap_allocation(size_t number, const std::function<void()>& body);

}  // namespace tickgraph::test
