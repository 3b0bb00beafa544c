// Attention a block of queries at a time, so that their scores stay in the cache. Keys that the bias hides
// from a whole block are left out, which halves a causal prompt and makes the work on a cache follow its
// length.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include <tickgraph/backends/cpu/attention/bias_block.h>
#include <tickgraph/backends/cpu/attention/head_weights.h>
#include <tickgraph/backends/cpu/routines.h>
#include <tickgraph/backends/cpu/thread_pool.h>
#include <tickgraph/base/checked.h>

namespace tickgraph::cpu {
namespace {

/// A block's scores for a stretch of this many keys fit the second cache beside those keys and their values.
constexpr int64_t kStretchKeys = 256;
/// A block's bias is made for all the keys at once.
constexpr int64_t kBlockBiases = 192 << 10;
/// A block should fill whole tiles of the matmul.
constexpr int64_t kRowsPerTile = 6;
constexpr int64_t kMostBlockQueries = 16 * kRowsPerTile;
/// With more, packing the keys and values pays for itself.
constexpr int64_t kMostFewQueries = 8;
/// Heads are packed this many floats at a time, and share each block of the bias.
constexpr int64_t kPackedFloats = 1 << 19;

/// What both ways share. A "head" is a run of batch entries that have the same keys and values.
class AttentionTask : public Task {
 public:
  size_t scratch_bytes() const override { return thread_bytes_ * machine_.seats(threads_); }

 protected:
  AttentionTask(const Machine& machine, const Plan& plan, const AttentionStep& step, int64_t block_queries)
      : machine_(machine),
        step_(step),
        queries_(plan, step.queries, 2),
        keys_(plan, step.keys, 2),
        values_(plan, step.values, 2),
        out_(plan, step.out, 2),
        query_count_(plan.sizes(step.queries.shape.end()[-2])),
        key_count_(plan.sizes(step.keys.shape.end()[-2])),
        depth_(plan.sizes(step.keys.shape.back())),
        features_(plan.sizes(step.values.shape.back())),
        block_queries_(block_queries),
        entries_per_head_(std::gcd(keys_.repeats(), values_.repeats())),
        bias_(machine, plan, step.bias, block_queries, key_count_),
        threads_(machine.threads_for_matmul(queries_.count, query_count_, depth_ + features_, key_count_)) {
    bias_at_ = reserve(bias_.scratch_bytes());
  }

  /// A place in each thread's scratch memory.
  size_t reserve(size_t bytes) {
    return std::exchange(thread_bytes_, thread_bytes_ + round_up(bytes, kBufferAlignment));
  }
  size_t reserve_floats(int64_t count) { return reserve(count * sizeof(float)); }

  /// Copies a block of an entry's queries to dense rows, times the scale.
  void gather_queries(const Context& context, int64_t entry, int64_t first_query, float* to) const {
    const auto scale = static_cast<float>(step_.scale);
    const float* from = queries_.at<float>(context, entry) + first_query * queries_.row_stride;
    for (int64_t row = 0; row < block_queries_; ++row, from += queries_.row_stride, to += depth_)
      copy_scaled(from, queries_.column_stride, scale, to, depth_);
  }

  /// Turns a block's scores of those keys into weights.
  void exponentiate(Rows<float> scores, const BiasBlock& bias, Range keys, RunningSoftmax* softmax) const {
    const float* terms = bias.rows.first != nullptr ? bias.rows.first + keys.first : nullptr;
    machine_.routines.attention.exponentiate({scores,
                                              block_queries_,
                                              keys.size(),
                                              {terms, bias.rows.stride},
                                              static_cast<float>(step_.soft_cap),
                                              softmax});
  }

  /// Divides dense rows by their totals, into the output.
  void normalize(const Context& context, int64_t entry, Range queries, const float* sums,
                 const RunningSoftmax* softmax) const {
    float* out = out_.at<float>(context, entry) + queries.first * out_.row_stride;
    for (int64_t row = 0; row < queries.size(); ++row, out += out_.row_stride, sums += features_) {
      const float total = softmax[row].total;
      if (total > 0) {
        copy_scaled(sums, 1, 1 / total, out, features_);
      } else {
        std::fill_n(out, features_, step_.nan_as_zero ? 0.0F : NAN);
      }
    }
  }

