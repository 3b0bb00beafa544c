#pragma once

#include <chrono>
#include <cstdint>

#if defined(__x86_64__)
#include <x86gprintrin.h>
#endif

namespace tickgraph {

inline int64_t steady_ns() {
  using std::chrono::nanoseconds;
  return std::chrono::duration_cast<nanoseconds>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// A counter cheap enough to read after every step. Only differences mean anything.
inline uint64_t ticks() {
#if defined(__x86_64__)
  return __rdtsc();
#else
  return steady_ns();
#endif
}

inline int64_t ticks_since(uint64_t start) { return static_cast<int64_t>(ticks() - start); }

/// Measured on first use, which takes up to a millisecond.
double ns_per_tick();

}  // namespace tickgraph
