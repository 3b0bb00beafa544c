#pragma once

#include <functional>
#include <string>
#include <vector>

#include <tickgraph/backends/gpu/dialect.h>
#include <tickgraph/backends/gpu/mapping.h>

namespace tickgraph::gpu {

/// Where a function finds a buffer.
enum class Space {
  /// Device memory that nothing else touches while the whole kernel runs.
  Exclusive,
  /// Device memory that other steps of the same kernel may write.
  Global,
  /// The thread block's own on-chip copy.
  Shared,
};

/// Which of a kernel's points one call does.
enum class Points {
  All,
  /// One thread block runs the rows from `first_row` to `end_row`, two more indices that the function takes
  /// last.
  OfRows,
  /// One thread runs the point at `row` and `column`, likewise. The column is the last axis. Nothing is
  /// reduced.
  One,
};

struct FunctionOptions {
  Dialect dialect = Dialect::Cuda;
  Mapping mapping;
  /// Exclusive for all, if empty.
  std::function<Space(BufferId)> space;
  /// Every thread block computes every row, so only the first writes to device memory.
  bool replicated = false;
  /// If more than 1, all those thread blocks of a megakernel share each row, and all learn its results.
  /// `replicated` then concerns only what is stored once for a row.
  int thread_blocks_in_row = 1;
  /// For each store, the first word of the exchange buffer that takes its values instead, or kNone. Empty for
  /// none.
  std::vector<int64_t> exchange_words;
  /// How many thread blocks the results go to if they form a cluster, or else 0.
  int cluster_size = 0;
  Points points = Points::All;
  /// Without a reduction, the thread that takes the first row.
  int first_thread = 0;
  /// Whether all else waits for the call, as in a megakernel. The roots and quotients of a normalisation, and
  /// sigmoids, may then be off by two units in the last place, which spares their branches. The caller must
  /// put a barrier between two calls that reduce.
  bool is_urgent = false;
};

/// A device function `name(tg_context*, char* for each buffer, an index for each dim)`. The thread blocks
/// that its context names run a kernel together, and all threads of a thread block must call it.
struct Function {
  /// A hash of the rest, so equal names mean equal functions.
  std::string name;
  std::string source;
  std::vector<BufferId> buffers;
  /// Those of the kernel's Dims that are not constant.
  Dims dims;
};

Function print_function(const Kernel& kernel, const FunctionOptions& options);

/// Statements that split `flat` into the coordinates `x<axis>` of `extents`, which begin at `first_axis`.
std::string coordinates_source(const std::string& flat, std::span<const std::string> extents,
                               size_t first_axis, std::string_view index_type);

}  // namespace tickgraph::gpu