  /// Starts `count` of them in that place.
  static RunningSoftmax* start_softmax(std::byte* place, int64_t count) {
    auto* softmax = reinterpret_cast<RunningSoftmax*>(place);
    std::fill_n(softmax, count, RunningSoftmax());
    return softmax;
  }

  /// From one row of scores to the next. The extra vector keeps rows off the same cache sets.
  int64_t pitch_for(int64_t keys) const {
    return round_up(keys, machine_.routines.lanes) + machine_.routines.lanes;
  }

  void copy_scaled(const float* from, int64_t stride, float factor, float* to, int64_t count) const {
    if (stride == 1) return machine_.routines.attention.scale(from, factor, to, count);
    for (int64_t i = 0; i < count; ++i) to[i] = from[i * stride] * factor;
  }

  const Machine& machine_;
  const AttentionStep& step_;
  StridedBatch queries_;
  StridedBatch keys_;
  StridedBatch values_;
  StridedBatch out_;
  int64_t query_count_;
  int64_t key_count_;
  int64_t depth_;
  int64_t features_;
  int64_t block_queries_;
  int64_t entries_per_head_;
  BiasEvaluator bias_;
  int threads_;
  size_t thread_bytes_ = 0;
  size_t bias_at_ = 0;
};

/// For decoding: reads each head's keys and values once, where they lie, for all the queries that share them.
class FewQueriesTask final : public AttentionTask {
 public:
  FewQueriesTask(const Machine& machine, const Plan& plan, const AttentionStep& step, int64_t queries)
      : AttentionTask(machine, plan, step, queries),
        together_(std::gcd(entries_per_head_, bias_.repeats())),
        pitch_(pitch_for(key_count_)) {
    const int64_t rows = together_ * query_count_;
    queries_at_ = reserve_floats(rows * depth_);
    scores_at_ = reserve_floats(rows * pitch_);
    softmax_at_ = reserve(rows * sizeof(RunningSoftmax));
    sums_at_ = reserve_floats(rows * features_);
  }

  void run(Context& context) const override {
    const int64_t units = queries_.count / together_;
    const int64_t jobs = std::min<int64_t>(units, threads_);
    machine_.pool.for_each(jobs, threads_ > 1, [&](int64_t job, int thread) {
      std::byte* scratch = context.scratch() + thread * thread_bytes_;
      const Range own = Range::part(job, jobs, units);
      BiasBlock bias;
      for (int64_t entry = own.first * together_; entry < own.end * together_; entry += together_) {
        if (entry == own.first * together_ || !bias_.is_shared(entry, entry - 1))
          bias = bias_.evaluate(context, entry, 0, scratch + bias_at_);
        attend(context, entry, bias, scratch);
      }
    });
  }

  std::string name() const override { return "attention, few queries"; }

 private:
  void attend(const Context& context, int64_t first_entry, const BiasBlock& bias, std::byte* scratch) const {
    const auto floats = [&](size_t at) { return reinterpret_cast<float*>(scratch + at); };
    const AttentionRoutines& routines = machine_.routines.attention;
    const int64_t rows = together_ * query_count_;
    const Range keys = bias.visible;
    const auto visible = [&](const StridedBatch& all, int64_t columns) {
      return Matrix{all.at<float>(context, first_entry) + keys.first * all.row_stride, keys.size(), columns,
                    all.row_stride, 1};
    };
    for (int64_t i = 0; i < together_; ++i)
      gather_queries(context, first_entry + i, 0, floats(queries_at_) + i * query_count_ * depth_);
    routines.score({floats(queries_at_), rows, depth_, depth_, 1}, visible(keys_, depth_),
                   {floats(scores_at_), pitch_});
    RunningSoftmax* softmax = start_softmax(scratch + softmax_at_, rows);
    for (int64_t row = 0; row < rows; row += query_count_)
      exponentiate({floats(scores_at_) + row * pitch_, pitch_}, bias, keys, softmax + row);
    routines.mix({floats(scores_at_), rows, keys.size(), pitch_, 1}, visible(values_, features_),
                 {floats(sums_at_), features_});
    for (int64_t i = 0; i < together_; ++i)
      normalize(context, first_entry + i, {0, query_count_}, floats(sums_at_) + i * query_count_ * features_,
                softmax + i * query_count_);
  }

