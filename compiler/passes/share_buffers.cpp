// The passes that put one buffer inside another. They run last, since they break the rule that an element
// is written once in a block.

#include <unordered_map>
#include <unordered_set>

#include <tickgraph/base/stop.h>
#include <tickgraph/compiler/passes/passes.h>
#include <tickgraph/program/kernel/simplify.h>

namespace tickgraph {
namespace {

/// Libraries are slow on, or refuse, results that start off this boundary.
constexpr int64_t kResultAlignment = 16;

/// The steps of one block that use a buffer, in rising order, with an entry for each use.
struct Uses {
  std::vector<size_t> reads;
  std::vector<size_t> writes;
};

class BlockUses {
 public:
  BlockUses(Emitter& emit, BlockId block, const UseCounts& counts) : emit_(emit), counts_(counts) {
    const std::vector<Step>& steps = emit.block(block).steps;
    for (size_t at = 0; at < steps.size(); ++at) {
      const Effects effects = effects_of(emit, steps[at].work);
      for (const BufferId buffer : effects.buffers_read()) uses_[buffer].reads.push_back(at);
      for (const BufferId buffer : effects.buffers_written()) uses_[buffer].writes.push_back(at);
    }
  }

  const Uses& operator[](BufferId buffer) { return uses_[buffer]; }
  /// Whether it is a temporary that nothing outside the block knows.
  bool is_local(BufferId buffer) {
    const Uses& uses = uses_[buffer];
    return emit_.program().buffers[buffer].role == BufferRole::Temporary && !uses.writes.empty() &&
           std::ssize(uses.reads) == counts_.reads[buffer] &&
           std::ssize(uses.writes) == counts_.writes[buffer];
  }

