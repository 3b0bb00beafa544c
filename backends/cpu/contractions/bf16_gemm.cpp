#include <tickgraph/backends/cpu/contractions/bf16_gemm.h>
#include <tickgraph/backends/cpu/contractions/integer_gemm.h>
#include <tickgraph/base/checked.h>
#include <tickgraph/base/stop.h>

namespace tickgraph::cpu {
namespace {

/// AMX takes whole tiles, so both operands are padded to them with zeros.
int64_t pair_count(const Routines& routines, int64_t depth) {
  return round_up(divide_up(depth, 2), routines.has_bf16_tiles ? kAmxSide : 1);
}

}  // namespace

bool rounds_to_bf16(const Preparation& with, const View& weights) {
  const Routines& routines = with.machine.routines;
  return with.machine.precision == Precision::Bf16 && with.program.type_of(weights) == DataType::Float32 &&
         is_fixed(with.program, weights) &&
         (routines.has_bf16_dot || (routines.has_bf16_tiles && tiles_are_granted()));
}

Weights pack_pairs(const Preparation& with, const View& view, const WeightLayout& layout,
                   const Tensor& scale) {
  const Routines& routines = with.machine.routines;
  const int64_t pairs = pair_count(routines, layout.rows());
  const auto pack = [&routines, layout, pairs, scale](const std::byte* from, std::byte* to) {
    std::vector<float> panel(2 * pairs * routines.panel_width);
    for (int64_t column = 0; column < layout.columns; column += routines.panel_width) {
      poll_stop(layout.rows() * routines.panel_width);
      const int64_t columns = std::min(routines.panel_width, layout.columns - column);
      const int64_t stride = round_up(columns, routines.lanes);
      float* rows = panel.data();
      for (const int64_t tap : layout.tap_offsets) {
        routines.pack({reinterpret_cast<const float*>(from) + column * layout.column_stride + tap,
                       layout.depth, columns, layout.depth_stride, layout.column_stride},
                      scale.defined() ? scale.data<float>() + column : nullptr, rows, stride);
        rows += layout.depth * stride;
      }
      std::fill(rows, panel.data() + 2 * pairs * stride, 0.0F);
      routines.pair_rows(panel.data(), 2 * pairs, stride, reinterpret_cast<float*>(to) + column * pairs);
    }
  };
  const size_t bytes = pairs * round_up(layout.columns, routines.lanes) * sizeof(float);
  return {with, view, text("pairs ", layout.depth, ' ', layout.depth_stride), scale, bytes, pack};
}

int64_t bf16_cost_depth(const Routines& routines, int64_t depth) {
  return divide_up(depth, routines.has_bf16_tiles ? 4 : 2);
}

size_t bf16_row_bytes(const Routines& routines, int64_t rows, int64_t depth) {
  return round_up(rows, kAmxSide) * staged_row_stride(pair_count(routines, depth)) * sizeof(float);
}

void multiply_in_bf16(const Routines& routines, const Gemm& gemm, const std::byte* packed, int64_t column,
                      float* scratch) {
  const Results& results = gemm.results;
  const int64_t pairs = pair_count(routines, gemm.depth);
  const int64_t stride = staged_row_stride(pairs);
  const int64_t line_length = std::min(results.line_length, results.rows);
  for (int64_t row = 0, line = 0; row < results.rows; ++line) {
    const float* from = gemm.in.first + line * gemm.in.line_stride;
    for (const int64_t end = std::min(row + line_length, results.rows); row < end;
         ++row, from += gemm.in.stride) {
      auto* to = reinterpret_cast<uint16_t*>(scratch + row * stride);
      for (const DepthRun& run : gemm.depth_runs)
        routines.round_to_bf16(from + run.offset, run.depth, to + run.weight_row);
      std::fill(to + gemm.depth, to + 2 * pairs, 0);
    }
  }
  const DepthRun all{.depth = pairs};
  routines.multiply_pairs({.in = {scratch, stride, line_length * stride},
                           .depth_runs = {&all, 1},
                           .weights = reinterpret_cast<const float*>(packed) + column * pairs,
                           .depth = pairs,
                           .streams = true,
                           .is_last = gemm.is_last,
                           .is_cold = gemm.is_cold,
                           .results = results});
}

}  // namespace tickgraph::cpu
