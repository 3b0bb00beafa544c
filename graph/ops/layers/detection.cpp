#include <cmath>

#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/layers/detection.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::op {
namespace {

struct Box {
  Box(const float* numbers, bool centered) {
    for (int axis = 0; axis < 2; ++axis) {
      const float a = numbers[axis];
      const float b = numbers[axis + 2];
      low[axis] = centered ? a - b / 2 : std::min(a, b);
      high[axis] = centered ? a + b / 2 : std::max(a, b);
    }
  }
  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  std::array<float, 2> low{};
  std::array<float, 2> high{};
};

float overlap(const Box& a, const Box& b) {
  float common = 1;
  for (int axis = 0; axis < 2; ++axis) {
    common *= std::max(0.0F, std::min(a.high[axis], b.high[axis]) - std::max(a.low[axis], b.low[axis]));
  }
  return common > 0 ? common / (a.area() + b.area() - common) : 0;
}

bool has_number(const Evaluation& call, size_t index) {
  return call.has(index) && call.input(index).elements() > 0;
}

}  // namespace

void NonMaxSuppression::fields(FieldVisitor& visit) { visit("centered", centered); }

void NonMaxSuppression::evaluate(Evaluation& call) const {
  const Tensor boxes = converted(call.input(0), DataType::Float32);
  const Tensor scores = converted(call.input(1), DataType::Float32);
  if (scores.rank() != 3 || boxes.shape() != Shape{scores.shape()[0], scores.shape()[2], 4}) {
    fail(ErrorCode::RunFailed, "expected boxes [batch, n, 4] and scores [batch, classes, n], got ", boxes,
         " and ", scores);
  }
  const int64_t limit = has_number(call, 2) ? read_integer(call.input(2), 0) : 0;
  const double most_overlap = has_number(call, 3) ? read_real(call.input(3), 0) : 0;
  const double least_score = has_number(call, 4) ? read_real(call.input(4), 0) : -INFINITY;
  const int64_t classes = scores.shape()[1];
  const int64_t count = scores.shape()[2];

  std::vector<int64_t> selected;
  std::vector<std::pair<float, int64_t>> candidates;
  std::vector<Box> kept;
  for (int64_t row = 0; row * count < scores.elements(); ++row) {
    poll_stop(10 * count);
    candidates.clear();
    kept.clear();
    for (int64_t i = 0; i < count; ++i) {
      const float score = scores.data<float>()[row * count + i];
      if (score > least_score) candidates.emplace_back(-score, i);
    }
    // The limit is often reached long before the candidates run out, so they are not all sorted.
    std::ranges::make_heap(candidates, std::greater());
    for (; !candidates.empty() && std::ssize(kept) < limit; candidates.pop_back()) {
      poll_stop(10 * std::ssize(kept) + 100);
      std::ranges::pop_heap(candidates, std::greater());
      const int64_t index = candidates.back().second;
      const Box box(boxes.data<float>() + (row / classes * count + index) * 4, centered);
      if (std::ranges::any_of(kept, [&](const Box& other) { return overlap(box, other) > most_overlap; }))
        continue;
      kept.push_back(box);
      selected.insert(selected.end(), {row / classes, row % classes, index});
    }
  }
  const Tensor result = call.allocate(DataType::Int64, {std::ssize(selected) / 3, 3});
  std::ranges::copy(selected, result.data<int64_t>());
  call.outputs[0] = result;
}

}  // namespace tickgraph::op
