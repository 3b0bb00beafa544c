#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include <tickgraph/base/checked.h>
#include <tickgraph/memory/planning/arena.h>

namespace tickgraph {
namespace {

using Index = uint32_t;
using Order = std::vector<Index>;

/// The values that take any room, with aligned sizes, in order of their first steps.
struct Problem {
  std::vector<Lifetime> values;
  /// Each one's place in the caller's list.
  Order source;
  Order by_last;
  size_t lower_bound = 0;
  int32_t peak_step = 0;
  /// How many pairs are live together.
  size_t conflicts = 0;

  /// Goes through time, calling `begin` as each value comes to life, after `end` for those dead by then.
  template <class Begin, class End>
  void sweep(const Begin& begin, const End& end) const {
    auto dying = by_last.begin();
    for (Index value = 0; value < values.size(); ++value) {
      for (; values[*dying].last < values[value].first; ++dying) end(*dying);
      begin(value);
    }
  }
};

struct Packing {
  std::vector<size_t> offsets;
  size_t bytes = 0;
};

/// 0 to `count`, by ascending key and then in their own order.
template <class Key>
Order sorted_by(size_t count, const Key& key) {
  std::vector<std::pair<decltype(key(0)), Index>> keyed(count);
  for (Index i = 0; i < count; ++i) keyed[i] = {key(i), i};
  if (!std::ranges::is_sorted(keyed)) std::ranges::sort(keyed);
  Order order(count);
  for (Index i = 0; i < count; ++i) order[i] = keyed[i].second;
  return order;
}

Problem make_problem(std::span<const Lifetime> lifetimes, size_t alignment) {
  Problem problem;
  problem.values.reserve(lifetimes.size());
  problem.source.reserve(lifetimes.size());
  size_t total = 0;
  for (const Index i : sorted_by(lifetimes.size(), [&](Index i) { return lifetimes[i].first; })) {
    const auto [bytes, first, last] = lifetimes[i];
    if (last < first) fail(ErrorCode::Internal, "a value dies at step ", last, ", before step ", first);
    if (bytes == 0) continue;
    problem.values.push_back({round_up(bytes, alignment), first, last});
    problem.source.push_back(i);
    // No offset can overflow if the total does not.
    total = checked_add(total, problem.values.back().bytes);
  }
  const std::vector<Lifetime>& values = problem.values;
  problem.by_last = sorted_by(values.size(), [&](Index i) { return values[i].last; });

  size_t live_bytes = 0;
  size_t live_values = 0;
  problem.sweep(
      [&](Index value) {
        problem.conflicts += live_values++;
        live_bytes += values[value].bytes;
        if (live_bytes <= problem.lower_bound) return;
        problem.lower_bound = live_bytes;
        problem.peak_step = values[value].first;
      },
      [&](Index value) {
        --live_values;
        live_bytes -= values[value].bytes;
      });
  return problem;
}

/// Puts each value, in a given order, at the lowest offset that its placed rivals leave free.
class GreedyPacker {
 public:
  explicit GreedyPacker(const Problem& problem)
      : values_(problem.values), starts_(values_.size() + 1), rivals_(2 * problem.conflicts) {
    for_each_conflict([&](Index a, Index b) { ++starts_[a], ++starts_[b]; });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for_each_conflict([&](Index a, Index b) {
      rivals_[--starts_[a]] = b;
      rivals_[--starts_[b]] = a;
    });
  }

  Packing pack(const Order& order) {
    Packing packing{std::vector<size_t>(values_.size(), kUnplaced)};
    for (const Index value : order) {
      packing.offsets[value] = lowest_offset(value, packing.offsets);
      packing.bytes = std::max(packing.bytes, packing.offsets[value] + values_[value].bytes);
    }
    return packing;
  }

 private:
  static constexpr size_t kUnplaced = SIZE_MAX;

  template <class Visit>
  void for_each_conflict(const Visit& visit) const {
    for (Index a = 0; a < values_.size(); ++a) {
      for (Index b = a + 1; b < values_.size() && values_[b].first <= values_[a].last; ++b) visit(a, b);
    }
  }

  size_t lowest_offset(Index value, const std::vector<size_t>& offsets) {
    taken_.clear();
    for (size_t i = starts_[value]; i < starts_[value + 1]; ++i) {
      const size_t start = offsets[rivals_[i]];
      if (start != kUnplaced) taken_.emplace_back(start, start + values_[rivals_[i]].bytes);
    }
    std::ranges::sort(taken_, {}, &std::pair<size_t, size_t>::first);
    size_t offset = 0;
    for (const auto& [start, end] : taken_) {
      if (offset + values_[value].bytes <= start) break;
      offset = std::max(offset, end);
    }
    return offset;
  }

