#include <tickgraph/base/os/memory.h>
#include <tickgraph/compiler/specialize/environment.h>
#include <tickgraph/graph/ops/strided.h>

namespace tickgraph {

Provenance as_cache(const Liveness& liveness, ValueId owner, const Value& value, Provenance provenance,
                    int64_t capacity) {
  const CacheUse* use = liveness.cache_use(owner);
  if (use == nullptr || !value.is_tensor()) return provenance;
  const Tensor& tensor = value.tensor();
  const auto rank = static_cast<int64_t>(tensor.rank());
  if (use->axis < -rank || use->axis >= rank) return provenance;
  const auto axis = static_cast<int32_t>(use->axis < 0 ? use->axis + rank : use->axis);
  if (use->grows) provenance.dynamic_axes |= 1U << axis;
  if (tensor.elements() > 0 && tensor.type() != DataType::String) provenance.room = {owner, axis, capacity};
  return provenance;
}

PitchedCopy Environment::plan_move(const Slot& cache, int64_t capacity) {
  const Tensor& from = cache.value.tensor();
  const Room& room = cache.provenance.room;
  Shape whole = from.shape();
  whole[room.axis] = capacity;
  const Buffer to = allocator_.tensor(from.type(), whole, queue_.stream(), {"cache"}).buffer();
  const AroundAxis around(from.shape(), room.axis);
  if (to.kind == MemoryKind::Host && capacity > around.size) os::avoid_huge_pages(to.data(), to.size);
  const size_t position_bytes = around.inner * element_size(from.type());
  const int64_t old_capacity = room.capacity > 0 ? room.capacity : around.size;
  if (old_capacity == around.size && capacity == around.size) return {from.buffer(), to, from.bytes()};
  return {.from = from.buffer(),
          .to = to,
          .bytes = around.size * position_bytes,
          .runs = static_cast<size_t>(around.outer),
          .from_pitch = old_capacity * position_bytes,
          .to_pitch = capacity * position_bytes};
}

void Environment::reserve(std::span<const std::pair<ValueId, int64_t>> capacities) {
  // A GPU takes longer to start a small copy than to make it. But each cache of a batch is held twice.
  constexpr size_t kBatchBytes = 32 << 20;
  std::vector<PitchedCopy> batch;
  size_t bytes = 0;
  for (size_t next = 0; next < capacities.size();) {
    const Buffer& to =
        batch.emplace_back(plan_move(slot(capacities[next].first), capacities[next].second)).to;
    bytes += to.size;
    if (++next < capacities.size() && !to.on_host() && bytes < kBatchBytes) continue;
    queue_.copy_all(batch);
    for (size_t i = 0; const auto& [value, capacity] : capacities.first(next).last(batch.size())) {
      Slot& cache = slots_[places_[value]];
      cache.value = Tensor(cache.value.tensor().type(), cache.value.tensor().shape(), batch[i++].to);
      cache.provenance.room.capacity = capacity;
    }
    batch.clear();
    bytes = 0;
  }
}

Value Environment::share(ValueId value) {
  if (value == kNone || provenance(value).room.capacity == 0) return share_with_room(value);
  const Tensor& cache = (*this)[value].tensor();
  const PitchedCopy copy = plan_move(slot(value), cache.shape()[provenance(value).room.axis]);
  queue_.copy_all({&copy, 1});
  return Tensor(cache.type(), cache.shape(), copy.to);
}

Value Environment::share_with_room(ValueId value) {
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
  Slot& held = slots_[places_[value]];
  if (held.provenance.room.capacity > 0) {
    held.value = share(value);
    held.provenance.room.capacity = 0;
  }
  if (!held.value.tensor().on_host()) held.value = to_host(held.value, queue_);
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
  Value content =
      provenance(value).room.capacity > 0 ? share(value) : std::move(slots_[places_[value]].value);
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
