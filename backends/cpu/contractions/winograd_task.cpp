#include <tickgraph/backends/cpu/contractions/winograd_task.h>
#include <tickgraph/backends/cpu/routines.h>
#include <tickgraph/backends/cpu/thread_pool.h>
#include <tickgraph/base/checked.h>

namespace tickgraph::cpu {
namespace {

constexpr int64_t kTilesPerJob = 36;
constexpr int64_t kMostCachedWeights = 64 << 10;

}  // namespace

bool has_channels_for_winograd(const Routines& routines, const Program& program, const ConvStep& step) {
  constexpr int64_t kFewestChannels = 16;
  constexpr int64_t kFewestFilters = 1024;
  if (step.groups != 1 || step.transposed || !is_fixed(program, step.weights)) return false;
  const int64_t outputs = step.weights.shape[0].hint();
  const int64_t inputs = step.weights.shape[1].hint();
  return std::min(inputs, outputs) >= kFewestChannels && inputs * outputs >= kFewestFilters &&
         inputs % routines.lanes == 0;
}

Weights pack_winograd(const Preparation& with, const ConvStep& step, const WinogradSizes& sizes,
                      FilterSpreader spread_filter) {
  const Routines& routines = with.machine.routines;
  const int64_t padded = round_up(sizes.columns, routines.lanes);
  const auto pack = [&routines, sizes, padded, scale = step.epilogue.scale,
                     spread_filter = std::move(spread_filter)](const std::byte* from, std::byte* to) {
    std::vector<double> terms(sizes.terms);
    std::vector<float> rows(sizes.terms * routines.panel_width);
    for (int64_t column = 0; column < padded; column += routines.panel_width) {
      const int64_t width = std::min(routines.panel_width, padded - column);
      const int64_t band = column / sizes.band_width * sizes.band_width;
      const int64_t term_stride = std::min(sizes.band_width, padded - band) * sizes.depth;
      float* panel = reinterpret_cast<float*>(to) + (band * sizes.terms + column - band) * sizes.depth;
      std::ranges::fill(rows, 0.0F);
      for (int64_t row = 0; row < sizes.depth; ++row) {
        for (int64_t i = 0; i < std::min(width, sizes.columns - column); ++i) {
          spread_filter(reinterpret_cast<const float*>(from), row, column + i, terms.data());
          const double factor = scale.defined() ? scale.data<float>()[column + i] : 1;
          for (int64_t term = 0; term < sizes.terms; ++term)
            rows[term * width + i] = static_cast<float>(terms[term] * factor);
        }
        routines.drop_denormals(std::span(rows).first(sizes.terms * width));
        for (int64_t term = 0; term < sizes.terms; ++term)
          std::copy_n(&rows[term * width], width, panel + term * term_stride + row * width);
      }
    }
  };
  const size_t bytes = sizes.terms * sizes.depth * padded * sizeof(float);
  return {with, step.weights, "Winograd", step.epilogue.scale, bytes, pack};
}

WinogradTask::WinogradTask(const Machine& machine, const WinogradSizes& sizes, int64_t tiles,
                           const Weights& weights, std::unique_ptr<Task> direct)
    : machine_(machine),
      sizes_(sizes),
      tiles_(tiles),
      weights_(weights),
      direct_(std::move(direct)),
      bands_(divide_up(sizes.columns, sizes.band_width)),
      threads_(machine.threads_for_matmul(sizes.terms, tiles, sizes.depth, sizes.columns)),
      tile_parts_(divide_up(tiles, kTilesPerJob)),
      column_parts_(std::clamp<int64_t>(threads_ / tile_parts_, 1, bands_)) {
  tile_parts_ = std::min(tiles, round_up<int64_t>(tile_parts_, threads_ / column_parts_));
  // Compares the floats that a thread must fetch for a term. One that changes hands is written and read.
  constexpr int64_t kFetchesPerHandOver = 3;
  const int64_t weight_count = sizes.depth * sizes.columns;
  in_stages_ = (weight_count + kFetchesPerHandOver * tiles * (sizes.depth + sizes.columns)) / threads_ <
               weight_count / column_parts_;
  // The extra vector keeps the terms off each other's cache sets.
  const int64_t most_tiles = in_stages_ ? tiles : divide_up(tiles, tile_parts_);
  input_stride_ = most_tiles * sizes.depth + machine.routines.lanes;
  sum_stride_ = most_tiles * sizes.band_width + machine.routines.lanes;
  const int64_t floats = sizes.terms * (input_stride_ + (in_stages_ ? bands_ : 1) * sum_stride_);
  terms_bytes_ = round_up(floats * sizeof(float), kBufferAlignment);
}

void WinogradTask::run(Context& context) const {
  std::atomic<bool> finite = true;
  in_stages_ ? run_stages(context, finite) : run_jobs(context, finite);
  if (!finite) direct_->run(context);
}

size_t WinogradTask::scratch_bytes() const {
  return std::max(direct_->scratch_bytes(),
                  terms_bytes_ * (threads_ > 1 && !in_stages_ ? machine_.threads : 1));
}

/// Each job takes some tiles all the way, so their terms stay in its cache, but it reads many weights.
void WinogradTask::run_jobs(const Context& context, std::atomic<bool>& finite) const {
  machine_.pool.for_each(tile_parts_ * column_parts_, threads_ > 1, [&](int64_t job, int thread) {
    const Range tiles = Range::part(job / column_parts_, tile_parts_, tiles_);
    const Range bands = Range::part(job % column_parts_, column_parts_, bands_);
    auto* inputs = reinterpret_cast<float*>(context.scratch() + thread * terms_bytes_);
    float* sums = inputs + sizes_.terms * input_stride_;
    spread(context, tiles, {inputs, sizes_.depth, input_stride_});
    // Weights that stay in the cache leave the matmuls free to ask for as many other floats.
    const bool is_cached = sizes_.terms * sizes_.depth * sizes_.columns <= kMostCachedWeights;
    Upcoming left = is_cached ? upcoming(context, tiles) : Upcoming();
    const auto take_upcoming = [&](size_t count) -> const float* {
      for (std::span<const float>& floats : left)
        if (!floats.empty())
          return std::exchange(floats, floats.subspan(std::min(count, floats.size()))).data();
      return nullptr;
    };
    for (int64_t band = bands.first; band < bands.end; ++band) {
      for (int64_t term = 0; term < sizes_.terms; ++term)
        multiply(context, tiles.size(), band, term, inputs, sums,
                 take_upcoming(sizes_.depth * columns_of(band).size()));
      if (!gather(context, tiles, columns_of(band), {sums, sizes_.band_width, sum_stride_})) finite = false;
    }
  });
}

/// For few tiles and many threads. They divide the terms, so each weight is read by one thread only.
void WinogradTask::run_stages(const Context& context, std::atomic<bool>& finite) const {
  auto* inputs = reinterpret_cast<float*>(context.scratch());
  const auto sums = [&](int64_t band) {
    return inputs + sizes_.terms * (input_stride_ + band * sum_stride_);
  };
  const int64_t parts = std::min<int64_t>(tiles_, threads_);
  machine_.pool.for_each(parts, true, [&](int64_t part, int /*thread*/) {
    const Range tiles = Range::part(part, parts, tiles_);
    spread(context, tiles, {inputs + tiles.first * sizes_.depth, sizes_.depth, input_stride_});
  });
  machine_.pool.for_each(bands_ * sizes_.terms, true, [&](int64_t job, int /*thread*/) {
    const int64_t band = job / sizes_.terms;
    multiply(context, tiles_, band, job % sizes_.terms, inputs, sums(band));
  });
  machine_.pool.for_each(parts, true, [&](int64_t part, int /*thread*/) {
    const Range tiles = Range::part(part, parts, tiles_);
    for (int64_t band = 0; band < bands_; ++band) {
      const Rows<float> terms{sums(band) + tiles.first * sizes_.band_width, sizes_.band_width, sum_stride_};
      if (!gather(context, tiles, columns_of(band), terms)) finite = false;
    }
  });
}

Range WinogradTask::columns_of(int64_t band) const {
  return {band * sizes_.band_width, std::min((band + 1) * sizes_.band_width, sizes_.columns)};
}

void WinogradTask::multiply(const Context& context, int64_t tiles, int64_t band, int64_t term,
                            const float* inputs, float* sums, const float* upcoming) const {
  const Range columns = columns_of(band);
  const int64_t width = round_up(columns.size(), machine_.routines.lanes);
  const DepthRun depth_run{.depth = sizes_.depth};
  machine_.routines.multiply(
      {.in = {inputs + term * input_stride_, sizes_.depth},
       .depth_runs = {&depth_run, 1},
       .weights =
           weights_.get<float>(context, {}) + (columns.first * sizes_.terms + term * width) * sizes_.depth,
       .depth = sizes_.depth,
       .streams = true,
       .upcoming = {reinterpret_cast<const uint8_t*>(upcoming),
                    machine_.routines.panel_width * int64_t{sizeof(float)}},
       .results = {.rows = tiles, .columns = width, .out = {sums + term * sum_stride_, sizes_.band_width}}});
}

}  // namespace tickgraph::cpu
