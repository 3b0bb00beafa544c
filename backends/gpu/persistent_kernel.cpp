#include <algorithm>
#include <set>

#include <tickgraph/backends/gpu/hazards.h>
#include <tickgraph/backends/gpu/kernel_cache.h>
#include <tickgraph/backends/gpu/ordinary_kernel.h>
#include <tickgraph/backends/gpu/persistent_kernel.h>
#include <tickgraph/backends/gpu/status.h>
#include <tickgraph/base/checked.h>

namespace tickgraph::gpu {
namespace {

/// The stop flag lies in the host's memory, and takes microseconds to read.
constexpr int kNsPerStopCheck = 300'000;
constexpr double kEmptyTripNs = 50;
/// Many seconds: a thread block that waits this long has lost the others.
constexpr int kMostPolls = 1 << 27;
/// Reading the exchange buffer sooner than this would find it stale, and hold up the writes that are on their
/// way.
constexpr int kPostingCycles = 450;
/// A longer run is cut, so that its parts compile in parallel.
constexpr StepId kLongestRunSteps = 96;
/// Two barriers stand before a cluster's two boxes.
constexpr size_t kBarriersBytes = 16;
/// How many timestamps the chip holds, and how many may be added between two looks at that room.
constexpr int kTimestampSlots = 128;
constexpr int kTimestampsPerCheck = 31;

/// A store whose values are posted, and not yet delivered.
struct Posted {
  const Kernel* kernel = nullptr;
  const Store* store = nullptr;
  int64_t first_word = 0;
};

/// What has happened since the last barrier of each kind.
struct Pending {
  Accesses since_sync;
  Accesses reads_since_exchange;
  Accesses writes_since_fence;
};

void append(Accesses& to, const Accesses& from) { to.insert(to.end(), from.begin(), from.end()); }

void merge(Pending& to, const Pending& from) {
  const auto add = [](Accesses& into, const Accesses& more) {
    for (const Access& access : more) {
      if (std::ranges::find(into, access) == into.end()) into.push_back(access);
    }
  };
  add(to.since_sync, from.since_sync);
  add(to.reads_since_exchange, from.reads_since_exchange);
  add(to.writes_since_fence, from.writes_since_fence);
}

class PersistentPrinter {
 public:
  PersistentPrinter(const Plan& plan, std::span<const StepId> steps, const Target& target)
      : program_(*plan.program),
        steps_(steps),
        dialect_(target.dialect),
        sizes_(plan.sizes),
        lives_(live_ranges(program_)),
        layout_(lay_out_persistent_kernel(program_, steps, lives_, sizes_, target)),
        hazards_(program_, layout_, lives_),
        exchange_end_(layout_.thread_blocks) {}

  PersistentKernel print() && {
    copy_shared_buffers(false);
    for (const StepId step : steps_) print_step(step);
    if (!posted_.empty()) exchange(false);
    copy_shared_buffers(true);
    if (uses_exchange_buffer()) body_ += "if (leader) exchange_buffer[0] = c.epoch - 1;\n";

    std::string parameters;
    for (size_t i = 0; i < buffers_.size(); ++i) parameters += buffer_parameter(dialect_, text('b', i));
    const std::string definition =
        text('(', parameters, "TG_GLOBAL ulong* status, TG_GLOBAL volatile ulong* exchange_buffer, ",
             "TG_GLOBAL const volatile int* stop", cuda() ? ", ulong* stamps" : "", ") {\n", opening(), body_,
             "}\n");
    const std::string name = text("tg_persistent_", content_hash(definition));
    return {.name = name,
            .source = text(functions_, "TG_RESIDENT_KERNEL(", layout_.threads, ") void ", name, definition),
            .buffers = std::move(buffers_),
            .thread_blocks = layout_.thread_blocks,
            .threads = layout_.threads,
            .clustered = layout_.clustered,
            .shared_bytes =
                layout_.clustered ? boxes_offset() + 2 * sizeof(uint32_t) * box_words_ : layout_.shared_bytes,
            .persistent_ns = layout_.persistent_ns,
            .separate_ns = layout_.separate_ns,
            .pinned = sizes_.pinned()};
  }

