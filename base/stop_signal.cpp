#include <tickgraph/base/fork.h>
#include <tickgraph/base/stop_signal.h>

namespace tickgraph {

bool StopSignal::requested_by_now() {
  constexpr int64_t kPollIntervalNs = 10'000'000;
  if (const int64_t now = steady_ns(); poll_ != nullptr && now >= next_poll_ns_) {
    if (next_poll_ns_ != 0) ask_host();
    next_poll_ns_ = now + kPollIntervalNs;
  }
  return past_deadline_or_stopped();
}

void StopSignal::ask_host() {
  const HostCall call;
  if (poll_(context_)) cancel();
}

}  // namespace tickgraph
