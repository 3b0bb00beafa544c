#include <algorithm>
#include <map>
#include <tuple>

#include <tickgraph/base/error.h>
#include <tickgraph/memory/planning/arena.h>

namespace tickgraph {

void check_arena(std::span<const Lifetime> lifetimes, const ArenaLayout& layout) {
  if (layout.offsets.size() != lifetimes.size()) {
    fail(ErrorCode::Internal, "an arena places ", layout.offsets.size(), " values, not ", lifetimes.size());
  }
  // Within a step, births sort before deaths.
  std::vector<std::tuple<int32_t, bool, size_t>> events;
  for (size_t value = 0; value < lifetimes.size(); ++value) {
    const Lifetime& life = lifetimes[value];
    if (life.bytes > layout.bytes || layout.offsets[value] > layout.bytes - life.bytes) {
      fail(ErrorCode::Internal, "value ", value, " ends outside an arena of ", layout.bytes, " bytes");
    }
    if (life.bytes == 0) continue;
    events.emplace_back(life.first, false, value);
    events.emplace_back(life.last, true, value);
  }
  std::ranges::sort(events);

  std::map<size_t, size_t> live_by_end;
  for (const auto& [step, dies, value] : events) {
    const size_t start = layout.offsets[value];
    const size_t end = start + lifetimes[value].bytes;
    if (dies) {
      live_by_end.erase(end);
      continue;
    }
    const auto next = live_by_end.upper_bound(start);
    if (next != live_by_end.end() && layout.offsets[next->second] < end) {
      fail(ErrorCode::Internal, "values ", next->second, " and ", value, " overlap in the arena at step ",
           step);
    }
    live_by_end.emplace(end, value);
  }
}

}  // namespace tickgraph
