#include <algorithm>
#include <cmath>

#include <tickgraph/backends/cuda/megakernel/decode.h>
#include <tickgraph/backends/cuda/megakernel/layout.h>
#include <tickgraph/backends/cuda/megakernel/matvec.h>
#include <tickgraph/base/checked.h>
#include <tickgraph/program/dependence.h>
#include <tickgraph/program/kernel/simplify.h>

namespace tickgraph::cuda {
namespace {

constexpr int64_t kDataBytesInWord = 12;
constexpr size_t kChipAlignment = 16;
constexpr size_t kLargestChipBuffer = 64 << 10;
/// One that the kernel only reads is copied in at its start, and keeps its place throughout.
constexpr size_t kLargestLoadedBuffer = 4 << 10;
/// A buffer keeps its place for this many steps more, so that the next ones need no barrier to write theirs.
constexpr int32_t kSpareLife = 6;
/// Reductions and timestamps.
constexpr size_t kOwnBytes = 5 << 10;

// The cost model, fitted to an H100. Times are in nanoseconds, and rates are for one processor.
constexpr double kSmallStepNs = 80;
constexpr double kExchangedStepNs = 1500;
constexpr double kFencedExchangeNs = 2000;

/// A store that either replaces an element or puts it back, as a cache's update does, may be repeated at
/// will.
bool depends_on_old_content(const Kernel& kernel, const Store& store) {
  const Expr& value = kernel.exprs[store.value];
  const auto loads = std::ranges::count(kernel.exprs, store.buffer, &Expr::buffer);
  if (loads != 1 || value.kind != ExprKind::Apply || value.function != ScalarOp::Select) return loads > 0;
  const Expr& kept = kernel.exprs[value.args[2]];
  const auto uses_kept = [&](const Expr& expr) { return std::ranges::count(expr.args, value.args[2]) > 0; };
  return kept.buffer != store.buffer || kept.args[0] != store.offset || !same(kept.at, store.at) ||
         std::ranges::count_if(kernel.exprs, uses_kept) > 1 || kernel.stores.size() > 1;
}

class MegaPlanner {
 public:
  MegaPlanner(const Plan& plan, std::span<const StepId> steps, MegaSizes& sizes, const DeviceTraits& device,
              int threads)
      : program_(*plan.program), steps_(steps), sizes_(sizes), device_(device) {
    layout_.first = steps.front();
    layout_.last = gpu::last_nested_step(program_, steps.back());
    layout_.thread_blocks = std::min(device.processors, threads);
    layout_.threads = threads;
    layout_.lives = live_ranges(program_);
    for (const View& input : program_.inputs)
      layout_.lives[input.buffer] = {.first = 0, .last = static_cast<StepId>(program_.steps.size())};
    for (StepId id = layout_.first; id <= layout_.last; ++id) survey(id);
  }

  MegaLayout plan() && {
    layout_.fetched_room = std::min<size_t>(fetched_bytes_, on_chip_budget(device_) / 8);
    choose_chip_buffers();
    size_t limit = kLargestChipBuffer;
    do {
      std::erase_if(layout_.on_chip,
                    [&](const auto& entry) { return entry.second.bytes > limit || limit == 0; });
      do {
        evicted_ = false;
        scratch_bytes_ = 0;
        layout_.at_end[kNone] = share_out(steps_, true);
      } while (evicted_);
      limit /= 2;
    } while (!place(kSpareLife) && !place(0) && !layout_.on_chip.empty());
    return std::move(layout_);
  }

 private:
  size_t element_bytes(BufferId buffer) const { return element_size(program_.buffers[buffer].type); }
  bool on_chip(BufferId buffer) const { return layout_.on_chip.contains(buffer); }
  void evict(BufferId buffer) { evicted_ = layout_.on_chip.erase(buffer) > 0 || evicted_; }

  void survey(StepId id) {
    const Work& work = program_.steps[id].work;
    const auto* kernel = std::get_if<Kernel>(&work);
    if (kernel != nullptr) layout_.steps[id].kernel = sizes_.pinned(*kernel);
    size_t constant_bytes = 0;
    for_each_buffer(work, [&](BufferId buffer, bool writes) {
      (writes ? written_ : layout_.read).insert(buffer);
      const ProgramBuffer& info = program_.buffers[buffer];
      if (kernel != nullptr && info.role == BufferRole::Constant &&
          info.constant.bytes() <= kLargestChipBuffer)
        constant_bytes += info.constant.bytes();
    });
    fetched_bytes_ = std::max(fetched_bytes_, round_up(2 * constant_bytes, kChipAlignment));
  }

