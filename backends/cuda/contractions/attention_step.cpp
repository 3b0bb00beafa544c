#include <algorithm>
#include <array>

#include <tickgraph/backends/cuda/contractions/attention_step.h>
#include <tickgraph/backends/cuda/contractions/softmax_attention.h>
#include <tickgraph/backends/cuda/device_sources.h>
#include <tickgraph/backends/cuda/megakernel/selection.h>
#include <tickgraph/graph/ops/half.h>

namespace tickgraph::cuda {
namespace {

std::string real_source(double value) {
  return gpu::constant_source({.type = DataType::Float32, .real = value});
}

bool has_vectors(const Program& program, const View& view) {
  const auto per_vector = static_cast<int64_t>(16 / element_size(program.type_of(view)));
  bool whole = view.strides.back().same(1) && view.shape.back().is_multiple_of(per_vector) &&
               view.offset.is_multiple_of(per_vector);
  for (size_t axis = 0; axis + 1 < view.rank(); ++axis)
    whole = whole && (view.shape[axis].same(1) || view.strides[axis].is_multiple_of(per_vector));
  return whole;
}

std::optional<SoftmaxTiles> tiles_for(const Program& program, const AttentionStep& step,
                                      const DeviceTraits& device) {
  return softmax_tiles(program.type_of(step.out), step.keys.shape.back().hint(),
                       step.values.shape.back().hint(), device);
}

class TiledAttentionTask final : public Task {
 public:
  TiledAttentionTask(const DeviceKernel& kernel, const Grid& grid, std::vector<BufferId> buffers,
                     std::vector<int64_t> numbers)
      : kernel_(kernel), grid_(grid), buffers_(std::move(buffers)), numbers_(std::move(numbers)) {}

  void launch(const Launch& launch) const override {
    std::vector<uint64_t> arguments(numbers_.begin(), numbers_.end());
    for (const BufferId buffer : buffers_) arguments.push_back(argument(launch.buffers[buffer]));
    arguments.push_back(argument(launch.stamps));
    launch_kernel(kernel_, grid_, launch.site, arguments);
  }
  std::string name() const override { return "tiled attention"; }
  bool stamps_itself() const override { return true; }

 private:
  const DeviceKernel& kernel_;
  Grid grid_;
  std::vector<BufferId> buffers_;
  std::vector<int64_t> numbers_;
};

/// Prints a kernel that takes the step's number, then `dims.given`, then `buffers` and the stamps.
class TiledAttentionPrinter {
 public:
  TiledAttentionPrinter(const Plan& plan, const AttentionStep& step)
      : dims{lengths_of(step)}, plan_(plan), step_(step), batch_rank_(step.out.rank() - 2) {}

  std::string definition(const SoftmaxTiles& tiles) {
    std::vector<std::string> extents;
    std::string batches = "1";
    for (size_t axis = 0; axis < batch_rank_; ++axis)
      batches += " * " + extents.emplace_back(dims.source(step_.out.shape[axis]));
    std::string body =
        text("const int queries = ", dims.source(step_.out.shape[batch_rank_]),
             ";\nconst int batch = TG_BLOCK / ((queries - 1) / kQueries + 1);\nif (queries > 0 && batch < ",
             batches, ") {\n", gpu::coordinates_source("batch", extents, 0, "int"),
             "tg_matmul first{}, second{};\n");
    for (const auto& [matrices, view] :
         {std::pair("first.a", &step_.queries), std::pair("first.b", &step_.keys),
          std::pair("second.b", &step_.values), std::pair("second.out", &step_.out)})
      body += text(matrices, " = ", matrix(*view, view == &step_.values), ";\n");
    body +=
        text("first.rows = queries;\nfirst.columns = ", dims.source(step_.keys.shape[batch_rank_]),
             ";\nfirst.depth = ", step_.keys.shape.back().hint(),
             ";\nsecond.columns = ", step_.values.shape.back().hint(),
             ";\nfirst.inner_batch = second.inner_batch = 1;\n", tiles.call(false, false, step_.nan_as_zero),
             "(first, second, [&](int row, int key, float product) {\nfloat bias = 0;\n", bias_call(),
             "return ", logit_source(step_), ";\n});\n}\n");
    for (const Length& length : dims.lengths)
      body.insert(0, gpu::length_source(length, address(length.buffer)));

    std::string parameters = "(long step";
    for (size_t i = 0; i < dims.given.size(); ++i) parameters += text(", long d", i);
    for (size_t i = 0; i < buffers.size(); ++i) parameters += text(", char* b", i);
    return text(parameters, ", ulong* stamps) {\ntg_await();\ntg_begin(stamps);\ntg_context c;\n", body,
                "tg_end(stamps, step);\n}\n");
  }

  gpu::GivenDims dims;
  std::vector<BufferId> buffers;
  /// What must stand before the kernel.
  std::string function;

