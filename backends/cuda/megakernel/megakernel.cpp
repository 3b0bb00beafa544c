#include <algorithm>
#include <bit>
#include <cmath>

#include <tickgraph/backends/cuda/device_sources.h>
#include <tickgraph/backends/cuda/megakernel/matvec.h>
#include <tickgraph/backends/cuda/megakernel/megakernel.h>
#include <tickgraph/backends/cuda/megakernel/sequence.h>
#include <tickgraph/backends/gpu/kernel_cache.h>
#include <tickgraph/backends/gpu/status.h>
#include <tickgraph/base/log.h>
#include <tickgraph/base/stop.h>

namespace tickgraph::cuda {
namespace {

/// The stop flag lies in the host's memory, and takes microseconds to read and pass on.
constexpr int kNsBetweenStopChecks = 1'000'000;
constexpr double kBareTripNs = 50;
/// CUDA's limit on a kernel's arguments.
constexpr size_t kMostArgumentBytes = 32764;

/// The bytes of a buffer that an access of a kernel reaches, where its sizes tell.
Access reach_of(const Kernel& kernel, BufferId buffer, DataType type, const Affine& at, ExprId offset,
                bool writes) {
  bool is_known = offset == kNone && at.offset.is_constant();
  int64_t low = at.offset.hint();
  int64_t high = low + 1;
  for (size_t axis = 0; axis < at.strides.size(); ++axis) {
    if (at.strides[axis].same(0)) continue;
    is_known = is_known && at.strides[axis].is_constant() && kernel.extents[axis].is_constant();
    const int64_t reach = at.strides[axis].hint() * (kernel.extents[axis].hint() - 1);
    (reach < 0 ? low : high) += reach;
  }
  const auto bytes = static_cast<int64_t>(element_size(type));
  return is_known ? Access{buffer, writes, low * bytes, high * bytes} : Access{buffer, writes};
}

class MegaPrinter {
 public:
  MegaPrinter(const Plan& plan, std::span<const StepId> steps,
              const std::function<BufferId(StepId)>& packed_weights, const DeviceTraits& device, int threads)
      : program_(*plan.program),
        steps_(steps),
        packed_weights_(packed_weights),
        device_(device),
        sizes_(plan, steps.front(), gpu::last_nested_step(program_, steps.back())),
        layout_(lay_out_megakernel(plan, steps, sizes_, device, threads)),
        operands_(program_, layout_, sizes_) {}

  Megakernel print() && {
    Sequence main(program_, layout_, operands_, {});
    load_chip_buffers(main);
    for (const StepId step : steps_) print_step(main, step);
    main.prepare(layout_.at_end.at(kNone), {});
    save_chip_buffers(main);
    const std::string body = with_holes_filled(source_of(main));

    const std::string declarations =
        text(kExchangeSource, kMatvecSource, kDecodeSource, table_.source(), "struct tg_words { ulong words[",
             kFirstMegaArgument + operands_.arguments.size(), "]; };\n", operands_.functions);
    const std::string definition =
        text("(const __grid_constant__ tg_words given) {\n", opening(), body, "exchange.close();\n}\n");
    const std::string definitions =
        text("#define TG_THREADS ", layout_.threads, "\n#define TG_GRID ", layout_.thread_blocks,
             "\n#define TG_BOX_WORDS ", kBoxWords, "\n#define TG_MOST_VECTORS ", kMostVectors, '\n');
    const std::string name =
        text("tg_megakernel_", gpu::content_hash(definitions + declarations + definition));
    return {.name = name,
            .definitions = definitions,
            .source = text(declarations, "TG_RESIDENT_KERNEL(TG_THREADS) void ", name, definition),
            .first_step = layout_.first,
            .arguments = std::move(operands_.arguments),
            .thread_blocks = layout_.thread_blocks,
            .threads = layout_.threads,
            .shared_bytes = layout_.fetched_offset + layout_.fetched_room,
            .pinned = sizes_.pins(),
            .bounded = sizes_.bounds()};
  }

 private:
  bool on_chip(BufferId buffer) const { return layout_.on_chip.contains(buffer); }

  std::string source_of(Sequence& sequence) {
    return table_.add(sequence.take_phases(), timestamp_room_source(), depth_);
  }

