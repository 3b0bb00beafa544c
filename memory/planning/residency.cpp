#include <bit>
#include <cstring>
#include <tuple>

#include <tickgraph/base/error.h>
#include <tickgraph/memory/planning/residency.h>

namespace tickgraph {

void UseWindows::add(int64_t now_ns) {
  const int64_t number = now_ns / kPeriodNs;
  Period& period = periods_[number % kPeriods];
  period = {number, period.number == number ? period.uses + 1 : 1};
}

uint64_t UseWindows::in_last(int64_t periods, int64_t now_ns) const {
  uint64_t uses = 0;
  for (const Period& period : periods_)
    uses += period.number > now_ns / kPeriodNs - periods ? period.uses : 0;
  return uses;
}

Residency::Residency(Allocator allocator, Options options)
    : allocator_(std::move(allocator)), options_(std::move(options)) {
  allocator_.set_reclaim([this](size_t /*bytes*/) { return demote_coldest(); });
}

Residency::~Residency() { allocator_.set_reclaim(nullptr); }

std::shared_ptr<Residency::Weight> Residency::add(Buffer host) {
  auto weight = std::make_shared<Weight>();
  weight->bytes_ = host.size;
  weight->host_ = std::move(host);
  const std::lock_guard lock(mutex_);
  if (options_.demotes) {
    if (weights_.size() == weights_.capacity())
      std::erase_if(weights_, std::mem_fn(&std::weak_ptr<Weight>::expired));
    weights_.push_back(weight);
  } else {
    promote(*weight);
    weight->host_ = {};
  }
  return weight;
}

Buffer Residency::use(Weight& weight) {
  if (!options_.demotes) return weight.device_;
  const std::lock_guard lock(mutex_);
  if (!weight.device_.owner) promote(weight);
  weight.uses_.add(options_.now_ns());
  weight.last_use_ = ++uses_;
  return weight.device_;
}

MemoryKind Residency::place_of(const Weight& weight) {
  if (!options_.demotes) return MemoryKind::Device;
  const std::lock_guard lock(mutex_);
  return weight.device_.owner ? MemoryKind::Device : weight.host_.kind;
}

void Residency::promote(Weight& weight) {
  Buffer device =
      allocator_.allocate(AllocationShape::bytes(weight.host_.size), options_.stream, {"weights"});
  options_.upload(weight.host_, device);
  weight.device_ = std::move(device);
}

void Residency::pin(Weight& weight) {
  if (!options_.pinned || weight.host_.kind == MemoryKind::Pinned) return;
  try {
    Buffer pinned =
        options_.pinned->allocate(AllocationShape::bytes(weight.host_.size), nullptr, {"weights"});
    std::memcpy(pinned.data(), weight.host_.data(), pinned.size);
    weight.host_ = std::move(pinned);
  } catch (const Error& error) {
    // Pinned memory only saves time.
    if (error.code() != ErrorCode::OutOfMemory) throw;
  }
}

bool Residency::demote_coldest() {
  const std::lock_guard lock(mutex_);
  const int64_t now = options_.now_ns();
  // Counts are compared by powers of two, and the latest used of equals goes first. A model that reads its
  // weights in a cycle then keeps one part resident, instead of always dropping what it needs next.
  // Pinning costs many uploads' time, so among equals those that have paid for it take the turns.
  const auto warmth = [&](const Weight& weight) {
    return std::tuple(std::bit_width(weight.uses_.in_short(now)), std::bit_width(weight.uses_.in_long(now)),
                      weight.host_.kind != MemoryKind::Pinned, ~weight.last_use_);
  };
  std::shared_ptr<Weight> coldest;
  for (const std::weak_ptr<Weight>& entry : weights_) {
    std::shared_ptr<Weight> weight = entry.lock();
    const bool is_idle = weight && weight->device_.owner.use_count() == 1;
    if (is_idle && (!coldest || warmth(*weight) < warmth(*coldest))) coldest = std::move(weight);
  }
  if (!coldest) return false;
  pin(*coldest);
  coldest->device_ = {};
  return true;
}

std::span<const Buffer> Leases::take(std::span<Residency::Weight* const> weights) {
  // A long loop would otherwise lengthen the list on every trip.
  constexpr size_t kMostHeld = 1 << 14;
  try {
    if (use_all(weights) || held_.size() > kMostHeld) drain();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory || held_.empty()) throw;
    drain();
    use_all(weights);
  }
  held_.insert(held_.end(), std::make_move_iterator(next_.begin()), std::make_move_iterator(next_.end()));
  return std::span(held_).last(weights.size());
}

bool Leases::use_all(std::span<Residency::Weight* const> weights) {
  next_.assign(weights.size(), {});
  // The resident ones come first, so that none of them makes way for another.
  for (size_t i = 0; i < weights.size(); ++i) {
    if (residency_.place_of(*weights[i]) == MemoryKind::Device) next_[i] = residency_.use(*weights[i]);
  }
  bool promoted = false;
  try {
    for (size_t i = 0; i < weights.size(); ++i) {
      if (next_[i].owner) continue;
      const int64_t start_ns = steady_ns();
      next_[i] = residency_.use(*weights[i]);
      traffic_.bytes += next_[i].size;
      traffic_.ns += steady_ns() - start_ns;
      promoted = true;
    }
  } catch (...) {
    next_.clear();
    throw;
  }
  return promoted;
}

void Leases::drain() {
  if (!held_.empty()) wait_();
  end();
}

}  // namespace tickgraph
