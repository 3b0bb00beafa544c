#pragma once

#include <tickgraph/graph/graph.h>

namespace tickgraph {

/// The memory that importing a model may take, by estimate. Functions that call functions, sparse tensors
/// and the like would otherwise let a tiny file take gigabytes and minutes.
class ImportBudget {
 public:
  static constexpr size_t kFreeBytes = size_t{256} << 20;
  static constexpr size_t kBytesPerFileByte = 128;

  /// Grows with each file that the model is read from.
  void add_file(size_t bytes) { limit_ += bytes * kBytesPerFileByte; }

  bool exhausted() const { return spent_ > limit_; }
  /// Throws Unsupported once there is none left.
  void spend(size_t bytes) {
    spent_ += bytes;
    if (!exhausted()) return;
    fail(ErrorCode::Unsupported, "the model unfolds to more than ", limit_ >> 20,
         " MiB, which is the limit for a file of its size");
  }
  /// Pays for what the graph has gained since the last call.
  void spend_on(const Graph& graph) {
    constexpr size_t kBytesPerNode = 256;
    const size_t bytes = graph.nodes.size() * kBytesPerNode + graph.values.size() * sizeof(ValueInfo);
    spend(bytes - graph_bytes_);
    graph_bytes_ = bytes;
  }

 private:
  size_t limit_ = kFreeBytes;
  size_t spent_ = 0;
  size_t graph_bytes_ = 0;
};

}  // namespace tickgraph
