// Convolutions along one axis, with any dilation. Eight products give six outputs of three taps, five of
// four, or four of five. A longer filter is cut into pieces, which the matmuls add up as they do the
// channels.

#include <tickgraph/backends/cpu/contractions/winograd_task.h>
#include <tickgraph/backends/cpu/routines.h>
#include <tickgraph/base/checked.h>

namespace tickgraph::cpu {
namespace {

constexpr int64_t kSegmentTerms = WinogradSegment::kTerms;

/// How a filter is cut.
struct FilterPieces {
  int64_t taps = 0;
  int64_t count = 0;

  int64_t outputs() const { return kSegmentTerms + 1 - taps; }
  /// The way with the fewest products for each output.
  static FilterPieces of(int64_t kernel) {
    FilterPieces best{3, divide_up(kernel, 3)};
    for (const int64_t taps : {4, 5}) {
      const FilterPieces way{taps, divide_up(kernel, taps)};
      if (way.count * best.outputs() < best.count * way.outputs()) best = way;
    }
    return best;
  }
};

/// A tile's outputs lie a dilation apart, so that many tiles interleave to fill a stretch of a line.
int64_t tiles_in_line(const op::WindowAxis& axis, int64_t length) {
  return divide_up(divide_up(length, axis.dilation), FilterPieces::of(axis.kernel).outputs()) * axis.dilation;
}

bool segments_pay(const op::WindowAxis& axis, int64_t lines, int64_t length) {
  constexpr int64_t kFewestTiles = 18;
  if (axis.dilation > length) return false;
  const int64_t tiles = tiles_in_line(axis, length);
  const int64_t products = tiles * kSegmentTerms * FilterPieces::of(axis.kernel).count;
  return lines * tiles >= kFewestTiles && 3 * products < 2 * length * axis.kernel;
}

class WinogradSegmentTask final : public WinogradTask {
 public:
  WinogradSegmentTask(const Machine& machine, const Plan& plan, const ConvStep& step,
                      const WinogradSizes& sizes, const Weights& weights, std::unique_ptr<Task> direct)
      : WinogradTask(
            machine, sizes,
            plan.sizes(step.out.shape[0]) * tiles_in_line(step.axes[0], plan.sizes(step.out.shape[1])),
            weights, std::move(direct)),
        x_(address_of(plan, step.x)),
        out_(address_of(plan, step.out)),
        epilogue_(plan, step.epilogue),
        pieces_(FilterPieces::of(step.axes[0].kernel)),
        dilation_(step.axes[0].dilation),
        pad_(plan.sizes(step.axes[0].pad_before)),
        input_length_(plan.sizes(step.x.shape[1])),
        output_length_(plan.sizes(step.out.shape[1])),
        line_tiles_(tiles_in_line(step.axes[0], output_length_)),
        inputs_(plan.sizes(step.x.shape[2])),
        outputs_(sizes.columns) {}

 private:
  /// Calls `visit(line, position, terms)` with each tile's first output.
  template <class Visit>
  void for_each_tile(Range tiles, Rows<float> terms, const Visit& visit) const {
    int64_t line = tiles.first / line_tiles_;
    int64_t phase = tiles.first % dilation_;
    int64_t stretch = (tiles.first % line_tiles_ - phase) * pieces_.outputs();
    for (int64_t left = tiles.size(); left > 0; --left, terms.first += terms.stride) {
      visit(line, stretch + phase, terms.first);
      if (++phase < dilation_) continue;
      phase = 0;
      stretch += pieces_.outputs() * dilation_;
      if (stretch < output_length_) continue;
      stretch = 0;
      ++line;
    }
  }

  /// How many of the first `most` positions from `first` on lie before `end`.
  int64_t count_before(int64_t end, int64_t first, int64_t most) const {
    if (first >= end) return 0;
    return first + (most - 1) * dilation_ < end ? most : divide_up(end - first, dilation_);
  }

  void spread(const Context& context, Range tiles, Rows<float> terms) const override {
    for_each_tile(tiles, terms, [&](int64_t line, int64_t position, float* own) {
      for (int64_t piece = 0; piece < pieces_.count; ++piece, own += inputs_) {
        const int64_t first = position - pad_ + piece * pieces_.taps * dilation_;
        const Range inside{count_before(0, first, kSegmentTerms),
                           count_before(input_length_, first, kSegmentTerms)};
        const int64_t pixel =
            line * input_length_ + (inside.size() > 0 ? first + inside.first * dilation_ : 0);
        machine_.routines.spread_segment({inside, own, terms.line_stride},
                                         {context.at<float>(x_) + pixel * inputs_, dilation_ * inputs_},
                                         inputs_);
      }
    });
  }

