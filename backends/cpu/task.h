#pragma once

#include <functional>
#include <memory>
#include <string>

#include <tickgraph/backends/cpu/address.h>
#include <tickgraph/backends/cpu/contractions/gemm.h>
#include <tickgraph/program/backend.h>

namespace tickgraph::cpu {

class ThreadPool;
class Weights;
struct Routines;
struct WeightLayout;

/// What all the programs of one back end share.
struct Machine {
  const Routines& routines;
  ThreadPool& pool;
  Allocator& allocator;
  int threads = 1;
  Precision precision = Precision::Fp32;

  /// Estimates of one core's time over a kernel, and over `count` matmuls.
  static double kernel_cycles(int64_t points, size_t operations);
  double matmul_cycles(int64_t count, int64_t rows, int64_t depth, int64_t columns) const;

  /// How many threads need scratch memory for work that `wanted` of them share, since any may take a job.
  int seats(int wanted) const { return wanted > 1 ? threads : 1; }
  /// How many threads are worth using on work that takes one core about this long.
  int threads_for(double cycles) const;
  int threads_for_matmul(int64_t count, int64_t rows, int64_t depth, int64_t columns) const {
    return threads_for(matmul_cycles(count, rows, depth, columns));
  }
};

/// The least work for a thread. A barrier takes a thousand cycles or two, and data must then change caches.
inline constexpr double kCyclesPerThread = 12'000;
/// The rows of a recurrent layer's batch that a thread needs to make up for reading all the weights itself.
inline constexpr int64_t kRecurrentRowsPerThread = 4;
/// Enough rows of a matmul to hide the time that its weights take to arrive.
inline constexpr int64_t kRowsPerJob = 256;

/// What a task is given by the session that runs it.
struct Context {
  const uintptr_t* bases = nullptr;
  /// Set by a task that fails. The executor fills in the step.
  std::optional<Failure> failure;
  /// Room for the arguments of reference kernels, kept so that a warm run allocates nothing.
  std::vector<Value> values;

  template <class T>
  T* at(const Address& address) const {
    return address.in<T>(bases);
  }
  std::byte* scratch() const { return at<std::byte>({kScratchBase}); }
};

/// A step bound to its sizes. Sessions share it, so running changes nothing in it.
class Task {
 public:
  virtual ~Task() = default;
  virtual void run(Context& context) const = 0;
  virtual std::string name() const = 0;
  /// Aligned memory that is its own while it runs, for all its threads together.
  virtual size_t scratch_bytes() const { return 0; }
  /// Adapts it to other lengths of its plan. False if it must be made again instead.
  virtual bool follow(const Sizes& /*sizes*/) { return false; }
};

/// Makes a step's task for each plan. It holds whatever does not depend on sizes, such as packed weights. For
/// a step with run-time Dims, sessions call it on their own threads whenever a length has changed.
using TaskMaker = std::function<std::unique_ptr<Task>(const Plan& plan)>;

/// What preparing a step needs. All but `constants` outlive the step's maker and its tasks.
struct Preparation {
  const Machine& machine;
  const Program& program;
  ConstantCache& constants;
  /// Whether the program has so many weights that a run finds each of them in main memory.
  bool has_cold_weights = false;
};

TaskMaker prepare(const Preparation& with, const Kernel& kernel);
/// The task keeps nothing of the kernel or the plan, and of the machine only its pool.
std::unique_ptr<Task> make_kernel_task(const Kernel& kernel, const Plan& plan, const Machine& machine);
TaskMaker prepare(const Preparation& with, const MatMulStep& step);
TaskMaker prepare(const Preparation& with, const BlockMatMulStep& step);
TaskMaker prepare(const Preparation& with, const ConvStep& step);
TaskMaker prepare(const Preparation& with, const PoolStep& step);
TaskMaker prepare(const Preparation& with, const RecurrentStep& step);
TaskMaker prepare(const Preparation& with, const AttentionStep& step);
TaskMaker prepare(const Preparation& with, const ScanStep& step);
TaskMaker prepare(const Preparation& with, const TopKStep& step);
TaskMaker prepare_quantized(const Preparation& with, const MatMulStep& step);
TaskMaker prepare_quantized(const Preparation& with, const ConvStep& step);
/// Null unless a routine reads this depthwise step's image in place. The weights have a row for each tap.
TaskMaker prepare_depthwise(const Machine& machine, const ConvStep& step, const Weights& weights);
/// For Float64, Int32 and Int64.
bool suits_typed_matmul(const Program& program, const MatMulStep& step);
TaskMaker prepare_typed_matmul(const Preparation& with, const MatMulStep& step);
/// Null unless the step has few output channels, and is transposed or gains by being treated so.
TaskMaker prepare_overlap_add(const Preparation& with, const ConvStep& step, WeightLayout layout);
TaskMaker prepare_planar(const Preparation& with, const ConvStep& step);
/// Null unless the step has few channels and long lines.
std::unique_ptr<Task> make_line_task(const Machine& machine, const Plan& plan, const PoolStep& step);
/// In two dimensions.
bool suits_winograd(const Routines& routines, const Program& program, const ConvStep& step);

Address address_of(const Plan& plan, BufferId buffer);
/// Of its first element. Null for a view that is none.
Address address_of(const Plan& plan, const View& view);

/// An Epilogue bound to its sizes, less the scale.
struct BoundEpilogue {
  BoundEpilogue(const Plan& plan, const Epilogue& epilogue);

  /// The caller fills in the rest, the addend's strides included.
  Results results(const Context& context, int64_t addend_offset) const {
    const auto* terms = context.at<const float>(addend);
    return {.addend = {terms != nullptr ? terms + addend_offset : nullptr},
            .bias = context.at<float>(bias),
            .low = low,
            .high = high};
  }

  Address bias;
  Address addend;
  float low;
  float high;
};

}  // namespace tickgraph::cpu