  /// The last warp of the first thread block keeps the time. A failure of the kernel's own steps is another
  /// thread block's, which this one must stay for to learn of.
  std::string opening() const {
    return text(R"(tg_find_place(given.words[4] >> 32);
char* const chip = tg_shared_memory();
ulong* const status = (ulong*)tg_device_memory(given.words[0]);
const volatile int* const stop = (const volatile int*)given.words[2];
tg_exchange exchange{};
exchange.buffer = (uint4*)tg_device_memory(given.words[1]);
exchange.number = tg_uniform(exchange.buffer->x) + 1;
tg_context& c = exchange;
c.status = status;
c.scratch = (ulong*)chip;
// Steps are counted from here, so that like runs of them share a kernel.
const int first_step = (int)given.words[4];
const bool leader = TG_THREAD == 0 && TG_BLOCK == 0;
int unchecked_ns = 0;
tg_step_timer timer{TG_BLOCK == 0 && TG_THREAD >= TG_THREADS - 32 ? (ulong*)given.words[3] : nullptr, (uint2*)(chip + 256)};
const int failed = tg_uniform(*(volatile ulong*)(status + TG_FAILED_STEP)) - 1;
)",
                "if (failed >= 0 && (uint)(failed - first_step) > ", layout_.last - layout_.first,
                ") return;\n");
  }

  std::string copy_source(BufferId buffer, const std::string& from, const std::string& to) {
    const ProgramBuffer& info = program_.buffers[buffer];
    return text("tg_copy(", from, ", ", to, ", ", operands_.size(info.length), " * ", element_size(info.type),
                ");\n");
  }

  void load_chip_buffers(Sequence& sequence) {
    bool frees_early = false;
    for (const auto& [buffer, copy] : layout_.on_chip) {
      if (!copy.loaded) continue;
      sequence.add(copy_source(buffer, operands_.device_address(buffer), operands_.address(buffer)));
      frees_early |=
          layout_.lives[buffer].last < layout_.last && program_.buffers[buffer].role == BufferRole::Temporary;
    }
    // The arena may give the place of such a buffer to one that a quicker thread block writes.
    frees_early ? sequence.share_failure() : sequence.sync();
  }

  /// The arena may give a saved buffer the place of one that a slower thread block still uses.
  void save_chip_buffers(Sequence& sequence) {
    std::string source;
    for (const auto& [buffer, copy] : layout_.on_chip) {
      if (copy.saved)
        source += copy_source(buffer, operands_.address(buffer), operands_.device_address(buffer));
    }
    if (source.empty()) return;
    sequence.share_failure();
    sequence.add(text("if (TG_BLOCK == 0) {\n", source, "}\n"));
  }

  /// Of the step and all that are nested in it.
  Touches touches_of(StepId step) const {
    Touches touches;
    const auto add = [&](const Access& access) {
      const BufferRole role = program_.buffers[access.buffer].role;
      if (role != BufferRole::Constant && role != BufferRole::Input) touches.accesses.push_back(access);
    };
    for (StepId id = step, last = gpu::last_nested_step(program_, step); id <= last; ++id) {
      const Work& work = program_.steps[id].work;
      touches.uses_scratch |=
          std::holds_alternative<AttentionStep>(work) || std::holds_alternative<BlockMatMulStep>(work);
      if (!std::holds_alternative<Kernel>(work)) {
        for_each_buffer(work, [&](BufferId buffer, bool writes) { add({buffer, writes}); });
        continue;
      }
      const Kernel& kernel = layout_.steps.at(id).kernel;
      touches.uses_scratch |= kernel.inner_rank > 0;
      for (const Expr& expr : kernel.exprs) {
        if (expr.kind == ExprKind::Load)
          add(reach_of(kernel, expr.buffer, expr.type, expr.at, expr.args[0], false));
      }
      for (const Store& store : kernel.stores)
        add(reach_of(kernel, store.buffer, program_.buffers[store.buffer].type, store.at, store.offset,
                     true));
      for (const Length& length : lengths_of(work)) add({length.buffer});
    }
    return touches;
  }

