#pragma once

#include <string>
#include <vector>

namespace tickgraph::cpu {

/// The widths of vector that the routines are compiled for. Baseline is SSE2 or NEON.
enum class SimdTarget { Baseline, Avx2, Avx512 };

/// A target, and the extensions that are used with it. Each extension is written in assembly, so that it asks
/// nothing of the processor but itself.
struct InstructionSet {
  SimdTarget target = SimdTarget::Baseline;
  /// Whether one instruction adds four products of bytes to each 32-bit lane.
  bool has_byte_dot = false;
  /// Whether one instruction multiplies two rows of eight bytes by two columns.
  bool has_i8mm = false;
  bool has_bf16_dot = false;
  /// Whether AMX multiplies whole tiles of these types.
  bool has_byte_tiles = false;
  bool has_bf16_tiles = false;

  bool operator==(const InstructionSet&) const = default;
};

/// What a processor reports. A virtual machine may hide any of them.
struct ProcessorFeatures {
  bool avx2 = false;
  bool avx_vnni = false;
  bool avx512 = false;
  bool avx512_vnni = false;
  bool avx512_bf16 = false;
  bool amx_int8 = false;
  bool amx_bf16 = false;
  bool arm_dot = false;
  bool arm_i8mm = false;
  bool arm_bf16 = false;
};
ProcessorFeatures processor_features();

/// Each target that such a processor runs: plain, with each extension alone, and with them all. The last is
/// the best.
std::vector<InstructionSet> instruction_sets(const ProcessorFeatures& features = processor_features());
/// No two sets of one processor have the same.
std::string name_of(const InstructionSet& set);

/// Whether the system lets this process use AMX. The first call asks for that.
bool tiles_are_granted();

}  // namespace tickgraph::cpu
