#include <cstring>

#include <tickgraph/compiler/specialize/segment.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph {
namespace {

/// Symbols are numbered in the order in which the assumptions first name them.
bool matches(const Pattern& pattern, int64_t actual, std::vector<int64_t>& symbols) {
  if (pattern.symbol == kNone) return actual == pattern.value;
  if (pattern.symbol == std::ssize(symbols)) symbols.push_back(actual);
  return symbols[pattern.symbol] == actual;
}

bool holds(const Assumption& assumption, Environment& environment, std::vector<int64_t>& symbols) {
  const Value& value = environment[assumption.value];
  if (!value.is_tensor() || value.tensor().type() != assumption.type ||
      value.tensor().rank() != assumption.shape.size())
    return false;
  for (size_t axis = 0; axis < assumption.shape.size(); ++axis) {
    if (!matches(assumption.shape[axis], value.tensor().shape()[axis], symbols)) return false;
  }
  if (assumption.elements.empty() && !assumption.content.defined()) return true;

  const Tensor& tensor = environment.on_host(assumption.value);
  for (int64_t i = 0; i < std::ssize(assumption.elements); ++i) {
    if (!matches(assumption.elements[i], read_integer(tensor, i), symbols)) return false;
  }
  const Tensor& content = assumption.content;
  return content.bytes() == 0 || content.data() == tensor.data() ||
         std::memcmp(content.data(), tensor.data(), content.bytes()) == 0;
}

}  // namespace

bool Segment::match(Environment& environment, std::vector<int64_t>& symbols) const {
  symbols.clear();
  return std::ranges::all_of(
      assumptions, [&](const Assumption& assumption) { return holds(assumption, environment, symbols); });
}

Provenance History::observe(ValueId value, const Shape& shape, std::span<const int64_t> elements,
                            Provenance provenance) {
  Seen& seen = seen_.try_emplace(value, shape, std::vector(elements.begin(), elements.end())).first->second;
  for (size_t axis = 0; axis < shape.size() && shape.size() == seen.shape.size(); ++axis) {
    if (shape[axis] != seen.shape[axis]) seen.provenance.dynamic_axes |= 1U << axis;
  }
  seen.provenance.dynamic_elements |= !std::ranges::equal(elements, seen.elements);
  provenance.dynamic_axes |= seen.provenance.dynamic_axes;
  provenance.dynamic_elements |= seen.provenance.dynamic_elements;
  return provenance;
}

}  // namespace tickgraph
