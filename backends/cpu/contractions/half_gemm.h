#pragma once

#include <tickgraph/backends/cpu/routines.h>

namespace tickgraph::cpu {

/// For weights of one 16-bit float type. Their panels are laid out as Gemm describes.
struct HalfRoutines {
  void (*widen)(const uint16_t* from, int64_t count, float* to) = nullptr;
  /// Widens each weight in a register. It takes one depth run, and up to `most_rows` rows in one line.
  void (*multiply)(const Gemm& gemm, const uint16_t* panels) = nullptr;
  int64_t most_rows = 0;
};

/// Null unless the type is a 16-bit float.
inline const HalfRoutines* half_routines(const Routines& routines, DataType type) {
  return type == DataType::Float16    ? routines.float16
         : type == DataType::BFloat16 ? routines.bfloat16
                                      : nullptr;
}

}  // namespace tickgraph::cpu
