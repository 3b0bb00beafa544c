#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>

#include <tickgraph/base/error.h>
#include <tickgraph/base/fork.h>

/// The objects behind C handles. An object type has:
///
///     using Handle = tg_thing;
///     static constexpr HandleKind kKind{tag, "thing"};
///
/// It may have `bool must_leak() const`, to say that it cannot be destroyed safely.
namespace tickgraph::api {

struct HandleKind {
  /// From 1 to 63, and different for each type.
  uint8_t tag;
  std::string_view name;
};

/// A handle is a tag, a slot's index and the slot's generation, which rises when the slot is freed. Slots
/// never move or go away, so any number can be checked safely and without a lock. Objects lie in the slots,
/// so a handle costs no allocation once the table has grown.
template <class Object>
class HandleTable {
  struct Slot;

 public:
  using Handle = typename Object::Handle;

  /// Keeps an object alive during a call, even if another thread releases its handle.
  class Pinned {
   public:
    explicit Pinned(Slot& slot) : slot_(slot) {}
    Pinned(const Pinned&) = delete;
    Pinned& operator=(const Pinned&) = delete;
    ~Pinned() {
      const uint64_t before = slot_.state.fetch_sub(1, std::memory_order_acq_rel);
      if (static_cast<uint32_t>(before) == 1) instance().recycle(slot_);
    }
    Object& operator*() const { return *slot_.object; }
    Object* operator->() const { return &*slot_.object; }

   private:
    Slot& slot_;
  };

  static HandleTable& instance() {
    // Never destroyed: a host's static objects may release handles during exit.
    static auto* const table = new HandleTable;
    return *table;
  }

  template <class... Arguments>
  Handle* create(Arguments&&... arguments) {
    Slot& slot = take_slot();
    try {
      slot.object.emplace(std::forward<Arguments>(arguments)...);
    } catch (...) {
      recycle(slot);
      throw;
    }
    const uint64_t generation = slot.state.fetch_or(kAlive, std::memory_order_release) & kGeneration;
    return reinterpret_cast<Handle*>(generation | uint64_t{Object::kKind.tag} << kIndexBits | slot.index);
  }

  Pinned pin(Handle* handle) { return Pinned(change(handle, 1)); }

  /// The object goes once no call is using it.
  void release(Handle* handle) { const Pinned last(change(handle, 1 - kAlive)); }

 private:
  static constexpr int kIndexBits = 26;
  static constexpr uint32_t kIndexMask = (uint32_t{1} << kIndexBits) - 1;
  static constexpr uint64_t kAlive = uint64_t{1} << 31;
  static constexpr uint64_t kGeneration = ~uint64_t{0} << 32;

  struct Slot {
    /// The generation, kAlive, and below that the number of pins.
    std::atomic<uint64_t> state = 0;
    uint32_t index = 0;
    Slot* next_free = nullptr;
    std::optional<Object> object;
  };

  /// Adds `step` to the state of a live handle's slot.
  Slot& change(Handle* handle, uint64_t step) {
    const auto bits = reinterpret_cast<uint64_t>(handle);
    if (bits == 0) fail(ErrorCode::InvalidArgument, "the ", Object::kKind.name, " handle is null");
    Slot* slot =
        static_cast<uint32_t>(bits) >> kIndexBits == Object::kKind.tag ? find(bits & kIndexMask) : nullptr;
    if (slot == nullptr) fail(ErrorCode::InvalidArgument, "this is no ", Object::kKind.name, " handle");
    uint64_t state = slot->state.load(std::memory_order_relaxed);
    do {
      if ((state & (kGeneration | kAlive)) != ((bits & kGeneration) | kAlive))
        fail(ErrorCode::InvalidArgument, "the ", Object::kKind.name, " handle was released");
    } while (!slot->state.compare_exchange_weak(state, state + step, std::memory_order_acquire));
    return *slot;
  }

  /// Indices start at 1, and chunk i holds those from 2^i up to 2^(i+1).
  Slot* find(uint32_t index) const {
    Slot* chunk = index == 0 ? nullptr : chunks_[std::bit_width(index) - 1].load(std::memory_order_acquire);
    return chunk == nullptr ? nullptr : chunk + (index - std::bit_floor(index));
  }

  Slot& take_slot() {
    const std::scoped_lock lock(mutex_);
    if (free_ != nullptr) return *std::exchange(free_, free_->next_free);
    const uint32_t index = used_ + 1;
    if (index > kIndexMask)
      fail(ErrorCode::OutOfMemory, "too many ", Object::kKind.name, " handles are in use");
    if (std::has_single_bit(index))
      chunks_[std::bit_width(index) - 1].store(new Slot[index], std::memory_order_release);
    Slot& slot = *find(index);
    slot.index = used_ = index;
    return slot;
  }

  void recycle(Slot& slot) noexcept {
    if constexpr (requires { slot.object->must_leak(); }) {
      if (slot.object && slot.object->must_leak()) return;
    }
    slot.object.reset();  // Outside the lock, since it may call the host, which may release more.
    slot.state.fetch_add(uint64_t{1} << 32, std::memory_order_relaxed);
    const std::scoped_lock lock(mutex_);
    slot.next_free = std::exchange(free_, &slot);
  }

  std::array<std::atomic<Slot*>, kIndexBits> chunks_{};
  ForkSafe<std::mutex> mutex_;
  Slot* free_ = nullptr;
  uint32_t used_ = 0;
};

template <class Object, class... Arguments>
typename Object::Handle* create(Arguments&&... arguments) {
  return HandleTable<Object>::instance().create(std::forward<Arguments>(arguments)...);
}

/// These throw InvalidArgument for a handle that is null, released or of another type.
template <class Object>
typename HandleTable<Object>::Pinned pin(typename Object::Handle* handle) {
  return HandleTable<Object>::instance().pin(handle);
}
template <class Object>
void release(typename Object::Handle* handle) {
  HandleTable<Object>::instance().release(handle);
}

}  // namespace tickgraph::api
