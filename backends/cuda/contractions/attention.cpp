#include <algorithm>
#include <cmath>
#include <map>

#include <tickgraph/backends/cuda/contractions/attention.h>
#include <tickgraph/backends/cuda/contractions/softmax_attention.h>
#include <tickgraph/backends/cuda/device_sources.h>
#include <tickgraph/program/view.h>

namespace tickgraph::cuda {
namespace {

constexpr int kRows = 32;
constexpr int kThreads = 256;
constexpr int kKeysPerStage = 64;
/// Puts neighbouring rows on different banks.
constexpr int kRowPaddingBytes = 16;

TileShape query_key_tile(int element_bytes) { return {kRows, 128, 2, 4, 1, 32 * element_bytes, 2}; }
TileShape weight_value_tile(int element_bytes) {
  return {kRows, 32, 2, 4, 1, kKeysPerStage * element_bytes, 3};
}

/// The steps that use a buffer, each named once.
struct Users {
  std::vector<StepId> readers;
  std::vector<StepId> writers;
};

std::vector<Users> find_users(const Program& program) {
  std::vector<Users> users(program.buffers.size());
  for (StepId step = 0; step < std::ssize(program.steps); ++step) {
    for_each_buffer(program.steps[step].work, [&](BufferId buffer, bool writes) {
      std::vector<StepId>& steps = writes ? users[buffer].writers : users[buffer].readers;
      if (steps.empty() || steps.back() != step) steps.push_back(step);
    });
  }
  return users;
}

bool only_adds(const Epilogue& epilogue) { return std::isinf(epilogue.low) && std::isinf(epilogue.high); }
bool is_bare(const Epilogue& epilogue) { return only_adds(epilogue) && !epilogue.bias && !epilogue.addend; }

/// Whether the kernel's points walk all of the view in order, one row of it in each of theirs.
bool walks(const Kernel& kernel, const Affine& at, const View& view) {
  return is_dense(view) && at.offset.same(view.offset) &&
         is_dense({view.buffer, 0, kernel.extents, at.strides}) &&
         kernel.extents.back().same(view.shape.back()) && product(kernel.extents).same(product(view.shape));
}

bool is_row_transform(const Kernel& kernel, const View& scores, const View& weights) {
  return kernel.inner_rank == 1 && !kernel.can_fail() && kernel.stores.size() == 1 &&
         kernel.stores[0].offset == kNone && walks(kernel, kernel.stores[0].at, weights) &&
         same(scores.shape, weights.shape) && std::ranges::all_of(kernel.exprs, [&](const Expr& expr) {
           return expr.buffer != scores.buffer || (expr.args[0] == kNone && walks(kernel, expr.at, scores));
         });
}

std::optional<AttentionSteps> attention_from(const Program& program, StepId first,
                                             std::span<const Users> users) {
  const auto only_reader = [&](BufferId buffer) {
    const Users& its = users[buffer];
    const bool is_private = program.buffers[buffer].role == BufferRole::Temporary &&
                            its.readers.size() == 1 && its.writers.size() == 1 &&
                            its.readers[0] > its.writers[0] &&
                            program.steps[its.readers[0]].block == program.steps[first].block;
    return is_private ? its.readers[0] : kNone;
  };
  const auto* query_key = std::get_if<MatMulStep>(&program.steps[first].work);
  const StepId second = query_key != nullptr ? only_reader(query_key->out.buffer) : kNone;
  const auto* kernel = second != kNone ? std::get_if<Kernel>(&program.steps[second].work) : nullptr;
  if (kernel == nullptr || kernel->stores.empty() || !lengths_of(program.steps[second].work).empty())
    return std::nullopt;
  const BufferId weights = kernel->stores[0].buffer;
  const StepId third = only_reader(weights);
  const auto* weight_value = third != kNone ? std::get_if<MatMulStep>(&program.steps[third].work) : nullptr;
  if (weight_value == nullptr || weight_value->a.buffer != weights || weight_value->b.buffer == weights ||
      program.is_constant(query_key->b) || !only_adds(query_key->epilogue) ||
      !is_bare(weight_value->epilogue) ||
      program.type_of(query_key->out) != program.type_of(weight_value->a) ||
      !is_row_transform(*kernel, query_key->out, weight_value->a))
    return std::nullopt;

  bool operands_last = true;
  for (const StepId step : {first, second}) {
    for_each_buffer(program.steps[step].work, [&](BufferId buffer, bool) {
      for (const StepId writer : users[buffer].writers)
        operands_last = operands_last && (writer <= step || writer > third);
    });
  }
  return operands_last ? std::optional(AttentionSteps{first, second, third}) : std::nullopt;
}

class AttentionTask final : public Task {
 public:
  AttentionTask(std::string name, TiledProblem query_key, TiledProblem weight_value,
                const DeviceKernel& kernel, const Grid& grid, std::vector<BufferId> buffers,
                std::vector<int64_t> numbers)
      : name_(std::move(name)),
        query_key_(std::move(query_key)),
        weight_value_(std::move(weight_value)),
        kernel_(kernel),
        grid_(grid),
        buffers_(std::move(buffers)),
        numbers_(std::move(numbers)) {}

