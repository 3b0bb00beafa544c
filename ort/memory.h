#pragma once

#include "entry.h"

struct OrtMemoryInfo {
  std::string name = "Cpu";
  OrtAllocatorType allocator_type = OrtDeviceAllocator;
  int id = 0;
  OrtMemType memory_type = OrtMemTypeDefault;

  bool is_cuda() const { return name == "Cuda"; }
  bool operator==(const OrtMemoryInfo&) const = default;
};

namespace tickgraph::ort {

/// Throws if the allocator fails. Null for no bytes.
void* allocate(OrtAllocator& allocator, size_t bytes);

template <class T>
T* allocate_array(OrtAllocator& allocator, size_t count) {
  return static_cast<T*>(allocate(allocator, count * sizeof(T)));
}

/// A copy that ends with a zero, which the caller frees with that allocator.
char* copy_text(OrtAllocator& allocator, const std::string& text);

}  // namespace tickgraph::ort