 private:
  bool cuda() const { return dialect_ == Dialect::Cuda; }
  bool uses_exchange_buffer() const { return layout_.thread_blocks > 1 && !layout_.clustered; }
  size_t boxes_offset() const { return round_up(layout_.shared_bytes, kBarriersBytes) + kBarriersBytes; }
  bool on_chip(BufferId buffer) const { return layout_.shared.contains(buffer); }

  std::string opening() const {
    std::string source = cuda() ? "extern __shared__ uint4 words[];\n"
                                : text("__local ulong words[", layout_.shared_bytes / 8 + 1, "];\n");
    source += text("TG_LOCAL char* const chip = (TG_LOCAL char*)words;\n",
                   context_source(dialect_, layout_.threads),
                   "const bool leader = TG_THREAD == 0 && TG_BLOCK == 0;\nint unchecked_ns = 0;\n");
    source += text("TG_ASSUME(TG_BLOCK >= 0 && TG_BLOCK < ", layout_.thread_blocks, ");\n");
    if (layout_.clustered) {
      source += text("const int box_words = ", box_words_, ";\nuint* const boxes = (uint*)(chip + ",
                     boxes_offset(), ");\nconst uint barriers = tg_on_chip(boxes) - ", kBarriersBytes,
                     ";\ntg_open_boxes(barriers);\nc.epoch = ~0u;\n");
    }
    // The last warp keeps the time, since small steps leave it idle.
    if (cuda()) {
      source += text("tg_await();\n__shared__ uint2 timestamps[", kTimestampSlots,
                     "];\ntg_step_timer timer{TG_BLOCK == 0 && TG_THREAD >= ", layout_.threads - 32,
                     " ? stamps : nullptr, timestamps};\n");
    }
    if (uses_exchange_buffer()) source += "c.epoch = (uint)exchange_buffer[0];\n";
    if (layout_.thread_blocks > 1) source += next_exchange();
    // A failure of its own steps is another thread block's, which this one must stay for to learn of.
    return text(
        source, "const int failed = (int)*(TG_GLOBAL volatile ulong*)(status + TG_FAILED_STEP) - 1;\n",
        "if (failed >= 0 && (failed < ", layout_.first, " || failed > ", layout_.last, ")) return;\n");
  }

  std::string next_exchange() const {
    if (layout_.clustered) {
      return "++c.epoch;\nc.box = tg_on_chip(boxes + (c.epoch & 1) * box_words);\n"
             "c.barrier = barriers + (c.epoch & 1) * 8;\n";
    }
    return text("++c.epoch;\nc.exchange_buffer = exchange_buffer + ", kExchangeHeaderWords,
                " + (c.epoch & 1) * ", kExchangeBoxWords, ";\n");
  }

  std::string device_address(BufferId buffer) {
    auto found = std::ranges::find(buffers_, buffer);
    if (found == buffers_.end()) found = buffers_.insert(found, buffer);
    return buffer_address(dialect_, text('b', found - buffers_.begin()));
  }

  std::string address(BufferId buffer) {
    return on_chip(buffer) ? text("(chip + ", layout_.shared.at(buffer).offset, ')') : device_address(buffer);
  }

  std::string elements(BufferId buffer, DataType type) {
    return text("((", on_chip(buffer) ? "TG_LOCAL " : "TG_GLOBAL ", storage_type(type), "*)", address(buffer),
                ')');
  }

  std::string element(const View& view) {
    return text(elements(view.buffer, program_.type_of(view)), '[', sizes_(view.offset), ']');
  }

  void stamp_step(StepId next) {
    if (unchecked_timestamps_ == kTimestampsPerCheck) make_room_for_timestamps();
    ++unchecked_timestamps_;
    if (cuda()) body_ += text("timer.start(", next, ");\n");
  }

