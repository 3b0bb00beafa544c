#include "peaks.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <memory>

#include <sys/mman.h>

namespace tickgraph::bench {
namespace {

constexpr int kChains = 12;
constexpr size_t kHugePage = size_t{2} << 20;

using Floats4 [[gnu::vector_size(16)]] = float;
using Floats8 [[gnu::vector_size(32)]] = float;
using Floats16 [[gnu::vector_size(64)]] = float;

/// Both give the amount of work that they did.
template <class Vector>
struct Probes {
  static constexpr size_t kBytes = sizeof(Vector);

  [[gnu::always_inline]] static double multiply_add(long rounds) {
    volatile float unknown = 0.5F;
    const Vector factor = Vector{} + unknown;
    Vector sums[kChains];
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = Vector{} + unknown;
    for (long round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
      for (Vector& sum : sums) sum = sum * factor + factor;
    }
#pragma GCC unroll 12
    for (const Vector& sum : sums) unknown = sum[0] + sum[sizeof(Vector) / sizeof(float) - 1];
    return static_cast<double>(rounds * kChains * kBytes) / sizeof(float);
  }

  /// Several streams at once keep more requests in flight than one does.
  [[gnu::always_inline]] static double read(const void* memory, size_t bytes, size_t rounds) {
    const auto* vectors = static_cast<const volatile Vector*>(memory);
    constexpr size_t kStreams = 8;
    // An odd length keeps the streams off each other's cache sets.
    const size_t length = (bytes / kBytes / kStreams - 1) | 1;
    for (size_t round = 0; round < rounds; ++round) {
      for (size_t i = 0; i < length; ++i) {
#pragma GCC unroll 8
        for (size_t stream = 0; stream < kStreams; ++stream) [[maybe_unused]]
          const Vector value = vectors[stream * length + i];
      }
    }
    return static_cast<double>(rounds * length * kStreams * kBytes);
  }
};

template <class Work>
double best_rate(const Work& work) {
  double best = 0;
  for (int attempt = 0; attempt < 12; ++attempt) {
    const auto start = std::clock();
    const double amount = work();
    best = std::max(best, amount * CLOCKS_PER_SEC / static_cast<double>(std::clock() - start));
  }
  return best;
}

/// Reads if given memory, and otherwise multiplies.
template <class Vector>
[[gnu::always_inline]] inline double probe(const void* memory, size_t bytes) {
  if (memory == nullptr) return Probes<Vector>::multiply_add(1'000'000);
  return Probes<Vector>::read(memory, bytes, 2 + (size_t{64} << 20) / bytes);
}

#if defined(__x86_64__)
[[gnu::target("avx512f")]] double probe_avx512(const void* memory, size_t bytes) {
  return probe<Floats16>(memory, bytes);
}
[[gnu::target("avx2,fma")]] double probe_avx2(const void* memory, size_t bytes) {
  return probe<Floats8>(memory, bytes);
}
#endif

double probe_widest(const void* memory, size_t bytes) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) return probe_avx512(memory, bytes);
  if (__builtin_cpu_supports("avx2")) return probe_avx2(memory, bytes);
#endif
  return probe<Floats4>(memory, bytes);
}

}  // namespace

double peak_multiply_adds_per_second() {
  return best_rate([] { return probe_widest(nullptr, 0); });
}

double peak_bytes_per_second(size_t bytes) {
  const size_t room = (bytes / kHugePage + 1) * kHugePage;
  const std::unique_ptr<void, decltype(&std::free)> memory(std::aligned_alloc(kHugePage, room), std::free);
  if (!memory) throw std::bad_alloc();
  madvise(memory.get(), room, MADV_HUGEPAGE);
  std::memset(memory.get(), 0, room);
  return best_rate([&] { return probe_widest(memory.get(), bytes); });
}

}  // namespace tickgraph::bench
