#include <algorithm>
#include <atomic>

#include <tickgraph/backends/cpu/instruction_set.h>
#include <tickgraph/base/os/processor.h>

namespace tickgraph::cpu {

ProcessorFeatures processor_features() {
#if defined(__x86_64__)
  const bool has_tiles = __builtin_cpu_supports("amx-tile") != 0;
  return {.avx2 = __builtin_cpu_supports("x86-64-v3") != 0,
          .avx_vnni = __builtin_cpu_supports("avxvnni") != 0,
          .avx512 = __builtin_cpu_supports("x86-64-v4") != 0,
          .avx512_vnni = __builtin_cpu_supports("avx512vnni") != 0,
          .avx512_bf16 = __builtin_cpu_supports("avx512bf16") != 0,
          .amx_int8 = has_tiles && __builtin_cpu_supports("amx-int8") != 0,
          .amx_bf16 = has_tiles && __builtin_cpu_supports("amx-bf16") != 0};
#else
  const os::ArmFeatures arm = os::arm_features();
  return {.arm_dot = arm.dot_product, .arm_i8mm = arm.i8mm, .arm_bf16 = arm.bf16};
#endif
}

std::vector<InstructionSet> instruction_sets(const ProcessorFeatures& features) {
  std::vector<InstructionSet> sets;
  const auto add_target = [&](const InstructionSet& all) {
    const SimdTarget target = all.target;
    for (const InstructionSet& set :
         {InstructionSet{target},
          {.target = target, .has_byte_dot = all.has_byte_dot},
          {.target = target, .has_byte_dot = all.has_byte_dot, .has_i8mm = all.has_i8mm},
          {.target = target, .has_bf16_dot = all.has_bf16_dot},
          {.target = target, .has_byte_tiles = all.has_byte_tiles, .has_bf16_tiles = all.has_bf16_tiles}}) {
      if (set != all && std::ranges::find(sets, set) == sets.end()) sets.push_back(set);
    }
    sets.push_back(all);
  };
  // I8MM's routines leave a few rows to the dot products.
  add_target({.has_byte_dot = features.arm_dot,
              .has_i8mm = features.arm_dot && features.arm_i8mm,
              .has_bf16_dot = features.arm_bf16});
  if (features.avx2) add_target({.target = SimdTarget::Avx2, .has_byte_dot = features.avx_vnni});
  if (features.avx512) {
    add_target({.target = SimdTarget::Avx512,
                .has_byte_dot = features.avx512_vnni,
                .has_bf16_dot = features.avx512_bf16,
                .has_byte_tiles = features.amx_int8,
                .has_bf16_tiles = features.amx_bf16});
  }
  return sets;
}

std::string name_of(const InstructionSet& set) {
#if defined(__aarch64__)
  std::string name = "NEON";
#else
  std::string name = "128-bit vectors";
#endif
  const bool is_baseline = set.target == SimdTarget::Baseline;
  if (!is_baseline) name = set.target == SimdTarget::Avx2 ? "AVX2" : "AVX-512";
  std::vector<const char*> extensions;
  if (set.has_byte_dot) extensions.push_back(set.has_i8mm ? "I8MM" : is_baseline ? "dot products" : "VNNI");
  if (set.has_bf16_dot) extensions.push_back("bf16");
  if (set.has_byte_tiles) extensions.push_back(set.has_bf16_tiles ? "AMX" : "8-bit AMX");
  if (set.has_bf16_tiles && !set.has_byte_tiles) extensions.push_back("bf16 AMX");
  for (size_t i = 0; i < extensions.size(); ++i)
    name.append(i == 0 ? " with " : i + 1 < extensions.size() ? ", " : " and ").append(extensions[i]);
  return name;
}

bool tiles_are_granted() {
  // Not a guarded static, which a forked child could find locked.
  static std::atomic<int> answer = -1;
  if (answer.load() < 0) answer = os::request_tile_registers() ? 1 : 0;
  return answer.load() == 1;
}

}  // namespace tickgraph::cpu
