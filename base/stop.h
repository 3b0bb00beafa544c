#pragma once

#include <cstdint>
#include <exception>

/// How a timeout or a cancel reaches work that is given no StopSignal: compiling, and the inside of a kernel.
/// The session opens a StopScope for its run, and any loop that may take long calls `poll_stop`.
namespace tickgraph {

class StopSignal;

/// Unwinds to the session, which turns it into a Timeout or a Cancelled. It is no Error, so that nothing on
/// the way takes it for the failure of a node and keeps it in a program.
class Stopped : public std::exception {
 public:
  const char* what() const noexcept override { return "the run was stopped"; }
};

/// While it lives, this thread's polls ask `signal`, which may be null.
class StopScope {
 public:
  /// A helper works for another thread's run. It stops only once that thread, which must go on polling, has
  /// seen a reason to.
  enum class Role { Runner, Helper };

  explicit StopScope(StopSignal* signal, Role role = Role::Runner);
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;
  ~StopScope();

  /// This thread's signal, to hand to its helpers.
  static StopSignal* current();

 private:
  StopSignal* outer_signal_;
  bool outer_is_helper_;
};

/// Whether this thread's run should stop. False outside a run. It may call the host and let a fork through,
/// so data that other threads share must be in a valid state.
bool stop_requested();
/// Throws Stopped if so. It takes some 50 ns.
void poll_stop();
/// The same for inner loops, at a few nanoseconds: it adds up rough counts of the processor's `cycles`, and
/// polls several times a millisecond.
void poll_stop(int64_t cycles);

/// Makes a comparison poll too: `std::ranges::sort(items, polling(std::less()))`. Algorithms copy their
/// comparison, so the count lies outside it, and the result lasts only as long as that statement.
template <class Compare>
auto polling(Compare compare, uint32_t&& count = 0) {
  return [compare, &count](const auto& a, const auto& b) {
    constexpr uint32_t kComparisonsPerPoll = 1 << 14;
    if (++count % kComparisonsPerPoll == 0) poll_stop();
    return compare(a, b);
  };
}

}  // namespace tickgraph
