// Winograd's minimal filtering: 4 x 4 outputs of a 3 x 3 convolution from 36 products in place of 144.

#include <atomic>

#include <tickgraph/backends/cpu/contractions/weights.h>
#include <tickgraph/backends/cpu/thread_pool.h>
#include <tickgraph/base/checked.h>

namespace tickgraph::cpu {
namespace {

constexpr int64_t kIn = WinogradTile::kInputs;
constexpr int64_t kOut = WinogradTile::kOutputs;
constexpr int64_t kTerms = kIn * kIn;
constexpr int64_t kTaps = 3;
/// Below these, the transforms or the fourfold weights cost more than is saved.
constexpr int64_t kFewestChannels = 32;
constexpr int64_t kFewestTiles = 9;
constexpr int64_t kTilesPerJob = 30;

bool pays(int64_t images, int64_t height, int64_t width) {
  const int64_t tiles = images * divide_up(height, kOut) * divide_up(width, kOut);
  return tiles >= kFewestTiles && 2 * images * height * width > tiles * kOut * kOut;
}

class WinogradTask final : public Task {
 public:
  WinogradTask(const Machine& machine, const Plan& plan, const ConvStep& step, const Weights& weights,
               std::unique_ptr<Task> direct)
      : machine_(machine),
        weights_(weights),
        direct_(std::move(direct)),
        x_(plan, step.x),
        out_(plan, step.out),
        epilogue_(plan, step.epilogue),
        pad_top_(plan.sizes(step.axes[0].pad_before)),
        pad_left_(plan.sizes(step.axes[1].pad_before)),
        tiles_down_(divide_up(out_.height, kOut)),
        tiles_across_(divide_up(out_.width, kOut)),
        tiles_(plan.sizes(step.x.shape[0]) * tiles_down_ * tiles_across_),
        tile_parts_(divide_up(tiles_, kTilesPerJob)) {
    const int64_t width = machine.routines.panel_width;
    threads_ = machine.threads_for_matmul(kTerms, tiles_, x_.channels, out_.channels);
    column_parts_ = std::clamp<int64_t>(threads_ / tile_parts_, 1, divide_up(out_.channels, width));
    if (column_parts_ == 1) tile_parts_ = std::min(tiles_, round_up<int64_t>(tile_parts_, threads_));
    // The extra vector keeps the terms off each other's cache sets.
    const int64_t most_tiles = divide_up(tiles_, tile_parts_);
    input_stride_ = most_tiles * x_.channels + machine.routines.lanes;
    sum_stride_ = most_tiles * width + machine.routines.lanes;
    thread_bytes_ = round_up(kTerms * (input_stride_ + sum_stride_) * sizeof(float), kBufferAlignment);
  }

  /// The transforms would spread a NaN or an infinity to its neighbours, so one sends the work to `direct_`.
  void run(Context& context) const override {
    std::atomic<bool> finite = true;
    machine_.pool.for_each(tile_parts_ * column_parts_, threads_ > 1, [&](int64_t job, int thread) {
      const Range columns =
          Range::part(job % column_parts_, column_parts_, out_.channels, machine_.routines.panel_width);
      auto* terms = reinterpret_cast<float*>(context.scratch() + thread * thread_bytes_);
      if (!convolve(context, Range::part(job / column_parts_, tile_parts_, tiles_), columns, terms))
        finite = false;
    });
    if (!finite) direct_->run(context);
  }
  std::string name() const override { return "Winograd convolution"; }
  size_t scratch_bytes() const override {
    return std::max(direct_->scratch_bytes(), thread_bytes_ * (threads_ > 1 ? machine_.threads : 1));
  }

 private:
  struct Images {
    Images(const Plan& plan, const View& view)
        : first(address_of(plan, view)),
          height(plan.sizes(view.shape[1])),
          width(plan.sizes(view.shape[2])),
          channels(plan.sizes(view.shape[3])) {}
    int64_t offset(int64_t image, int64_t y, int64_t x) const {
      return ((image * height + y) * width + x) * channels;
    }

    Address first;
    int64_t height;
    int64_t width;
    int64_t channels;
  };

  /// The image, line and pixel of a tile's first output.
  std::array<int64_t, 3> corner(int64_t tile) const {
    return {tile / tiles_across_ / tiles_down_, tile / tiles_across_ % tiles_down_ * kOut,
            tile % tiles_across_ * kOut};
  }

  bool convolve(const Context& context, Range tiles, Range columns, float* inputs) const {
    const Routines& routines = machine_.routines;
    const int64_t depth = x_.channels;
    for (int64_t tile = tiles.first; tile < tiles.end; ++tile) {
      const auto [image, y, x] = corner(tile);
      const Range lines{std::max<int64_t>(0, pad_top_ - y), x_.height + pad_top_ - y};
      const Range pixels{std::max<int64_t>(0, pad_left_ - x), x_.width + pad_left_ - x};
      const int64_t first = x_.offset(image, y - pad_top_ + lines.first, x - pad_left_ + pixels.first);
      routines.spread_tile({lines, pixels, inputs + (tile - tiles.first) * depth, input_stride_},
                           {context.at<float>(x_.first) + first, depth, x_.width * depth}, depth);
    }
    float* sums = inputs + kTerms * input_stride_;
    const DepthRun depth_run{.depth = depth};
    bool finite = true;
    for (int64_t column = columns.first; column < columns.end; column += routines.panel_width) {
      const int64_t width = std::min(routines.panel_width, columns.end - column);
      for (int64_t term = 0; term < kTerms; ++term) {
        routines.multiply(
            {.in = {inputs + term * input_stride_, depth},
             .depth_runs = {&depth_run, 1},
             .weights = weights_.get<float>(context, {}) + (column * kTerms + term * width) * depth,
             .depth = depth,
             .streams = true,
             .results = {.rows = tiles.size(), .columns = width, .out = {sums + term * sum_stride_, width}}});
      }
      for (int64_t tile = tiles.first; tile < tiles.end; ++tile) {
        const auto [image, y, x] = corner(tile);
        const int64_t first = out_.offset(image, y, x);
        Results results = epilogue_.results(context, first);
        results.out = {context.at<float>(out_.first) + first, out_.channels, out_.width * out_.channels};
        finite &= routines.gather_tile({{0, std::min(kOut, out_.height - y)},
                                        {0, out_.width - x},
                                        sums + (tile - tiles.first) * width,
                                        sum_stride_},
                                       results.of_columns(column, width));
      }
    }
    return finite;
  }

