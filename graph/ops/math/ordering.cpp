#include <bit>
#include <cmath>
#include <numeric>

#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/lanes.h>
#include <tickgraph/graph/ops/math/ordering.h>
#include <tickgraph/graph/ops/ml/key_index.h>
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
  if (slices > INT32_MAX)
    fail(ErrorCode::Unsupported, "cannot find the unique ones among ", slices, " slices");
  const auto slice = [&](int64_t index) { return std::span(keys).subspan(index * width, width); };

  // Equal slices form a group. Groups are numbered as they first occur, and only they need sorting.
  const Tensor inverse = call.allocate(DataType::Int64, {slices});
  std::vector<int64_t> firsts;
  std::vector<int64_t> counts;
  PositionTable table(slices);
  for (int64_t i = 0; i < slices; ++i) {
    poll_stop(20 + 4 * width);
    const uint64_t hash =
        std::accumulate(slice(i).begin(), slice(i).end(), uint64_t{0}, [](uint64_t sum, int64_t key) {
          // The keys of floats differ mostly in their upper bits, which a product alone would not spread.
          return mixed_hash(mixed_hash(sum, key), 0);
        });
    const auto matches = [&](int32_t group) { return std::ranges::equal(slice(firsts[group]), slice(i)); };
    int64_t group = table.find(hash, matches);
    if (group == PositionTable::kAbsent) {
      group = std::ssize(firsts);
      table.set(hash, matches, group);
      firsts.push_back(i);
      counts.push_back(0);
    }
    ++counts[group];
    inverse.data<int64_t>()[i] = group;
  }
  std::vector<int64_t> order = counting(std::ssize(firsts));
  const auto before = [&](int64_t a, int64_t b) {
    return std::ranges::lexicographical_compare(slice(firsts[a]), slice(firsts[b]));
  };
  if (sorted) std::ranges::sort(order, polling(before));

  shape[0] = std::ssize(order);
  const std::array results{call.allocate(x.type(), shape), call.allocate(DataType::Int64, {shape[0]}),
                           inverse, call.allocate(DataType::Int64, {shape[0]})};
  std::vector<int64_t> places(order.size());
  for (int64_t i = 0; i < shape[0]; ++i) {
    copy_elements(x, firsts[order[i]] * width, results[0], i * width, width);
    results[1].data<int64_t>()[i] = firsts[order[i]];
    results[3].data<int64_t>()[i] = counts[order[i]];
    places[order[i]] = i;
  }
  for (int64_t& group : inverse.span<int64_t>()) group = places[group];
  std::copy_n(results.begin(), call.outputs.size(), call.outputs.begin());
}

}  // namespace tickgraph::op
