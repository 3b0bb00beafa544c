#include <cmath>
#include <optional>

#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/ml/trees.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::op {
namespace {

void expect_below(const std::vector<int64_t>& values, int64_t end, std::string_view what) {
  for (const int64_t value : values) {
    if (value < 0 || value >= end)
      fail(ErrorCode::InvalidModel, "a tree has the ", what, ' ', value, ", expected 0 to ", end - 1);
  }
}

bool passes(const TreeEnsemble& op, int64_t node, double value) {
  if (std::isnan(value) && op.nan_is_true[node] != 0) return true;
  const double threshold = op.thresholds[node];
  switch (static_cast<TreeTest>(op.tests[node])) {
    case TreeTest::LessEqual: return value <= threshold;
    case TreeTest::Less: return value < threshold;
    case TreeTest::GreaterEqual: return value >= threshold;
    case TreeTest::Greater: return value > threshold;
    case TreeTest::Equal: return value == threshold;
    case TreeTest::NotEqual: return value != threshold;
    default:
      return std::count(op.entry_values.begin() + op.starts[node],
                        op.entry_values.begin() + op.starts[node + 1], value) > 0;
  }
}

int64_t find_leaf(const TreeEnsemble& op, int64_t node, std::span<const double> row) {
  for (size_t steps = 0; op.tests[node] != static_cast<int64_t>(TreeTest::Leaf); ++steps) {
    if (steps == op.tests.size()) fail(ErrorCode::RunFailed, "a tree has a cycle through node ", node);
    if (op.features[node] >= std::ssize(row)) {
      fail(ErrorCode::RunFailed, "a tree reads feature ", op.features[node], ", but a row has ", row.size());
    }
    node = passes(op, node, row[op.features[node]]) ? op.if_true[node] : op.if_false[node];
  }
  return node;
}

double combine(TreeAggregate aggregate, double a, double b) {
  return aggregate == TreeAggregate::Min   ? std::min(a, b)
         : aggregate == TreeAggregate::Max ? std::max(a, b)
                                           : a + b;
}

}  // namespace

void TreeEnsemble::fields(FieldVisitor& visit) {
  visit("targets", targets);
  visit("aggregate", aggregate, TreeAggregate::Max);
  visit("roots", roots);
  visit("tests", tests);
  visit("features", features);
  visit("thresholds", thresholds);
  visit("if_true", if_true);
  visit("if_false", if_false);
  visit("nan_is_true", nan_is_true);
  visit("starts", starts);
  visit("entry_targets", entry_targets);
  visit("entry_values", entry_values);
}

void TreeEnsemble::validate() const {
  const std::array sizes{features.size(), thresholds.size(),  if_true.size(),
                         if_false.size(), nan_is_true.size(), starts.size() - 1};
  if (std::ranges::count(sizes, tests.size()) != std::ssize(sizes) ||
      entry_targets.size() != entry_values.size() || !std::ranges::is_sorted(starts) || targets < 1) {
    fail(ErrorCode::InvalidModel, "the lists that describe the trees do not fit together");
  }
  for (const auto* nodes : {&roots, &if_true, &if_false}) expect_below(*nodes, std::ssize(tests), "node");
  expect_below(tests, static_cast<int64_t>(TreeTest::Leaf) + 1, "test");
  expect_below(features, kMaxElements, "feature");
  expect_below(starts, std::ssize(entry_values) + 1, "entry");
  expect_below(entry_targets, targets, "target");
}

TensorTypes TreeEnsemble::infer(Operands inputs, size_t /*outputs*/) const {
  if (inputs[0].rank() != 2 || inputs[0].type == DataType::String) {
    fail(ErrorCode::RunFailed, "expected a matrix of numbers, got ", inputs[0]);
  }
  return {{output_type(inputs, 0), {inputs[0].shape[0], targets}}};
}

void TreeEnsemble::evaluate(Evaluation& call) const {
  const std::vector<double> x = to_reals(call.input(0));
  const int64_t rows = call.input(0).shape()[0];
  const int64_t width = call.input(0).shape()[1];
  std::vector<std::optional<double>> scores(call.output().elements());
  // Tree by tree, so that one stays in the cache for all rows.
  for (const int64_t root : roots) {
    for (int64_t row = 0; row < rows; ++row) {
      poll_stop(100);
      const int64_t leaf = find_leaf(*this, root, std::span(x).subspan(row * width, width));
      for (int64_t entry = starts[leaf]; entry < starts[leaf + 1]; ++entry) {
        std::optional<double>& score = scores[row * targets + entry_targets[entry]];
        score = score ? combine(aggregate, *score, entry_values[entry]) : entry_values[entry];
      }
    }
  }
  const double divisor =
      aggregate == TreeAggregate::Average && !roots.empty() ? static_cast<double>(roots.size()) : 1;
  for (int64_t i = 0; i < std::ssize(scores); ++i)
    write_real(call.output(), i, scores[i].value_or(0) / divisor);
}

}  // namespace tickgraph::op