  gpu::Mapping mapping_of(const MegaStep& step) const {
    const Kernel kernel = sizes_.largest(step.kernel);
    const int threads = layout_.threads;
    if (step.sharing == Sharing::Spread) return {.threads = threads, .lanes = threads};
    const int64_t all_threads =
        int64_t{threads} * (step.sharing == Sharing::Distributed ? layout_.thread_blocks : 1);
    gpu::Mapping mapping{.threads = threads, .lanes = gpu::choose_lanes(kernel, threads, all_threads)};
    const int64_t packs = gpu::hinted_row_length(kernel) / gpu::kPackPoints;
    // Packs must suit every length and batch.
    const Kernel least_aligned = with_dims(step.kernel, [](const Dim& dim) {
      return dim.is_constant()                      ? dim
             : dim.is_multiple_of(gpu::kPackPoints) ? gpu::kPackPoints
                                                    : gpu::kPackPoints - 1;
    });
    mapping.packed = kernel.inner_rank > 0 && packs >= mapping.lanes && gpu::can_pack(least_aligned, Sizes());
    // Where threads are idle, none needs to take a second pack.
    if (packs > mapping.lanes && 2 * gpu::hinted_rows(kernel) * mapping.lanes <= threads &&
        mapping.lanes > 32)
      mapping.lanes *= 2;
    return mapping;
  }

  void print_kernel(Sequence& sequence, StepId id, const MegaStep& step) {
    const Kernel& kernel = step.kernel;
    const bool is_distributed = step.sharing == Sharing::Distributed;
    // What later steps read from device memory, every thread block writes, so that none has to wait for
    // another.
    const bool is_read_back = std::ranges::any_of(kernel.stores, [&](const Store& store) {
      return !on_chip(store.buffer) && layout_.read.contains(store.buffer);
    });
    Touches touches = touches_of(id);
    const bool is_spread = step.sharing == Sharing::Spread;
    const auto is_per_point = [&](const Store& store) { return kernel.moves_in_row(store.at); };
    touches.writes_everywhere =
        !is_distributed && is_read_back && !(is_spread && std::ranges::any_of(kernel.stores, is_per_point));
    sequence.prepare(step.before, touches);
    for (const Expr& expr : kernel.exprs) {
      if (expr.kind == ExprKind::Load && !is_distributed && !is_spread &&
          program_.buffers[expr.buffer].role == BufferRole::Constant)
        sequence.fetch(expr.buffer);
    }

    gpu::FunctionOptions options{.space = [this](BufferId buffer) { return operands_.space(buffer); },
                                 .is_urgent = true};
    std::string source = sequence.step_start(id);
    if (step.sharing == Sharing::Sliced) {
      options.points = gpu::Points::One;
      source +=
          text("tg_over_own_points<", step.slices.parts, ", ", step.slices.period, ", ", step.slices.slice,
               ">(", operands_.elements(std::span(kernel.extents).first(kernel.extents.size() - 1)), ", ",
               operands_.size(kernel.extents.back()), ", [&](int row, int column) {\n",
               operands_.call(gpu::print_function(kernel, options)), ", row, column);\n});\n");
      return sequence.add(std::move(source), touches);
    }
    options.mapping = mapping_of(step);
    options.replicated = !is_distributed && !is_read_back;
    if (!is_distributed && kernel.inner_rank == 0 && !kernel.extents.empty() &&
        sizes_.are_bounded(kernel.extents))
      options.first_thread = sequence.take_threads(gpu::hinted_rows(sizes_.largest(kernel)));
    if (is_spread) {
      options.thread_blocks_in_row = layout_.thread_blocks;
      sequence.hold_registers();
    }
    source += is_distributed ? "c.thread_block = TG_BLOCK;\nc.thread_blocks = TG_GRID;\n"
                             : "c.thread_block = 0;\nc.thread_blocks = 1;\n";
    // The kernel that advances the lengths is one point, and no other thread may read them meanwhile.
    if (kernel.extents.empty()) source += "if (TG_THREAD == 0) ";
    for (const Dim& extent : kernel.extents) {
      if (extent.is_counted()) source += text("if (", operands_.size(extent), " > 0) ");
    }
    sequence.add(text(source, operands_.call(gpu::print_function(kernel, options)), ");\n"), touches);
    if (!kernel.can_fail()) return;
    if (is_distributed || is_spread) return sequence.share_failure();
    sequence.add("if (__syncthreads_or(c.failed)) return;\n");
    sequence.unsettled.since_sync = {};
  }