  /// It also stands wherever paths part or meet, so that no path is without.
  void make_room_for_timestamps() {
    unchecked_timestamps_ = 0;
    if (cuda()) body_ += text("timer.flush_above(", kTimestampSlots - kTimestampsPerCheck - 1, ");\n");
  }

  /// A kernel of one thread has no barrier at all, which OpenCL on a CPU relies on.
  void sync() {
    body_ += layout_.threads > 1 ? "TG_SYNC();\n" : "TG_ORDER();\n";
    pending_.since_sync.clear();
  }

  /// The word of the exchange buffer that this thread takes in that round.
  std::string received(int64_t round) const {
    return layout_.clustered
               ? text("boxes[(c.epoch & 1) * box_words + TG_THREAD + ", round * layout_.threads, ']')
               : text("(uint)w", round);
  }

  /// Moves that word to its place on the chip, in the threads that hold one of this store's.
  void deliver(const Posted& posted, int64_t round) {
    const auto& [kernel, store, first] = posted;
    const int64_t count = stored_values(*kernel, *store);
    const int64_t start = round * layout_.threads;
    if (first >= start + layout_.threads || first + count <= start) return;
    std::vector<std::string> extents;
    std::string place = text(store->at.offset);
    const size_t rank = kernel->moves_in_row(store->at) ? kernel->extents.size() : kernel->outer_rank();
    for (size_t axis = 0; axis < rank; ++axis) {
      extents.push_back(text(kernel->extents[axis]));
      if (!store->at.strides.empty()) place += text(" + x", axis, " * ", store->at.strides[axis]);
    }
    const DataType type = kernel->exprs[store->value].type;
    body_ += text("{\nconst int i = TG_THREAD + ", start - first, ";\nif (i >= 0 && i < ", count, ") {\n",
                  coordinates_source("i", extents, 0, "int"), elements(store->buffer, type), '[', place,
                  "] = ", type == DataType::Float32 ? "TG_FLOAT" : "", '(', received(round), ");\n}\n}\n");
  }

  void exchange_in_device_memory(int64_t rounds, const std::string& fence) {
    body_ += text("if (TG_THREAD == 0) {\n", fence, "tg_post(&c, TG_BLOCK, halt != 0);\n}\n");
    std::string reads;
    std::string stale = "false";
    for (int64_t round = 0; round < rounds; ++round) {
      const std::string word = text("TG_THREAD + ", round * layout_.threads);
      body_ += text("ulong w", round, " = (ulong)c.epoch << 32;\n");
      const std::string is_stale = text("((uint)(w", round, " >> 32) != c.epoch)");
      reads += text("if (", word, " < ", exchange_end_, " && (polls == 0 || ", is_stale, ")) w", round,
                    " = c.exchange_buffer[", word, "];\n");
      stale += " | " + is_stale;
    }
    if (cuda())
      body_ += text("for (const uint start = clock(); (uint)clock() - start < ", kPostingCycles, ";) {}\n");
    body_ += text("for (int polls = 0;; ++polls) {\n", reads, "if (!(", stale,
                  ")) break;\nif (polls == ", kMostPolls, ") TG_GIVE_UP();\n}\n");
  }

  void exchange_in_cluster(const std::string& fence) {
    body_ += text("if (TG_THREAD < ", layout_.thread_blocks, ") {\n", fence,
                  "tg_send(c.box, c.barrier, TG_THREAD, TG_BLOCK, halt != 0);\n}\n",
                  "tg_receive(c.barrier, c.epoch >> 1 & 1, ", exchange_end_, ");\n");
    box_words_ = std::max(box_words_, exchange_end_);
  }

