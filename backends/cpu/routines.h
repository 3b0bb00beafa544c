#pragma once

#include <string>

#include <tickgraph/backends/cpu/attention/routines.h>
#include <tickgraph/backends/cpu/contractions/gemm.h>
#include <tickgraph/backends/cpu/instruction_set.h>
#include <tickgraph/backends/cpu/kernels/instruction.h>

namespace tickgraph::cpu {

struct BlockRoutines;
struct ElementRoutines;
struct FunctionRoutines;
struct HalfRoutines;
struct IntegerRoutines;
struct LineRoutines;
struct MoveRoutines;
struct TypedGemmRoutines;

/// All the vector code for one instruction set. The files of simd/ fill it in.
struct Routines : InstructionSet {
  std::string name;
  /// Floats in a vector.
  int64_t lanes = 0;

  /// These four give null where only the scalar operation exists. Bit i of `broadcast` says that input i has
  /// a zero column stride. Comparisons give, and Select takes, 32-bit lanes that are zero for false.
  Operation (*apply)(ScalarOp function, unsigned broadcast) = nullptr;
  Operation (*multiply_add)(unsigned broadcast) = nullptr;
  Operation (*cast)(DataType from, DataType to) = nullptr;
  Operation (*reduce)(ScalarOp function, Spread direction) = nullptr;

  /// As `apply`, but widens its inputs from a 16-bit float type and rounds its result to it. Null for most.
  Operation (*apply_to_halves)(ScalarOp function, unsigned broadcast, DataType type) = nullptr;
  /// Limits its first input to the other two, which are the same for all points.
  Operation clamp = nullptr;
  /// Rounds its first input, or if it `adds` the sum of that and its third. Then it adds the second, which is
  /// the same along a row, and saturates to the type. Null unless that is Int8 or UInt8.
  Operation (*round_to_bytes)(DataType type, bool adds) = nullptr;

  /// For other types and rarer functions: see kernels/vector_loop.h.
  const ElementRoutines* elements = nullptr;
  const FunctionRoutines* functions = nullptr;
  const MoveRoutines* moves = nullptr;
  const LineRoutines* lines = nullptr;
  const TypedGemmRoutines* typed_gemm = nullptr;

  int64_t panel_width = 0;
  void (*multiply)(const Gemm& gemm) = nullptr;
  void (*dot)(const Gemv& gemv) = nullptr;
  /// Copies a matrix to rows of whole vectors, padded with zeros. `factors` has one for each column, or is
  /// null.
  void (*pack)(const Matrix& from, const float* factors, float* to, int64_t to_stride) = nullptr;
  /// Makes zeros of the denormal numbers among whole vectors of weights, unless all of those are tiny.
  /// Training leaves such weights in unused channels, and Intel's cores take a hundred times as long to
  /// multiply them.
  void (*drop_denormals)(std::span<float> weights) = nullptr;

  /// Null unless the processor multiplies bf16. Each element of the operands is a pair of them, for two
  /// successive places of the summed axis. contractions/bf16_gemm.h lays them out.
  void (*multiply_pairs)(const Gemm& gemm) = nullptr;
  void (*round_to_bf16)(const float* from, int64_t count, uint16_t* to) = nullptr;
  /// Rounds a dense matrix of whole vectors and an even number of rows to half as many rows of pairs.
  void (*pair_rows)(const float* from, int64_t rows, int64_t columns, float* to) = nullptr;

  /// For weights that are not Float32. contractions/ has a header for each kind.
  const BlockRoutines* blocks = nullptr;
  const HalfRoutines* float16 = nullptr;
  const HalfRoutines* bfloat16 = nullptr;
  const IntegerRoutines* integers = nullptr;

  /// From pixels to terms. `image` starts at the first pixel that the tile has in it.
  void (*spread_tile)(const WinogradTile& tile, const Rows<const float>& image, int64_t channels) = nullptr;
  /// From terms to results, whose addend has the strides of the output. False if a sum is not finite.
  bool (*gather_tile)(const WinogradTile& tile, const Results& results) = nullptr;
  /// Likewise. `results.rows` is the outputs of a whole segment.
  void (*spread_segment)(const WinogradSegment& segment, Rows<const float> line, int64_t channels) = nullptr;
  bool (*gather_segment)(const WinogradSegment& segment, const Results& results) = nullptr;

  /// Null unless there is a version for this width of window and this stride along a line.
  DepthwiseRoutine (*depthwise)(int64_t width, int64_t stride) = nullptr;
  void (*slide)(const ChannelWindow& window) = nullptr;
  void (*copy_pixels)(const PixelCopy& copy) = nullptr;
  void (*fill_floats)(float* to, int64_t count, float value) = nullptr;

  /// `units` starts on a whole vector. If it is not all of them, `times` must be one step.
  void (*recur)(const Recurrence& layer, Range times, Range rows, Range units) = nullptr;

  AttentionRoutines attention;
};

/// Makes back ends that are created from now on use this one of `instruction_sets()`, so that tests can reach
/// each.
void choose_instruction_set(const InstructionSet& set);
const Routines& routines();

namespace simd {

void add_arithmetic(SimdTarget target, Routines& routines);
void add_elements(SimdTarget target, Routines& routines);
void add_functions(SimdTarget target, Routines& routines);
void add_lines(SimdTarget target, Routines& routines);
void add_typed_gemm(SimdTarget target, Routines& routines);
void add_moves(SimdTarget target, Routines& routines);
void add_gemm(SimdTarget target, Routines& routines);
void add_pairs(SimdTarget target, Routines& routines);
void add_windows(SimdTarget target, Routines& routines);
void add_depthwise(SimdTarget target, Routines& routines);
void add_quantized(SimdTarget target, Routines& routines);
void add_blocks(SimdTarget target, Routines& routines);
void add_halves(SimdTarget target, Routines& routines);
void add_winograd(SimdTarget target, Routines& routines);
void add_cells(SimdTarget target, Routines& routines);
void add_attention(SimdTarget target, Routines& routines);

}  // namespace simd
}  // namespace tickgraph::cpu