  const Machine& machine_;
  const Weights& weights_;
  std::unique_ptr<Task> direct_;
  Images x_;
  Images out_;
  BoundEpilogue epilogue_;
  int64_t pad_top_;
  int64_t pad_left_;
  int64_t tiles_down_;
  int64_t tiles_across_;
  int64_t tiles_;
  int64_t tile_parts_;
  int64_t column_parts_ = 1;
  int threads_ = 1;
  int64_t input_stride_ = 0;
  int64_t sum_stride_ = 0;
  size_t thread_bytes_ = 0;
};

/// A filter's polynomial at each of the points, over the product of that point's distances to the others.
std::array<double, kIn> spread_filter(double first, double second, double third) {
  constexpr double kA = WinogradTile::kNearPoint;
  constexpr double kB = WinogradTile::kFarPoint;
  const auto at = [&](double point, double other) {
    return (first + point * (second + point * third)) *
           (0.5 / (point * point * (point * point - other * other)));
  };
  return {first * (1 / (kA * kA * kB * kB)), at(kA, kB), at(-kA, kB), at(kB, kA), at(-kB, kA), third};
}

/// For each panel of outputs, a matrix for each term.
Weights pack_filters(const Preparation& with, const ConvStep& step) {
  const int64_t outputs = step.weights.shape[0].hint();
  const int64_t inputs = step.weights.shape[1].hint();
  const auto pack = [outputs, inputs, strides = hints(step.weights.strides), scale = step.epilogue.scale,
                     panel_width = with.machine.routines.panel_width](const std::byte* from, std::byte* to) {
    std::vector<float> row(kTerms * panel_width);
    for (int64_t column = 0; column < outputs; column += panel_width) {
      const int64_t width = std::min(panel_width, outputs - column);
      float* panel = reinterpret_cast<float*>(to) + column * kTerms * inputs;
      for (int64_t input = 0; input < inputs; ++input) {
        for (int64_t i = 0; i < width; ++i) {
          const float* filter =
              reinterpret_cast<const float*>(from) + (column + i) * strides[0] + input * strides[1];
          const double factor = scale.defined() ? scale.data<float>()[column + i] : 1;
          std::array<std::array<double, kIn>, kTaps> half{};
          for (int64_t y = 0; y < kTaps; ++y, filter += strides[2])
            half[y] = spread_filter(filter[0] * factor, filter[strides[3]] * factor,
                                    filter[2 * strides[3]] * factor);
          for (int64_t x = 0; x < kIn; ++x) {
            const std::array<double, kIn> terms = spread_filter(half[0][x], half[1][x], half[2][x]);
            for (int64_t y = 0; y < kIn; ++y) row[(y * kIn + x) * width + i] = static_cast<float>(terms[y]);
          }
        }
        for (int64_t term = 0; term < kTerms; ++term)
          std::copy_n(&row[term * width], width, panel + (term * inputs + input) * width);
      }
    }
  };
  return {with, step.weights, "Winograd", step.epilogue.scale, kTerms * inputs * outputs * sizeof(float),
          pack};
}

}  // namespace

bool suits_winograd(const Routines& routines, const Program& program, const ConvStep& step) {
  const auto is_plain = [](const op::WindowAxis& axis) {
    return axis.kernel == kTaps && axis.stride == 1 && axis.dilation == 1;
  };
  const auto is_wide = [&](const Dim& channels) {
    return channels.hint() >= kFewestChannels && channels.hint() % routines.lanes == 0;
  };
  return step.axes.size() == 2 && step.groups == 1 && !step.transposed &&
         std::ranges::all_of(step.axes, is_plain) && is_fixed(program, step.weights) &&
         is_wide(step.weights.shape[0]) && is_wide(step.weights.shape[1]) &&
         pays(step.out.shape[0].hint(), step.out.shape[1].hint(), step.out.shape[2].hint());
}

TaskMaker prefer_winograd(const Preparation& with, const ConvStep& step, TaskMaker direct) {
  if (!suits_winograd(with.machine.routines, with.program, step)) return direct;
  return [&machine = with.machine, &step, direct = std::move(direct),
          weights = pack_filters(with, step)](const Plan& plan) -> std::unique_ptr<Task> {
    const std::vector<int64_t> shape = plan.sizes(step.out.shape);
    if (!pays(shape[0], shape[1], shape[2])) return direct(plan);
    return std::make_unique<WinogradTask>(machine, plan, step, weights, direct(plan));
  };
}

}  // namespace tickgraph::cpu
