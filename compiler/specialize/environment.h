#pragma once

#include <tickgraph/graph/passes/liveness.h>
#include <tickgraph/memory/allocator/allocator.h>
#include <tickgraph/program/backend.h>

namespace tickgraph {

/// Spare positions along one axis of a cache, so that adding to it copies nothing.
struct Room {
  /// The graph input or loop parameter whose cache node may write there: see Liveness::extends_cache. With
  /// kNone, the value is no cache.
  ValueId owner = kNone;
  int32_t axis = kNone;
  /// The tensor's elements lie as if the axis were this long. With 0, they are dense and in memory that may
  /// not be written, and move before the first write.
  int64_t capacity = 0;
};

/// What is known of a value besides its content.
struct Provenance {
  /// It was worked out while compiling, so later programs may build it in.
  bool constant = false;
  /// This run made it and nothing else shares its memory, so a caller may have it.
  bool fresh = false;
  /// Its elements, or the axes whose bits are set, are expected to change from run to run.
  bool dynamic_elements = false;
  uint16_t dynamic_axes = 0;
  Room room;
};

/// Marks the value of `owner`, if that is a cache. `capacity` is that of its Room.
Provenance as_cache(const Liveness& liveness, ValueId owner, const Value& value, Provenance provenance,
                    int64_t capacity);

/// The values that are alive between the programs of one run.
class Environment {
 public:
  /// The allocator is the device's.
  Environment(const Liveness& liveness, Queue& queue, Allocator& allocator)
      : liveness_(liveness),
        queue_(queue),
        allocator_(allocator),
        places_(liveness.graph().values.size() + kSpareValues, kNone) {}

  /// Ids past the graph's own, through which a chunk of a loop is given its limit and reports back.
  ValueId chunk_trips() const { return static_cast<ValueId>(places_.size() - 1); }
  ValueId chunk_condition() const { return static_cast<ValueId>(places_.size() - 2); }
  ValueId chunk_first_trip() const { return static_cast<ValueId>(places_.size() - 3); }

  /// None if it was never set. Only this and `share_with_room` show a cache as it lies: the others give dense
  /// tensors. References last until the next `set`.
  const Value& operator[](ValueId value) const { return slot(value).value; }
  const Provenance& provenance(ValueId value) const { return slot(value).provenance; }
  /// A share in the value, which is then no longer fresh. It may also be one of the graph's stored tensors.
  Value share(ValueId value);
  Value share_with_room(ValueId value);
  /// Moves each cache to new memory of that capacity.
  void reserve(std::span<const std::pair<ValueId, int64_t>> capacities);
  /// Brings a tensor to the host, for good.
  const Tensor& on_host(ValueId value);

  void set(ValueId value, Value content, Provenance provenance = {});
  /// The value, moved out if it is not a stored one.
  Value take(ValueId value);
  void release(ValueId value);
  void clear();

 private:
  static constexpr size_t kSpareValues = 3;
  struct Slot {
    Value value;
    Provenance provenance;
    ValueId id = kNone;
  };
  const Slot& slot(ValueId value) const { return places_[value] == kNone ? empty_ : slots_[places_[value]]; }

  /// Allocates for a cache of that capacity, and says how to copy it there.
  PitchedCopy plan_move(const Slot& cache, int64_t capacity);

  const Liveness& liveness_;
  Queue& queue_;
  Allocator& allocator_;
  /// Few values are alive at once, so they are kept together and found through `places_`.
  std::vector<Slot> slots_;
  std::vector<int32_t> places_;
  Slot empty_;
};

/// `value` itself unless it is, or holds, a tensor on a device.
Value to_host(const Value& value, Queue& queue);

}  // namespace tickgraph
