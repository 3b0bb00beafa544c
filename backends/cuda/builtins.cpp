#include <array>

#include <tickgraph/backends/cuda/builtins.h>
#include <tickgraph/backends/cuda/device_sources.h>
#include <tickgraph/backends/gpu/status.h>

namespace tickgraph::cuda {

std::string builtins_source() { return text("#define TG_STOPPED ", gpu::kStopped, '\n', kBuiltinsSource); }

Builtins::Builtins(KernelStore& store) {
  constexpr std::array kNames{"tg_transfer", "tg_peek",      "tg_poke",        "tg_branch",
                              "tg_loop",     "tg_fail_step", "tg_stamp_start", "tg_stamp_end"};
  const std::array members{&transfer, &peek, &poke, &branch, &loop, &fail_step, &stamp_start, &stamp_end};
  std::vector<DeviceKernel> loaded = store.load_unit(builtins_source(), kNames);
  for (size_t i = 0; i < members.size(); ++i) *members[i] = std::move(loaded[i]);
}

}  // namespace tickgraph::cuda
