#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <tickgraph/base/clock.h>
#include <tickgraph/base/mutex.h>
#include <tickgraph/memory/allocator/allocator.h>

namespace tickgraph {

/// Counts uses over a short window of 10 seconds and a long one of 60, in steps of 5.
class UseWindows {
 public:
  void add(int64_t now_ns);
  uint64_t in_short(int64_t now_ns) const { return in_last(2, now_ns); }
  uint64_t in_long(int64_t now_ns) const { return in_last(kPeriods, now_ns); }

 private:
  static constexpr int64_t kPeriodNs = 5'000'000'000;
  static constexpr int64_t kPeriods = 12;
  struct Period {
    int64_t number = 0;
    uint64_t uses = 0;
  };

  uint64_t in_last(int64_t periods, int64_t now_ns) const;

  std::array<Period, kPeriods> periods_{};
};

/// Keeps on a device as many weights as its allocator has room for. When that runs out, the coldest weight
/// not in use is demoted, and it is promoted again by its next use. Weights never change, so the host's copy
/// is always current and a demotion reads nothing back. Thread-safe.
class Residency {
 public:
  /// Read-only bytes that may be on the device or not.
  class Weight {
   public:
    size_t bytes() const { return bytes_; }

   private:
    friend class Residency;
    size_t bytes_ = 0;
    Buffer host_;
    Buffer device_;
    UseWindows uses_;
    uint64_t last_use_ = 0;
  };

  struct Options {
    /// Copies `host` to `device` by way of `stream`, and waits until any stream may read it.
    std::function<void(const Buffer& host, const Buffer& device)> upload;
    Stream stream = nullptr;
    /// If not, a weight is uploaded when it is added and its host copy is let go.
    bool demotes = true;
    /// Where a weight's host copy moves when it is first demoted, so that later uploads run at full speed.
    std::optional<Allocator> pinned;
    std::function<int64_t()> now_ns = steady_ns;
  };

  /// It is the allocator's reclaim hook for as long as it lives.
  Residency(Allocator allocator, Options options);
  Residency(const Residency&) = delete;
  Residency& operator=(const Residency&) = delete;
  ~Residency();

  std::shared_ptr<Weight> add(Buffer host);
  /// The device's copy, promoted if need be. The weight is in use until that Buffer is dropped, which must
  /// not happen before the work that reads it has finished. Throws OutOfMemory.
  Buffer use(Weight& weight);
  /// Device if it is resident, else where its host copy lies.
  MemoryKind place_of(const Weight& weight);

 private:
  void promote(Weight& weight);
  void pin(Weight& weight);
  bool demote_coldest();

  Allocator allocator_;
  Options options_;
  /// A promotion demotes others from inside the allocator.
  Mutex mutex_;
  /// Those that could be demoted.
  std::vector<std::weak_ptr<Weight>> weights_;
  uint64_t uses_ = 0;
};

/// Keeps in use the weights that the unfinished work of one queue reads.
///
/// A step's absent weights are fetched while the device still runs the steps before it. Only then does the
/// host wait for those, which frees their weights to make room for the next fetch.
class Leases {
 public:
  /// `wait` must return once all queued work has finished. It may call `end`.
  Leases(Residency& residency, std::function<void()> wait) : residency_(residency), wait_(std::move(wait)) {}

  /// The device's copies for a step about to be queued, valid until the next call. Throws OutOfMemory if they
  /// do not fit together.
  std::span<const Buffer> take(std::span<Residency::Weight* const> weights);
  /// To be called when all queued work has finished.
  void end() { held_.clear(); }

  struct Traffic {
    size_t bytes = 0;
    int64_t ns = 0;
  };
  /// What was fetched since the last call.
  Traffic take_traffic() { return std::exchange(traffic_, {}); }

 private:
  /// Tells whether it promoted any.
  bool use_all(std::span<Residency::Weight* const> weights);
  void drain();

  Residency& residency_;
  std::function<void()> wait_;
  std::vector<Buffer> held_;
  std::vector<Buffer> next_;
  Traffic traffic_;
};

}  // namespace tickgraph
