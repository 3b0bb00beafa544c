#pragma once

#include <deque>

#include <tickgraph/program/steps.h>

/// Dependence analysis: which pieces of work must keep their order. The compiler's passes ask before moving a
/// step, and back ends before running two side by side or leaving out a barrier.
namespace tickgraph {

/// Bytes that some work reads or writes. By default, all of a buffer.
struct Access {
  /// kNone if `begin` and `end` are addresses, and not offsets in a buffer.
  BufferId buffer = kNone;
  bool writes = false;
  int64_t begin = 0;
  int64_t end = INT64_MAX;
  /// Two writes with the same tag, other than kNone, are known to need no order between them.
  int32_t unordered_tag = kNone;

  friend bool operator==(const Access&, const Access&) = default;
};

using Accesses = std::vector<Access>;

/// Whether two different buffers may come to lie in the same bytes.
using MayAlias = std::function<bool(BufferId, BufferId)>;

/// Whether one side writes bytes that the other reads or writes.
bool conflict(std::span<const Access> a, std::span<const Access> b, const MayAlias& may_alias = {});

/// All that decides where a piece of work may stand among others.
struct Effects {
  /// An entry for each use.
  Accesses accesses;
  /// Steps that can fail keep their order, so that the same one is always blamed.
  bool can_fail = false;
  /// It keeps its order with everything.
  bool is_barrier = false;

  /// Adds the whole buffers that the step itself uses, not the steps inside it.
  void add(const Work& work);

  bool reads_from(BufferId buffer) const;
  std::vector<BufferId> buffers_read() const;
  std::vector<BufferId> buffers_written() const;
};

Effects effects_of(const Work& work);

bool conflict(const Effects& a, const Effects& b);

/// The dependence graph of a stream of work, as far back as a window reaches.
class DependenceWindow {
 public:
  static constexpr size_t kLongest = 64;

  /// Bit i stands for the work that was added i + 1 places earlier.
  struct Predecessors {
    /// All that it must follow, directly or through others.
    uint64_t all = 0;
    /// Those of them that no other one follows. Waiting for these is enough.
    uint64_t direct = 0;
  };

  explicit DependenceWindow(size_t length = kLongest) : length_(length) {}

  Predecessors add(Effects effects);

 private:
  struct Added {
    Effects effects;
    uint64_t predecessors = 0;
  };

  size_t length_;
  /// The latest first.
  std::deque<Added> added_;
};

}  // namespace tickgraph
