#include <atomic>

#include <tickgraph/backends/cpu/routines.h>

namespace tickgraph::cpu {
namespace {

std::atomic<SimdTarget>& chosen_target() {
  static std::atomic<SimdTarget> target = simd_targets().back();
  return target;
}

Routines collect(SimdTarget target, std::string_view name) {
  Routines routines{.name = name,
                    .has_vnni = target == SimdTarget::Avx2Vnni || target >= SimdTarget::Avx512Vnni,
                    .has_amx = target == SimdTarget::Amx};
  for (const auto add : {simd::add_arithmetic, simd::add_moves, simd::add_gemm, simd::add_pairs,
                         simd::add_windows, simd::add_depthwise, simd::add_quantized, simd::add_blocks,
                         simd::add_halves, simd::add_winograd, simd::add_cells, simd::add_attention})
    add(target, routines);
  return routines;
}

template <SimdTarget kTarget>
const Routines& collected(std::string_view name) {
  static const Routines routines = collect(kTarget, name);
  return routines;
}

}  // namespace

std::vector<SimdTarget> simd_targets() {
  std::vector<SimdTarget> targets{SimdTarget::Baseline};
#if defined(__x86_64__)
  if (__builtin_cpu_supports("x86-64-v3")) targets.push_back(SimdTarget::Avx2);
  if (targets.back() == SimdTarget::Avx2 && __builtin_cpu_supports("avxvnni"))
    targets.push_back(SimdTarget::Avx2Vnni);
  if (__builtin_cpu_supports("x86-64-v4")) targets.push_back(SimdTarget::Avx512);
  // All that Highway asks of its AVX3_DL target.
  if (targets.back() == SimdTarget::Avx512 && __builtin_cpu_supports("avx512vnni") &&
      __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2") &&
      __builtin_cpu_supports("avx512bitalg") && __builtin_cpu_supports("avx512vpopcntdq") &&
      __builtin_cpu_supports("vaes") && __builtin_cpu_supports("vpclmulqdq") &&
      __builtin_cpu_supports("gfni"))
    targets.push_back(SimdTarget::Avx512Vnni);
  if (targets.back() == SimdTarget::Avx512Vnni && __builtin_cpu_supports("avx512bf16"))
    targets.push_back(SimdTarget::Avx512Bf16);
  if (targets.back() == SimdTarget::Avx512Bf16 && __builtin_cpu_supports("amx-tile") &&
      __builtin_cpu_supports("amx-int8"))
    targets.push_back(SimdTarget::Amx);
#endif
  return targets;
}

void choose_simd_target(SimdTarget target) { chosen_target() = target; }

const Routines& routines() {
  switch (chosen_target().load()) {
    case SimdTarget::Amx: return collected<SimdTarget::Amx>("AVX-512 with bf16 and AMX");
    case SimdTarget::Avx512Bf16: return collected<SimdTarget::Avx512Bf16>("AVX-512 with VNNI and bf16");
    case SimdTarget::Avx512Vnni: return collected<SimdTarget::Avx512Vnni>("AVX-512 with VNNI");
    case SimdTarget::Avx512: return collected<SimdTarget::Avx512>("AVX-512");
    case SimdTarget::Avx2Vnni: return collected<SimdTarget::Avx2Vnni>("AVX2 with VNNI");
    case SimdTarget::Avx2: return collected<SimdTarget::Avx2>("AVX2");
    default: return collected<SimdTarget::Baseline>("128-bit vectors");
  }
}

}  // namespace tickgraph::cpu
