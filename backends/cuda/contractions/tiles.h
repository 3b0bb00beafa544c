#pragma once

#include <tickgraph/backends/cuda/contractions/contraction.h>

/// The host's side of device/tile.cuh.
namespace tickgraph::cuda {

inline constexpr int kOldestTiledArchitecture = 80;
/// The kernels count in 32 bits, and look a little past the end.
inline constexpr int64_t kMostTiledElements = 1 << 30;

/// device/tile.cuh, for elements of that type. Float32 that is not exact is rounded to TF32.
std::string tile_parts_source(DataType type, bool is_exact);

/// The arguments of `tg_tile`.
struct TileShape {
  int rows = 0;
  int columns = 0;
  int row_warps = 1;
  int column_warps = 1;
  int depth_warps = 1;
  /// Of each row, in one stage.
  int bytes = 0;
  int stages = 0;

  int threads() const { return 32 * row_warps * column_warps * depth_warps; }
  size_t pipeline_bytes() const;
  std::string source() const;
};

/// A Contraction as a `tg_matmul`.
class TiledProblem {
 public:
  /// Nothing if the device or the kernels cannot do it.
  static std::optional<TiledProblem> of(const Contraction& contraction, const DeviceTraits& device);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  int64_t depth() const { return depth_; }
  int64_t batch() const { return outer_batch_ * inner_batch_; }
  DataType type() const { return type_; }
  bool has_bias() const { return bias_.operand.buffer != kNone; }
  bool has_addend() const { return addend_.operand.buffer != kNone; }
  /// Whether aligned vectors make up a and b along the summed axis, or b and the result along the columns.
  bool has_vectors_along_depth() const;
  bool has_vectors_along_columns() const;
  bool convolves() const { return !window_.empty(); }
  /// Whether it runs on the ordinary arithmetic units, and not on the matrix units.
  bool is_exact() const { return type_ == DataType::Float32 && precision_ == Precision::Fp32; }

  /// tile.cuh, with all that must stand before it.
  std::string parts_source() const { return tile_parts_source(type_, is_exact()); }
  std::string form_of_a() const { return form_of(a_); }
  std::string form_of_b() const { return form_of(b_); }
  void append_arguments(const Launch& launch, std::vector<uint64_t>& words) const;

 private:
  struct TiledMatrices {
    BoundView operand;
    int64_t row = 0;
    int64_t step = 0;
    int64_t outer = 0;
    int64_t inner = 0;
  };

  TiledProblem() = default;
  static TiledMatrices matrices_of(const BoundView& operand, bool transposed);
  void describe_matmul(const Contraction& matmul);
  void describe_convolution(const Contraction& convolution);
  bool is_aligned(const TiledMatrices& matrices, size_t bytes) const;
  std::string form_of(const TiledMatrices& matrices) const;

  DataType type_ = DataType::Undefined;
  Precision precision_ = Precision::Fp32;
  TiledMatrices a_;
  TiledMatrices b_;
  TiledMatrices out_;
  TiledMatrices addend_;
  TiledMatrices bias_;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  int64_t depth_ = 0;
  int64_t outer_batch_ = 1;
  int64_t inner_batch_ = 1;
  double low_ = 0;
  double high_ = 0;
  bool b_is_constant_ = false;
  /// The channels, and the fields of each `tg_window_axis`.
  std::vector<int64_t> window_;
};

}  // namespace tickgraph::cuda
