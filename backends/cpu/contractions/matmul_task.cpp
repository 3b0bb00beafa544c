#include <utility>

#include <tickgraph/backends/cpu/contractions/batch.h>
#include <tickgraph/backends/cpu/contractions/bf16_gemm.h>
#include <tickgraph/backends/cpu/contractions/weights.h>
#include <tickgraph/backends/cpu/thread_pool.h>
#include <tickgraph/base/checked.h>
#include <tickgraph/base/stop.h>

namespace tickgraph::cpu {
namespace {

/// With more rows than this, a copy of `b` pays for itself.
constexpr int64_t kMostRowsInPlace = 12;
/// A `b` with rows this long, and this many elements, is too slow to read in place down its columns. It is
/// read in bands, a few rows at a time from end to end, as a prefetcher expects.
constexpr int64_t kLeastBandWidth = 256;
constexpr int64_t kLeastBanded = 1 << 17;
constexpr int64_t kBandDepth = 16;
/// With fewer rows than this, copying all of `b` is quicker than reading some in place and copying the rest.
constexpr int64_t kLeastSplitDepth = 64;
/// A copy of `b` is made again for each part of the rows.
constexpr int64_t kMostRowsPerCopy = 1536;
/// For many rows, several panels are copied at a time.
constexpr int64_t kMostCopiedFloats = 128 << 10;

class FloatMatMulTask : public Task {
 protected:
  FloatMatMulTask(const Machine& machine, const Plan& plan, const MatMulStep& step)
      : machine_(machine),
        batch_(plan, step),
        epilogue_(plan, step.epilogue),
        factors_(step.epilogue.scale.defined() ? step.epilogue.scale.data<float>() : nullptr) {}

  /// For as much arithmetic as this depth takes in Float32.
  double cycles_for(int64_t depth) const {
    return machine_.matmul_cycles(batch_.count, batch_.rows, depth, batch_.columns);
  }
  /// `weights` may be null.
  int threads_for(int64_t depth, const Weights* weights) const {
    return machine_.threads_for(
        std::max(cycles_for(depth), weights != nullptr ? weights->fetch_cycles() : 0));
  }

  const Machine& machine_;
  Batch batch_;
  BoundEpilogue epilogue_;
  const float* factors_;
};

/// For a result with one row or one column, whose operands both have their summed axis adjacent.
class GemvTask final : public FloatMatMulTask {
 public:
  GemvTask(const Machine& machine, const Plan& plan, const MatMulStep& step)
      : FloatMatMulTask(machine, plan, step), length_(batch_.rows * batch_.columns) {
    const int threads = machine.threads_for_matmul(batch_.count, 1, batch_.depth, length_);
    parts_ = std::min(length_, divide_up(threads, batch_.count));
    threaded_ = threads > 1;
  }

  void run(Context& context) const override {
    machine_.pool.for_each(batch_.count * parts_, threaded_, [&](int64_t job, int /*thread*/) {
      const Batch::Offsets at = batch_.offsets(job / parts_);
      const Range range = Range::part(job % parts_, parts_, length_);
      const bool down = batch_.columns == 1;
      const auto along = [&]<class T>(T* first, int64_t offset, int64_t row_stride, int64_t column_stride) {
        const int64_t stride = down ? row_stride : column_stride;
        return first != nullptr ? Rows<T>{first + offset + range.first * stride, stride} : Rows<T>{};
      };
      const float* a = context.at<float>(batch_.a.first) + at.a;
      const float* b = context.at<float>(batch_.b.first) + at.b;
      const Rows<const float> rows = along(down ? a : b, 0, batch_.a.row_stride, batch_.b.column_stride);
      machine_.routines.dot(
          {.matrix = {rows.first, range.size(), batch_.depth, rows.stride, 1},
           .vector = down ? b : a,
           .factor = along(factors_, 0, 0, 1),
           .bias = along(context.at<const float>(epilogue_.bias), 0, 0, 1),
           .addend = along(context.at<const float>(epilogue_.addend), at.addend, batch_.addend.row_stride, 1),
           .out = along(context.at<float>(batch_.out.first), at.out, batch_.out.row_stride, 1),
           .low = epilogue_.low,
           .high = epilogue_.high});
    });
  }
  std::string name() const override { return "dot products"; }

