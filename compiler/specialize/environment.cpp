#include <tickgraph/compiler/specialize/environment.h>

namespace tickgraph {

Value Environment::share(ValueId value) {
  if (value == kNone) return {};
  if (places_[value] == kNone) {
    const Tensor* stored = liveness_.stored(value);
    return stored != nullptr ? Value(*stored) : Value();
  }
  Slot& held = slots_[places_[value]];
  held.provenance.fresh = false;
  return held.value;
}

const Tensor& Environment::on_host(ValueId value) {
  if (!(*this)[value].tensor().on_host()) slots_[places_[value]].value = to_host((*this)[value], queue_);
  return (*this)[value].tensor();
}

void Environment::set(ValueId value, Value content, Provenance provenance) {
  if (places_[value] == kNone) {
    slots_.push_back({std::move(content), provenance, value});
    places_[value] = static_cast<int32_t>(slots_.size() - 1);
  } else {
    slots_[places_[value]] = {std::move(content), provenance, value};
  }
}

Value Environment::take(ValueId value) {
  if (places_[value] == kNone) return share(value);
  Value content = std::move(slots_[places_[value]].value);
  release(value);
  return content;
}

void Environment::release(ValueId value) {
  const int32_t place = places_[value];
  if (place == kNone) return;
  places_[slots_.back().id] = place;
  if (place + 1 != std::ssize(slots_)) slots_[place] = std::move(slots_.back());
  slots_.pop_back();
  places_[value] = kNone;
}

void Environment::clear() {
  for (const Slot& alive : slots_) places_[alive.id] = kNone;
  slots_.clear();
}

Value to_host(const Value& value, Queue& queue) {
  if (value.is_sequence()) {
    const std::span<const Tensor> items = value.sequence().items();
    if (std::ranges::all_of(items, &Tensor::on_host)) return value;
    Sequence copies;
    for (const Tensor& item : items) copies.push_back(to_host(item, queue).tensor());
    return copies;
  }
  if (value.is_none() || value.tensor().on_host()) return value;
  Tensor copy = Tensor::allocate(value.tensor().type(), value.tensor().shape());
  if (copy.bytes() > 0) queue.copy(value.tensor().buffer(), copy.buffer(), copy.bytes());
  return copy;
}

}  // namespace tickgraph
