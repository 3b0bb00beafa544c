#pragma once

#include <algorithm>
#include <tuple>
#include <utility>

#include <tickgraph/runtime/cpu/routines.h>

/// Highway compiles each source of this folder once for each of these targets that the architecture has.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES | HWY_EMU128))

/// A lambda that handles vectors must be compiled for the target too.
#define TICKGRAPH_INLINE_LAMBDA __attribute__((always_inline)) HWY_ATTR

/// Defines `name(target, routines)` to call the `name(routines)` that was compiled for that target.
#define TICKGRAPH_SIMD_ENTRY(name)                                     \
  void name(SimdTarget target, Routines& routines) {                   \
    using Add = void (*)(Routines&);                                   \
    const Add versions[] = {nullptr, HWY_CHOOSE_AVX2(name), HWY_CHOOSE_AVX3(name)}; \
    const Add add = versions[static_cast<size_t>(target)];             \
    (add != nullptr ? add : &HWY_STATIC_DISPATCH(name))(routines);     \
  }