 private:
  int64_t length_;
  int64_t parts_ = 1;
  bool threaded_ = false;
};

class MatMulTask final : public FloatMatMulTask {
 public:
  /// `weights` is null unless `b` was packed beforehand.
  MatMulTask(const Machine& machine, const Plan& plan, const MatMulStep& step, const Weights* weights)
      : FloatMatMulTask(machine, plan, step), weights_(weights), depth_run_{.depth = batch_.depth} {
    const int64_t width = machine.routines.panel_width;
    copy_width_ = width;
    partition_ = JobPartition::of(batch_, threads_for(batch_.depth, weights),
                                  weights != nullptr ? kRowsPerJob : kMostRowsPerCopy, width);
    in_place_ = batch_.rows <= kMostRowsInPlace && batch_.b.column_stride == 1 && factors_ == nullptr;
    const bool in_bands =
        batch_.b.row_stride >= kLeastBandWidth && batch_.depth * batch_.columns >= kLeastBanded;
    band_depth_ = in_bands ? kBandDepth : batch_.depth;
    const int64_t job_rows = partition_.most_rows(batch_);
    const int64_t job_columns = divide_up(batch_.columns, partition_.column_parts);
    if (weights == nullptr) {
      const int64_t most =
          std::min({job_rows, job_columns, kMostCopiedFloats / std::max<int64_t>(batch_.depth, 1)});
      if (!in_place_) copy_width_ = std::max(most / width * width, width);
    } else {
      partition_.cut_into_pieces(batch_, cycles_for(batch_.depth));
    }
    if (weights == nullptr || weights->halves() != nullptr)
      panel_bytes_ = round_up(batch_.depth * copy_width_ * sizeof(float), kBufferAlignment);
  }

  void run(Context& context) const override {
    machine_.pool.for_each(
        batch_.count * partition_.jobs(), partition_.threads > 1,
        [&](int64_t index, int thread) { multiply(context, partition_.job(batch_, index), thread); });
  }
  std::string name() const override {
    if (weights_ == nullptr) return "product";
    return weights_->halves() != nullptr ? "product, packed 16-bit weights" : "product, packed weights";
  }
  size_t scratch_bytes() const override { return panel_bytes_ * machine_.seats(partition_.threads); }

 private:
  void multiply(const Context& context, const JobPartition::Job& job, int thread) const {
    const auto& [at, rows, columns, is_last] = job;
    const Routines& routines = machine_.routines;
    const Matrices& a = batch_.a;
    const Results results = results_of(context, batch_, epilogue_, job);
    Gemm gemm{.in = {context.at<float>(a.first) + at.a + rows.first * a.row_stride, a.row_stride},
              .in_step = a.column_stride,
              .depth_runs = {&depth_run_, 1},
              .depth = batch_.depth,
              .is_last = is_last,
              .results = results.of_columns(columns.first, columns.size())};
    auto* panel = reinterpret_cast<float*>(context.scratch() + thread * panel_bytes_);
    if (weights_ != nullptr) {
      return multiply_panels(routines, gemm, *weights_, weights_->get<std::byte>(context, {}),
                             columns.first * batch_.depth, panel);
    }
    const Matrices& b = batch_.b;
    const float* first = context.at<float>(b.first) + at.b + columns.first * b.column_stride;
    const int64_t in_place = depth_in_place(columns.size());
    gemm.weight_stride = b.row_stride;
    for (int64_t row = 0; row < in_place; row += band_depth_) {
      if (row > 0) poll_stop(band_depth_ * columns.size());
      multiply_band(gemm, first + row * b.row_stride, {row, std::min(row + band_depth_, in_place)});
    }
    const Range copied{in_place, batch_.depth};
    if (in_place > 0 && copied.size() == 0) return;
    gemm.weight_stride = 0;
    for (int64_t column = 0; column < columns.size(); column += copy_width_) {
      if (column > 0) poll_stop(rows.size() * copied.size() * copy_width_ / routines.lanes);
      const int64_t width = std::min(copy_width_, columns.size() - column);
      copy_to_panels(routines,
                     {first + copied.first * b.row_stride + column * b.column_stride, copied.size(), width,
                      b.row_stride, b.column_stride},
                     factors_ != nullptr ? factors_ + columns.first + column : nullptr, panel);
      gemm.results = results.of_columns(columns.first + column, width);
      multiply_band(gemm, panel, copied);
    }
  }

  /// How many of `b`'s rows are read where they lie. They are read in whole vectors, which from the last rows
  /// could reach past its end.
  int64_t depth_in_place(int64_t columns) const {
    if (!in_place_) return 0;
    const int64_t overhang = round_up(columns, machine_.routines.lanes) - columns;
    if (overhang == 0) return batch_.depth;
    return batch_.depth < kLeastSplitDepth ? 0 : batch_.depth - divide_up(overhang, batch_.b.row_stride);
  }

  /// Adds the terms of some of `b`'s rows, which start at `weights`, to those of the rows before them.
  void multiply_band(Gemm& gemm, const float* weights, Range band) const {
    const DepthRun run{band.first * gemm.in_step, 0, band.size()};
    gemm.depth_runs = {&run, 1};
    gemm.weights = weights;
    gemm.depth = band.size();
    if (band.first > 0) {
      gemm.results.bias = nullptr;
      gemm.results.addend = {gemm.results.out.first, gemm.results.out.stride};
    }
    const bool is_last = band.end == batch_.depth;
    gemm.results.low = is_last ? epilogue_.low : Results().low;
    gemm.results.high = is_last ? epilogue_.high : Results().high;
    machine_.routines.multiply(gemm);
  }

