#include <utility>

#include <tickgraph/backends/cpu/contractions/bf16_gemm.h>
#include <tickgraph/backends/cpu/contractions/integer_gemm.h>
#include <tickgraph/base/checked.h>
#include <tickgraph/base/stop.h>

namespace tickgraph::cpu {
namespace {

/// AMX takes whole tiles, so both operands are padded to them with zeros.
int64_t pair_grain(const Routines& routines) { return routines.has_bf16_tiles ? kAmxSide : 1; }

int64_t pair_count(const Routines& routines, int64_t depth) {
  return round_up(divide_up(depth, 2), pair_grain(routines));
}

/// The pairs that hold all of a matmul's depth runs.
DepthRun pairs_of(const Routines& routines, const Gemm& gemm) {
  const int64_t first = gemm.depth_runs.front().weight_row / 2 / pair_grain(routines) * pair_grain(routines);
  const DepthRun& last = gemm.depth_runs.back();
  return {.weight_row = first, .depth = pair_count(routines, last.weight_row + last.depth) - first};
}

}  // namespace

bool rounds_to_bf16(const Machine& machine) {
  return machine.precision == Precision::Bf16 &&
         (machine.routines.has_bf16_dot || (machine.routines.has_bf16_tiles && tiles_are_granted()));
}

bool rounds_to_bf16(const Preparation& with, const View& weights) {
  return with.program.type_of(weights) == DataType::Float32 && is_fixed(with.program, weights) &&
         rounds_to_bf16(with.machine);
}

PairPacker::PairPacker(const Routines& routines, WeightLayout layout)
    : routines_(routines), layout_(std::move(layout)), pairs_(pair_count(routines, layout_.rows())) {}

int64_t PairPacker::packed_floats() const { return pairs_ * round_up(layout_.columns, routines_.lanes); }
int64_t PairPacker::scratch_floats() const { return 2 * pairs_ * routines_.panel_width; }

void PairPacker::pack(const float* from, const float* factors, float* to, float* scratch) const {
  for (int64_t column = 0; column < layout_.columns; column += routines_.panel_width) {
    poll_stop(layout_.rows() * routines_.panel_width);
    const int64_t columns = std::min(routines_.panel_width, layout_.columns - column);
    const int64_t stride = round_up(columns, routines_.lanes);
    float* rows = scratch;
    for (const int64_t tap : layout_.tap_offsets) {
      routines_.pack({from + column * layout_.column_stride + tap, layout_.depth, columns,
                      layout_.depth_stride, layout_.column_stride},
                     factors != nullptr ? factors + column : nullptr, rows, stride);
      rows += layout_.depth * stride;
    }
    std::fill(rows, scratch + 2 * pairs_ * stride, 0.0F);
    routines_.pair_rows(scratch, 2 * pairs_, stride, to + column * pairs_);
  }
}

Weights pack_pairs(const Preparation& with, const View& view, const WeightLayout& layout,
                   const Tensor& scale) {
  const PairPacker packer(with.machine.routines, layout);
  const auto pack = [packer, scale](const std::byte* from, std::byte* to) {
    std::vector<float> scratch(packer.scratch_floats());
    packer.pack(reinterpret_cast<const float*>(from), scale.defined() ? scale.data<float>() : nullptr,
                reinterpret_cast<float*>(to), scratch.data());
  };
  const std::string recipe = text("pairs ", layout.depth, ' ', layout.depth_stride);
  return {with, view, recipe, scale, packer.packed_floats() * sizeof(float), pack};
}

int64_t bf16_cost_depth(const Routines& routines, int64_t depth) {
  return divide_up(depth, routines.has_bf16_tiles ? 4 : 2);
}

size_t bf16_row_bytes(const Routines& routines, int64_t rows, int64_t depth) {
  return round_up(rows, kAmxSide) * staged_row_stride(pair_count(routines, depth)) * sizeof(float);
}

void round_rows(const Routines& routines, const Gemm& gemm, float* rounded) {
  const DepthRun pairs = pairs_of(routines, gemm);
  const int64_t rows = gemm.results.rows;
  const int64_t line_length = std::min(gemm.results.line_length, rows);
  for (int64_t row = 0, line = 0; row < rows; ++line) {
    const float* from = gemm.in.first + line * gemm.in.line_stride;
    for (const int64_t end = std::min(row + line_length, rows); row < end; ++row, from += gemm.in.stride) {
      auto* first = reinterpret_cast<uint16_t*>(rounded + row * staged_row_stride(pairs.depth));
      uint16_t* to = std::fill_n(first, gemm.depth_runs.front().weight_row - 2 * pairs.weight_row, 0);
      for (const DepthRun& run : gemm.depth_runs)
        routines.round_to_bf16(from + run.offset, run.depth, std::exchange(to, to + run.depth));
      std::fill(to, first + 2 * pairs.depth, 0);
    }
  }
}

void multiply_rounded(const Routines& routines, const Gemm& gemm, const float* rounded, const float* packed,
                      int64_t column) {
  const DepthRun pairs = pairs_of(routines, gemm);
  const int64_t stride = staged_row_stride(pairs.depth);
  Gemm of_pairs = gemm;
  of_pairs.in = {rounded, stride, std::min(gemm.results.line_length, gemm.results.rows) * stride};
  of_pairs.depth_runs = {&pairs, 1};
  of_pairs.depth = pair_count(routines, gemm.depth);
  of_pairs.weights = packed + column * of_pairs.depth;
  routines.multiply_pairs(of_pairs);
}

}  // namespace tickgraph::cpu
