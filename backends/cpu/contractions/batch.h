#pragma once

#include <tickgraph/backends/cpu/task.h>

namespace tickgraph::cpu {

/// A view on a stack of matrices, bound to its sizes. Strides count elements.
struct Matrices {
  Address first;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

/// A MatMulStep or a BlockMatMulStep bound to its sizes.
class Batch {
 public:
  Batch(const Plan& plan, const MatMulStep& step);
  Batch(const Plan& plan, const BlockMatMulStep& step);

  /// Where one matmul's matrices start, in elements from the first matmul's.
  struct Offsets {
    int64_t a = 0;
    int64_t b = 0;
    int64_t out = 0;
    int64_t addend = 0;
  };
  Offsets offsets(int64_t index) const {
    Offsets result;
    for (auto axis = axes_.begin(); index > 0; index /= axis->extent, ++axis) {
      const int64_t position = index % axis->extent;
      result.a += position * axis->strides.a;
      result.b += position * axis->strides.b;
      result.out += position * axis->strides.out;
      result.addend += position * axis->strides.addend;
    }
    return result;
  }

  int64_t count = 1;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  Matrices a;
  Matrices b;
  Matrices out;
  Matrices addend;

 private:
  struct Axis {
    int64_t extent = 1;
    Offsets strides;
  };
  /// The last first.
  std::vector<Axis> axes_;
};

/// In proportion to the time that the threads take over matmuls of at most this size each.
int64_t partition_cost(int64_t jobs, int threads, int64_t rows, int64_t columns);

/// How a batch of matmuls is cut into jobs.
struct JobPartition {
  int threads = 1;
  int64_t row_parts = 1;
  int64_t column_parts = 1;
  int64_t panel_width = 1;
  /// A part's columns may be cut into pieces, so that other threads can take over from one that is slow.
  int64_t pieces = 1;

  struct Job {
    Batch::Offsets at;
    Range rows;
    Range columns;
    /// Whether the columns after these are another part's.
    bool is_last = false;
  };

  /// For each matmul of the batch.
  int64_t jobs() const { return row_parts * column_parts * pieces; }
  Job job(const Batch& batch, int64_t index) const {
    if (jobs() == 1) return {batch.offsets(index), {0, batch.rows}, {0, batch.columns}};
    const Range part = Range::part(index / pieces % column_parts, column_parts, batch.columns, panel_width);
    const Range piece = Range::part(index % pieces, pieces, part.size(), panel_width);
    return {batch.offsets(index / jobs()),
            Range::part(index % jobs() / (column_parts * pieces), row_parts, batch.rows),
            {part.first + piece.first, part.first + piece.end},
            column_parts > 1 && piece.end == part.size()};
  }
  int64_t most_rows(const Batch& batch) const { return divide_up(batch.rows, row_parts); }

  /// Parts have at most `most_rows` rows, and whole panels. More are made if the threads need them.
  static JobPartition of(const Batch& batch, int threads, int64_t most_rows, int64_t panel_width);
  /// For matmuls that take one core about that long in all.
  void cut_into_pieces(const Batch& batch, double cycles);
};

/// Of a job's rows of floats, from the first column on.
Results results_of(const Context& context, const Batch& batch, const BoundEpilogue& epilogue,
                   const JobPartition::Job& job);

}  // namespace tickgraph::cpu