 private:
  Emitter& emit_;
  const UseCounts& counts_;
  std::unordered_map<BufferId, Uses> uses_;
};

/// Where a buffer that gave up its own memory now lies.
struct Alias {
  BufferId container = kNone;
  Dim offset;
};

using Aliases = std::unordered_map<BufferId, Alias>;

/// Moves buffers that are local to the block, so that the blocks around it see what it now reads and writes.
void apply_aliases(Emitter& emit, BlockId block, const Aliases& aliases) {
  if (aliases.empty()) return;
  for (Step& step : emit.block(block).steps) {
    for_each_address(step.work, [&](BufferId& buffer, Dim& offset, bool) {
      const auto alias = aliases.find(buffer);
      if (alias == aliases.end()) return;
      offset += alias->second.offset;
      buffer = alias->second.container;
    });
    for (const BlockId inner : blocks_of(step.work)) apply_aliases(emit, inner, aliases);
  }
}

void move_uses(UseCounts& counts, BufferId from, BufferId to, int dropped_copies) {
  counts.reads[to] += counts.reads[from] - dropped_copies;
  counts.writes[to] += counts.writes[from] - dropped_copies;
}

bool any_within(const std::vector<size_t>& places, size_t first, size_t end) {
  const auto next = std::ranges::lower_bound(places, first);
  return next != places.end() && *next < end;
}

/// The buffer that the step copies whole and in order, or kNone.
BufferId copied_buffer(const Emitter& emit, const Step& step) {
  const auto* kernel = std::get_if<Kernel>(&step.work);
  const Expr* load = kernel != nullptr ? copied_load(*kernel) : nullptr;
  if (load == nullptr) return kNone;
  const Store& store = kernel->stores.front();
  const int64_t step_bytes = kResultAlignment / static_cast<int64_t>(element_size(load->type));
  const bool is_whole =
      emit.covers_buffer({load->buffer, load->at.offset, kernel->extents, load->at.strides});
  return is_whole && same(store.at.strides, load->at.strides) && exact_quotient(store.at.offset, step_bytes)
             ? load->buffer
             : kNone;
}

}  // namespace

// A scatter is lowered to `to = copy(from)` and then stores into `to`. When `from` is a loop's carried value,
// `to` can be that value's own buffer, and the copy goes.
void update_in_place(Emitter& emit) {
  UseCounts counts(emit);
  const std::vector<ProgramBuffer>& buffers = emit.program().buffers;
  for (const BlockId block : blocks_inside_out(emit)) {
    Aliases aliases;
    BlockUses uses(emit, block, counts);
    std::vector<Step>& steps = emit.block(block).steps;
    const auto copied_to = [&](size_t at) { return std::get<Kernel>(steps[at].work).stores.front().buffer; };
    const auto copied_from = [&](size_t at) {
      const BufferId from = copied_buffer(emit, steps[at]);
      return from != kNone && buffers[from].length.same(buffers[copied_to(at)].length) ? from : kNone;
    };
    std::vector<bool> dropped(steps.size());
    for (size_t at = 0; at < steps.size(); ++at) {
      const BufferId from = copied_from(at);
      // The old content is destroyed, so this copy must be its last reader, and no other block may know `to`.
      if (from == kNone || !emit.is_rewritten(copied_to(at)) || !uses.is_local(copied_to(at)) ||
          uses[from].reads.back() != at)
        continue;
      // Only a carried value is assigned, whole, after it has been read.
      const BufferId carried = aliases.contains(from) ? aliases[from].container : from;
      if (uses[carried].writes.size() != 1) continue;
      const size_t assignment = uses[carried].writes.front();
      const BufferId to = copied_to(at);
      // That assignment overwrites the shared buffer. It is harmless if it only copies `to` back, or if `to`
      // has had its last read by then. Either way, the stores into `to` must come before it.
      const bool returns = copied_from(assignment) == to;
      const bool ends_before = uses[to].reads.empty() || uses[to].reads.back() < assignment;
      if (uses[to].writes.back() >= assignment || !(returns || ends_before)) continue;
      aliases[to] = {carried, 0};
      move_uses(counts, to, carried, returns ? 2 : 1);
      emit.mark_rewritten(carried);
      dropped[at] = true;
      if (returns) dropped[assignment] = true;
    }
    drop_steps(steps, dropped);
    apply_aliases(emit, block, aliases);
  }
}

// `from = work(); target[offset...] = copy(from)` becomes `target[offset...] = work()`. The target is then
// written from the first write of `from` on, earlier than before, and `from` lasts only while the target
// keeps it.
void forward_copies(Emitter& emit) {
  UseCounts counts(emit);
  for (const BlockId block : blocks_inside_out(emit)) {
    Aliases aliases;
    BlockUses uses(emit, block, counts);
    // These are now written earlier than `uses` says.
    std::unordered_set<BufferId> containers;
    std::vector<Step>& steps = emit.block(block).steps;
    const auto is_kernel = [&](size_t at) { return std::holds_alternative<Kernel>(steps[at].work); };
    const auto is_control = [&](size_t at) { return !blocks_of(steps[at].work).empty(); };
    std::vector<bool> dropped(steps.size());
    for (size_t at = 0; at < steps.size(); ++at) {
      const BufferId from = copied_buffer(emit, steps[at]);
      if (from == kNone || !uses.is_local(from) || aliases.contains(from) || containers.contains(from))
        continue;
      const Store& store = std::get<Kernel>(steps[at].work).stores.front();
      const Uses& source = uses[from];
      const Uses& target = uses[store.buffer];
      poll_stop(20 * std::ssize(target.writes));
      const size_t first_write = source.writes.front();
      // A loop may read its own result on the next trip, so among control steps only a lone branch is
      // followed.
      const bool is_branch_result =
          first_write == source.writes.back() && std::holds_alternative<BranchStep>(steps[first_write].work);
      const bool is_written_plainly = is_branch_result || std::ranges::none_of(source.writes, is_control);
      // A read of the target before the copy expects the old content.
      const bool is_old_content_read = any_within(target.reads, first_write, at);
      // Most targets have each element written once. In the others, a write before the copy would spoil
      // `from`, and so may one after it, if `from` is read again.
      const bool is_rewritten =
          emit.is_rewritten(store.buffer) || std::ranges::any_of(target.writes, is_control);
      const bool is_overwritten =
          is_rewritten && (source.reads.back() > at || any_within(target.writes, first_write, at));
      // The end of a cache moves from run to run, and a library step that wrote there would need a plan for
      // each.
      const bool moves_library_step = (store.at.offset.symbols() & emit.cache_lengths()) != 0 &&
                                      !std::ranges::all_of(source.writes, is_kernel);
      if (moves_library_step || aliases.contains(store.buffer) || !is_written_plainly ||
          is_old_content_read || is_overwritten)
        continue;
      aliases[from] = {store.buffer, store.at.offset};
      containers.insert(store.buffer);
      move_uses(counts, from, store.buffer, 1);
      if (!is_branch_result)
        std::ranges::copy(steps[at].nodes, std::back_inserter(steps[source.writes.back()].nodes));
      dropped[at] = true;
    }
    drop_steps(steps, dropped);
    apply_aliases(emit, block, aliases);
  }
}

// `y = f(x)` writes over x. That is safe if nothing reads x afterwards, and each point reads only the element
// of x that it then writes: one plain load, at the store's own position, from a buffer of the same type and
// length.
void reuse_operands(Emitter& emit) {
  const UseCounts counts(emit);
  const std::vector<ProgramBuffer>& buffers = emit.program().buffers;
  for (const BlockId block : blocks_inside_out(emit)) {
    Aliases aliases;
    BlockUses uses(emit, block, counts);
    const std::vector<Step>& steps = emit.block(block).steps;
    for (size_t at = 0; at < steps.size(); ++at) {
      const auto* kernel = std::get_if<Kernel>(&steps[at].work);
      if (kernel == nullptr || kernel->inner_rank > 0 || kernel->stores.size() != 1) continue;
      const Store& store = kernel->stores.front();
      if (store.offset != kNone || !uses.is_local(store.buffer) || counts.writes[store.buffer] != 1) continue;
      const auto spent = std::ranges::find_if(kernel->exprs, [&](const Expr& load) {
        return load.kind == ExprKind::Load && load.args[0] == kNone && load.args[1] == kNone &&
               same(load.at, store.at) && uses.is_local(load.buffer) &&
               uses[load.buffer].reads.back() == at &&
               buffers[load.buffer].type == buffers[store.buffer].type &&
               buffers[load.buffer].length.same(buffers[store.buffer].length) &&
               std::ranges::count(kernel->exprs, load.buffer, &Expr::buffer) == 1;
      });
      if (spent == kernel->exprs.end()) continue;
      const auto earlier = aliases.find(spent->buffer);
      aliases[store.buffer] = {earlier == aliases.end() ? spent->buffer : earlier->second.container, 0};
    }
    apply_aliases(emit, block, aliases);
  }
}

}  // namespace tickgraph
