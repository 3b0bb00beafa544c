#pragma once

#include <cstddef>

namespace tickgraph::os {

/// Zeroed pages straight from the system, huge ones where they fit. Null if it refuses.
void* map_pages(size_t bytes);
void unmap_pages(void* start, size_t bytes) noexcept;

/// Has malloc give its free memory back to the system.
void trim_heap();

size_t physical_memory_bytes();

}  // namespace tickgraph::os
