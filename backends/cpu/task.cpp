#include <tickgraph/backends/cpu/routines.h>
#include <tickgraph/backends/cpu/task.h>

namespace tickgraph::cpu {

int Machine::threads_for(double cycles) const {
  return static_cast<int>(std::clamp<double>(cycles / kCyclesPerThread, 1, threads));
}

double Machine::kernel_cycles(int64_t points, size_t operations) {
  constexpr double kCyclesToStart = 8;
  constexpr double kCyclesPerPoint = 0.25;
  return (kCyclesToStart + kCyclesPerPoint * static_cast<double>(points)) * static_cast<double>(operations);
}

double Machine::matmul_cycles(int64_t count, int64_t rows, int64_t depth, int64_t columns) const {
  // Fetching a vector of weights takes about as long as using it on this many rows.
  constexpr double kRowsPerFetch = 3;
  return static_cast<double>(count) * std::max(static_cast<double>(rows), kRowsPerFetch) *
         static_cast<double>(depth * divide_up(columns, routines.lanes));
}

BoundEpilogue::BoundEpilogue(const Plan& plan, const Epilogue& epilogue)
    : bias(address_of(plan, epilogue.bias)),
      addend(address_of(plan, epilogue.addend)),
      low(static_cast<float>(epilogue.low)),
      high(static_cast<float>(epilogue.high)) {}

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
