#include <algorithm>

#include <tickgraph/base/checked.h>
#include <tickgraph/base/limits.h>
#include <tickgraph/program/plan.h>

namespace tickgraph {

void check_step_terms(const Program& program, const std::function<int64_t(const Dim&)>& size_of) {
  for (const Step& step : program.steps) {
    double terms = 1;
    for (const Dim& axis : term_axes(step.work)) terms *= std::max(static_cast<double>(size_of(axis)), 1.0);
    if (terms <= static_cast<double>(kMaxStepTerms)) continue;
    fail(ErrorCode::Unsupported, step.nodes.empty() ? "a step" : describe_node(*program.graph, step.nodes[0]),
         " would compute ", terms, " terms, and the limit for one step is ", kMaxStepTerms);
  }
}

std::vector<Lifetime> live_ranges(const Program& program) {
  const auto step_count = static_cast<StepId>(program.steps.size());
  const auto owner_of = [&](StepId step) { return program.blocks[program.steps[step].block].owner; };
  std::vector<StepId> last_inside(step_count);
  for (StepId step = step_count; step-- > 0;) {
    last_inside[step] = std::max(last_inside[step], step);
    if (const StepId owner = owner_of(step); owner != kNone)
      last_inside[owner] = std::max(last_inside[owner], last_inside[step]);
  }

  std::vector<Lifetime> ranges(program.buffers.size(), {.first = kNone});
  for (StepId step = 0; step < step_count; ++step) {
    for_each_buffer(program.steps[step].work, [&](BufferId buffer, bool) {
      Lifetime& range = ranges[buffer];
      if (range.first == kNone) range.first = step;
      range.last = std::max(range.last, step);
      // What was there when a loop began is needed again on every trip.
      for (StepId outer = step; outer != kNone && outer >= range.first; outer = owner_of(outer)) {
        if (std::holds_alternative<LoopStep>(program.steps[outer].work))
          range.last = std::max(range.last, last_inside[outer]);
      }
    });
    for (const BufferId buffer : program.steps[step].holds)
      ranges[buffer].last = std::max(ranges[buffer].last, step);
  }
  // What a loop leaves behind may have been written on any trip.
  for (Lifetime& range : ranges) {
    for (StepId outer = range.first; outer != kNone && last_inside[outer] < range.last;
         outer = owner_of(outer)) {
      if (std::holds_alternative<LoopStep>(program.steps[outer].work)) range.first = outer;
    }
  }
  return ranges;
}

size_t Plan::bytes_of(BufferId buffer) const {
  const ProgramBuffer& info = program->buffers[buffer];
  return checked_mul(static_cast<size_t>(sizes(info.length)), element_size(info.type));
}

Placement Plan::place(const View& view) const {
  Placement placement = placements[view.buffer];
  placement.byte_offset += static_cast<size_t>(sizes(view.offset)) * element_size(program->type_of(view));
  return placement;
}

Plan bind_program(std::shared_ptr<const Program> shared_program, std::vector<int64_t> symbols,
                  size_t alignment) {
  const Program& program = *shared_program;
  Plan plan{.program = std::move(shared_program),
            .sizes = program.symbols->upper_bounds(symbols),
            .symbols = std::move(symbols)};
  check_step_terms(program, std::cref(plan.sizes));
  plan.placements.resize(program.buffers.size());

  std::vector<BufferId> temporaries;
  std::vector<Lifetime> lifetimes;
  const std::vector<Lifetime> ranges = live_ranges(program);
  for (BufferId buffer = 0; buffer < std::ssize(program.buffers); ++buffer) {
    const ProgramBuffer& info = program.buffers[buffer];
    if (info.role == BufferRole::Input || info.role == BufferRole::State)
      plan.placements[buffer].slot = 1 + info.index;
    if (info.role == BufferRole::Output)
      plan.placements[buffer].slot = static_cast<int32_t>(1 + program.inputs.size() + info.index);
    if (info.role != BufferRole::Temporary) continue;
    plan.placements[buffer].slot = kArenaSlot;
    if (ranges[buffer].first == kNone) continue;
    temporaries.push_back(buffer);
    lifetimes.push_back({plan.bytes_of(buffer), ranges[buffer].first, ranges[buffer].last});
  }

  const ArenaLayout layout = pack_arena(lifetimes, alignment);
  check_arena(lifetimes, layout);
  plan.arena_bytes = layout.bytes;
  plan.arena_lower_bound = layout.lower_bound;
  for (size_t i = 0; i < temporaries.size(); ++i) {
    plan.placements[temporaries[i]].byte_offset = layout.offsets[i];
    if (lifetimes[i].first <= layout.peak_step && layout.peak_step <= lifetimes[i].last)
      plan.live_at_peak.push_back(temporaries[i]);
  }
  return plan;
}

}  // namespace tickgraph
