// clang-format off
#include <tickgraph/backends/cpu/simd/targets.h>
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tickgraph/backends/cpu/simd/cells.cpp"
#include <hwy/foreach_target.h>
#include <tickgraph/backends/cpu/simd/accumulate-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {
namespace {

using op::Cell;

constexpr int kTallTile = HWY_REGISTERS >= 32 ? 4 : 2;

/// Advances one vector of hidden units, from `unit` on, of `kRows` rows.
template <Cell kCell, int kRows>
HWY_INLINE void advance(const Recurrence& layer, int64_t time, int64_t first_row, int64_t unit) {
  constexpr int kGates = kCell == Cell::Lstm ? 4 : kCell == Cell::Gru ? 3 : 1;
  const int64_t lanes = layer.hidden - unit;
  const float* last[kRows];
  HWY_UNROLL(4)
  for (int row = 0; row < kRows; ++row)
    last[row] = layer.h.first + (time & 1) * layer.h.line_stride + (first_row + row) * layer.h.stride;
  Sums<kRows, kGates> sums([&](int gate) TICKGRAPH_INLINE_LAMBDA {
    return kCell == Cell::Gru && gate == 2 ? load(layer.hidden_bias + unit, lanes) : splat(0);
  });
  const float* weights = layer.weights + unit * layer.hidden * kGates;
  Lookahead ahead{reinterpret_cast<const char*>(weights)};
  sums.add(last, 0, 1, layer.hidden, weights, kGates * kLanes, ahead);

  HWY_UNROLL(4)
  for (int tile_row = 0; tile_row < kRows; ++tile_row) {
    const int64_t row = first_row + tile_row;
    const float* inputs =
        layer.gates.first + time * layer.gates.line_stride + row * layer.gates.stride + unit;
    const auto input = [&](int index)
                           TICKGRAPH_INLINE_LAMBDA { return load(inputs + index * layer.hidden, lanes); };
    const auto gate = [&](int index)
                          TICKGRAPH_INLINE_LAMBDA { return hn::Add(sums.at(tile_row, index), input(index)); };
    Vector h;
    if constexpr (kCell == Cell::Lstm) {
      float* cell = layer.c.first + row * layer.c.stride + unit;
      const Vector admitted = hn::Mul(sigmoid(gate(0)), hyperbolic_tangent(gate(3)));
      const Vector c = hn::MulAdd(sigmoid(gate(2)), load(cell), admitted);
      store(c, cell);
      h = hn::Mul(sigmoid(gate(1)), hyperbolic_tangent(c));
    } else if constexpr (kCell == Cell::Gru) {
      const Vector candidate =
          hyperbolic_tangent(hn::MulAdd(sigmoid(gate(1)), sums.at(tile_row, 2), input(2)));
      const Vector update = sigmoid(gate(0));
      h = hn::MulAdd(hn::Sub(splat(1), update), candidate, hn::Mul(update, load(last[tile_row] + unit)));
    } else {
      h = hyperbolic_tangent(gate(0));
    }
    store(h, layer.h.first + (~time & 1) * layer.h.line_stride + row * layer.h.stride + unit);
    store(h, layer.y.first + time * layer.y.line_stride + row * layer.y.stride + unit, lanes);
  }
}

template <Cell kCell>
void recur_as(const Recurrence& layer, Range times, Range rows, Range units) {
  const int64_t blocks = divide_up(units.size(), kLanes);
  for (int64_t time = times.first; time < times.end; ++time) {
    for (int64_t block = 0; block < blocks; ++block) {
      // Going to and fro starts each step on the weights that are still in the cache.
      const int64_t unit = units.first + ((time & 1) == 0 ? block : blocks - 1 - block) * kLanes;
      int64_t row = rows.first;
      for (; row + kTallTile <= rows.end; row += kTallTile) advance<kCell, kTallTile>(layer, time, row, unit);
      for (; row < rows.end; ++row) advance<kCell, 1>(layer, time, row, unit);
    }
  }
}

void recur(const Recurrence& layer, Range times, Range rows, Range units) {
  switch (layer.cell) {
    case Cell::Lstm: return recur_as<Cell::Lstm>(layer, times, rows, units);
    case Cell::Gru: return recur_as<Cell::Gru>(layer, times, rows, units);
    case Cell::Rnn: return recur_as<Cell::Rnn>(layer, times, rows, units);
  }
}

}  // namespace

void add_cells(Routines& routines) { routines.recur = recur; }

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tickgraph::cpu::simd {
TICKGRAPH_SIMD_ENTRY(add_cells)
}  // namespace tickgraph::cpu::simd
#endif