  const std::vector<Lifetime>& values_;
  std::vector<size_t> starts_;
  std::vector<Index> rivals_;
  std::vector<std::pair<size_t, size_t>> taken_;
};

/// Largest first, which is usually enough. While it is not, the values that stuck out above the lower
/// bound go earlier, where others must make way for them. They gain unevenly, so that orders do not repeat.
Packing pack_greedily(const Problem& problem) {
  constexpr size_t kMostRounds = 48;
  constexpr size_t kEffort = size_t{1} << 22;
  const std::vector<Lifetime>& values = problem.values;
  const size_t rounds = std::min(kMostRounds, kEffort / (values.size() + problem.conflicts + 1));
  const size_t good_enough = problem.lower_bound + problem.lower_bound / 32;

  GreedyPacker packer(problem);
  std::vector<double> priority(values.size());
  std::ranges::transform(values, priority.begin(), &Lifetime::bytes);
  const auto pack = [&] {
    return packer.pack(sorted_by(values.size(), [&](Index i) { return -priority[i]; }));
  };
  Packing best = pack();
  Packing latest = best;
  std::minstd_rand gains;
  for (size_t round = 0; round < rounds && best.bytes > good_enough; ++round) {
    for (Index i = 0; i < values.size(); ++i) {
      if (latest.offsets[i] + values[i].bytes > good_enough)
        priority[i] *= 1.5 + static_cast<double>(gains() % 32) / 8;
    }
    latest = pack();
    if (latest.bytes < best.bytes) best = latest;
  }
  return best;
}

/// The holes below the top of an arena that is filled and emptied in order of time.
class FreeList {
 public:
  size_t top() const { return top_; }

  size_t take(size_t bytes) {
    const auto best = by_size_.lower_bound({bytes, 0});
    if (best == by_size_.end()) return (top_ += bytes) - bytes;
    const auto [size, offset] = *best;
    erase(by_offset_.find(offset));
    if (size > bytes) insert(offset + bytes, size - bytes);
    return offset;
  }

  void give(size_t offset, size_t bytes) {
    if (const auto above = by_offset_.find(offset + bytes); above != by_offset_.end()) bytes += erase(above);
    if (auto below = by_offset_.lower_bound(offset); below != by_offset_.begin()) {
      if (--below; below->first + below->second == offset) {
        offset = below->first;
        bytes += erase(below);
      }
    }
    if (offset + bytes == top_) {
      top_ = offset;
    } else {
      insert(offset, bytes);
    }
  }

 private:
  void insert(size_t offset, size_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }
  size_t erase(std::map<size_t, size_t>::iterator hole) {
    const size_t bytes = hole->second;
    by_size_.erase({bytes, hole->first});
    by_offset_.erase(hole);
    return bytes;
  }

  size_t top_ = 0;
  std::map<size_t, size_t> by_offset_;
  std::set<std::pair<size_t, size_t>> by_size_;
};

/// Best fit in order of time. It is looser, but its cost does not depend on how many values are live.
Packing pack_in_time(const Problem& problem) {
  Packing packing{std::vector<size_t>(problem.values.size())};
  FreeList holes;
  problem.sweep(
      [&](Index value) {
        packing.offsets[value] = holes.take(problem.values[value].bytes);
        packing.bytes = std::max(packing.bytes, holes.top());
      },
      [&](Index value) { holes.give(packing.offsets[value], problem.values[value].bytes); });
  return packing;
}

}  // namespace

ArenaLayout pack_arena(std::span<const Lifetime> lifetimes, size_t alignment) {
  const Problem problem = make_problem(lifetimes, alignment);
  const bool crowded = problem.conflicts > 32 * problem.values.size() + (size_t{1} << 16);
  const Packing packing = crowded ? pack_in_time(problem) : pack_greedily(problem);

  ArenaLayout layout{std::vector<size_t>(lifetimes.size()), packing.bytes, problem.lower_bound,
                     problem.peak_step};
  for (size_t i = 0; i < problem.source.size(); ++i) layout.offsets[problem.source[i]] = packing.offsets[i];
  return layout;
}

}  // namespace tickgraph
