#pragma once

#include <cstdint>

namespace tickgraph::cpu {

/// A table of base addresses starts with zero and the scratch memory. A run's slots follow.
inline constexpr int32_t kAbsoluteBase = 0;
inline constexpr int32_t kScratchBase = 1;
inline constexpr int32_t kFirstSlotBase = 2;

/// A place that is known before a run's buffers are: an entry of a table of bases, plus bytes. The default
/// resolves to null.
struct Address {
  int32_t base = kAbsoluteBase;
  int64_t offset = 0;

  static Address of(const void* pointer) { return {kAbsoluteBase, reinterpret_cast<int64_t>(pointer)}; }
  Address operator+(int64_t bytes) const { return {base, offset + bytes}; }
  friend bool operator==(const Address&, const Address&) = default;

  template <class T>
  T* in(const uintptr_t* bases) const {
    return reinterpret_cast<T*>(bases[base] + offset);
  }
};

template <class T>
T* displaced(T* pointer, int64_t bytes) {
  return reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(pointer) + bytes);
}

inline int64_t divide_up(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }

}  // namespace tickgraph::cpu
