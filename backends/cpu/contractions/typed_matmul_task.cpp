#include <tickgraph/backends/cpu/contractions/batch.h>
#include <tickgraph/backends/cpu/contractions/typed_gemm.h>
#include <tickgraph/backends/cpu/routines.h>
#include <tickgraph/backends/cpu/thread_pool.h>
#include <tickgraph/base/checked.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::cpu {
namespace {

/// The rows of one panel that stay in the cache. Several shallower panels share that room.
constexpr int64_t kTypedPassDepth = 256;

template <class T>
class TypedMatMulTask final : public Task {
 public:
  TypedMatMulTask(const Machine& machine, const Plan& plan, const MatMulStep& step)
      : machine_(machine),
        gemm_(*machine.routines.typed_gemm),
        batch_(plan, step),
        epilogue_(step.epilogue),
        bias_(address_of(plan, step.epilogue.bias)),
        scales_(step.epilogue.scale.defined() ? to_reals(step.epilogue.scale) : std::vector<double>()),
        partition_(JobPartition::of(
            batch_, machine.threads_for_matmul(batch_.count, batch_.rows, 2 * batch_.depth, batch_.columns),
            kRowsPerJob, gemm_.panel_width)),
        pass_depth_(std::clamp<int64_t>(batch_.depth, 1, kTypedPassDepth)),
        pass_columns_(kTypedPassDepth / pass_depth_ * gemm_.panel_width),
        in_place_(batch_.b.column_stride == 1 &&
                  (batch_.rows <= 2 * gemm_.block_rows || batch_.b.row_stride <= gemm_.panel_width)),
        panel_bytes_(in_place_ ? 0 : round_up(pass_depth_ * pass_columns_ * sizeof(T), kBufferAlignment)) {}

  void run(Context& context) const override {
    machine_.pool.for_each(
        batch_.count * partition_.jobs(), partition_.threads > 1, [&](int64_t index, int thread) {
          const JobPartition::Job job = partition_.job(batch_, index);
          multiply(context, job, reinterpret_cast<T*>(context.scratch() + thread * panel_bytes_));
          if constexpr (std::is_floating_point_v<T>) apply_epilogue(context, job);
        });
  }
  std::string name() const override { return "typed product"; }
  size_t scratch_bytes() const override { return panel_bytes_ * machine_.seats(partition_.threads); }

 private:
  static T* element(const Context& context, const Matrices& matrices, int64_t at, int64_t row,
                    int64_t column) {
    return context.at<T>(matrices.first) + at + row * matrices.row_stride + column * matrices.column_stride;
  }

  void multiply(const Context& context, const JobPartition::Job& job, T* panels) const {
    const auto& [at, rows, columns, is_last] = job;
    for (int64_t step = 0; step < batch_.depth; step += pass_depth_) {
      const int64_t depth = std::min(pass_depth_, batch_.depth - step);
      for (int64_t column = columns.first; column < columns.end; column += pass_columns_) {
        const int64_t width = std::min(pass_columns_, columns.end - column);
        poll_stop(rows.size() * depth * divide_up(width, gemm_.panel_width) * 4);
        const T* b = element(context, batch_.b, at.b, step, column);
        if (!in_place_) pack(b, depth, width, panels);
        gemm_.multiply({.in = element(context, batch_.a, at.a, rows.first, step),
                        .in_row_stride = batch_.a.row_stride,
                        .in_column_stride = batch_.a.column_stride,
                        .panels = in_place_ ? b : panels,
                        .panel_row_stride = in_place_ ? batch_.b.row_stride : gemm_.panel_width,
                        .panel_stride = in_place_ ? 1 : depth,
                        .out = element(context, batch_.out, at.out, rows.first, column),
                        .out_row_stride = batch_.out.row_stride,
                        .rows = rows.size(),
                        .depth = depth,
                        .columns = width,
                        .continues = step > 0});
      }
    }
  }

  void pack(const T* b, int64_t depth, int64_t columns, T* panel) const {
    const int64_t stride = batch_.b.column_stride;
    for (int64_t first = 0; first < columns; first += gemm_.panel_width) {
      const int64_t width = std::min(gemm_.panel_width, columns - first);
      const T* from = b + first * stride;
      for (int64_t row = 0; row < depth; ++row, from += batch_.b.row_stride, panel += gemm_.panel_width) {
        if (stride == 1) {
          std::copy_n(from, width, panel);
        } else {
          for (int64_t column = 0; column < width; ++column) panel[column] = from[column * stride];
        }
      }
    }
  }

  void apply_epilogue(const Context& context, const JobPartition::Job& job) const {
    const auto& [at, rows, columns, is_last] = job;
    const T* bias = context.at<T>(bias_);
    const double low = epilogue_.low;
    const double high = epilogue_.high;
    const bool clamps = low != Epilogue().low || high != Epilogue().high;
    if (scales_.empty() && bias == nullptr && !epilogue_.addend && !clamps) return;
    for (int64_t row = rows.first; row < rows.end; ++row) {
      T* out = element(context, batch_.out, at.out, row, 0);
      const auto update = [&](const auto& next) {
        for (int64_t i = columns.first; i < columns.end; ++i) out[i] = next(i);
      };
      if (!scales_.empty()) update([&](int64_t i) { return out[i] * scales_[i]; });
      if (bias != nullptr) update([&](int64_t i) { return out[i] + bias[i]; });
      if (epilogue_.addend) {
        const T* addend = element(context, batch_.addend, at.addend, row, 0);
        update([&](int64_t i) { return out[i] + addend[i]; });
      }
      if (clamps) update([&](int64_t i) { return std::min(std::max(out[i], low), high); });
    }
  }

  const Machine& machine_;
  const TypedGemm<T>& gemm_;
  Batch batch_;
  const Epilogue& epilogue_;
  Address bias_;
  std::vector<double> scales_;
  JobPartition partition_;
  /// The part of `b` that is used at one time.
  int64_t pass_depth_;
  int64_t pass_columns_;
  /// Whether it is read where it lies, since a copy would be little used or no denser.
  bool in_place_;
  size_t panel_bytes_;
};

}  // namespace

bool suits_typed_matmul(const Program& program, const MatMulStep& step) {
  // With one row or one column, a kernel's reduction is as quick, and fuses with its neighbours.
  const DataType type = program.type_of(step.b);
  return (type == DataType::Float64 || type == DataType::Int32 || type == DataType::Int64) &&
         step.out.shape.back().hint() > 1 && step.out.shape.end()[-2].hint() > 1;
}

TaskMaker prepare_typed_matmul(const Preparation& with, const MatMulStep& step) {
  return [&machine = with.machine, &step,
          type = with.program.type_of(step.b)](const Plan& plan) -> std::unique_ptr<Task> {
    if (type == DataType::Float64) return std::make_unique<TypedMatMulTask<double>>(machine, plan, step);
    if (type == DataType::Int32) return std::make_unique<TypedMatMulTask<uint32_t>>(machine, plan, step);
    return std::make_unique<TypedMatMulTask<uint64_t>>(machine, plan, step);
  };
}

}  // namespace tickgraph::cpu