  void print_matvec(Sequence& sequence, StepId id, const MegaStep& step) {
    const Work& work = program_.steps[id].work;
    const MatVec matvec(program_, work, std::bind_front(&MegaSizes::most, &sizes_));
    const BufferId packed = std::holds_alternative<MatMulStep>(work) ? packed_weights_(id) : kNone;
    const Touches touches = touches_of(id);
    sequence.prepare(step.before, touches);
    sequence.prefetch([&](int64_t& bytes_left) {
      return matvec.prefetch_source(packed, step.slices, operands_, bytes_left);
    });
    const auto [start, run] = matvec.source(packed, step.slices, layout_.threads, operands_, sizes_);
    const bool has_started = sequence.start_early(start);
    sequence.add(text(sequence.step_start(id), has_started ? "" : start, run), touches);
  }

  void print_attention(Sequence& sequence, StepId id, const AttentionStep& attention, const MegaStep& step) {
    const Decode decode(program_, attention, sizes_, layout_, device_);
    const Touches touches = touches_of(id);
    sequence.prepare(step.before, touches);
    if (step.sharing == Sharing::Distributed) {
      sequence.hold_registers();
      return sequence.add(sequence.step_start(id) + decode.distributed_source(operands_), touches);
    }
    const bool knows_lengths = std::ranges::none_of(
        lengths_of(attention), [&](const Length& each) { return sequence.was_written_lately(each.buffer); });
    if (knows_lengths && !on_chip(attention.keys.buffer) && !on_chip(attention.values.buffer))
      sequence.prefetch([&](int64_t&) { return decode.prefetch_source(operands_); });
    const Decode::Merged parts = decode.merged_source(operands_);
    const bool has_started = knows_lengths && sequence.start_early(parts.start);
    sequence.merge_attention(sequence.step_start(id) + (has_started ? "" : parts.start), parts, touches);
  }

  /// Gives the element as an expression, for the statement that is added next.
  std::string read(Sequence& sequence, const View& view, const Gathered& gathered = {}) {
    const Touches touches{{{view.buffer}}};
    sequence.prepare(gathered, touches);
    sequence.add({}, touches);
    sequence.seal();
    return operands_.scalar(view);
  }

  void print_block(Sequence& sequence, BlockId block, const Touches& next = {}) {
    sequence.add(text("if (leader) TG_ADD(status + ", hole(static_cast<int64_t>(gpu::entries_word(block))),
                      ", 1);\n"));
    for (const StepId step : program_.blocks[block].steps) print_step(sequence, step);
    sequence.prepare(layout_.at_end.at(block), next);
  }

  void print_branch(Sequence& sequence, const BranchStep& branch, const MegaStep& step) {
    std::string source = text("{\nconst int taken = tg_uniform(",
                              read(sequence, branch.selector, step.before), ");\nif (leader) status[",
                              hole(static_cast<int64_t>(gpu::last_branch_word(branch))), "] = taken;\n");
    Unsettled after;
    ++depth_;
    for (size_t taken = 0; taken < branch.branches.size(); ++taken) {
      Sequence inner(program_, layout_, operands_, sequence.unsettled);
      print_block(inner, branch.branches[taken]);
      after.merge(inner.unsettled);
      source += text(taken > 0 ? "else " : "",
                     taken + 1 < branch.branches.size() ? text("if (taken == ", taken, ") ") : "", "{\n",
                     source_of(inner), "}\n");
    }
    --depth_;
    sequence.unsettled = std::move(after);
    sequence.add(text(source, "}\n", timestamp_room_source()));
  }