  /// Each thread block posts a token that says whether it failed, and waits for all tokens and all posted
  /// values. No thread block gets two exchanges ahead of another, so two boxes are enough.
  void exchange(bool fenced) {
    body_ += failure_unshared_ ? "{\nconst int halt = TG_ANY(c.failed, scratch);\n"
                               : "{\nconst int halt = 0;\nTG_SYNC();\n";
    const std::string fence = fenced ? "TG_FENCE();\n" : "";
    const int64_t rounds = (exchange_end_ - 1) / layout_.threads + 1;
    if (layout_.clustered) {
      exchange_in_cluster(fence);
    } else {
      exchange_in_device_memory(rounds, fence);
    }
    for (int64_t round = 0; round < rounds; ++round) {
      for (const Posted& posted : posted_) deliver(posted, round);
    }
    const std::string holds_token = text("TG_THREAD < ", layout_.thread_blocks);
    if (fenced) body_ += text("if (", holds_token, ") ", fence);
    body_ += failure_unshared_
                 ? text("if (TG_ANY(", holds_token, " && ", received(0), " != 0, scratch)) return;\n")
                 : "TG_SYNC();\n";
    body_ += text(next_exchange(), "}\n");

    pending_ = {.writes_since_fence = fenced ? Accesses() : std::move(pending_.writes_since_fence)};
    posted_.clear();
    in_flight_.clear();
    exchange_end_ = layout_.thread_blocks;
    failure_unshared_ = false;
  }

  /// Prints the barrier, if any, that must stand before these accesses.
  void wait_for(const Accesses& accesses, bool must_exchange) {
    const bool fenced = hazards_.between_thread_blocks(pending_.writes_since_fence, accesses);
    if (must_exchange || fenced || hazards_.within_thread_block(in_flight_, accesses) ||
        hazards_.between_thread_blocks(pending_.reads_since_exchange, accesses)) {
      exchange(fenced);
    } else if (hazards_.within_thread_block(pending_.since_sync, accesses)) {
      sync();
    }
  }

  /// Posted values and failures are settled before control flow, so that every path holds whole exchanges.
  void settle(const Accesses& accesses = {}) { wait_for(accesses, !posted_.empty() || failure_unshared_); }

  void record(const Accesses& accesses) {
    append(pending_.since_sync, accesses);
    for (const Access& access : accesses) {
      if (!is_on_chip(access))
        (access.writes ? pending_.writes_since_fence : pending_.reads_since_exchange).push_back(access);
    }
  }

  void copy_shared_buffers(bool saving) {
    Accesses accesses;
    std::string source;
    for (const auto& [buffer, copy] : layout_.shared) {
      if (!(saving ? copy.saved : copy.loaded)) continue;
      accesses.push_back(hazards_.of_element(buffer, !saving));
      accesses.push_back(saving ? first_thread_block_write(buffer) : Access{buffer});
      const DataType type = program_.buffers[buffer].type;
      const std::string near = text(elements(buffer, type), "[i]");
      const std::string far = text("((TG_GLOBAL ", storage_type(type), "*)", device_address(buffer), ")[i]");
      source +=
          text("for (int i = TG_THREAD; i < ", copy.bytes / element_size(type), "; i += ", layout_.threads,
               ") ", saving ? far : near, " = ", saving ? near : far, ";\n");
    }
    wait_for(accesses, false);
    body_ += text(saving ? "if (TG_BLOCK == 0) {\n" : "{\n", source, "}\n");
    record(accesses);
  }

