#include <tickgraph/base/clock.h>

namespace tickgraph {
namespace {

struct ClockPair {
  int64_t ns = 0;
  uint64_t tick = 0;
};

/// Both clocks at one instant: the tightest of a few tries, since the thread may be preempted.
ClockPair read_both() {
  ClockPair best;
  uint64_t best_gap = UINT64_MAX;
  for (int attempt = 0; attempt < 5; ++attempt) {
    const uint64_t before = ticks();
    const int64_t ns = steady_ns();
    const uint64_t gap = ticks() - before;
    if (gap < best_gap) {
      best = {ns, before + gap / 2};
      best_gap = gap;
    }
  }
  return best;
}

const ClockPair kAtLoad = read_both();

}  // namespace

double ns_per_tick() {
  static const double rate = [] {
    constexpr int64_t kBaselineNs = 1'000'000;
    ClockPair now = read_both();
    while (now.ns - kAtLoad.ns < kBaselineNs) now = read_both();
    return static_cast<double>(now.ns - kAtLoad.ns) / static_cast<double>(now.tick - kAtLoad.tick);
  }();
  return rate;
}

}  // namespace tickgraph
