#include <utility>

#include <tickgraph/backends/cpu/contractions/batch.h>
#include <tickgraph/backends/cpu/contractions/integer_operands.h>
#include <tickgraph/backends/cpu/thread_pool.h>
#include <tickgraph/base/checked.h>

namespace tickgraph::cpu {
namespace {

class IntegerMatMulTask final : public Task {
 public:
  /// `weights` is null unless `b` was packed beforehand.
  IntegerMatMulTask(const Machine& machine, const Plan& plan, const MatMulStep& step, const Weights* weights)
      : machine_(machine),
        weights_(weights),
        batch_(plan, step),
        a_zero_(plan, step.a_zero, step.a, DataType::UInt8),
        b_zero_(plan, step.b_zero, step.b, DataType::Int8),
        requantization_(plan, step.out, step.requantization, step.epilogue),
        panels_(machine.routines,
                {.depth = batch_.depth,
                 .depth_stride = batch_.b.row_stride,
                 .columns = batch_.columns,
                 .column_stride = batch_.b.column_stride},
                b_zero_.flip()),
        depth_run_{.depth = panels_.quads()},
        in_place_(a_zero_.flip() == 0 && batch_.a.column_stride == 1 && batch_.depth % kQuad == 0 &&
                  batch_.a.row_stride % kQuad == 0) {
    const int threads =
        machine.threads_for_matmul(batch_.count, batch_.rows, panels_.quads(), batch_.columns);
    partition_ = JobPartition::of(batch_, threads, kRowsPerJob, machine.routines.panel_width);
    const int64_t rows = partition_.most_rows(batch_);
    const auto reserve = [&](size_t bytes) {
      return std::exchange(thread_bytes_, thread_bytes_ + round_up(bytes, kBufferAlignment));
    };
    reserve(PanelMultiplier::scratch_bytes(machine.routines, rows, panels_.quads()));
    rows_at_ = reserve(in_place_ ? 0 : rows * panels_.quads() * kQuad);
    zeros_at_ = reserve(a_zero_.is_uniform() ? 0 : rows * sizeof(int32_t));
    panel_at_ = reserve(weights != nullptr ? 0 : panels_.panel_bytes());
  }

  void run(Context& context) const override {
    machine_.pool.for_each(
        batch_.count * partition_.jobs(), partition_.threads > 1, [&](int64_t job, int thread) {
          multiply(context, partition_.job(batch_, job), context.scratch() + thread * thread_bytes_);
        });
  }

  std::string name() const override { return "8-bit product"; }

  size_t scratch_bytes() const override { return thread_bytes_ * machine_.seats(partition_.threads); }

 private:
  IntegerRows rows_of(const Context& context, const JobPartition::Job& job, std::byte* scratch) const {
    const Matrices& a = batch_.a;
    const uint8_t* first = context.at<uint8_t>(a.first) + job.at.a + job.rows.first * a.row_stride;
    IntegerRows rows{{reinterpret_cast<const float*>(first), a.row_stride / kQuad}, {&depth_run_, 1}};
    if (a_zero_.is_uniform()) {
      rows.zero = a_zero_.at(context, 0);
    } else {
      rows.zeros = a_zero_.unless_zero(context, job.rows, reinterpret_cast<int32_t*>(scratch + zeros_at_));
    }
    if (in_place_) return rows;
    // A row is padded with its zero point, which adds nothing to a sum.
    auto* copy = reinterpret_cast<uint8_t*>(scratch + rows_at_);
    const int64_t stride = panels_.quads() * kQuad;
    for (int64_t row = 0; row < job.rows.size(); ++row) {
      machine_.routines.integers->copy_rows(
          {first + row * a.row_stride, 1, batch_.depth, 0, a.column_stride, a_zero_.flip()},
          a_zero_.at(context, job.rows.first + row), copy + row * stride, stride);
    }
    rows.in = {reinterpret_cast<const float*>(copy), panels_.quads()};
    return rows;
  }

  void multiply(const Context& context, const JobPartition::Job& job, std::byte* scratch) const {
    const auto& [at, rows, columns, is_last] = job;
    const IntegerRows in = rows_of(context, job, scratch);
    IntegerResults results = requantization_.results(
        context, {at.out + rows.first * batch_.out.row_stride, batch_.out.row_stride},
        {at.addend + rows.first * batch_.addend.row_stride, batch_.addend.row_stride});
    results.rows = rows.size();
    PanelMultiplier multiplier(machine_.routines, in, panels_.quads(), results, scratch);
    auto* own_panel = reinterpret_cast<int8_t*>(scratch + panel_at_);
    for (int64_t column = columns.first; column < columns.end; column += partition_.panel_width) {
      if (weights_ == nullptr)
        panels_.pack_panel(context.at<uint8_t>(batch_.b.first) + at.b, 0, column, own_panel);
      multiplier.multiply(
          context,
          weights_ != nullptr ? weights_->get<int8_t>(context, {}) + panels_.offset(0, column) : own_panel,
          b_zero_, {column, std::min(column + partition_.panel_width, columns.end)});
    }
  }

  const Machine& machine_;
  const Weights* weights_;
  Batch batch_;
  ZeroPoints a_zero_;
  ZeroPoints b_zero_;
  BoundRequantization requantization_;
  IntegerPanels panels_;
  DepthRun depth_run_;
  bool in_place_;
  JobPartition partition_;
  /// A thread's scratch memory starts with the PanelMultiplier's.
  size_t rows_at_ = 0;
  size_t zeros_at_ = 0;
  size_t panel_at_ = 0;
  size_t thread_bytes_ = 0;
};

}  // namespace

TaskMaker prepare_quantized(const Preparation& with, const MatMulStep& step) {
  std::optional<Weights> weights;
  if (step.b.rank() == 2 && is_fixed(with.program, step.b)) {
    weights =
        IntegerPanels(with.machine.routines, layout_of(step), flip_for(with.program, step.b, DataType::Int8))
            .pack(with, step.b);
  }
  return [&machine = with.machine, step, weights](const Plan& plan) {
    return std::make_unique<IntegerMatMulTask>(machine, plan, step, weights ? &*weights : nullptr);
  };
}

}  // namespace tickgraph::cpu
