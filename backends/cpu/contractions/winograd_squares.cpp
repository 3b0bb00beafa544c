// 4 x 4 outputs of a 3 x 3 convolution from 36 products in place of 144.

#include <tickgraph/backends/cpu/contractions/winograd_task.h>
#include <tickgraph/backends/cpu/routines.h>
#include <tickgraph/base/checked.h>

namespace tickgraph::cpu {
namespace {

constexpr int64_t kIn = WinogradTile::kInputs;
constexpr int64_t kOut = WinogradTile::kOutputs;
constexpr int64_t kTaps = 3;

bool squares_pay(int64_t images, int64_t height, int64_t width) {
  constexpr int64_t kFewestTiles = 9;
  const int64_t tiles = images * divide_up(height, kOut) * divide_up(width, kOut);
  return tiles >= kFewestTiles && 2 * images * height * width > tiles * kOut * kOut;
}

struct Images {
  Images(const Plan& plan, const View& view)
      : first(address_of(plan, view)),
        count(plan.sizes(view.shape[0])),
        height(plan.sizes(view.shape[1])),
        width(plan.sizes(view.shape[2])),
        channels(plan.sizes(view.shape[3])) {}
  int64_t offset(int64_t image, int64_t y, int64_t x) const {
    return ((image * height + y) * width + x) * channels;
  }

  Address first;
  int64_t count;
  int64_t height;
  int64_t width;
  int64_t channels;
};

class WinogradSquareTask final : public WinogradTask {
 public:
  WinogradSquareTask(const Machine& machine, const Plan& plan, const ConvStep& step, const Images& out,
                     const WinogradSizes& sizes, const Weights& weights, std::unique_ptr<Task> direct)
      : WinogradTask(machine, sizes, out.count * divide_up(out.height, kOut) * divide_up(out.width, kOut),
                     weights, std::move(direct)),
        x_(plan, step.x),
        out_(out),
        epilogue_(plan, step.epilogue),
        pad_top_(plan.sizes(step.axes[0].pad_before)),
        pad_left_(plan.sizes(step.axes[1].pad_before)) {}

 private:
  /// Calls `visit(image, y, x, terms)` with each tile's first output.
  template <class Visit>
  void for_each_tile(Range tiles, Rows<float> terms, const Visit& visit) const {
    const int64_t down = divide_up(out_.height, kOut);
    const int64_t across = divide_up(out_.width, kOut);
    int64_t line = tiles.first / across;
    for (int64_t left = tiles.size(), x = tiles.first % across * kOut; left > 0; ++line, x = 0) {
      const int64_t image = line / down;
      const int64_t y = line % down * kOut;
      for (; left > 0 && x < out_.width; --left, x += kOut, terms.first += terms.stride)
        visit(image, y, x, terms.first);
    }
  }

  void spread(const Context& context, Range tiles, Rows<float> terms) const override {
    for_each_tile(tiles, terms, [&](int64_t image, int64_t y, int64_t x, float* own) {
      const Range lines{std::max<int64_t>(0, pad_top_ - y), x_.height + pad_top_ - y};
      const Range pixels{std::max<int64_t>(0, pad_left_ - x), x_.width + pad_left_ - x};
      const int64_t first = x_.offset(image, y - pad_top_ + lines.first, x - pad_left_ + pixels.first);
      machine_.routines.spread_tile(
          {lines, pixels, own, terms.line_stride},
          {context.at<float>(x_.first) + first, x_.channels, x_.width * x_.channels}, x_.channels);
    });
  }

  bool gather(const Context& context, Range tiles, Range columns, Rows<float> terms) const override {
    bool finite = true;
    for_each_tile(tiles, terms, [&](int64_t image, int64_t y, int64_t x, float* own) {
      const int64_t first = out_.offset(image, y, x);
      Results results = epilogue_.results(context, first);
      results.out = {context.at<float>(out_.first) + first, out_.channels, out_.width * out_.channels};
      finite &= machine_.routines.gather_tile(
          {{0, std::min(kOut, out_.height - y)}, {0, out_.width - x}, own, terms.line_stride},
          results.of_columns(columns.first, columns.size()));
    });
    return finite;
  }

  Images x_;
  Images out_;
  BoundEpilogue epilogue_;
  int64_t pad_top_;
  int64_t pad_left_;
};

/// A filter's polynomial at each of the points, over the product of that point's distances to the others.
std::array<double, kIn> spread_taps(double first, double second, double third) {
  constexpr double kA = WinogradTile::kNearPoint;
  constexpr double kB = WinogradTile::kFarPoint;
  const auto at = [&](double point, double other) {
    return (first + point * (second + point * third)) *
           (0.5 / (point * point * (point * point - other * other)));
  };
  return {first * (1 / (kA * kA * kB * kB)), at(kA, kB), at(-kA, kB), at(kB, kA), at(-kB, kA), third};
}

FilterSpreader square_spreader(const ConvStep& step) {
  return [strides = hints(step.weights.strides)](const float* filter, int64_t row, int64_t column,
                                                 double* terms) {
    filter += column * strides[0] + row * strides[1];
    std::array<std::array<double, kIn>, kTaps> half{};
    for (int64_t y = 0; y < kTaps; ++y, filter += strides[2])
      half[y] = spread_taps(filter[0], filter[strides[3]], filter[2 * strides[3]]);
    for (int64_t x = 0; x < kIn; ++x) {
      const std::array<double, kIn> whole = spread_taps(half[0][x], half[1][x], half[2][x]);
      for (int64_t y = 0; y < kIn; ++y) terms[y * kIn + x] = whole[y];
    }
  };
}

}  // namespace

bool suits_winograd(const Routines& routines, const Program& program, const ConvStep& step) {
  const auto is_plain = [](const op::WindowAxis& axis) {
    return axis.kernel == kTaps && axis.stride == 1 && axis.dilation == 1;
  };
  return step.axes.size() == 2 && std::ranges::all_of(step.axes, is_plain) &&
         has_channels_for_winograd(routines, program, step) &&
         squares_pay(step.out.shape[0].hint(), step.out.shape[1].hint(), step.out.shape[2].hint());
}

TaskMaker prefer_winograd_squares(const Preparation& with, const ConvStep& step, TaskMaker direct) {
  if (!suits_winograd(with.machine.routines, with.program, step)) return direct;
  const WinogradSizes sizes{kIn * kIn, step.weights.shape[1].hint(), step.weights.shape[0].hint(),
                            with.machine.routines.panel_width};
  return [&machine = with.machine, &step, sizes, direct = std::move(direct),
          weights = pack_winograd(with, step, sizes, square_spreader(step))](
             const Plan& plan) -> std::unique_ptr<Task> {
    const Images out(plan, step.out);
    if (!squares_pay(out.count, out.height, out.width)) return direct(plan);
    return std::make_unique<WinogradSquareTask>(machine, plan, step, out, sizes, weights, direct(plan));
  };
}

}  // namespace tickgraph::cpu