  /// Batch entries that are done at once: they have one head and one bias.
  int64_t together_;
  int64_t pitch_;
  size_t queries_at_ = 0;
  size_t scores_at_ = 0;
  size_t softmax_at_ = 0;
  size_t sums_at_ = 0;
};

/// For prompts: packs the keys and values of some heads, and takes blocks of queries through two matmuls, a
/// stretch of the keys at a time.
class BlockedTask final : public AttentionTask {
 public:
  BlockedTask(const Machine& machine, const Plan& plan, const AttentionStep& step, int64_t block_queries)
      : AttentionTask(machine, plan, step, block_queries),
        key_weights_(machine, {nullptr, depth_, key_count_, keys_.column_stride, keys_.row_stride}),
        value_weights_(machine, {nullptr, key_count_, features_, values_.row_stride, values_.column_stride}),
        key_floats_(key_weights_.packed_floats()),
        pitch_(pitch_for(std::min(key_count_, kStretchKeys))),
        head_floats_(round_up<int64_t>(key_floats_ + value_weights_.packed_floats(), kBufferAlignment)),
        heads_(queries_.count / entries_per_head_),
        blocks_(divide_up(query_count_, block_queries)) {
    block_parts_ = choose_block_parts();
    const int64_t rounds = threads_ / block_parts_;
    const int64_t fitting = step.bias ? std::max<int64_t>(kPackedFloats / head_floats_, 1) : 1;
    head_parts_ = std::min(heads_, round_up(divide_up(heads_, fitting), rounds));
    packed_at_ = reserve_floats(divide_up(heads_, head_parts_) * head_floats_);
    queries_at_ = reserve_floats(block_queries * depth_);
    scores_at_ = reserve_floats(block_queries * pitch_);
    softmax_at_ = reserve(block_queries * sizeof(RunningSoftmax));
    sums_at_ = reserve_floats(block_queries * features_);
    rounded_at_ = reserve(
        std::max(key_weights_.scratch_bytes(block_queries), value_weights_.scratch_bytes(block_queries)));
  }

  void run(Context& context) const override {
    machine_.pool.for_each(head_parts_ * block_parts_, threads_ > 1, [&](int64_t job, int thread) {
      std::byte* scratch = context.scratch() + thread * thread_bytes_;
      const Range heads = Range::part(job / block_parts_, head_parts_, heads_);
      const auto packed = [&](int64_t head) {
        return reinterpret_cast<float*>(scratch + packed_at_) + (head - heads.first) * head_floats_;
      };
      for (int64_t head = heads.first; head < heads.end; ++head)
        pack(context, head * entries_per_head_, packed(head),
             reinterpret_cast<float*>(scratch + rounded_at_));

      // Under a causal mask later blocks are more work, so they are taken in turn.
      for (int64_t block = job % block_parts_; block < blocks_; block += block_parts_) {
        // The last block ends at the last query, and leaves alone the results that the one before it gives.
        const int64_t first_query = std::min(block * block_queries_, query_count_ - block_queries_);
        BiasBlock bias;
        for (int64_t entry = heads.first * entries_per_head_; entry < heads.end * entries_per_head_;
             ++entry) {
          if (entry == heads.first * entries_per_head_ || !bias_.is_shared(entry, entry - 1))
            bias = bias_.evaluate(context, entry, first_query, scratch + bias_at_);
          attend(context, entry, first_query, block * block_queries_ - first_query,
                 packed(entry / entries_per_head_), bias, scratch);
        }
      }
    });
  }

  std::string name() const override {
    return text(key_weights_.is_rounded() ? "bf16 " : "", "attention, ", block_queries_,
                " queries at a time");
  }

 private:
  /// How many threads share a head. Each of them packs it, and takes its own blocks.
  int64_t choose_block_parts() const {
    // Fetching and packing a head takes about as long as this many queries.
    constexpr int64_t kQueriesPerPacking = 32;
    const auto cost = [&](int64_t parts) {
      return divide_up(heads_, threads_ / parts) *
             (divide_up(blocks_, parts) * block_queries_ * entries_per_head_ + kQueriesPerPacking);
    };
    int64_t best = 1;
    for (int64_t parts = 2; parts <= std::min<int64_t>(threads_, blocks_); ++parts)
      if (cost(parts) < cost(best)) best = parts;
    return best;
  }

