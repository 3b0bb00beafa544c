#include <algorithm>
#include <bit>

#include <tickgraph/backends/cuda/megakernel/layout.h>
#include <tickgraph/backends/cuda/megakernel/matvec.h>
#include <tickgraph/backends/cuda/megakernel/selection.h>
#include <tickgraph/backends/gpu/persistent_layout.h>
#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/half.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/graph/ops/movement/cache_update.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/program/view.h>

namespace tickgraph::cuda {
namespace {

/// Each thread block multiplies by fewer weights than this sooner than they could exchange their shares.
constexpr int64_t kFewestStreamedWeights = 1 << 12;
constexpr int64_t kWidestHead = 256;
/// A kernel with more work than this, on one processor, fills the device better with a launch of its own.
constexpr double kLargestJoinedKernelNs = 400e3;
/// What it costs to leave a megakernel for a library call, and to come back.
constexpr double kDetourNs = 12e3;

template <class... Ops>
bool is_any_of(const Op& op) {
  return (op.is<Ops>() || ...);
}

/// Whether some matmul's second operand is, but for its layout, a value that rows were added to.
bool attends_to_cache(const Graph& graph) {
  using namespace op;
  std::vector<bool> is_cache(graph.values.size());
  std::vector<bool> is_constant(graph.values.size());
  for (const Region& region : graph.regions) {
    for (const NodeId id : region.nodes) {
      const Node& node = graph.nodes[id];
      if (node.op.is<MatMul>() && is_cache[node.inputs[1]]) return true;
      if (node.outputs.empty() || node.outputs[0] == kNone) continue;
      const bool keeps = is_any_of<Identity, Reshape, Squeeze, Unsqueeze, Transpose, Expand, Tile, Slice,
                                   Split, Gather, Cast, Elementwise>(node.op);
      const auto all_constant = std::ranges::all_of(
          node.inputs, [&](ValueId input) { return input == kNone || is_constant[input]; });
      const bool extends = is_any_of<Concat, CacheUpdate, ScatterND, ScatterElements>(node.op);
      for (const ValueId output : node.outputs) {
        if (output == kNone) continue;
        is_constant[output] = all_constant && node.regions.empty();
        is_cache[output] = !all_constant && (extends || (keeps && is_cache[node.inputs[0]]));
      }
    }
  }
  return false;
}

bool is_real(DataType type) { return type == DataType::Float32 || is_half(type); }

bool has_streamable_weights(const Program& program, const MatMulStep& step) {
  const DataType left = program.type_of(step.a);
  const DataType right = program.type_of(step.b);
  return step.out.rank() == 2 && is_fixed(program, step.b) && is_real(right) &&
         (left == right || left == DataType::Float32) && program.type_of(step.out) == left &&
         step.b.shape[0].hint() % 8 == 0 && hints(step.b.shape).elements() >= kFewestStreamedWeights;
}

bool has_streamable_weights(const Program& program, const BlockMatMulStep& step, const DeviceTraits& device) {
  const auto is_whole = [&](const View& view) {
    return !view || (is_fixed(program, view) && view.offset.same(0));
  };
  return is_real(program.type_of(step.out)) && is_whole(step.codes) && is_whole(step.scales) &&
         is_whole(step.zeros) && is_real(program.type_of(step.scales)) && step.a.shape[1].is_constant() &&
         step.format.block_bytes() % 4 == 0 &&
         step.codes.shape[1].hint() == step.scales.shape[1].hint() * step.format.block_bytes() &&
         step.codes.shape[0].hint() * step.a.shape[1].hint() >= kFewestStreamedWeights &&
         staged_row_bytes(step) <= on_chip_budget(device) / 2;
}

bool can_decode(const Program& program, const AttentionStep& step) {
  const Dim& queries = step.queries.shape.end()[-2];
  const auto is_narrow = [](const View& view) {
    return view.shape.back().is_constant() && view.shape.back().hint() <= kWidestHead;
  };
  return queries.is_constant() && queries.hint() <= kMostMegakernelRows && is_narrow(step.keys) &&
         is_narrow(step.values) && program.type_of(step.keys) == program.type_of(step.values);
}

/// A row for each sequence, of which the caches and masks have as many. A prompt's rows are left to the
/// libraries, since a megakernel for them would be compiled and then run once.
bool has_few_rows(const Program& program, const View& left) {
  const Dim& rows = left.shape[0];
  const auto grows_in_each_row = [&](const ProgramBuffer& buffer) {
    if (buffer.role != BufferRole::Input && buffer.role != BufferRole::State) return false;
    const std::optional<Dim> row = exact_quotient(buffer.length, rows);
    return row && !row->is_constant();
  };
  // The comparison comes last, since it guards the number of rows.
  return (rows.is_constant() || std::ranges::any_of(program.buffers, grows_in_each_row)) &&
         rows <= kMostMegakernelRows;
}

enum class Fit { Cannot, Can, Gains, Must };

Fit fit_of(const Plan& plan, const Work& work, const DeviceTraits& device) {
  const Program& program = *plan.program;
  if (needs_megakernel(program, work)) return Fit::Must;
  if (const auto* kernel = std::get_if<Kernel>(&work))
    return gpu::needs_wide_indices(program, *kernel, plan.sizes) ? Fit::Cannot : Fit::Can;
  if (const auto* matmul = std::get_if<MatMulStep>(&work)) {
    if (!has_streamable_weights(program, *matmul) || plan.sizes(matmul->a.shape[0]) > kMostMegakernelRows)
      return Fit::Cannot;
    const MatVec matvec(program, work, [&](const Dim& dim) { return plan.sizes(dim); });
    if (matvec.arithmetic_ns(device) > matvec.memory_ns(device) + kDetourNs) return Fit::Cannot;
    // A number of rows that may change, as a prompt's does, is not worth a compilation.
    return is_matvec(program, work) ? Fit::Gains : Fit::Can;
  }
  return std::holds_alternative<FailStep>(work) || !blocks_of(work).empty() ? Fit::Can : Fit::Cannot;
}

}  // namespace

bool uses_megakernels(const Program& program, const BackendOptions& options) {
  // A megakernel needs all its weights at once, which a limit may not allow.
  return !options.memory_limit && options.control != ControlMode::Host &&
         options.control != ControlMode::ConditionalNodes && attends_to_cache(*program.graph);
}

bool has_run_time_form(const Work& work) {
  return std::holds_alternative<Kernel>(work) || std::holds_alternative<AttentionStep>(work);
}

bool is_for_megakernel(const Program& program, const Work& work, const BackendOptions& options,
                       const DeviceTraits& device) {
  if (const auto* attention = std::get_if<AttentionStep>(&work))
    return can_decode(program, *attention) && uses_megakernels(program, options);
  if (const auto* matmul = std::get_if<MatMulStep>(&work)) {
    return has_streamable_weights(program, *matmul) && uses_megakernels(program, options) &&
           has_few_rows(program, matmul->a);
  }
  const auto* blocks = std::get_if<BlockMatMulStep>(&work);
  return blocks != nullptr && has_streamable_weights(program, *blocks, device) &&
         uses_megakernels(program, options) && has_few_rows(program, blocks->a);
}

bool is_matvec(const Program& program, const Work& work) {
  const auto* step = std::get_if<MatMulStep>(&work);
  return step != nullptr && has_streamable_weights(program, *step) && step->a.shape[0].is_constant() &&
         step->a.shape[0].hint() <= kMostMegakernelRows;
}

bool needs_megakernel(const Program& program, const Work& work) {
  if (const auto* step = std::get_if<MatMulStep>(&work))
    return program.type_of(step->a) != program.type_of(step->b);
  if (const auto* step = std::get_if<AttentionStep>(&work)) return can_decode(program, *step);
  return std::holds_alternative<BlockMatMulStep>(work);
}

std::vector<std::span<const StepId>> find_megakernels(const Plan& plan, BlockId block,
                                                      const DeviceTraits& device) {
  const Program& program = *plan.program;
  const std::span<const StepId> steps = program.blocks[block].steps;
  std::vector<std::span<const StepId>> runs;
  size_t first = 0;
  // A single matvec outside a loop is as quick in a library.
  constexpr int kWorthwhile = 2;
  int worth = 0;
  const auto end_run = [&](size_t end, size_t next) {
    if (std::exchange(worth, 0) >= kWorthwhile) runs.push_back(steps.subspan(first, end - first));
    first = next;
  };
  for (size_t at = 0; at < steps.size(); ++at) {
    const Work& work = program.steps[steps[at]].work;
    const auto* kernel = std::get_if<Kernel>(&work);
    bool joins = !std::holds_alternative<FailStep>(work) &&
                 (kernel == nullptr || gpu::serial_ns(*kernel, plan.sizes) <= kLargestJoinedKernelNs);
    int own_worth = 0;
    for (StepId id = steps[at], last = gpu::last_nested_step(program, id); joins && id <= last; ++id) {
      const Fit fit = fit_of(plan, program.steps[id].work, device);
      joins = fit != Fit::Cannot;
      own_worth += fit == Fit::Must ? kWorthwhile : fit == Fit::Gains ? 1 : 0;
    }
    const bool stands_alone = own_worth > 0 && std::holds_alternative<LoopStep>(work);
    if (!joins || stands_alone) end_run(at, at + 1);
    if (joins && stands_alone) runs.push_back(steps.subspan(at, 1));
    if (joins && !stands_alone) worth += own_worth;
  }
  end_run(steps.size(), 0);
  return runs;
}

}  // namespace tickgraph::cuda
