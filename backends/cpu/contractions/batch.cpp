#include <tickgraph/backends/cpu/contractions/batch.h>

namespace tickgraph::cpu {

Batch::Batch(const Plan& plan, const MatMulStep& step) {
  const size_t row_axis = step.out.rank() - 2;
  const auto stride = [&](const View& view, size_t axis) {
    return view ? plan.sizes(view.strides[axis]) : 0;
  };
  const auto bind = [&](const View& view) {
    return Matrices{address_of(plan, view), stride(view, row_axis), stride(view, row_axis + 1)};
  };
  rows = plan.sizes(step.out.shape[row_axis]);
  depth = plan.sizes(step.a.shape.back());
  columns = plan.sizes(step.out.shape.back());
  a = bind(step.a);
  b = bind(step.b);
  out = bind(step.out);
  addend = bind(step.epilogue.addend);
  for (size_t axis = row_axis; axis-- > 0;) {
    const int64_t extent = plan.sizes(step.out.shape[axis]);
    count *= extent;
    axes_.push_back({extent,
                     {stride(step.a, axis), stride(step.b, axis), stride(step.out, axis),
                      stride(step.epilogue.addend, axis)}});
  }
}

Batch::Batch(const Plan& plan, const BlockMatMulStep& step)
    : rows(plan.sizes(step.out.shape[0])),
      depth(plan.sizes(step.a.shape[1])),
      columns(plan.sizes(step.out.shape[1])) {
  const auto bind = [&](const View& view) {
    return Matrices{address_of(plan, view), view ? plan.sizes(view.strides[0]) : 0, 1};
  };
  a = bind(step.a);
  out = bind(step.out);
  addend = bind(step.epilogue.addend);
}

Results results_of(const Context& context, const Batch& batch, const BoundEpilogue& epilogue,
                   const JobPartition::Job& job) {
  const auto& [at, rows, columns, is_last] = job;
  Results results = epilogue.results(context, at.addend + rows.first * batch.addend.row_stride);
  results.rows = rows.size();
  results.out = {context.at<float>(batch.out.first) + at.out + rows.first * batch.out.row_stride,
                 batch.out.row_stride};
  results.addend.stride = batch.addend.row_stride;
  return results;
}

int64_t partition_cost(int64_t jobs, int threads, int64_t rows, int64_t columns) {
  // Bringing a weight to a core takes about as long as using it on this many rows, and likewise an input.
  constexpr int64_t kUsesPerFetch = 24;
  return divide_up(jobs, threads) * (rows + kUsesPerFetch) * (columns + kUsesPerFetch);
}

JobPartition JobPartition::of(const Batch& batch, int threads, int64_t most_rows, int64_t panel_width) {
  constexpr int64_t kFewestRows = 6;
  const int64_t fewest_parts = divide_up(batch.rows, most_rows);
  JobPartition best{threads, fewest_parts, 1, panel_width};
  if (threads == 1) return best;
  const int64_t most_parts = std::max(fewest_parts, batch.rows / kFewestRows);
  const int64_t panels = divide_up(batch.columns, panel_width);
  int64_t least_cost = INT64_MAX;
  for (int64_t column_parts = 1; column_parts <= std::min<int64_t>(panels, threads); ++column_parts) {
    const int64_t jobs_across = batch.count * column_parts;
    const int64_t fewest_rounds = divide_up(jobs_across * fewest_parts, threads);
    for (const int64_t rounds : {fewest_rounds, fewest_rounds + 1}) {
      const int64_t row_parts = std::min(rounds * threads / jobs_across, most_parts);
      const int64_t cost = partition_cost(jobs_across * row_parts, threads, divide_up(batch.rows, row_parts),
                                          divide_up(panels, column_parts) * panel_width);
      if (cost >= least_cost) continue;
      least_cost = cost;
      best = {threads, row_parts, column_parts, panel_width};
    }
  }
  return best;
}

void JobPartition::cut_into_pieces(const Batch& batch, double cycles) {
  constexpr int64_t kLeastWidth = 64;
  constexpr int64_t kMostPieces = 8;
  if (threads == 1) return;
  const auto affordable = static_cast<int64_t>(cycles / kCyclesPerThread) / (batch.count * jobs());
  pieces =
      std::clamp<int64_t>(std::min(batch.columns / column_parts / kLeastWidth, affordable), 1, kMostPieces);
}

}  // namespace tickgraph::cpu
