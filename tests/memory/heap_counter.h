#pragma once

#include <cstddef>
#include <functional>

namespace tickgraph::test {

/// How often any thread calls malloc or one of its relatives while `body` runs. It skips the test under a
/// sanitizer, which needs malloc for itself.
size_t count_heap_allocations(const std::function<void()>& body);

}  // namespace tickgraph::test
