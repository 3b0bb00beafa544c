#pragma once

#include <tickgraph/backends/cpu/kernels/pairwise.h>
#include <tickgraph/program/plan.h>

namespace tickgraph::cpu {

/// The axes that make up a tile's rows, or its columns. A tile takes the last ones whole, a chunk of the one
/// before those, and a single position of each earlier one.
class AxisGroup {
 public:
  struct Axis {
    size_t index = 0;
    int64_t extent = 1;
    /// How many of its positions one tile takes, and so how many tiles lie along it.
    int64_t chunk = 1;
    int64_t tiles = 1;
  };

  AxisGroup() = default;
  /// A tile gets at most `limit` points, from the last `max_axes` axes at most.
  AxisGroup(std::vector<Axis> axes, int64_t limit, size_t max_axes = SIZE_MAX);

  std::span<const Axis> axes() const { return axes_; }
  /// In a full tile.
  int64_t points() const { return points_; }
  int64_t tiles() const { return tiles_; }
  /// Whether some tiles have fewer points.
  bool ragged() const;

  /// The stride from each point of a tile to the next, if there is just one. `strides` is by kernel axis.
  std::optional<int64_t> stride(const int64_t* strides) const;
  /// The offset of each point of a full tile.
  std::vector<int64_t> offsets(const int64_t* strides) const;

 private:
  std::vector<Axis> axes_;
  int64_t points_ = 1;
  int64_t tiles_ = 1;
};

/// How a kernel's points are cut into tiles.
struct Tiling {
  AxisGroup rows;
  AxisGroup columns;
  /// The direction that holds the kernel's inner axes, or kUniform if neither does.
  Spread reduced = kUniform;
  /// If there is one, the tiles cover only the outer axes, and each of their points sums `depth` terms.
  std::optional<Pairwise> pairwise;
  int64_t depth = 1;

  const AxisGroup& group(Spread direction) const { return direction == kByRow ? rows : columns; }
  /// Whether a reduction spans several tiles.
  bool sweeps() const { return reduced != kUniform && group(reduced).tiles() > 1; }
  bool single() const { return rows.tiles() == 1 && columns.tiles() == 1; }
  std::array<int64_t, 4> counts() const {
    return {1, columns.points(), rows.points(), rows.points() * columns.points()};
  }
};

/// Lays the columns along the axes on which memory is adjacent, so that vectors can run along them.
Tiling choose_tiling(const Kernel& kernel, const Sizes& sizes);

}  // namespace tickgraph::cpu
