#include <tickgraph/backends/cpu/contractions/batch.h>
#include <tickgraph/backends/cpu/contractions/block_gemm.h>
#include <tickgraph/backends/cpu/routines.h>
#include <tickgraph/backends/cpu/thread_pool.h>

namespace tickgraph::cpu {
namespace {

class BlockMatMulTask final : public Task {
 public:
  BlockMatMulTask(const Machine& machine, const Plan& plan, const BlockMatMulStep& step)
      : machine_(machine),
        batch_(plan, step),
        epilogue_(plan, step.epilogue),
        sizes_{step.format, batch_.depth, plan.sizes(step.scales.shape[1]), step.may_round},
        codes_(address_of(plan, step.codes)),
        scales_(address_of(plan, step.scales)),
        zeros_(address_of(plan, step.zeros)),
        scale_type_(plan.program->type_of(step.scales)),
        zero_type_(step.zeros ? plan.program->type_of(step.zeros) : DataType::Undefined),
        partition_(JobPartition::of(batch_,
                                    machine.threads_for_matmul(1, batch_.rows, batch_.depth, batch_.columns),
                                    kRowsPerJob, machine.routines.blocks->chunk_width)),
        thread_bytes_(machine.routines.blocks->scratch_bytes(sizes_, partition_.most_rows(batch_))) {}

  void run(Context& context) const override {
    machine_.pool.for_each(partition_.jobs(), partition_.threads > 1, [&](int64_t index, int thread) {
      const JobPartition::Job job = partition_.job(batch_, index);
      const int64_t a_stride = batch_.a.row_stride;
      machine_.routines.blocks->multiply(
          {.sizes = sizes_,
           .in = {context.at<float>(batch_.a.first) + job.rows.first * a_stride, a_stride},
           .codes = context.at<uint8_t>(codes_),
           .scales = context.at<std::byte>(scales_),
           .zeros = context.at<std::byte>(zeros_),
           .scale_type = scale_type_,
           .zero_type = zero_type_,
           .all_columns = batch_.columns,
           .first_column = job.columns.first,
           .results =
               results_of(context, batch_, epilogue_, job).of_columns(job.columns.first, job.columns.size()),
           .scratch = context.scratch() + thread * thread_bytes_},
          machine_.routines);
    });
  }

  std::string name() const override {
    return text(sizes_.format.bits, "-bit blocks times ", sizes_.rounds ? "8-bit rows" : "floats");
  }

  size_t scratch_bytes() const override { return thread_bytes_ * machine_.seats(partition_.threads); }

 private:
  const Machine& machine_;
  Batch batch_;
  BoundEpilogue epilogue_;
  BlockSizes sizes_;
  Address codes_;
  Address scales_;
  Address zeros_;
  DataType scale_type_;
  DataType zero_type_;
  JobPartition partition_;
  size_t thread_bytes_;
};

}  // namespace

TaskMaker prepare(const Preparation& with, const BlockMatMulStep& step) {
  return [&machine = with.machine, &step](const Plan& plan) {
    return std::make_unique<BlockMatMulTask>(machine, plan, step);
  };
}

}  // namespace tickgraph::cpu