  const Weights* weights_;
  DepthRun depth_run_;
  JobPartition partition_;
  bool in_place_ = false;
  int64_t band_depth_ = 0;
  int64_t copy_width_ = 0;
  size_t panel_bytes_ = 0;
};

/// Rounds rows with adjacent columns to bf16, and multiplies them by weights that were rounded beforehand.
class Bf16Task final : public FloatMatMulTask {
 public:
  Bf16Task(const Machine& machine, const Plan& plan, const MatMulStep& step, const Weights& weights)
      : FloatMatMulTask(machine, plan, step), weights_(weights) {
    const Routines& routines = machine.routines;
    const int64_t depth = bf16_cost_depth(routines, batch_.depth);
    partition_ = JobPartition::of(batch_, threads_for(depth, &weights), kRowsPerJob, routines.panel_width);
    partition_.cut_into_pieces(batch_, cycles_for(depth));
    thread_bytes_ =
        kBufferAlignment +
        round_up(bf16_row_bytes(routines, partition_.most_rows(batch_), batch_.depth), kBufferAlignment);
  }

  void run(Context& context) const override {
    // A thread's scratch memory starts with the first of the rows that it holds, which its next job may
    // share.
    const auto held_row = [&](int thread) -> int64_t& {
      return *reinterpret_cast<int64_t*>(context.scratch() + thread * thread_bytes_);
    };
    for (int thread = 0; thread < machine_.seats(partition_.threads); ++thread) held_row(thread) = -1;
    machine_.pool.for_each(partition_.jobs(), partition_.threads > 1, [&](int64_t index, int thread) {
      const JobPartition::Job job = partition_.job(batch_, index);
      const Matrices& a = batch_.a;
      const DepthRun depth_run{.depth = batch_.depth};
      const Gemm gemm{
          .in = {context.at<float>(a.first) + job.rows.first * a.row_stride, a.row_stride},
          .depth_runs = {&depth_run, 1},
          .depth = batch_.depth,
          .streams = true,
          .is_last = job.is_last,
          .is_cold = weights_.is_cold(),
          .results =
              results_of(context, batch_, epilogue_, job).of_columns(job.columns.first, job.columns.size())};
      auto* rounded = reinterpret_cast<float*>(context.scratch() + thread * thread_bytes_ + kBufferAlignment);
      if (std::exchange(held_row(thread), job.rows.first) != job.rows.first)
        round_rows(machine_.routines, gemm, rounded);
      multiply_rounded(machine_.routines, gemm, rounded, weights_.get<float>(context, {}), job.columns.first);
    });
  }
  std::string name() const override { return "bf16 product"; }
  size_t scratch_bytes() const override { return thread_bytes_ * machine_.seats(partition_.threads); }

 private:
  const Weights& weights_;
  JobPartition partition_;
  size_t thread_bytes_ = 0;
};

/// Vectors that run along the summed axis are worth adding up only if they are mostly full.
bool suits_gemv(const MatMulStep& step, const Routines& routines) {
  const size_t row_axis = step.out.rank() - 2;
  return step.a.strides.back().same(1) && step.b.strides[row_axis].same(1) &&
         step.a.shape.back().hint() >= routines.lanes / 2;
}

}  // namespace

TaskMaker prepare(const Preparation& with, const MatMulStep& step) {
  if (element_size(with.program.type_of(step.b)) == 1) return prepare_quantized(with, step);
  if (with.program.type_of(step.out) != DataType::Float32) return prepare_typed_matmul(with, step);
  const Machine& machine = with.machine;
  const bool gemv = suits_gemv(step, machine.routines);
  std::optional<Weights> weights;
  const bool is_narrow = with.program.type_of(step.b) != DataType::Float32;
  if (step.b.rank() == 2 && is_fixed(with.program, step.b) &&
      (is_narrow || !gemv || !step.b.shape.back().same(1))) {
    const WeightLayout layout = layout_of(step);
    if (rounds_to_bf16(with, step.b) && step.a.strides.back().same(1)) {
      return [&machine, step, pairs = pack_pairs(with, step.b, layout, step.epilogue.scale)](
                 const Plan& plan) { return std::make_unique<Bf16Task>(machine, plan, step, pairs); };
    }
    weights = pack_panels(with, step.b, layout, machine.routines.panel_width, step.epilogue.scale);
  }
  return [&machine, step, gemv, weights](const Plan& plan) -> std::unique_ptr<Task> {
    const bool is_vector =
        plan.sizes(step.out.shape.back()) == 1 || plan.sizes(step.out.shape.end()[-2]) == 1;
    if (gemv && is_vector && !weights) return std::make_unique<GemvTask>(machine, plan, step);
    return std::make_unique<MatMulTask>(machine, plan, step, weights ? &*weights : nullptr);
  };
}

}  // namespace tickgraph::cpu