  bool gather(const Context& context, Range tiles, Range columns, Rows<float> terms) const override {
    bool finite = true;
    for_each_tile(tiles, terms, [&](int64_t line, int64_t position, float* own) {
      if (position >= output_length_) return;
      const int64_t first = (line * output_length_ + position) * outputs_;
      Results results = epilogue_.results(context, first);
      results.rows = pieces_.outputs();
      results.out = {context.at<float>(out_) + first, dilation_ * outputs_};
      finite &= machine_.routines.gather_segment(
          {{0, count_before(output_length_, position, results.rows)}, own, terms.line_stride},
          results.of_columns(columns.first, columns.size()));
    });
    return finite;
  }

  Upcoming upcoming(const Context& context, Range tiles) const override {
    const int64_t line = tiles.first / line_tiles_;
    const int64_t count = tiles.size() * pieces_.outputs();
    const auto pixels = [&](const Address& all, int64_t length, int64_t channels, int64_t skipped) {
      const int64_t first = std::min(tiles.first % line_tiles_ * pieces_.outputs() + skipped, length);
      const auto* floats = context.at<const float>(all);
      if (floats == nullptr) return std::span<const float>();
      return std::span(floats + (line * length + first) * channels,
                       std::min(count, length - first) * channels);
    };
    return {pixels(epilogue_.addend, output_length_, outputs_, 0),
            pixels(x_, input_length_, inputs_, count + pad_), pixels(out_, output_length_, outputs_, 0)};
  }

  Address x_;
  Address out_;
  BoundEpilogue epilogue_;
  FilterPieces pieces_;
  int64_t dilation_;
  int64_t pad_;
  int64_t input_length_;
  int64_t output_length_;
  int64_t line_tiles_;
  int64_t inputs_;
  int64_t outputs_;
};

/// A piece's polynomial at each of the points, over the product of that point's distances to the others.
FilterSpreader segment_spreader(const ConvStep& step) {
  constexpr auto kPositive = WinogradSegment::kPoints;
  static constexpr std::array<double, kSegmentTerms - 1> kPoints{
      0, kPositive[0], -kPositive[0], kPositive[1], -kPositive[1], kPositive[2], -kPositive[2]};
  std::array<double, kPoints.size()> factors{};
  for (size_t i = 0; i < kPoints.size(); ++i) {
    factors[i] = 1;
    for (const double other : kPoints) factors[i] /= other != kPoints[i] ? kPoints[i] - other : 1;
  }
  return [factors, strides = hints(step.weights.strides), inputs = step.weights.shape[1].hint(),
          kernel = step.axes[0].kernel, taps = FilterPieces::of(step.axes[0].kernel).taps](
             const float* filter, int64_t row, int64_t column, double* terms) {
    filter += column * strides[0] + row % inputs * strides[1];
    const int64_t first = row / inputs * taps;
    const auto weight = [&](int64_t tap) {
      return first + tap < kernel ? filter[(first + tap) * strides[2]] : 0;
    };
    std::fill_n(terms, kSegmentTerms, weight(taps - 1));
    for (int64_t tap = taps - 1; tap-- > 0;) {
      for (size_t i = 0; i < kPoints.size(); ++i) terms[i] = terms[i] * kPoints[i] + weight(tap);
    }
    for (size_t i = 0; i < kPoints.size(); ++i) terms[i] *= factors[i];
  };
}

}  // namespace

TaskMaker prefer_winograd_segments(const Preparation& with, const ConvStep& step, TaskMaker direct) {
  // Narrower bands would write the output in parts of cache lines that lie far apart.
  constexpr int64_t kBandWidth = 64;
  if (step.axes.size() != 1 || step.axes[0].stride != 1 ||
      with.program.type_of(step.weights) != DataType::Float32 ||
      !has_channels_for_winograd(with.machine.routines, with.program, step) ||
      !segments_pay(step.axes[0], step.out.shape[0].hint(), step.out.shape[1].hint()))
    return direct;
  const int64_t outputs = step.weights.shape[0].hint();
  const WinogradSizes sizes{
      kSegmentTerms, FilterPieces::of(step.axes[0].kernel).count * step.weights.shape[1].hint(), outputs,
      round_up(std::min(kBandWidth, outputs), with.machine.routines.panel_width)};
  return [&machine = with.machine, &step, sizes, direct = std::move(direct),
          weights = pack_winograd(with, step, sizes, segment_spreader(step))](
             const Plan& plan) -> std::unique_ptr<Task> {
    if (!segments_pay(step.axes[0], plan.sizes(step.out.shape[0]), plan.sizes(step.out.shape[1])))
      return direct(plan);
    return std::make_unique<WinogradSegmentTask>(machine, plan, step, sizes, weights, direct(plan));
  };
}

}  // namespace tickgraph::cpu
