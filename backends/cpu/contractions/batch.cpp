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
  const auto& [at, rows, columns] = job;
  Results results = epilogue.results(context, at.addend + rows.first * batch.addend.row_stride);
  results.rows = rows.size();
  results.out = {context.at<float>(batch.out.first) + at.out + rows.first * batch.out.row_stride,
                 batch.out.row_stride};
  results.addend.stride = batch.addend.row_stride;
  return results;
}

JobPartition JobPartition::of(const Batch& batch, int threads, int64_t most_rows, int64_t panel_width) {
  constexpr int64_t kFewestRows = 6;
  JobPartition partition{threads, divide_up(batch.rows, most_rows), 1, panel_width};
  const int64_t panels = divide_up(batch.columns, panel_width);
  const auto evenness = [&](const JobPartition& way) {
    const auto fill = [](int64_t items, int64_t parts) {
      return static_cast<double>(items) / static_cast<double>(divide_up(items, parts) * parts);
    };
    return fill(batch.count * way.parts(), threads) * fill(panels, way.column_parts);
  };
  // Threads that divide the columns share the rows, and the reverse: it is cheaper to share the smaller.
  JobPartition best = partition;
  for (int64_t tries = 0; tries < 4 * threads && evenness(best) < 0.95; ++tries) {
    const bool rows_divide = batch.rows / (partition.row_parts + 1) >= kFewestRows;
    if (partition.column_parts < panels && partition.column_parts < threads &&
        (!rows_divide || batch.columns / partition.column_parts >= batch.rows / partition.row_parts)) {
      ++partition.column_parts;
    } else if (rows_divide) {
      ++partition.row_parts;
    }
    if (evenness(partition) > evenness(best)) best = partition;
  }
  return best;
}

}  // namespace tickgraph::cpu
