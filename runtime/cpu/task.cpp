#include <tickgraph/runtime/cpu/task.h>

namespace tickgraph::cpu {

int Machine::threads_for(double cycles) const {
  // Handing work over takes a few thousand cycles, and the data must then move between caches.
  constexpr double kCyclesPerThread = 30'000;
  return static_cast<int>(std::clamp<double>(cycles / kCyclesPerThread, 1, threads));
}

Address address_of(const Plan& plan, BufferId buffer) {
  const Placement& placement = plan.placements[buffer];
  if (placement.slot == kNone) return Address::of(plan.program->buffers[buffer].constant.data());
  return {kFirstSlotBase + placement.slot, static_cast<int64_t>(placement.byte_offset)};
}

Address address_of(const Plan& plan, const View& view) {
  if (!view) return {};
  const auto size = static_cast<int64_t>(element_size(plan.program->type_of(view)));
  return address_of(plan, view.buffer) + plan.sizes(view.offset) * size;
}

}  // namespace tickgraph::cpu
