#pragma once

#include <tickgraph/backends/cpu/contractions/half_gemm.h>
#include <tickgraph/backends/cpu/task.h>
#include <tickgraph/program/view.h>

namespace tickgraph::cpu {

/// Weights in the order in which a routine reads them. Fixed ones are packed once for all the programs of a
/// model; any others are packed by each run, at the start of its scratch memory.
class Weights {
 public:
  /// `from` is the view's first element.
  using Pack = std::function<void(const std::byte* from, std::byte* to)>;

  /// What `pack` writes may depend only on `recipe`, `scale`, the routines, and the view's layout and
  /// content.
  Weights(const Preparation& with, const View& view, std::string_view recipe, const Tensor& scale,
          size_t bytes, Pack pack);

  /// Null unless the weights are 16-bit floats.
  const HalfRoutines* halves() const { return halves_; }
  size_t bytes() const { return bytes_; }
  bool is_cold() const { return is_cold_; }
  /// How long one core waits for them all, or 0 if they are in its cache.
  double fetch_cycles() const {
    constexpr double kBytesPerCycle = 5;
    return is_cold_ ? static_cast<double>(bytes_) / kBytesPerCycle : 0;
  }
  size_t scratch_bytes() const { return packed_ ? 0 : bytes_; }

  template <class T>
  const T* get(const Context& context, const Address& source) const {
    if (packed_) return reinterpret_cast<const T*>(packed_->data());
    pack_(context.at<std::byte>(source), context.scratch());
    return reinterpret_cast<const T*>(context.scratch());
  }

 private:
  const HalfRoutines* halves_;
  size_t bytes_;
  bool is_cold_;
  Pack pack_;
  std::shared_ptr<const Buffer> packed_;
};

/// Where a weight tensor keeps its matrices: one for each group, with `depth` rows for each tap.
struct WeightLayout {
  int64_t groups = 1;
  int64_t group_stride = 0;
  std::vector<int64_t> tap_offsets{0};
  int64_t depth = 1;
  int64_t depth_stride = 0;
  int64_t columns = 1;
  int64_t column_stride = 0;

  int64_t rows() const { return std::ssize(tap_offsets) * depth; }
  bool is_depthwise() const { return depth == 1 && columns == 1; }
};

/// The matmul's `b` is one fixed matrix.
WeightLayout layout_of(const MatMulStep& step);
WeightLayout layout_of(const ConvStep& step);

/// Each group's matrix as panels of `width` columns, as Gemm describes. `scale` has one factor for each
/// column of each group, or is undefined. 16-bit floats stay so, and have no scale.
Weights pack_panels(const Preparation& with, const View& view, const WeightLayout& layout, int64_t width,
                    const Tensor& scale);

/// Packs a matrix of floats that changes from run to run. `factors` has one for each column, or is null.
void copy_to_panels(const Routines& routines, const Matrix& from, const float* factors, float* to);

/// Completes `gemm` with the panels that start at element `first` of what `pack_panels` made, and runs it.
/// 16-bit weights may need `scratch` to hold one panel of floats.
void multiply_panels(const Routines& routines, Gemm gemm, const Weights& weights, const std::byte* packed,
                     int64_t first, float* scratch);

}  // namespace tickgraph::cpu
