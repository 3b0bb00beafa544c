#pragma once

#include <thread>

#include <tickgraph/base/clock.h>

namespace tickgraph::cpu {

/// Busy waiting that offers the core to other threads: seldom, since that takes a system call, but at every
/// turn while others take it.
class Spinner {
 public:
  /// Whether `done()` came true before `is_over(nanoseconds waited)` did.
  template <class Done, class IsOver>
  bool until(const Done& done, const IsOver& is_over) {
    if (done()) return true;
    const int64_t start = steady_ns();
    for (int64_t now = start, last_offer = start; !is_over(now - start); now = steady_ns()) {
      for (int spin = 0; spin < 32; ++spin) {
        pause();
        if (done()) return true;
      }
      if (now > crowded_until_ns_ && now - last_offer < kOfferEveryNs) continue;
      std::this_thread::yield();
      last_offer = steady_ns();
      if (last_offer - now > kOfferEveryNs) crowded_until_ns_ = last_offer + kCrowdedNs;
    }
    return done();
  }

 private:
  static constexpr int64_t kOfferEveryNs = 50'000;
  static constexpr int64_t kCrowdedNs = 5'000'000;

  static void pause() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    // Most cores take `yield` for a no-op. This stalls about as long as x86's pause.
    asm volatile("isb");
#endif
  }

  int64_t crowded_until_ns_ = 0;
};

}  // namespace tickgraph::cpu
