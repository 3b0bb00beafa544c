// The passes that put one buffer inside another. They run last, since they break the rule that an element
// is written once in a block.

#include <unordered_map>
#include <unordered_set>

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
      for (const BufferId buffer : effects.reads) uses_[buffer].reads.push_back(at);
      for (const BufferId buffer : effects.writes) uses_[buffer].writes.push_back(at);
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

using Homes = std::unordered_map<BufferId, std::pair<BufferId, Dim>>;

/// Moves buffers that are local to the block, so that the blocks around it see what it now reads and writes.
void rehouse(Emitter& emit, BlockId block, const Homes& homes) {
  if (homes.empty()) return;
  for (Step& step : emit.block(block).steps) {
    for_each_address(step.work, [&](BufferId& buffer, Dim& offset) {
      const auto home = homes.find(buffer);
      if (home == homes.end()) return;
      offset += home->second.second;
      buffer = home->second.first;
    });
    for (const BlockId inner : blocks_of(step.work)) rehouse(emit, inner, homes);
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

void update_in_place(Emitter& emit) {
  UseCounts counts(emit);
  const std::vector<ProgramBuffer>& buffers = emit.program().buffers;
  for (const BlockId block : blocks_inside_out(emit)) {
    Homes homes;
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
      if (from == kNone || !emit.is_rewritten(copied_to(at)) || !uses.is_local(copied_to(at)) ||
          uses[from].reads.back() != at)
        continue;
      // Only a carried value is assigned, whole, after it has been read.
      const BufferId carried = homes.contains(from) ? homes[from].first : from;
      if (uses[carried].writes.size() != 1) continue;
      const size_t assignment = uses[carried].writes.front();
      const BufferId to = copied_to(at);
      const bool returns = copied_from(assignment) == to;
      const bool ends_before = uses[to].reads.empty() || uses[to].reads.back() < assignment;
      if (uses[to].writes.back() >= assignment || !(returns || ends_before)) continue;
      homes[to] = {carried, 0};
      move_uses(counts, to, carried, returns ? 2 : 1);
      emit.mark_rewritten(carried);
      dropped[at] = true;
      if (returns) dropped[assignment] = true;
    }
    drop_steps(steps, dropped);
    rehouse(emit, block, homes);
  }
}

void forward_copies(Emitter& emit) {
  UseCounts counts(emit);
  for (const BlockId block : blocks_inside_out(emit)) {
    Homes homes;
    BlockUses uses(emit, block, counts);
    // These are now written earlier than `uses` says.
    std::unordered_set<BufferId> hosts;
    std::vector<Step>& steps = emit.block(block).steps;
    const auto is_control = [&](size_t at) { return !blocks_of(steps[at].work).empty(); };
    std::vector<bool> dropped(steps.size());
    for (size_t at = 0; at < steps.size(); ++at) {
      const BufferId from = copied_buffer(emit, steps[at]);
      if (from == kNone || !uses.is_local(from) || homes.contains(from) || hosts.contains(from)) continue;
      const Store& store = std::get<Kernel>(steps[at].work).stores.front();
      const Uses& source = uses[from];
      const Uses& target = uses[store.buffer];
      const bool changes_later =
          emit.is_rewritten(store.buffer) || std::ranges::any_of(target.writes, is_control);
      const bool is_branch_result = source.writes.front() == source.writes.back() &&
                                    std::holds_alternative<BranchStep>(steps[source.writes.front()].work);
      if (homes.contains(store.buffer) ||
          (std::ranges::any_of(source.writes, is_control) && !is_branch_result) ||
          any_within(target.reads, source.writes.front(), at) ||
          (changes_later &&
           (source.reads.back() > at || any_within(target.writes, source.writes.front(), at)))) {
        continue;
      }
      homes[from] = {store.buffer, store.at.offset};
      hosts.insert(store.buffer);
      move_uses(counts, from, store.buffer, 1);
      if (!is_branch_result)
        std::ranges::copy(steps[at].nodes, std::back_inserter(steps[source.writes.back()].nodes));
      dropped[at] = true;
    }
    drop_steps(steps, dropped);
    rehouse(emit, block, homes);
  }
}

void reuse_operands(Emitter& emit) {
  const UseCounts counts(emit);
  const std::vector<ProgramBuffer>& buffers = emit.program().buffers;
  for (const BlockId block : blocks_inside_out(emit)) {
    Homes homes;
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
      const auto earlier = homes.find(spent->buffer);
      homes[store.buffer] = {earlier == homes.end() ? spent->buffer : earlier->second.first, 0};
    }
    rehouse(emit, block, homes);
  }
}

}  // namespace tickgraph
