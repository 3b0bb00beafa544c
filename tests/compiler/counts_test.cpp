// Sizes that only the data tell, and the ops that sampling needs.

#include <cmath>

#include <catch2/generators/catch_generators_range.hpp>

#include <tickgraph/graph/ops/layers/detection.h>
#include <tickgraph/graph/ops/math/cumulative.h>
#include <tickgraph/graph/ops/math/ordering.h>
#include <tickgraph/graph/ops/math/random.h>
#include <tickgraph/graph/ops/math/reduction.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/memory/convert.h>
#include <tickgraph/tests/support/harness/comparison.h>
#include <tickgraph/tests/support/harness/event_counts.h>

namespace tickgraph::test {
namespace {

/// The rows whose first element is above a threshold: doubled, summed, their maximum, and how many they are.
Graph rows_above_threshold(int64_t rows) {
  Sketch g;
  const ValueId x = g.input("x", tensor_type(DataType::Float32, {rows, 4}));
  const ValueId threshold = g.input("threshold", tensor_type(DataType::Float32, {}));
  const ValueId keep =
      g.math("keep", ScalarOp::Less, {threshold, g.node("first", op::Gather{1}, {x, g.integer(0)})});
  const ValueId where =
      g.node("flat", op::Squeeze{}, {g.node("where", op::NonZero{}, {keep}), g.integers({0})});
  const ValueId kept =
      g.math("doubled", ScalarOp::Mul, {g.node("kept", op::Gather{}, {x, where}), g.number(2)});
  const ValueId both = g.node("both", op::Concat{}, {kept, x});
  const std::vector<ValueId> outputs{
      kept,
      g.node("sum", op::Reduce{}, {kept, g.integers({0})}),
      g.node("max", op::Reduce{op::ReduceKind::Max}, {kept}),
      both,
      g.length_of(kept),
      g.node("cells", op::NonZero{}, {g.math("above", ScalarOp::Less, {threshold, x})})};
  return std::move(g).finish_with(outputs);
}

TEST_CASE("one plan serves every count of NonZero, zero included") {
  const EngineOptions options = GENERATE(from_range(compiling_engines()));
  const int64_t rows = GENERATE(7, 700);
  INFO(describe(options) << ", " << rows << " rows");
  Comparison both(rows_above_threshold(rows), options);
  const EventCounts events;
  for (const float threshold : {0.0F, 2.0F, -2.0F, 0.9F, 0.5F})
    both.check({random_tensor(DataType::Float32, {rows, 4}, 1), Tensor::scalar(threshold)}, 1e-4, 1e-3);
  CHECK(both.session.plans().size() == 1);
  CHECK(both.count_steps<HostStep>() == 0);
  CHECK(events.plans == 1);
}

TEST_CASE("a counted output keeps its room only if it fills a quarter of it") {
  Sketch g;
  const ValueId x = g.input("x", tensor_type(DataType::Int32, {1000}));
  const ValueId where = g.node("where", op::NonZero{}, {x});
  Model model(std::move(g).finish_with({where}));
  Session session(model, {});
  const auto first_positions = [&](int64_t count) {
    const Tensor flags = Tensor::zeros(DataType::Int32, {1000});
    std::fill_n(flags.data<int32_t>(), count, 1);
    return run(session, {flags}).front().tensor();
  };
  const Tensor many = first_positions(500);
  const Tensor few = first_positions(10);
  CHECK(many.buffer().size >= 1000 * sizeof(int64_t));
  CHECK(few.buffer().size < 250 * sizeof(int64_t));
  CHECK(many.span<int64_t>().back() == 499);
  CHECK(few.span<int64_t>().back() == 9);
}

TEST_CASE("a node that needs to know a count ends the program before it") {
  const EngineOptions options = GENERATE(from_range(compiling_engines()));
  Sketch g;
  const ValueId x = g.input("x", tensor_type(DataType::Int32, {6}));
  const ValueId where = g.node("where", op::NonZero{}, {x});
  const ValueId sum = g.math("sum", ScalarOp::Add, {where, g.integers({10, 20, 30})});
  Comparison both(std::move(g).finish_with({sum}), options);
  both.check({Tensor::vector<int32_t>({0, 1, 0, 1, 1, 0})});
  both.check({Tensor::vector<int32_t>({0, 0, 0, 1, 0, 0})});
  CHECK_FAILS(run(both.session, {Tensor::vector<int32_t>({1, 0, 0, 1, 0, 0})}), "'sum'");
}

TEST_CASE("what follows NonMaxSuppression is in the same plan") {
  const EngineOptions options = GENERATE(from_range(compiling_engines()));
  Sketch g;
  const ValueId boxes = g.input("boxes", tensor_type(DataType::Float32, {1, 20, 4}));
  const ValueId scores = g.input("scores", tensor_type(DataType::Float32, {1, 2, 20}));
  const ValueId least = g.input("least", tensor_type(DataType::Float32, {}));
  const ValueId chosen =
      g.node("nms", op::NonMaxSuppression{}, {boxes, scores, g.integers({6}), g.number(0.2F), least});
  const ValueId kept =
      g.node("kept", op::Gather{1}, {boxes, g.node("box", op::Gather{1}, {chosen, g.integer(2)})});
  Comparison both(std::move(g).finish_with({chosen, kept}), options);
  for (const float threshold : {0.0F, 2.0F, 0.8F}) {
    both.check({random_tensor(DataType::Float32, {1, 20, 4}, 1),
                random_tensor(DataType::Float32, {1, 2, 20}, 2), Tensor::scalar(threshold)});
    CHECK(both.session.plans().size() == 1);
  }
}

TEST_CASE("the best entries of a long row are found on the device, with ties and NaNs in order") {
  const EngineOptions options = GENERATE(from_range(optimizing_engines()));
  const auto [length, count, largest] = GENERATE(
      table<int64_t, int64_t, bool>({{5000, 50, true}, {300, 300, false}, {40, 20, true}, {5000, 3, false}}));
  INFO(describe(options) << ", " << count << " of " << length);
  Sketch g;
  const ValueId x = g.input("x", tensor_type(DataType::Float32, {2, length}));
  const Sketch::Values best = g.add(op::TopK{-1, largest}, {x, g.integers({count})}, 2);
  Comparison both(std::move(g).finish_with(best), options);
  const Tensor row = random_tensor(DataType::Float32, {2, length}, 3);
  for (float& value : row.span<float>().first(length)) value = std::round(value * 20);
  for (const int64_t at : {int64_t{3}, length - 1, length + 7}) row.data<float>()[at] = NAN;
  row.data<float>()[5] = -INFINITY;
  both.check({row}, 0, 0);
  CHECK(both.count_steps<HostStep>() == 0);
}

TEST_CASE("running totals of a long row are made on the device") {
  const EngineOptions options = GENERATE(from_range(optimizing_engines()));
  const auto [length, exclusive, reverse] =
      GENERATE(table<int64_t, bool, bool>({{3001, false, false}, {700, true, true}}));
  Sketch g;
  const ValueId x = g.input("x", tensor_type(DataType::Int64, {length, 2}));
  const ValueId totals = g.node("totals", op::Cumulative{false, exclusive, reverse}, {x, g.integer(0)});
  Comparison both(std::move(g).finish_with({totals}), options);
  both.check({random_tensor(DataType::Int64, {length, 2}, 4)});
  CHECK(both.count_steps<HostStep>() == 0);
}

Graph seeded_draws(op::Distribution distribution, DataType type) {
  Sketch g;
  const ValueId trips = g.input("trips", tensor_type(DataType::Int64, {}));
  const Sketch::Values draws = g.loop("loop", {trips, kNone}, [&](const Sketch::Values&) {
    return Sketch::Values{kNone,
                          g.node("draw", op::Random{distribution, type, true, 7, true}, {g.integers({500})})};
  });
  return std::move(g).finish_with(draws);
}

TEST_CASE("a seed gives one series on every device, which goes on from trip to trip and from run to run") {
  const EngineOptions options = GENERATE(from_range(compiling_engines()));
  const auto [distribution, type, mean, variance] =
      GENERATE(table<op::Distribution, DataType, double, double>(
          {{op::Distribution::Uniform, DataType::Float16, 0.5, 1.0 / 12},
           {op::Distribution::Normal, DataType::Float32, 0, 1}}));
  Model judged(seeded_draws(distribution, type));
  Model judge(seeded_draws(distribution, type));
  Session session(judged, options);
  Session reference(judge, {.reference = true});
  std::vector<double> all;
  for (const int64_t trips : {3, 0, 5}) {
    const Tensor draws = run(session, {Tensor::scalar(trips)})[0].tensor();
    CHECK_CLOSE(draws, run(reference, {Tensor::scalar(trips)})[0].tensor(), 1e-4, 1e-5);
    std::ranges::copy(to_reals(draws), std::back_inserter(all));
  }
  for (const Step& step : steps_of(session)) CHECK(!std::holds_alternative<HostStep>(step.work));
  CHECK(!std::equal(all.begin(), all.begin() + 500, all.begin() + 500));
  double sum = 0;
  double squares = 0;
  for (const double value : all) {
    sum += value;
    squares += (value - mean) * (value - mean);
  }
  CHECK(std::abs(sum / std::ssize(all) - mean) < 0.05);
  CHECK(std::abs(squares / std::ssize(all) / variance - 1) < 0.1);
}

}  // namespace
}  // namespace tickgraph::test
