#include <algorithm>

#include <tickgraph/program/dependence.h>

namespace tickgraph {
namespace {

bool accesses_conflict(const Access& a, const Access& b, const MayAlias& may_alias) {
  if (!a.writes && !b.writes) return false;
  if (a.writes && b.writes && a.unordered_tag != kNone && a.unordered_tag == b.unordered_tag) return false;
  if (a.buffer == b.buffer) return a.begin < b.end && b.begin < a.end;
  return may_alias && a.buffer != kNone && b.buffer != kNone && may_alias(a.buffer, b.buffer);
}

std::vector<BufferId> buffers_of(const Accesses& accesses, bool written) {
  std::vector<BufferId> buffers;
  for (const Access& access : accesses) {
    if (access.writes == written) buffers.push_back(access.buffer);
  }
  return buffers;
}

}  // namespace

bool conflict(std::span<const Access> a, std::span<const Access> b, const MayAlias& may_alias) {
  return std::ranges::any_of(a, [&](const Access& first) {
    return std::ranges::any_of(
        b, [&](const Access& second) { return accesses_conflict(first, second, may_alias); });
  });
}

void Effects::add(const Work& work) {
  for_each_buffer(work, [&](BufferId buffer, bool writes) { accesses.push_back({buffer, writes}); });
  can_fail = can_fail || tickgraph::can_fail(work);
}

bool Effects::reads_from(BufferId buffer) const {
  return std::ranges::any_of(accesses,
                             [&](const Access& access) { return !access.writes && access.buffer == buffer; });
}

std::vector<BufferId> Effects::buffers_read() const { return buffers_of(accesses, false); }

std::vector<BufferId> Effects::buffers_written() const { return buffers_of(accesses, true); }

Effects effects_of(const Work& work) {
  Effects effects;
  effects.add(work);
  return effects;
}

bool conflict(const Effects& a, const Effects& b) {
  return a.is_barrier || b.is_barrier || (a.can_fail && b.can_fail) || conflict(a.accesses, b.accesses);
}

DependenceWindow::Predecessors DependenceWindow::add(Effects effects) {
  Predecessors found;
  for (size_t distance = 0; distance < added_.size(); ++distance) {
    const Added& earlier = added_[distance];
    if ((found.all >> distance & 1) != 0 || !conflict(earlier.effects, effects)) continue;
    found.direct |= uint64_t{1} << distance;
    found.all |= (earlier.predecessors << 1 | 1) << distance;
  }
  added_.push_front({std::move(effects), found.all});
  if (added_.size() > length_) added_.pop_back();
  return found;
}

}  // namespace tickgraph