  void choose_chip_buffers() {
    const bool nested = program_.steps[layout_.first].block != kMainBlock;
    for (const BufferId buffer : layout_.read) {
      const ProgramBuffer& info = program_.buffers[buffer];
      if (info.role == BufferRole::State || info.role == BufferRole::Constant ||
          !sizes_.is_bounded(info.length))
        continue;
      const Lifetime& life = layout_.lives[buffer];
      const bool written = written_.contains(buffer);
      const bool older = life.first < layout_.first;
      // A loop around the kernel may need it on the next trip, though no later step does.
      const bool saved = written && (info.role == BufferRole::Output || life.last > layout_.last ||
                                     (nested && older && life.last == layout_.last));
      const size_t bytes = static_cast<size_t>(sizes_.most(info.length)) * element_size(info.type);
      if (written || bytes <= kLargestLoadedBuffer)
        layout_.on_chip[buffer] = {
            .bytes = bytes, .loaded = !written || older || (saved && nested), .saved = saved};
    }
  }

  bool place(int32_t spare_life) {
    std::vector<Lifetime> lifetimes;
    layout_.chip_lives.clear();
    for (const auto& [buffer, copy] : layout_.on_chip) {
      const Lifetime& life = layout_.lives[buffer];
      lifetimes.push_back({copy.bytes, copy.loaded ? layout_.first : life.first,
                           copy.saved ? layout_.last : std::min(life.last + spare_life, layout_.last)});
      layout_.chip_lives[buffer] = lifetimes.back();
    }
    const ArenaLayout packed = pack_arena(lifetimes, kChipAlignment);
    for (size_t next = 0; auto& [buffer, copy] : layout_.on_chip)
      copy.offset = kOwnBytes + packed.offsets[next++];
    layout_.scratch_offset = kOwnBytes + round_up(packed.bytes, kChipAlignment);
    layout_.fetched_offset = layout_.scratch_offset + round_up(scratch_bytes_, kChipAlignment);
    return layout_.fetched_offset + layout_.fetched_room <= on_chip_budget(device_);
  }

  /// Takes all the sliced buffers, less those that nothing reads from step `from` on.
  Gathered gather(StepId from) {
    std::erase_if(sliced_, [&](const auto& entry) {
      const auto copy = layout_.on_chip.find(entry.first);
      const Lifetime& life = layout_.lives[entry.first];
      // One that a loop carries lives to the loop's last step, and is read again after that.
      const bool carried = life.last + 1 == from && life.first < block_start_;
      return copy == layout_.on_chip.end() || (life.last < from && !copy->second.saved && !carried);
    });
    return std::exchange(sliced_, {});
  }

  /// Decides who does each of a block's steps. Gives what must be gathered after the last.
  Gathered share_out(std::span<const StepId> steps, bool is_whole_kernel = false) {
    if (steps.empty()) return {};
    for (size_t at = 0; at < steps.size(); ++at) {
      const StepId id = steps[at];
      const Work& work = program_.steps[id].work;
      MegaStep& step = layout_.steps[id];
      block_start_ = steps.front();
      step.before.clear();
      if (std::holds_alternative<Kernel>(work)) {
        share_kernel(id, step);
      } else if (const auto* attention = std::get_if<AttentionStep>(&work)) {
        share_attention(id, *attention, step);
      } else if (is_matvec_kind(work)) {
        share_matvec(id, steps.subspan(at + 1), step);
      } else {
        step.before = gather(id);
        for (const BlockId block : blocks_of(work))
          layout_.at_end[block] = share_out(program_.blocks[block].steps);
      }
    }
    block_start_ = is_whole_kernel ? 0 : steps.front();
    return gather(gpu::last_nested_step(program_, steps.back()) + 1);
  }

  /// Gathers before the step if it uses any sliced buffer.
  void need_whole(StepId id, MegaStep& step) {
    bool uses = false;
    for_each_buffer(program_.steps[id].work,
                    [&](BufferId buffer, bool) { uses |= sliced_.contains(buffer); });
    if (uses) step.before = gather(id);
  }

