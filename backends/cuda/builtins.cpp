#include <algorithm>
#include <array>
#include <bit>

#include <tickgraph/backends/cuda/builtins.h>
#include <tickgraph/backends/cuda/device_sources.h>
#include <tickgraph/backends/gpu/status.h>
#include <tickgraph/base/log.h>

namespace tickgraph::cuda {
namespace {

/// A timer with a longer step than this cannot tell the steps of a persistent kernel apart.
constexpr uint64_t kLongestFineTickNs = 128;

/// 0 if the timer stands still.
uint64_t measure_tick_ns(const Builtins& builtins, Allocator& pinned_memory) {
  const Buffer buffer = pinned_memory.allocate(AllocationShape::of(DataType::UInt64, gpu::kStepWords));
  const std::span stamps(reinterpret_cast<uint64_t*>(buffer.data()), gpu::kStepWords);
  std::ranges::fill(stamps, 0);
  const StreamHandle stream = create_stream();
  launch_kernel(builtins.measure_clocks, {}, {stream.get()}, std::array{argument(stamps.data())});
  check(cudaStreamSynchronize(stream.get()), "measuring the GPU's timer");
  return stamps[gpu::kTickNs];
}

}  // namespace

std::string builtins_source() {
  return text("#define TG_STOPPED ", gpu::kStopped, "\n#define TG_MOST_COPIES ", kMostPitchedCopies, '\n',
              kBuiltinsSource);
}

Builtins::Builtins(KernelStore& store) {
  constexpr std::array kNames{"tg_transfer",       "tg_peek",      "tg_poke",        "tg_branch",
                              "tg_loop",           "tg_fail_step", "tg_stamp_start", "tg_stamp_end",
                              "tg_measure_clocks", "tg_transpose", "tg_copy_all"};
  const std::array members{&transfer,    &peek,      &poke,           &branch,    &loop, &fail_step,
                           &stamp_start, &stamp_end, &measure_clocks, &transpose, &copy};
  std::vector<DeviceKernel> loaded = store.load_unit(builtins_source(), kNames);
  for (size_t i = 0; i < members.size(); ++i) *members[i] = std::move(loaded[i]);
}

Builtins load_builtins(KernelStore& store, Allocator& pinned_memory) {
  Builtins builtins(store);
  const uint64_t tick_ns = measure_tick_ns(builtins, pinned_memory);
  log(LogLevel::Debug, "the GPU's timer ticks every ", tick_ns, " ns");
  if (tick_ns <= kLongestFineTickNs) return builtins;
  // The figure becomes part of each kernel's source, which must not vary from one start to the next.
  store.set_coarse_tick_ns(std::bit_ceil(tick_ns));
  return Builtins(store);
}

}  // namespace tickgraph::cuda
