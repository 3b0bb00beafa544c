// Times the allocator's cache beside malloc (an allocation and its release), and the arena packer.

#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>

#include <tickgraph/base/clock.h>
#include <tickgraph/memory/allocator/allocator.h>
#include <tickgraph/memory/planning/arena.h>

namespace {

using namespace tickgraph;

template <class Body>
double median_ns(int calls, const Body& body) {
  std::array<double, 21> bursts{};
  for (double& burst : bursts) {
    const int64_t start = steady_ns();
    for (int call = 0; call < calls; ++call) body();
    burst = static_cast<double>(steady_ns() - start) / calls;
  }
  std::ranges::sort(bursts);
  return bursts[bursts.size() / 2];
}

void time_cache() {
  std::printf("%12s %14s %14s %14s\n", "bytes", "cache hit ns", "malloc ns", "aligned ns");
  Allocator allocator(host_resource());
  for (const size_t bytes : {size_t{256}, size_t{16} << 10, size_t{4} << 20, size_t{64} << 20}) {
    // The volatile keeps the compiler from dropping the pair of calls.
    const auto free_it = [](void* memory) {
      void* volatile escaped = memory;
      std::free(escaped);
    };
    const auto shape = AllocationShape::of(DataType::Float32, bytes / 4);
    std::printf("%12zu %14.1f %14.1f %14.1f\n", bytes, median_ns(1000, [&] { allocator.allocate(shape); }),
                median_ns(1000, [&] { free_it(std::malloc(bytes)); }),
                median_ns(1000, [&] { free_it(std::aligned_alloc(kBufferAlignment, bytes)); }));
  }
}

void time_packer() {
  std::printf("\n%12s %14s %14s\n", "values", "packing us", "arena / bound");
  std::mt19937 random(1);
  for (const int32_t count : {30, 300, 3000, 100000}) {
    std::vector<Lifetime> values;
    values.reserve(count);
    for (int32_t step = 0; step < count; ++step) {
      values.push_back({size_t{4096} << random() % 4, step, step + (step % 4 == 0 ? 6 : 1)});
    }
    ArenaLayout layout;
    const double ns = median_ns(1, [&] { layout = pack_arena(values, kBufferAlignment); });
    std::printf("%12d %14.1f %14.3f\n", count, ns / 1000,
                static_cast<double>(layout.bytes) / static_cast<double>(layout.lower_bound));
  }
}

}  // namespace

int main() {
  // malloc and shared_ptr skip their atomic operations until a process has had a second thread.
  std::thread([] {}).join();
  time_cache();
  time_packer();
}