  bool can_slice(BufferId buffer, const Slices& slices) const {
    const size_t bytes = element_bytes(buffer);
    return on_chip(buffer) && bytes >= 2 && slices.period * bytes % 4 == 0 &&
           layout_.on_chip.at(buffer).bytes == static_cast<size_t>(slices.parts * slices.period) * bytes &&
           slices.parts * slices.words_in_part(bytes) <= kBoxWords - layout_.thread_blocks;
  }

  /// Whether each point of the kernel is at the same place in a run of `period` as the element there.
  static bool keeps_to_slices(const Kernel& kernel, const Affine& at, ExprId offset, int64_t period) {
    const auto is_whole = [&](const Dim& dim) { return dim.is_multiple_of(period); };
    return offset == kNone && !at.strides.empty() && at.strides.back().same(1) && is_whole(at.offset) &&
           is_whole(kernel.extents.back()) && std::all_of(at.strides.begin(), at.strides.end() - 1, is_whole);
  }

  /// The slices of its points, if a kernel can work on those of `sliced` as they are.
  std::optional<Slices> sliced_points(const Kernel& kernel, const Gathered& sliced) {
    const auto first =
        std::ranges::find_if(kernel.exprs, [&](const Expr& e) { return sliced.contains(e.buffer); });
    if (first == kernel.exprs.end() || kernel.inner_rank > 0 || kernel.can_fail() ||
        !sizes_.are_bounded(kernel.extents))
      return std::nullopt;
    Slices points = sliced.at(first->buffer);
    points.parts = sizes_.most_elements(kernel.extents) / points.period;
    const auto reads_own = [&](const Expr& expr) {
      const auto found = sliced.find(expr.buffer);
      return found == sliced.end() || (found->second.period == points.period &&
                                       keeps_to_slices(kernel, expr.at, expr.args[0], points.period));
    };
    const auto writes_own = [&](const Store& store) {
      return keeps_to_slices(kernel, store.at, store.offset, points.period) &&
             can_slice(store.buffer, points);
    };
    const bool fits =
        std::ranges::all_of(kernel.exprs, reads_own) && std::ranges::all_of(kernel.stores, writes_own);
    return fits ? std::optional(points) : std::nullopt;
  }

  void share_kernel(StepId id, MegaStep& step) {
    step.ns = kSmallStepNs;
    if (const std::optional<Slices> points = sliced_points(step.kernel, sliced_)) {
      step.sharing = Sharing::Sliced;
      step.slices = *points;
      for (const Store& store : step.kernel.stores) sliced_[store.buffer] = *points;
      return;
    }
    need_whole(id, step);
    const Kernel kernel = sizes_.largest(step.kernel);
    const double alone = gpu::hinted_serial_ns(kernel);
    const double rows_at_once = kernel.inner_rank == 0 ? layout_.threads : 1;
    const double thread_blocks = std::clamp<double>(
        static_cast<double>(gpu::hinted_rows(kernel)) / rows_at_once, 1, layout_.thread_blocks);
    // One thread block would overwrite what another has yet to read.
    const bool in_place = std::ranges::any_of(step.kernel.stores, [&](const Store& store) {
      return !on_chip(store.buffer) && depends_on_old_content(step.kernel, store);
    });
    // All thread blocks reading the same device memory takes them about twice as long as it takes one.
    const bool reads_far = std::ranges::any_of(
        kernel.exprs, [&](const Expr& expr) { return expr.kind == ExprKind::Load && !on_chip(expr.buffer); });
    const double replicated = reads_far ? 2 * alone : alone;
    const double distributed = alone / thread_blocks + kFencedExchangeNs;
    const double spread = spread_ns(kernel);
    step.ns += std::min({replicated, distributed, spread});
    step.sharing = spread < std::min(replicated, distributed) ? Sharing::Spread
                   : in_place || distributed < replicated     ? Sharing::Distributed
                                                              : Sharing::Replicated;
    for (const Store& store : kernel.stores) {
      if (step.sharing == Sharing::Distributed ||
          (step.sharing == Sharing::Spread && kernel.moves_in_row(store.at)))
        evict(store.buffer);
    }
  }