 private:
  std::string address(BufferId buffer) {
    buffers.push_back(buffer);
    return text('b', buffers.size() - 1);
  }

  /// A tg_matrices for this thread block's head.
  std::string matrix(const View& view, bool transposed) {
    const Dim& row_stride = view.strides[batch_rank_];
    if (plan_.sizes(row_stride) * plan_.sizes(view.shape[batch_rank_]) >= kMostTiledElements)
      fail(ErrorCode::Unsupported, "a head of attention spans ", kMostTiledElements, " elements or more");
    std::string source = text("{(tg_element*)", address(view.buffer), " + ", dims.source(view.offset));
    for (size_t axis = 0; axis < batch_rank_; ++axis)
      source += text(" + x", axis, " * (long)", dims.source(view.strides[axis]));
    return text(source, transposed ? ", 1, " : ", ", dims.source(row_stride), transposed ? "}" : ", 1}");
  }

  std::string bias_call() {
    if (!step_.bias) return {};
    const auto variable = static_cast<BufferId>(plan_.program->buffers.size());
    Kernel kernel = bias_kernel(step_, variable);
    const bool wide = gpu::needs_wide_indices(
        *plan_.program, {.extents = kernel.extents, .exprs = kernel.exprs}, plan_.sizes);
    const gpu::Function printed =
        gpu::print_function(kernel, {.mapping = {.wide = wide}, .points = gpu::Points::One});
    function = printed.source;
    std::string call = printed.name + "(&c";
    for (const BufferId buffer : printed.buffers)
      call += ", " + (buffer == variable ? "(char*)&bias" : address(buffer));
    for (const Dim& dim : printed.dims) call += ", " + dims.source(dim);
    return call + ", row, key);\n";
  }

  const Plan& plan_;
  const AttentionStep& step_;
  size_t batch_rank_;
};

}  // namespace

bool has_vector_operands(const Program& program, const AttentionStep& step) {
  return has_vectors(program, step.queries) && has_vectors(program, step.keys) &&
         has_vectors(program, step.values);
}

Kernel bias_kernel(const AttentionStep& step, BufferId variable) {
  Kernel kernel{.extents = step.out.shape, .exprs = step.bias.exprs};
  kernel.extents.back() = step.keys.shape.end()[-2];
  for (Expr& expr : kernel.exprs) {
    if (expr.kind != ExprKind::Load) continue;
    const View& operand = step.bias.operands[expr.buffer];
    expr.buffer = operand.buffer;
    expr.at = {operand.offset, operand.strides};
  }
  kernel.stores.push_back(
      {variable, {0, Dims(kernel.extents.size(), 0)}, static_cast<ExprId>(kernel.exprs.size() - 1)});
  return kernel;
}

std::string logit_source(const AttentionStep& step) {
  std::string logit = "product * " + real_source(step.scale);
  if (step.soft_cap != 0) logit = text(real_source(step.soft_cap), " * tanhf(", logit, ')');
  return step.bias ? text("bias <= ", real_source(kHiddenBias), " ? bias : ", logit, " + bias") : logit;
}

bool is_tiled_attention(const Program& program, const Work& work, const DeviceTraits& device) {
  const auto* step = std::get_if<AttentionStep>(&work);
  if (step == nullptr) return false;
  const Dim& queries = step->queries.shape.end()[-2];
  return is_half(program.type_of(step->out)) &&
         (!queries.is_constant() || queries.hint() > kMostMegakernelRows) &&
         step->keys.shape.back().is_constant() && step->values.shape.back().is_constant() &&
         has_vector_operands(program, *step) && tiles_for(program, *step, device);
}

TaskPointer tiled_attention_task(KernelStore& store, const Plan& plan, StepId id) {
  const Program& program = *plan.program;
  const auto& step = std::get<AttentionStep>(program.steps[id].work);
  const SoftmaxTiles tiles = tiles_for(program, step, store.device()).value();
  TiledAttentionPrinter printer(plan, step);
  const std::string definition = printer.definition(tiles);
  const std::string before =
      text(tile_parts_source(program.type_of(step.out), false), kSoftmaxSource, printer.function);
  const std::string name = text("tg_attention_", gpu::content_hash(before + definition));
  const DeviceKernel& kernel = store.request(name,
                                             text(before, "extern \"C\" __global__ __launch_bounds__(",
                                                  tiles.launch_bounds(), ") void ", name, definition),
                                             tiles.shared_bytes);

  const std::vector<int64_t> shape = plan.sizes(step.out.shape);
  std::vector<int64_t> numbers = plan.sizes(printer.dims.given);
  numbers.insert(numbers.begin(), id);
  const int64_t heads = Shape(std::span(shape).first(shape.size() - 2)).elements();
  return std::make_shared<TiledAttentionTask>(kernel, tiles.grid(heads, shape.end()[-2]),
                                              std::move(printer.buffers), std::move(numbers));
}

}  // namespace tickgraph::cuda
