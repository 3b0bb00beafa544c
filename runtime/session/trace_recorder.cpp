#include <utility>

#include <tickgraph/runtime/session/step_info.h>
#include <tickgraph/runtime/session/trace_recorder.h>

namespace tickgraph {
namespace {

uint64_t entries_of(const Tally& tally, BlockId block) {
  return block == kMainBlock ? 1 : tally.block_entries[block];
}

}  // namespace

void TraceRecorder::start_clock(bool timed, size_t event_budget) {
  trace_.timed = timed;
  event_budget_ = timed ? event_budget : 0;
  trace_.start_ns = event_budget_ > 0 ? steady_ns() : 0;
  trace_.start_ticks = timed ? ticks() : 0;
}

void TraceRecorder::begin_run(const std::shared_ptr<const Liveness>& liveness) {
  if (trace_.liveness != liveness) {
    trace_.liveness = liveness;
    evaluated_.clear();
  }
  ++run_;
  order_ = 0;
  plans_.clear();
  trace_.region_entries.assign(liveness->graph().regions.size(), 0);
  trace_.region_order.assign(trace_.region_entries.size(), 0);
  trace_.stopped_at = kNone;
  trace_.programs.clear();
  trace_.evaluated_nodes.clear();
  trace_.wall_ns = trace_.plan_ns = 0;
  trace_.transfer_bytes = trace_.peak_bytes = 0;
  trace_.transfer_ns = 0;
  trace_.plans.clear();
  trace_.times.clear();
  trace_.events.clear();
  trace_.memory.clear();
}

void TraceRecorder::end_run(const Allocator& allocator) {
  if (!timed()) return;
  trace_.wall_ns = static_cast<int64_t>(static_cast<double>(ticks_since(trace_.start_ticks)) * ns_per_tick());
  trace_.peak_bytes = allocator.peak_bytes();
}

void TraceRecorder::begin_plan(const Program& program, Tally& tally, TraceSlot& slot) {
  tally.block_entries.assign(program.blocks.size(), 0);
  tally.last_branch.resize(program.steps.size());
  tally.failure.reset();
  if (!timed()) return;
  tally.times = times_of(slot, program.steps.size());
  tally.events.clear();
  tally.transfer_bytes = 0;
  tally.transfer_ns = 0;
}

void TraceRecorder::add_plan(const std::shared_ptr<const BoundPlan>& bound, const Tally& tally,
                             TraceSlot& slot) {
  const std::shared_ptr<const Program>& program = bound->plan->program;
  count_regions(*program, tally);
  if (program->steps.empty()) return;
  if (tally.failure) uncount_unreached(*program, tally.failure->step);
  if (timed() && !slot.steps) slot.steps = std::make_shared<const StepInfos>(describe_steps(*bound));
  if (count(slot)) {
    if (plans_.size() < Engine::kMaxPlans) plans_.push_back(bound);
    if (plans_.size() < Engine::kMaxPlans &&
        std::ranges::find(trace_.programs, program) == trace_.programs.end())
      trace_.programs.push_back(program);
  }
  if (!timed()) return;

  for (BlockId block = 0; block < std::ssize(program->blocks); ++block) {
    const uint64_t calls = entries_of(tally, block);
    if (calls == 0) continue;
    for (const StepId step : program->blocks[block].steps) tally.times[step].calls += calls;
  }
  for (StepEvent event : tally.events) {
    event.step += static_cast<StepId>(slot.first_time);
    trace_.events.push_back(event);
  }
  trace_.transfer_bytes += tally.transfer_bytes;
  trace_.transfer_ns += tally.transfer_ns;
}

void TraceRecorder::add_evaluation(NodeId node, std::span<const Value> outputs, int64_t start_ns) {
  const int64_t end_ns = timed() ? steady_ns() : 0;
  TraceSlot& slot = evaluated_[node];
  if (timed() && !slot.steps)
    slot.steps =
        std::make_shared<const StepInfos>(describe_evaluation(trace_.liveness->graph(), node, outputs));
  if (timed()) {
    StepTime& time = times_of(slot, 1).front();
    ++time.calls;
    time.inner_ns += static_cast<double>(end_ns - start_ns);
  }
  if (count(slot)) trace_.evaluated_nodes.push_back(node);
  if (events_left() > 0) trace_.events.push_back({static_cast<StepId>(slot.first_time), start_ns, end_ns});
}

void TraceRecorder::add_transfer(size_t bytes, int64_t ns) {
  trace_.transfer_bytes += bytes;
  trace_.transfer_ns += static_cast<double>(ns);
}

void TraceRecorder::sample_memory(const Allocator& allocator) {
  if (trace_.memory.size() < event_budget_) trace_.memory.push_back({steady_ns(), allocator.live_bytes()});
}

void TraceRecorder::count_regions(const Program& program, const Tally& tally) {
  for (BlockId id = 0; id < std::ssize(program.blocks); ++id) {
    const uint64_t entries = entries_of(tally, id);
    if (entries == 0) continue;
    const Block& block = program.blocks[id];
    for (const RegionId region : block.regions) enter(region, entries);
    const auto* branch =
        block.owner == kNone ? nullptr : std::get_if<BranchStep>(&program.steps[block.owner].work);
    // The branch taken last must come after its siblings, of which the later ones are yet to be counted.
    if (branch != nullptr && branch->branches[tally.last_branch[block.owner]] == id)
      trace_.region_order[block.regions.front()] += trace_.region_order.size();
  }
  order_ += trace_.region_order.size();
}

/// Branches that were chosen while compiling count with their block, though the run may have ended first.
void TraceRecorder::uncount_unreached(const Program& program, StepId failed) {
  const Liveness& liveness = *trace_.liveness;
  for (StepId step = failed; step != kNone;) {
    const Block& block = program.blocks[program.steps[step].block];
    step = block.owner;
    if (block.regions.empty() ||
        (step != kNone && !liveness.encloses(liveness.owner(block.regions.front()), trace_.stopped_at)))
      continue;
    for (const RegionId region : block.regions) {
      if (liveness.position(liveness.owner(region)) >= liveness.position(trace_.stopped_at))
        --trace_.region_entries[region];
    }
  }
}

std::span<StepTime> TraceRecorder::times_of(TraceSlot& slot, size_t steps) {
  if (std::exchange(slot.placed_in, run_) != run_) {
    slot.first_time = trace_.times.size();
    trace_.times.resize(slot.first_time + steps);
  }
  return std::span(trace_.times).subspan(slot.first_time, steps);
}

bool TraceRecorder::count(TraceSlot& slot) {
  if (std::exchange(slot.counted_in, run_) == run_) return false;
  if (timed()) trace_.plans.emplace_back(slot.steps, slot.first_time);
  return true;
}

}  // namespace tickgraph
