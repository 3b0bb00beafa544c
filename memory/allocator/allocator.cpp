#include <algorithm>
#include <mutex>
#include <thread>

#include <tickgraph/base/checked.h>
#include <tickgraph/base/fork.h>
#include <tickgraph/memory/allocator/allocator.h>
#include <tickgraph/memory/allocator/block_cache.h>
#include <tickgraph/memory/allocator/layers.h>

namespace tickgraph {

using detail::MemoryBlock;

/// Guards a few pointer moves, at half the atomic operations of a mutex.
class SpinLock {
 public:
  void lock() {
    while (locked_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
  }
  void unlock() { locked_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> locked_ = false;
};

/// Decides how much may be held. It tells a stream of new sizes, which must not pile up, from a cycle of a
/// few sizes that do not fit together, which would otherwise miss for ever.
class HoldingPolicy {
 public:
  /// The most to hold after a miss for `capacity`.
  size_t budget_after_miss(size_t peak_need, size_t capacity) {
    std::shift_right(misses_.begin(), misses_.end(), 1);
    misses_.front() = capacity;
    lenient_misses_ = repeats() ? kLongestCycle : std::max(lenient_misses_ - 1, 0);
    return peak_need + std::max(kLeastSlack, lenient_misses_ > 0 ? peak_need : peak_need / 16);
  }

 private:
  static constexpr size_t kLeastSlack = size_t{64} << 10;
  static constexpr int kLongestCycle = 32;
  /// So many misses must each repeat an earlier one, which random sizes all but never do.
  static constexpr int kEvidence = 12;

  bool repeats() const {
    // Many equal buffers that are wanted at once, such as a decoder's caches, are no cycle.
    if (std::count(misses_.begin(), misses_.begin() + kEvidence, misses_.front()) == kEvidence) return false;
    for (int period = 1; period <= kLongestCycle; ++period) {
      if (std::equal(misses_.begin(), misses_.begin() + kEvidence, misses_.begin() + period)) return true;
    }
    return false;
  }

  /// Their capacities, the latest first.
  std::array<size_t, kLongestCycle + kEvidence> misses_{};
  int lenient_misses_ = 0;
};

namespace {

struct Request {
  const AllocationShape& shape;
  size_t bytes;
  size_t capacity;
  Stream stream;
  Holder holder;
};

AllocationStatus status_of(MemoryKind kind) {
  switch (kind) {
    case MemoryKind::Host: return AllocationStatus::Host;
    case MemoryKind::Pinned: return AllocationStatus::Pinned;
    case MemoryKind::Device: break;
  }
  return AllocationStatus::Device;
}

[[noreturn]] void fail_out_of_memory(const Request& request, const std::string& reason,
                                     const MemoryStatistics& statistics) {
  constexpr size_t kListed = 5;
  std::string holders;
  const std::vector<HolderUsage> usage = statistics.by_holder();
  for (size_t i = 0; i < std::min(usage.size(), kListed); ++i) {
    holders += text(i == 0 ? ": " : ", ", usage[i].bytes, " for ", usage[i].holder);
  }
  fail(ErrorCode::OutOfMemory, "could not allocate ", request.bytes, " bytes for ", request.holder, ": ",
       reason, ", and ", statistics.live_bytes, " bytes are in use", holders);
}

}  // namespace

/// It deletes itself once the allocator and every buffer are gone, so a buffer needs no share in it.
class Allocator::Pool {
 public:
  Pool(std::shared_ptr<MemoryResource> resource, std::optional<size_t> limit)
      : resource_(limit ? std::make_shared<LimitedResource>(std::move(resource), *limit)
                        : std::move(resource)),
        kind_(resource_->kind()),
        limit_(limit) {}

  Buffer allocate(const Request& request) {
    MemoryBlock* block = take_cached(request);
    if (block == nullptr) block = obtain(request);
    return {std::shared_ptr<void>(
                block->base, [](void*) {}, InBlock<void>{this, block}),
            block->base, 0, request.bytes, kind_};
  }

  void retire(Stream stream) noexcept {
    const std::lock_guard guard(resource_mutex_);
    const std::lock_guard lock(lock_);
    const auto forget = [&](MemoryBlock& block) {
      if (block.stream == stream) block.stream = nullptr;
    };
    live_.for_each(forget);
    cache_.blocks().for_each(forget);
  }

  void trim() {
    const std::lock_guard guard(resource_mutex_);
    evict_down_to(0);
    resource_->trim();
    const std::lock_guard lock(lock_);
    policy_ = {};
    peak_bytes_ = live_bytes_;
    peak_need_ = need_;
  }

  void set_reclaim(Reclaim reclaim) {
    const std::lock_guard guard(resource_mutex_);
    reclaim_.swap(reclaim);
  }

  /// The last allocator is gone.
  void close() noexcept {
    set_reclaim(nullptr);
    std::unique_lock guard(resource_mutex_);
    {
      const std::lock_guard lock(lock_);
      closed_ = true;
    }
    evict_down_to(0);
    delete_if_unused(guard);
  }

  void order_after(Stream stream, Stream waiter) { resource_->order_after(stream, waiter); }

  MemoryKind kind() const { return kind_; }
  size_t live_bytes() const {
    const std::lock_guard lock(lock_);
    return live_bytes_;
  }
  size_t peak_bytes() const {
    const std::lock_guard lock(lock_);
    return peak_bytes_;
  }

  MemoryStatistics statistics() const {
    const std::lock_guard lock(lock_);
    MemoryStatistics result{live_bytes_,         cache_.bytes(), peak_bytes_, limit_,
                            requests_ - misses_, misses_,        evictions_};
    const auto list = [&](const detail::BlocksByAge& blocks, AllocationStatus status) {
      blocks.for_each([&](const MemoryBlock& block) {
        result.allocations.push_back(
            {block.shape, block.capacity, block.holder, status, block.uses, requests_ - block.last_request});
      });
    };
    list(live_, status_of(kind_));
    list(cache_.blocks(), AllocationStatus::Deallocated);
    return result;
  }

 private:
  /// Puts a shared_ptr's control block inside the MemoryBlock. The block returns to the pool when that is
  /// deallocated, not from the deleter, after which the shared_ptr still touches it.
  template <class T>
  struct InBlock {
    using value_type = T;

    InBlock(Pool* pool, MemoryBlock* block) : pool(pool), block(block) {}
    template <class Other>
    InBlock(const InBlock<Other>& other) : pool(other.pool), block(other.block) {}

    T* allocate(size_t /*count*/) {
      static_assert(sizeof(T) <= sizeof(MemoryBlock::control));
      return reinterpret_cast<T*>(block->control.data());
    }
    void deallocate(T* /*control*/, size_t /*count*/) noexcept { pool->release(block); }
    friend bool operator==(const InBlock&, const InBlock&) = default;

    Pool* pool;
    MemoryBlock* block;
  };

  /// A block that the same stream freed, which needs no word with the resource.
  MemoryBlock* take_cached(const Request& request) {
    const std::lock_guard lock(lock_);
    MemoryBlock* block = cache_.find_exact(request.shape, request.stream);
    if (block == nullptr) block = cache_.find_near(request.capacity, request.stream);
    if (block == nullptr || block->stream != request.stream) return nullptr;
    cache_.remove(block);
    return hand_out(block, request);
  }

  [[gnu::noinline]] MemoryBlock* obtain(const Request& request) {
    for (;;) {
      std::unique_lock guard(resource_mutex_);
      try {
        MemoryBlock* block = take_from_another_stream(request);
        return block ? block : create(request);
      } catch (const Error& error) {
        if (error.code() != ErrorCode::OutOfMemory) throw;
        if (evict_down_to(0)) {
          resource_->trim();
          continue;
        }
        const Reclaim reclaim = reclaim_;
        guard.unlock();
        if (!reclaim || !reclaim(request.capacity)) fail_out_of_memory(request, error.what(), statistics());
      }
    }
  }

  MemoryBlock* take_from_another_stream(const Request& request) {
    std::unique_lock lock(lock_);
    MemoryBlock* block = cache_.find_near(request.capacity, request.stream);
    if (block == nullptr) return nullptr;
    cache_.remove(block);
    lock.unlock();
    try {
      if (block->stream != request.stream) resource_->order_after(block->stream, request.stream);
    } catch (...) {
      destroy(block);
      throw;
    }
    lock.lock();
    return hand_out(block, request);
  }

  MemoryBlock* create(const Request& request) {
    std::unique_lock lock(lock_);
    const size_t budget =
        policy_.budget_after_miss(std::max(peak_need_, need_ + request.capacity), request.capacity);
    const size_t room = budget - std::min(budget, live_bytes_ + request.capacity);
    lock.unlock();
    evict_down_to(room);

    auto block = std::make_unique<MemoryBlock>();
    block->base = resource_->allocate(request.capacity, request.stream);
    block->capacity = request.capacity;
    lock.lock();
    ++misses_;
    return hand_out(block.release(), request);
  }

  /// Needs `lock_`.
  MemoryBlock* hand_out(MemoryBlock* block, const Request& request) {
    block->shape = request.shape;
    block->needed = request.capacity;
    block->stream = request.stream;
    block->holder = request.holder;
    block->last_request = ++requests_;
    ++block->uses;
    live_.push(block);
    peak_bytes_ = std::max(peak_bytes_, live_bytes_ += block->capacity);
    peak_need_ = std::max(peak_need_, need_ += block->needed);
    return block;
  }

  void release(MemoryBlock* block) noexcept {
    {
      const std::lock_guard lock(lock_);
      if (!closed_) {
        take_back(block);
        cache_.insert(block);
        return;
      }
    }
    std::unique_lock guard(resource_mutex_);
    take_back(block);
    destroy(block);
    delete_if_unused(guard);
  }

  void take_back(MemoryBlock* block) {
    live_.remove(block);
    live_bytes_ -= block->capacity;
    need_ -= block->needed;
  }

  /// Needs `resource_mutex_`. Tells whether it evicted anything.
  bool evict_down_to(size_t cached_bytes) noexcept {
    for (bool evicted = false;; evicted = true) {
      std::unique_lock lock(lock_);
      if (cache_.bytes() <= cached_bytes) return evicted;
      MemoryBlock* block = cache_.blocks().oldest();
      cache_.remove(block);
      ++evictions_;
      lock.unlock();
      destroy(block);
    }
  }

  void destroy(MemoryBlock* block) noexcept {
    resource_->deallocate(block->base, block->capacity, block->stream);
    delete block;
  }

  void delete_if_unused(std::unique_lock<ForkSafe<std::mutex>>& guard) noexcept {
    const bool unused = live_.newest() == nullptr;
    guard.unlock();
    if (unused) delete this;
  }

  const std::shared_ptr<MemoryResource> resource_;
  const MemoryKind kind_;
  const std::optional<size_t> limit_;

  /// Held over every call to the resource, so that no stream is retired in the middle of one. Once the
  /// pool is closed it guards everything.
  ForkSafe<std::mutex> resource_mutex_;
  Reclaim reclaim_;

  /// Guards the rest.
  mutable ForkSafe<SpinLock> lock_;
  bool closed_ = false;
  size_t live_bytes_ = 0;
  size_t peak_bytes_ = 0;
  /// Live bytes without what near sizes waste.
  size_t need_ = 0;
  size_t peak_need_ = 0;
  uint64_t requests_ = 0;
  uint64_t misses_ = 0;
  uint64_t evictions_ = 0;
  detail::BlocksByAge live_;
  detail::BlockCache cache_;
  HoldingPolicy policy_;
};

Allocator::Allocator(std::shared_ptr<MemoryResource> resource, std::optional<size_t> limit)
    : pool_(new Pool(std::move(resource), limit), [](Pool* pool) { pool->close(); }) {}

Buffer Allocator::allocate(const AllocationShape& shape, Stream stream, Holder holder) {
  // Far past any machine, and low enough that sums of sizes cannot overflow.
  constexpr size_t kMostBytes = size_t{1} << 56;
  const size_t bytes = checked_mul(shape.length, shape.element_size);
  if (bytes > kMostBytes) fail(ErrorCode::OutOfMemory, "could not allocate ", bytes, " bytes for ", holder);
  return pool_->allocate(
      {shape, bytes, round_up(std::max<size_t>(bytes, 1), kBufferAlignment), stream, holder});
}

Tensor Allocator::tensor(DataType type, const Shape& shape, Stream stream, Holder holder) {
  if (type == DataType::String && kind() == MemoryKind::Device) return Tensor::allocate(type, shape);
  Buffer memory = allocate(AllocationShape::of(type, shape.elements()), stream, holder);
  return type == DataType::String ? Tensor::strings_in(shape, memory)
                                  : Tensor(type, shape, std::move(memory));
}

void Allocator::retire(Stream stream) noexcept { pool_->retire(stream); }
void Allocator::order_after(Stream stream, Stream waiter) { pool_->order_after(stream, waiter); }
void Allocator::trim() { pool_->trim(); }
void Allocator::set_reclaim(Reclaim reclaim) { pool_->set_reclaim(std::move(reclaim)); }
MemoryKind Allocator::kind() const { return pool_->kind(); }
size_t Allocator::live_bytes() const { return pool_->live_bytes(); }
size_t Allocator::peak_bytes() const { return pool_->peak_bytes(); }
MemoryStatistics Allocator::statistics() const { return pool_->statistics(); }

}  // namespace tickgraph