  std::string stop_check_source(StepId id) {
    double trip_ns = kBareTripNs;
    const auto end = layout_.steps.upper_bound(gpu::last_nested_step(program_, id));
    for (auto step = layout_.steps.upper_bound(id); step != end; ++step) trip_ns += step->second.ns;
    Sequence check(program_, layout_, operands_, {});
    check.share_failure();
    return text("unchecked_ns += ", hole(std::lround(std::min<double>(trip_ns, kNsBetweenStopChecks))),
                ";\nif (unchecked_ns >= ", kNsBetweenStopChecks,
                ") {\nunchecked_ns = 0;\nc.step = ", operands_.step_number(id),
                ";\nif (leader && *stop) tg_fail(&c, ", gpu::kStopped, ", 0, 0);\n", source_of(check), "}\n");
  }

  /// A trip starts with nothing unsettled that conflicts with any step of the loop.
  void print_loop(Sequence& sequence, StepId id, const LoopStep& loop, const MegaStep& step) {
    const Touches all = touches_of(id);
    sequence.prepare(step.before, all);
    sequence.seal();
    const std::string limit = loop.limit ? operands_.scalar(loop.limit) : "0x7FFFFFFFFFFFFFFFL";
    Sequence inner(program_, layout_, operands_, sequence.unsettled);
    // The body may write the limit, which is read just once, in device memory.
    if (loop.limit) inner.add({}, {{{loop.limit.buffer}}});
    const Touches counting{.accesses = {{loop.trip.buffer, true}}, .writes_everywhere = true};
    inner.add(text("if (TG_THREAD == 0) ", operands_.scalar(loop.trip), " = trip;\n"), counting);
    const std::string condition = loop.condition ? " || !" + read(inner, loop.condition) : "";
    const std::string test = text(source_of(inner), "if (tg_uniform(trip >= limit", condition, ")) break;\n");
    const Unsettled at_exit = inner.unsettled;
    ++depth_;
    print_block(inner, loop.body, all);
    sequence.unsettled = inner.unsettled;
    sequence.unsettled.merge(at_exit);
    sequence.add(text("{\nconst long limit = ", limit,
                      ";\n#pragma unroll 1\nfor (long trip = 0;; ++trip) {\n", test, stop_check_source(id),
                      source_of(inner), "}\n}\n", timestamp_room_source()));
    --depth_;
  }

  void print_step(Sequence& sequence, StepId id) {
    poll_stop();
    const Work& work = program_.steps[id].work;
    const MegaStep& step = layout_.steps.at(id);
    if (const auto* branch = std::get_if<BranchStep>(&work)) return print_branch(sequence, *branch, step);
    if (const auto* loop = std::get_if<LoopStep>(&work)) return print_loop(sequence, id, *loop, step);
    if (const auto* attention = std::get_if<AttentionStep>(&work))
      return print_attention(sequence, id, *attention, step);
    if (is_matvec_kind(work)) return print_matvec(sequence, id, step);
    if (std::holds_alternative<Kernel>(work)) return print_kernel(sequence, id, step);
    sequence.add(text("if (leader) tg_report(status, ", operands_.step_number(id), ", 0, 0, 0);\nreturn;\n"));
  }

  const Program& program_;
  const std::span<const StepId> steps_;
  const std::function<BufferId(StepId)>& packed_weights_;
  const DeviceTraits& device_;
  MegaSizes sizes_;
  const MegaLayout layout_;
  MegaOperands operands_;
  PhaseTable table_;
  int depth_ = 0;
};

}  // namespace

bool Megakernel::serves(const Sizes& sizes) const {
  return std::ranges::all_of(pinned, [&](const auto& pin) { return sizes(pin.first) == pin.second; }) &&
         std::ranges::all_of(bounded, [&](const auto& bound) { return sizes(bound.first) <= bound.second; });
}

bool Megakernel::can_launch() const {
  return (kFirstMegaArgument + arguments.size()) * sizeof(uint64_t) <= kMostArgumentBytes;
}

Megakernel generate_megakernel(const Plan& plan, std::span<const StepId> steps,
                               const std::function<BufferId(StepId)>& packed_weights,
                               const DeviceTraits& device, int threads) {
  Megakernel code = MegaPrinter(plan, steps, packed_weights, device, threads).print();
  log(LogLevel::Debug, "steps ", steps.front(), " to ", gpu::last_nested_step(*plan.program, steps.back()),
      " are a megakernel, with ", code.source.size(), " bytes of source and ", code.shared_bytes,
      " of shared memory");
  return code;
}

}  // namespace tickgraph::cuda
