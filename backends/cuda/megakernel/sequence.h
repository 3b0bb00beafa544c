#pragma once

#include <optional>

#include <tickgraph/backends/cuda/megakernel/decode.h>
#include <tickgraph/backends/cuda/megakernel/phases.h>
#include <tickgraph/program/dependence.h>

namespace tickgraph::cuda {

/// What one step of a megakernel touches.
struct Touches {
  /// Where its bytes are known, those of a buffer; else all of it.
  Accesses accesses;
  /// Whether each thread block makes all of its writes to device memory, and so sees them without a fence.
  bool writes_everywhere = false;
  bool uses_scratch = false;
};

/// What has happened since the last barrier of each kind.
struct Unsettled {
  Touches since_sync;
  Accesses reads_since_exchange;
  Accesses writes_since_fence;
  Accesses shared_writes_since_fence;

  void merge(const Unsettled& other);
};

/// The statements of one block, with the barriers and exchanges that must stand between them. Neither depends
/// on where buffers lie, so like layers get like statements.
///
/// While an exchange waits for the other thread blocks, memory is idle. So later steps may add to it: loads
/// into registers for the steps that follow it, and prefetches for those that follow the next one.
class Sequence {
 public:
  Sequence(const Program& program, const MegaLayout& layout, MegaOperands& operands, Unsettled unsettled)
      : unsettled(std::move(unsettled)), program_(program), layout_(layout), operands_(operands) {}

  /// Adds whatever must stand before a step: the exchange of those slices, and any barrier.
  void prepare(const Gathered& gathered, const Touches& touches);
  void add(std::string statement, const Touches& touches = {});
  /// Starts the step's time, and names it in failures.
  std::string step_start(StepId step);

  /// An exchange of tokens alone, after which all thread blocks leave if one has failed.
  void share_failure();
  void merge_attention(const std::string& start, const Decode::Merged& parts, const Touches& touches);
  void sync();

  /// Begins a step in the last exchange, as by asking for a matvec's first weights. Says whether it could.
  bool start_early(const std::string& statement);
  /// Brings a constant to the chip during the last exchange, if there is one and it has room.
  void fetch(BufferId constant);
  /// Adds to the exchange before the last. The source takes from the bytes that it may still ask for.
  void prefetch(const std::function<std::string(int64_t& bytes_left)>& source);
  /// Whether a step since that exchange has written the buffer.
  bool was_written_lately(BufferId buffer) const;
  /// Ends what later steps may add to the exchanges so far, as control flow must.
  void seal();
  /// The first of some threads for a small step. Steps with no barrier between them get different warps.
  int take_threads(int64_t count);
  void hold_registers() { registers_free_ = false; }

  /// The statements so far, cut where each exchange has been posted.
  std::vector<std::string> take_phases();

  Unsettled unsettled;

 private:
  /// Only an exchange has more than a `head`.
  struct Statement {
    std::string head;
    std::string loads;
    std::string prefetches;
    std::string wait;
    std::string puts;
    std::string tail;
    int64_t prefetch_bytes_left = 0;
    std::set<BufferId> written_after;
  };
  struct Message {
    std::string post;
    int64_t most_words = 0;
    std::string words = "0";
    /// The thread blocks before this one post data, and so need no token.
    std::string first_token = "0";
    int64_t most_tokens = 0;
    std::string locate;
    /// What `words` and the later statements use.
    std::string declarations;
  };

  void exchange(const std::string& opening, const Message& message, bool fenced, bool shares_failure);
  void gather(const Gathered& gathered, bool fenced);
  bool may_alias(BufferId a, BufferId b) const;
  bool clash(const Accesses& earlier, const Accesses& later) const;
  bool needs_fence(const Accesses& accesses) const;

  const Program& program_;
  const MegaLayout& layout_;
  MegaOperands& operands_;
  std::vector<Statement> statements_;
  std::optional<size_t> last_exchange_;
  std::optional<size_t> exchange_before_;
  bool registers_free_ = false;
  size_t fetched_bytes_ = 0;
  int unchecked_timestamps_ = 0;
  int next_thread_ = 0;
};

/// A statement that leaves room for the timestamps of some more steps. It must stand wherever paths part or
/// meet.
std::string timestamp_room_source();
inline constexpr int kMegaTimestampSlots = 512;

}  // namespace tickgraph::cuda