  void launch(const Launch& launch) const override {
    std::vector<uint64_t> arguments;
    query_key_.append_arguments(launch, arguments);
    weight_value_.append_arguments(launch, arguments);
    arguments.push_back(argument(launch.stamps));
    for (const BufferId buffer : buffers_) arguments.push_back(argument(launch.buffers[buffer]));
    arguments.insert(arguments.end(), numbers_.begin(), numbers_.end());
    launch_kernel(kernel_, grid_, launch.site, arguments);
  }
  std::string name() const override { return name_; }
  bool stamps_itself() const override { return true; }

 private:
  std::string name_;
  TiledProblem query_key_;
  TiledProblem weight_value_;
  const DeviceKernel& kernel_;
  Grid grid_;
  std::vector<BufferId> buffers_;
  std::vector<int64_t> numbers_;
};

/// A call of the generated function. The buffers that `own` names are not the plan's.
std::string call_source(const gpu::Function& function, const std::map<BufferId, std::string>& own,
                        std::string_view indices) {
  std::string source = function.name + "(&c";
  for (size_t i = 0; i < function.buffers.size(); ++i) {
    const auto found = own.find(function.buffers[i]);
    source += found != own.end() ? text(", ", found->second) : text(", all.buffers[", i, ']');
  }
  for (size_t i = 0; i < function.dims.size(); ++i) source += text(", all.numbers[", i + 2, ']');
  return text(source, ", ", indices, ");\n");
}

/// Its one argument holds both matmuls, the stamps, the function's buffers, and then the numbers: the step,
/// the pitch and the function's dims.
const DeviceKernel& request_attention(KernelStore& store, const std::string& parts,
                                      const gpu::Function& function, const std::string& bounds,
                                      const std::string& body) {
  const std::string entry = text("(const arguments all) {\ntg_begin(all.stamps);\ntg_context c;\n", body,
                                 "tg_end(all.stamps, all.numbers[0]);\n}\n");
  const std::string before = text(
      parts, function.source, "struct arguments { tg_matmul first, second; ulong* stamps; char* buffers[",
      function.buffers.size(), "]; long numbers[", function.dims.size() + 2, "]; };\n");
  const std::string name = text("tg_attention_", gpu::content_hash(before + bounds + entry));
  return store.request(
      name, text(before, "extern \"C\" __global__ __launch_bounds__(", bounds, ") void ", name, entry),
      store.device().shared_bytes);
}

std::vector<int64_t> numbers_of(const Plan& plan, const gpu::Function& function, StepId step, int64_t pitch) {
  std::vector<int64_t> numbers = plan.sizes(function.dims);
  numbers.insert(numbers.begin(), {step, pitch});
  return numbers;
}

}  // namespace

std::vector<AttentionSteps> find_attention(const Program& program) {
  const std::vector<Users> users = find_users(program);
  std::vector<AttentionSteps> found;
  for (StepId step = 0; step < std::ssize(program.steps); ++step) {
    const std::optional<AttentionSteps> attention = attention_from(program, step, users);
    if (!attention) continue;
    found.push_back(*attention);
    step = attention->weight_value;
  }
  return found;
}

void hold_attention_operands(Program& program) {
  for (const auto [query_key, row_kernel, weight_value] : find_attention(program)) {
    for (const StepId step : {query_key, row_kernel}) {
      for_each_buffer(program.steps[step].work, [&](BufferId buffer, bool writes) {
        if (!writes) program.steps[weight_value].holds.push_back(buffer);
      });
    }
  }
}

FusedAttention::FusedAttention(const Program& program, const AttentionSteps& steps) : steps_(steps) {
  const View& scores = std::get<MatMulStep>(program.steps[steps.query_key].work).out;
  Kernel kernel = std::get<Kernel>(program.steps[steps.row_kernel].work);
  logit_ = logit_function(kernel, scores.buffer);
  pitch_ = ceil_div(scores.shape.back(), kKeysPerStage) * kKeysPerStage +
           kRowPaddingBytes / static_cast<int64_t>(element_size(program.type_of(scores)));
  Dims padded = kernel.extents;
  padded.back() = pitch_;
  const Affine on_chip{0, row_major_strides(padded)};
  kernel.stores[0].at = on_chip;
  for (Expr& expr : kernel.exprs) {
    if (expr.buffer == scores.buffer) expr.at = on_chip;
  }
  for (const bool packed : {false, true}) {
    const gpu::Mapping mapping{.threads = kThreads, .lanes = kThreads / kRows, .packed = packed};
    (packed ? packed_row_function_ : row_function_) =
        gpu::print_function(kernel, {.mapping = mapping, .points = gpu::Points::OfRows});
  }
}

TaskPointer FusedAttention::bind(KernelStore& store, const Plan& plan, const Contraction& query_key,
                                 const Contraction& weight_value, bool specialise) const {
  std::optional<TiledProblem> first = TiledProblem::of(query_key, store.device());
  std::optional<TiledProblem> second = TiledProblem::of(weight_value, store.device());
  const auto element_bytes = static_cast<int>(element_size(query_key.type));
  const TileShape query_key_shape = query_key_tile(element_bytes);
  const TileShape weight_value_shape = weight_value_tile(element_bytes);
  const size_t stages_bytes = std::max(query_key_shape.pipeline_bytes(), weight_value_shape.pipeline_bytes());
  const size_t shared_bytes = stages_bytes + 2 * plan.sizes(pitch_) * kRows * element_bytes;
  const auto& kernel = std::get<Kernel>(plan.program->steps[steps_.row_kernel].work);
  if (!first || !second || gpu::needs_wide_indices(*plan.program, kernel, plan.sizes)) return nullptr;
  if (TaskPointer task = bind_softmax(store, plan, *first, *second, query_key.out.buffer)) return task;
  if (shared_bytes > store.device().shared_bytes) return nullptr;

  const std::string attend =
      text("tg_attend<", query_key_shape.source(), ", ", weight_value_shape.source(), ", ",
           first->form_of_a(), ", ", first->form_of_b(), ", ", second->form_of_b(),
           ">(all.first, all.second, all.numbers[1], [&](char* scores, char* weights, "
           "int first_row, int end_row) {\n");
  const std::string parts =
      text(first->parts_source(), "constexpr int kStagesBytes = ", stages_bytes, ";\n", kAttentionSource);
  const auto request = [&](const gpu::Function& row_function) -> const DeviceKernel& {
    const std::string call =
        call_source(row_function, {{query_key.out.buffer, "scores"}, {weight_value.a.buffer, "weights"}},
                    "first_row, end_row");
    return request_attention(store, parts, row_function, text(kThreads), text(attend, call, "});\n"));
  };
  // Other lengths may need the form that serves any, so it is compiled with the first.
  if (!kernel.extents.back().is_constant()) request(row_function_);
  const gpu::Function& row_function =
      (specialise || kernel.extents.back().is_constant()) && gpu::can_pack(kernel, plan.sizes)
          ? packed_row_function_
          : row_function_;
  const Grid grid{.thread_blocks = first->batch() * ((first->rows() - 1) / kRows + 1),
                  .threads = kThreads,
                  .shared_bytes = shared_bytes};
  return std::make_shared<AttentionTask>(
      "fused attention", *std::move(first), *std::move(second), request(row_function), grid,
      row_function.buffers, numbers_of(plan, row_function, steps_.weight_value, plan.sizes(pitch_)));
}

TaskPointer FusedAttention::bind_softmax(KernelStore& store, const Plan& plan, const TiledProblem& first,
                                         const TiledProblem& second, BufferId scores) const {
  const std::optional<SoftmaxTiles> way = softmax_tiles(first, second, store.device());
  if (!logit_ || !way) return nullptr;
  const std::string body =
      text(way->call(first.has_bias(), first.has_addend(), false),
           "(all.first, all.second, [&](int row, int key, float score) {\n",
           call_source(*logit_, {{scores, "(char*)&score"}}, "row, key"), "return score;\n});\n");
  const std::string parts = text(first.parts_source(), kSoftmaxSource);
  return std::make_shared<AttentionTask>("fused attention, running softmax", first, second,
                                         request_attention(store, parts, *logit_, way->launch_bounds(), body),
                                         way->grid(first.batch(), first.rows()), logit_->buffers,
                                         numbers_of(plan, *logit_, steps_.weight_value, 0));
}

}  // namespace tickgraph::cuda
