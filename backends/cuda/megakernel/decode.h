#pragma once

#include <tickgraph/backends/cuda/megakernel/operands.h>

namespace tickgraph::cuda {

/// An AttentionStep as device/decode.cuh runs it. Each row of its result is a query of its own.
class Decode {
 public:
  Decode(const Program& program, const AttentionStep& step, MegaSizes& sizes, const MegaLayout& layout,
         const DeviceTraits& device);

  size_t scratch_bytes() const;

  /// Statements for a result in device memory: each thread block takes whole queries.
  std::string distributed_source(MegaOperands& operands) const;

  /// The parts of an exchange for a result on the chip: each thread block takes a span of one query's keys.
  struct Merged {
    /// It sets `span`, and may stand as early as the lengths are known.
    std::string start;
    std::string post;
    /// What the parts after the post use.
    std::string declarations;
    int64_t most_words = 0;
    /// How many thread blocks post a result, and how many words that makes.
    std::string results;
    std::string words;
    /// It sees `index` and `destination`.
    std::string locate;
    std::string merge;
  };
  Merged merged_source(MegaOperands& operands) const;
  /// Statements that bring a thread block's keys and values nearer.
  std::string prefetch_source(MegaOperands& operands) const;

  /// Whether each query can have a thread block of its own, as `merged_source` needs.
  bool can_merge() const { return queries_ <= most_results_; }

 private:
  std::string type() const;
  std::string span_source(MegaOperands& operands, bool is_alone = false) const;
  std::string head_source(MegaOperands& operands) const;
  std::string coordinates(MegaOperands& operands) const;
  std::string query_count(MegaOperands& operands) const;
  std::string row_of(const View& view, size_t axes, MegaOperands& operands) const;
  std::string attend_source(MegaOperands& operands) const;
  std::string bias_source(MegaOperands& operands) const;
  size_t board_bytes() const;

  const Program& program_;
  const AttentionStep& step_;
  MegaSizes& sizes_;
  int threads_;
  /// The batch axes and the queries' axis.
  size_t query_axes_;
  /// At the most.
  int64_t queries_ = 1;
  /// How many thread blocks may take part.
  int64_t most_results_ = 0;
  int64_t depth_;
  int64_t features_;
  int64_t words_;
  /// How many features one load takes.
  int64_t count_ = 1;
};

}  // namespace tickgraph::cuda
