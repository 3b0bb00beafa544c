#pragma once

#include <atomic>

#include <tickgraph/backends/cpu/contractions/weights.h>

/// Winograd's minimal filtering. The inputs of a tile of outputs are spread to a few terms, each term is one
/// matmul over the channels of many tiles, and the outputs are gathered from the products.
namespace tickgraph::cpu {

/// The matmuls of one convolution.
struct WinogradSizes {
  int64_t terms = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  /// The columns that are multiplied and gathered at one time: whole panels.
  int64_t band_width = 0;
};

/// Below these, the transforms or the larger weights cost more than is saved.
bool has_channels_for_winograd(const Routines& routines, const Program& program, const ConvStep& step);

/// Writes the terms of the filter that joins one row of the matmuls to one output channel.
using FilterSpreader = std::function<void(const float* weights, int64_t row, int64_t column, double* terms)>;
/// For each band of columns, the panels of each term.
Weights pack_winograd(const Preparation& with, const ConvStep& step, const WinogradSizes& sizes,
                      FilterSpreader spread_filter);

/// Divides the work and does the matmuls. A subclass knows the shape of a tile.
class WinogradTask : public Task {
 public:
  /// The transforms would spread a NaN or an infinity to its neighbours, so one sends the work to `direct`.
  WinogradTask(const Machine& machine, const WinogradSizes& sizes, int64_t tiles, const Weights& weights,
               std::unique_ptr<Task> direct);

  void run(Context& context) const override;
  std::string name() const override {
    return in_stages_ ? "Winograd convolution, in stages" : "Winograd convolution";
  }
  size_t scratch_bytes() const override;

 protected:
  /// The first tile's terms start at `terms.first`. Each tile is a row, and each term a line.
  virtual void spread(const Context& context, Range tiles, Rows<float> terms) const = 0;
  /// False if a sum is not finite.
  virtual bool gather(const Context& context, Range tiles, Range columns, Rows<float> terms) const = 0;
  /// What gathering these tiles and spreading the next will touch, as far as it is contiguous.
  using Upcoming = std::array<std::span<const float>, 3>;
  virtual Upcoming upcoming(const Context& /*context*/, Range /*tiles*/) const { return {}; }

  const Machine& machine_;

 private:
  void run_jobs(const Context& context, std::atomic<bool>& finite) const;
  void run_stages(const Context& context, std::atomic<bool>& finite) const;
  Range columns_of(int64_t band) const;
  void multiply(const Context& context, int64_t tiles, int64_t band, int64_t term, const float* inputs,
                float* sums, const float* upcoming = nullptr) const;

  WinogradSizes sizes_;
  int64_t tiles_;
  const Weights& weights_;
  std::unique_ptr<Task> direct_;
  int64_t bands_;
  int threads_;
  int64_t tile_parts_;
  int64_t column_parts_;
  bool in_stages_ = false;
  /// From one term to the next.
  int64_t input_stride_ = 0;
  int64_t sum_stride_ = 0;
  size_t terms_bytes_ = 0;
};

/// These give `direct` back unless their tiles suit the step.
TaskMaker prefer_winograd_squares(const Preparation& with, const ConvStep& step, TaskMaker direct);
TaskMaker prefer_winograd_segments(const Preparation& with, const ConvStep& step, TaskMaker direct);

}  // namespace tickgraph::cpu
