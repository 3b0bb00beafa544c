#pragma once

#include <tickgraph/backends/cpu/contractions/gemm.h>
#include <tickgraph/backends/cpu/strided_batch.h>

namespace tickgraph::cpu {

/// An attention's bias for some consecutive queries of one batch entry, and all its keys.
struct BiasBlock {
  /// Null if there is no bias.
  Rows<const float> rows;
  /// Outside these, every key is hidden from each of the queries.
  Range visible;
};

/// Evaluates an AttentionStep's bias a block at a time, as an ordinary kernel whose operands move on from
/// block to block.
class BiasEvaluator {
 public:
  /// A block has `rows` queries.
  BiasEvaluator(const Machine& machine, const Plan& plan, const PointFunction& bias, int64_t rows,
                int64_t keys);

  /// For one thread.
  size_t scratch_bytes() const;
  /// How many batch entries in a row, from any multiple of that, have one bias. 0 if all of them do, for want
  /// of one.
  int64_t repeats() const;
  /// Whether two batch entries have the same bias.
  bool is_shared(int64_t entry, int64_t other) const;

  /// It lasts as long as the scratch memory is left alone.
  BiasBlock evaluate(const Context& context, int64_t entry, int64_t first_query, std::byte* scratch) const;

 private:
  void prepare_kernel(const Machine& machine, const Plan& plan, const PointFunction& bias);
  size_t table_bytes() const;
  size_t block_bytes() const;

  std::vector<StridedBatch> operands_;
  std::vector<int64_t> element_sizes_;
  /// 1 if the bias is the same for all queries.
  int64_t rows_ = 1;
  int64_t keys_;
  /// Null if the bias is one operand that can be read where it lies.
  std::unique_ptr<Task> task_;
};

}  // namespace tickgraph::cpu