  void print_kernel(StepId id, const StepLayout& step) {
    const Kernel& kernel = step.kernel;
    const auto is_exchanged = [&](const Store& store) { return step.distributed && on_chip(store.buffer); };
    int64_t values = 0;
    for (const Store& store : kernel.stores) values += is_exchanged(store) ? stored_values(kernel, store) : 0;
    const bool can_fail = std::get<Kernel>(program_.steps[id].work).can_fail();
    Accesses accesses = hazards_.of_step(id);
    wait_for(accesses, exchange_end_ + values > layout_.thread_blocks + kExchangeValues ||
                           (failure_unshared_ && can_fail));

    FunctionOptions options{dialect_, step.mapping, [this](BufferId buffer) { return space(buffer); },
                            !step.distributed && layout_.thread_blocks > 1};
    options.cluster_size = layout_.clustered ? layout_.thread_blocks : 0;
    for (const Store& store : kernel.stores) {
      options.exchange_words.push_back(is_exchanged(store) ? exchange_end_ : kNone);
      if (!is_exchanged(store)) continue;
      posted_.push_back({&kernel, &store, exchange_end_});
      in_flight_.push_back(hazards_.of_store(step, store));
      exchange_end_ += stored_values(kernel, store);
    }
    const Function function = print_function(kernel, options);
    if (printed_.insert(function.name).second) functions_ += function.source;
    stamp_step(id);
    body_ += text("c.step = ", id, ";\nc.thread_block = ", step.distributed ? "TG_BLOCK" : "0",
                  ";\nc.thread_blocks = ", step.distributed ? layout_.thread_blocks : 1, ";\n", function.name,
                  "(&c");
    for (const BufferId buffer : function.buffers) body_ += text(", ", address(buffer));
    body_ += ");\n";
    record(accesses);
    if (!can_fail) return;
    // No thread block may leave while values are on their way to it.
    if (step.distributed || !posted_.empty()) {
      failure_unshared_ = true;
    } else {
      leave_if_failed();
    }
  }

  Space space(BufferId buffer) const {
    const BufferRole role = program_.buffers[buffer].role;
    if (role == BufferRole::Constant || role == BufferRole::Input) return Space::Exclusive;
    return on_chip(buffer) ? Space::Shared : Space::Global;
  }

  void leave_if_failed() {
    body_ += layout_.threads > 1 ? "if (TG_ANY(c.failed, scratch)) return;\n"
                                 : "if (c.failed) return;\nTG_ORDER();\n";
    pending_.since_sync.clear();
  }

  std::string read(const View& view) {
    const Accesses accesses{hazards_.of_element(view.buffer, false)};
    settle(accesses);
    record(accesses);
    return element(view);
  }

  void print_block(BlockId block) {
    body_ += text("if (leader) TG_ADD(status + ", entries_word(block), ", 1);\n");
    make_room_for_timestamps();
    for (const StepId step : program_.blocks[block].steps) print_step(step);
  }

  void print_branch(StepId id, const BranchStep& branch) {
    const std::string selector = read(branch.selector);
    body_ += text("const int taken", id, " = (int)", selector, ";\nif (leader) status[",
                  last_branch_word(branch), "] = taken", id, ";\n");
    const Pending before = pending_;
    Pending after;
    for (size_t taken = 0; taken < branch.branches.size(); ++taken) {
      pending_ = before;
      body_ +=
          text(taken > 0 ? "else " : "",
               taken + 1 < branch.branches.size() ? text("if (taken", id, " == ", taken, ") ") : "", "{\n");
      print_block(branch.branches[taken]);
      settle();
      body_ += "}\n";
      merge(after, pending_);
    }
    pending_ = std::move(after);
    make_room_for_timestamps();
  }

  void print_stop_check(StepId id) {
    const Pending before = pending_;
    double trip_ns = kEmptyTripNs;
    const auto end = layout_.kernels.upper_bound(last_nested_step(program_, id));
    for (auto step = layout_.kernels.upper_bound(id); step != end; ++step) trip_ns += step->second.ns;
    body_ += text("unchecked_ns += ", std::lround(std::min<double>(trip_ns, kNsPerStopCheck)),
                  ";\nif (unchecked_ns >= ", kNsPerStopCheck, ") {\nunchecked_ns = 0;\nc.step = ", id,
                  ";\nif (leader && *stop) tg_fail(&c, ", kStopped, ", 0, 0);\n");
    if (layout_.thread_blocks > 1) {
      failure_unshared_ = true;
      exchange(false);
    } else {
      leave_if_failed();
    }
    body_ += "}\n";
    pending_ = before;
  }

