#include <bit>
#include <cmath>
#include <numeric>

#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/lanes.h>
#include <tickgraph/graph/ops/math/ordering.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::op {
namespace {

std::vector<int64_t> counting(int64_t count) {
  std::vector<int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

/// For each element, an integer that compares as it does.
std::vector<int64_t> sort_keys(const Tensor& x) {
  std::vector<int64_t> keys;
  if (x.type() == DataType::String) {
    std::vector<std::string_view> words(x.span<std::string>().begin(), x.span<std::string>().end());
    std::ranges::sort(words, polling(std::less()));
    for (const std::string_view word : x.span<std::string>()) {
      poll_stop(500);
      keys.push_back(std::ranges::lower_bound(words, word) - words.begin());
    }
  } else if (is_float(x.type())) {
    keys.reserve(x.elements());
    for (const double value : to_reals(x)) {
      const auto magnitude = std::bit_cast<int64_t>(std::abs(value));
      keys.push_back(std::isnan(value) ? INT64_MAX : value < 0 ? -magnitude : magnitude);
    }
  } else {
    keys = to_integers(x);
    if (x.type() == DataType::UInt64) {
      for (int64_t& key : keys) key ^= INT64_MIN;
    }
  }
  return keys;
}

}  // namespace

void TopK::fields(FieldVisitor& visit) {
  visit("axis", axis);
  visit("largest", largest);
}

TensorTypes TopK::infer(Operands inputs, size_t /*outputs*/) const {
  Dims shape = inputs[0].shape;
  Dim& size = shape[resolve_axis(axis, shape.size())];
  const Dims k = inputs[1].dims();
  if (k.size() != 1 || k[0] < 0 || k[0] > size) {
    fail(ErrorCode::RunFailed, "k is ", k, ", expected one number from 0 to ", size);
  }
  size = k[0];
  return {{inputs[0].type, shape}, {DataType::Int64, shape}};
}

void TopK::evaluate(Evaluation& call) const {
  const Tensor& x = call.input(0);
  const Tensor& values = call.output();
  if (values.elements() == 0) return;
  const Lanes from(x.shape(), resolve_axis(axis, x.rank()));
  const Lanes to(values.shape(), resolve_axis(axis, x.rank()));
  const std::vector<int64_t> keys = sort_keys(x);
  std::vector<std::pair<int64_t, int64_t>> ranked(from.length());
  for (int64_t lane = 0; lane < from.count(); ++lane) {
    poll_stop(10 * from.length());
    for (int64_t i = 0; i < from.length(); ++i) {
      const int64_t key = keys[from.at(lane, i)];
      ranked[i] = {largest ? ~key : key, i};
    }
    std::partial_sort(ranked.begin(), ranked.begin() + to.length(), ranked.end(), polling(std::less()));
    for (int64_t i = 0; i < to.length(); ++i) {
      copy_elements(x, from.at(lane, ranked[i].second), values, to.at(lane, i), 1);
      if (call.outputs.size() > 1) call.output(1).data<int64_t>()[to.at(lane, i)] = ranked[i].second;
    }
  }
}

void NonZero::evaluate(Evaluation& call) const {
  const Tensor& x = call.input(0);
  const bool strings = x.type() == DataType::String;
  const Tensor flags = strings ? Tensor() : converted(x, DataType::Bool);
  std::vector<int64_t> found;
  for (int64_t i = 0; i < x.elements(); ++i) {
    if (strings ? !x.data<std::string>()[i].empty() : flags.data<bool>()[i]) found.push_back(i);
  }
  const Shape shape = x.rank() == 0 ? Shape{1} : x.shape();
  const auto rank = static_cast<int64_t>(shape.size());
  const Tensor result = call.allocate(DataType::Int64, {rank, std::ssize(found)});
  for (int64_t i = 0; i < std::ssize(found); ++i) {
    for (int64_t axis = rank - 1; axis >= 0; --axis) {
      result.data<int64_t>()[axis * std::ssize(found) + i] = found[i] % shape[axis];
      found[i] /= shape[axis];
    }
  }
  call.outputs[0] = result;
}

void Unique::fields(FieldVisitor& visit) { visit("sorted", sorted); }

void Unique::evaluate(Evaluation& call) const {
  const Tensor& x = call.input(0);
  Shape shape = x.shape();
  const int64_t slices = shape[resolve_axis(0, x.rank())];
  const int64_t width = slices == 0 ? 0 : x.elements() / slices;
  const std::vector<int64_t> keys = sort_keys(x);
  const auto before = [&](int64_t a, int64_t b) {
    return std::ranges::lexicographical_compare(std::span(keys).subspan(a * width, width),
                                                std::span(keys).subspan(b * width, width));
  };
  std::vector<int64_t> order = counting(slices);
  std::stable_sort(order.begin(), order.end(), polling(before));
  std::vector<std::span<const int64_t>> groups;
  for (auto first = order.begin(); first != order.end();) {
    poll_stop(200);
    const auto last = std::upper_bound(first, order.end(), *first, before);
    groups.emplace_back(first, last);
    first = last;
  }
  if (!sorted) std::ranges::sort(groups, {}, [](const auto& group) { return group.front(); });

  shape[0] = std::ssize(groups);
  const std::array results{call.allocate(x.type(), shape), call.allocate(DataType::Int64, {shape[0]}),
                           call.allocate(DataType::Int64, {slices}),
                           call.allocate(DataType::Int64, {shape[0]})};
  for (int64_t i = 0; i < shape[0]; ++i) {
    copy_elements(x, groups[i].front() * width, results[0], i * width, width);
    results[1].data<int64_t>()[i] = groups[i].front();
    for (const int64_t member : groups[i]) results[2].data<int64_t>()[member] = i;
    results[3].data<int64_t>()[i] = std::ssize(groups[i]);
  }
  std::copy_n(results.begin(), call.outputs.size(), call.outputs.begin());
}

}  // namespace tickgraph::op
