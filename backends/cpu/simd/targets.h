#pragma once

#include <algorithm>
#include <tuple>
#include <utility>

#include <tickgraph/backends/cpu/routines.h>

/// Highway compiles each source of this folder once for each of these targets that the architecture has.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES | HWY_EMU128))

/// A lambda that handles vectors must be compiled for the target too.
#define TICKGRAPH_INLINE_LAMBDA __attribute__((always_inline)) HWY_ATTR

/// Defines `name(target, routines)` to call the best `name(routines)` that the target can run.
#define TICKGRAPH_SIMD_ENTRY(name)                                                                     \
  void name(SimdTarget target, Routines& routines) {                                                   \
    using Add = void (*)(Routines&);                                                                   \
    const Add versions[] = {&HWY_STATIC_DISPATCH(name), HWY_CHOOSE_AVX2(name), HWY_CHOOSE_AVX3(name)}; \
    const Add* add = &versions[static_cast<size_t>(target)];                                           \
    while (*add == nullptr) --add;                                                                     \
    (*add)(routines);                                                                                  \
  }