  /// A trip starts with nothing pending that conflicts with any step of the loop.
  void print_loop(StepId id, const LoopStep& loop) {
    const std::string trip = text("trip", id);
    std::string goes_on = "true";
    if (loop.limit) {
      const std::string limit = read(loop.limit);
      body_ += text("const long limit", id, " = ", limit, ";\n");
      goes_on = text(trip, " < limit", id);
    }
    const Accesses all = hazards_.of_step(id);
    settle(all);
    body_ += text("#pragma unroll 1\nfor (long ", trip, " = 0;; ++", trip, ") {\nif (",
                  on_chip(loop.trip.buffer) ? "TG_THREAD == 0" : "leader", ") ", element(loop.trip), " = ",
                  trip, ";\n");
    record({hazards_.of_element(loop.trip.buffer, true)});
    if (loop.condition) goes_on += text(" && ", read(loop.condition));
    body_ += text("if (!(", goes_on, ")) break;\n");
    const Pending at_exit = pending_;
    print_stop_check(id);
    print_block(loop.body);
    settle(all);
    body_ += "}\n";
    merge(pending_, at_exit);
    make_room_for_timestamps();
  }

  void print_step(StepId id) {
    const Work& work = program_.steps[id].work;
    if (const auto* branch = std::get_if<BranchStep>(&work)) {
      print_branch(id, *branch);
    } else if (const auto* loop = std::get_if<LoopStep>(&work)) {
      print_loop(id, *loop);
    } else if (std::holds_alternative<FailStep>(work)) {
      settle();
      body_ += text("if (leader) tg_report(status, ", id, ", 0, 0, 0);\nreturn;\n");
    } else {
      print_kernel(id, layout_.kernels.at(id));
    }
  }

  const Program& program_;
  const std::span<const StepId> steps_;
  const Dialect dialect_;
  PinnedSizes sizes_;
  const std::vector<Lifetime> lives_;
  const PersistentLayout layout_;
  const Hazards hazards_;

  std::vector<BufferId> buffers_;
  std::set<std::string> printed_;
  std::string functions_;
  std::string body_;
  int unchecked_timestamps_ = 0;

  Pending pending_;
  std::vector<Posted> posted_;
  Accesses in_flight_;
  /// The tokens come first.
  int64_t exchange_end_;
  /// The most that it has been.
  int64_t box_words_ = 0;
  /// Whether one thread block may have failed without the others knowing.
  bool failure_unshared_ = false;
};

}  // namespace

bool PersistentKernel::serves(const Sizes& sizes) const {
  return std::ranges::all_of(pinned, [&](const auto& pin) { return sizes(pin.first) == pin.second; });
}

std::string PersistentKernel::description() const {
  return thread_blocks == 1
             ? "persistent, one group"
             : text("persistent, a ", clustered ? "cluster" : "grid", " of ", thread_blocks, " groups");
}

bool can_persist(const Plan& plan, StepId step, double limit_ns) {
  const Program& program = *plan.program;
  const auto nested = std::span(program.steps).subspan(step, last_nested_step(program, step) - step + 1);
  return std::ranges::all_of(nested, [&](const Step& each) {
    if (const auto* kernel = std::get_if<Kernel>(&each.work))
      return lengths_of(each.work).empty() && serial_ns(*kernel, plan.sizes) <= limit_ns &&
             !needs_wide_indices(program, *kernel, plan.sizes);
    return std::holds_alternative<FailStep>(each.work) || !blocks_of(each.work).empty();
  });
}

std::vector<StepRun> split_into_runs(const Program& program, BlockId block,
                                     const std::function<bool(StepId)>& can_persist) {
  std::vector<StepRun> runs;
  for (const StepId& step : program.blocks[block].steps) {
    const bool joins = !std::holds_alternative<FailStep>(program.steps[step].work) && can_persist(step);
    if (joins && !runs.empty() && runs.back().can_persist && step - runs.back().steps[0] < kLongestRunSteps) {
      runs.back().steps = {runs.back().steps.data(), &step + 1};
    } else {
      runs.push_back({{&step, 1}, joins});
    }
  }
  return runs;
}

PersistentKernel generate_persistent_kernel(const Plan& plan, std::span<const StepId> steps,
                                            const Target& target) {
  return PersistentPrinter(plan, steps, target).print();
}

}  // namespace tickgraph::gpu