  void pack(const Context& context, int64_t entry, float* to, float* scratch) const {
    key_weights_.pack(keys_.at<float>(context, entry), to, scratch);
    value_weights_.pack(values_.at<float>(context, entry), to + key_floats_, scratch);
  }

  void attend(const Context& context, int64_t entry, int64_t first_query, int64_t repeated,
              const float* packed, const BiasBlock& bias, std::byte* scratch) const {
    const auto floats = [&](size_t at) { return reinterpret_cast<float*>(scratch + at); };
    const Routines& routines = machine_.routines;
    const Range visible = bias.visible;
    const Rows<float> sums{floats(sums_at_), features_};
    RunningSoftmax* softmax = start_softmax(scratch + softmax_at_, block_queries_);
    gather_queries(context, entry, first_query, floats(queries_at_));
    const int64_t start = visible.first / routines.panel_width * routines.panel_width;
    for (int64_t first = start; first < visible.end; first += kStretchKeys) {
      const Range keys{std::max(first, visible.first), std::min(first + kStretchKeys, visible.end)};
      // The last panel is padded to whole vectors, and so are the rows of scores.
      const int64_t end =
          std::min(round_up(keys.end, routines.panel_width), round_up(key_count_, routines.lanes));
      key_weights_.multiply(
          {floats(queries_at_), depth_}, packed, {0, depth_}, first,
          {.rows = block_queries_, .columns = end - first, .out = {floats(scores_at_), pitch_}},
          floats(rounded_at_));
      float* weights = floats(scores_at_) + (keys.first - first);
      exponentiate({weights, pitch_}, bias, keys, softmax);
      for (int64_t row = 0; first > start && row < block_queries_; ++row) {
        float* own = sums.first + row * features_;
        if (softmax[row].correction != 1) copy_scaled(own, 1, softmax[row].correction, own, features_);
      }
      value_weights_.multiply({weights, pitch_}, packed + key_floats_, keys, 0,
                              {.rows = block_queries_,
                               .columns = features_,
                               .out = sums,
                               .addend = {first > start ? sums.first : nullptr, features_}},
                              floats(rounded_at_));
    }
    normalize(context, entry, {first_query + repeated, first_query + block_queries_},
              sums.first + repeated * features_, softmax + repeated);
  }

  HeadWeights key_weights_;
  HeadWeights value_weights_;
  int64_t key_floats_;
  int64_t pitch_;
  int64_t head_floats_;
  int64_t heads_;
  int64_t blocks_;
  int64_t head_parts_ = 1;
  int64_t block_parts_ = 1;
  size_t packed_at_ = 0;
  size_t queries_at_ = 0;
  size_t scores_at_ = 0;
  size_t softmax_at_ = 0;
  size_t sums_at_ = 0;
  size_t rounded_at_ = 0;
};

}  // namespace

TaskMaker prepare(const Preparation& with, const AttentionStep& step) {
  return [&machine = with.machine, &step](const Plan& plan) -> std::unique_ptr<Task> {
    const int64_t queries = plan.sizes(step.queries.shape.end()[-2]);
    const bool has_adjacent_features =
        plan.sizes(step.keys.strides.back()) == 1 && plan.sizes(step.values.strides.back()) == 1;
    if (queries <= kMostFewQueries && has_adjacent_features)
      return std::make_unique<FewQueriesTask>(machine, plan, step, queries);

    const int64_t keys = plan.sizes(step.keys.shape.end()[-2]);
    const int64_t fitting = step.bias ? kBlockBiases / keys / kRowsPerTile * kRowsPerTile : kMostBlockQueries;
    const int64_t blocks = divide_up(queries, std::clamp(fitting, 4 * kRowsPerTile, kMostBlockQueries));
    return std::make_unique<BlockedTask>(machine, plan, step, divide_up(queries, blocks));
  };
}

}  // namespace tickgraph::cpu