  double spread_ns(const Kernel& kernel) const {
    const auto updates_row = [&](const Store& store) {
      return !kernel.moves_in_row(store.at) && !on_chip(store.buffer) &&
             depends_on_old_content(kernel, store);
    };
    if (kernel.inner_rank == 0 || std::ranges::any_of(kernel.stores, updates_row)) return INFINITY;
    const auto exchanges =
        gpu::hinted_rows(kernel) * std::ranges::count(kernel.exprs, ExprKind::Reduce, &Expr::kind);
    return gpu::hinted_serial_ns(kernel) / layout_.thread_blocks +
           static_cast<double>(exchanges) * kExchangedStepNs;
  }

  Slices slices_of(int64_t elements, int64_t period) const {
    // Two 16-bit elements travel together.
    return {elements / period, period, round_up<int64_t>((period - 1) / layout_.thread_blocks + 1, 2)};
  }

  /// Where several matmuls were joined, their consumer reads the same column of each.
  int64_t best_period(const MatVec& matvec, std::span<const StepId> later) {
    constexpr int64_t kMostJoined = 4;
    const auto consumer = std::ranges::find_if(
        later, [&](StepId id) { return effects_of(program_.steps[id].work).reads_from(matvec.out.buffer); });
    if (consumer == later.end() || !std::holds_alternative<Kernel>(program_.steps[*consumer].work))
      return matvec.columns;
    for (int64_t joined = 1; joined <= kMostJoined; ++joined) {
      const int64_t period = matvec.columns / joined;
      if (matvec.columns % joined == 0 &&
          sliced_points(layout_.steps.at(*consumer).kernel,
                        {{matvec.out.buffer, slices_of(matvec.rows * matvec.columns, period)}}))
        return period;
    }
    return matvec.columns;
  }

  void share_matvec(StepId id, std::span<const StepId> later, MegaStep& step) {
    const MatVec matvec(program_, program_.steps[id].work, std::bind_front(&MegaSizes::most, &sizes_));
    need_whole(id, step);
    const View& out = matvec.out;
    step.slices = slices_of(matvec.rows * matvec.columns, best_period(matvec, later));
    const bool is_dense = out.offset.same(0) && (matvec.rows == 1 || out.strides[0].same(matvec.columns));
    if (!is_dense || !can_slice(out.buffer, step.slices)) evict(out.buffer);
    step.sharing = on_chip(out.buffer) ? Sharing::Sliced : Sharing::Distributed;
    if (on_chip(out.buffer)) sliced_[out.buffer] = step.slices;
    step.ns = kExchangedStepNs + std::max(matvec.memory_ns(device_), matvec.arithmetic_ns(device_));
    scratch_bytes_ = std::max(scratch_bytes_, matvec.scratch_bytes());
  }

  void share_attention(StepId id, const AttentionStep& attention, MegaStep& step) {
    need_whole(id, step);
    const Decode decode(program_, attention, sizes_, layout_, device_);
    if (!decode.can_merge()) evict(attention.out.buffer);
    step.sharing = on_chip(attention.out.buffer) ? Sharing::Merged : Sharing::Distributed;
    step.ns = 2 * kExchangedStepNs;
    scratch_bytes_ = std::max(scratch_bytes_, decode.scratch_bytes());
  }

  const Program& program_;
  const std::span<const StepId> steps_;
  MegaSizes& sizes_;
  const DeviceTraits& device_;
  MegaLayout layout_;
  std::set<BufferId> written_;
  /// The buffers of which each thread block has only its own slices, at the step being decided.
  Gathered sliced_;
  /// The first step of that step's block.
  StepId block_start_ = 0;
  bool evicted_ = false;
  size_t scratch_bytes_ = 0;
  size_t fetched_bytes_ = 0;
};

}  // namespace

size_t on_chip_budget(const DeviceTraits& device) {
  constexpr size_t kMostBytes = 160 << 10;
  return std::min(device.shared_bytes, kMostBytes);
}

int64_t Slices::words_in_part(size_t element_bytes) const {
  return owners() * ((slice * static_cast<int64_t>(element_bytes) - 1) / kDataBytesInWord + 1);
}

MegaLayout lay_out_megakernel(const Plan& plan, std::span<const StepId> steps, MegaSizes& sizes,
                              const DeviceTraits& device, int threads) {
  return MegaPlanner(plan, steps, sizes, device, threads).plan();
}

}  // namespace tickgraph::cuda
